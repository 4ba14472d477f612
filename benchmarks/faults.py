"""Put every command through each fault that can meet it, as a real process. Linux only.

    python benchmarks/faults.py [NAME...]

A fault is passed if there is no traceback, the exit status tells of any failure, every file that
is left under the output's name is whole, and a rerun gives the bytes of an undisturbed run.
"""

import contextlib
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from workloads import FAMILIES, Workload, make_captions, make_tables, make_videos, remove

SIZES = {make_tables: 0.05, make_captions: 0.8, make_videos: 1}
QUICKER = {"label": " --samplings 2", "generate": " --count 4 --no-verify"}
DOWNLOADS = ("summarize", "extract", "caption")
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def files(output: str | None) -> dict[Path, bytes]:
    paths = [Path(output), *Path(output).rglob("[!.]*")] if output else []
    return {path: path.read_bytes() for path in paths if path.is_file()}


def start(words: list[str], largest_file: int | None = None, **options: object) -> subprocess.Popen:
    def prepare() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if largest_file:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

    return subprocess.Popen(words, preexec_fn=prepare, text=True, **PIPES | options)


def faulty(name: str, work: Workload, seconds: float) -> Iterator[tuple[str, bool, list]]:
    """Yield each fault's name, whether it must end in a message, and the processes that met it."""
    words = work.words()
    for fault, number in (("Ctrl-C", signal.SIGINT), ("a kill", signal.SIGKILL)):
        process = start(words)
        time.sleep(0.7 * seconds)
        process.send_signal(number)
        yield fault, False, [process]
    if not work.output:
        with open("/dev/full", "w") as full:
            yield "a full disk", True, [start(words, stdout=full)]
        reading, writing = os.pipe()
        os.close(reading)
        with open(writing, "w") as closed:
            yield "a closed pipe", False, [start(words, stdout=closed)]
        return
    yield "a full disk", True, [start(words, largest_file=100)]
    # Nobody, not even root, can make a folder there.
    elsewhere = [f"/proc/{word}" if word == work.output else word for word in words]
    yield "a folder that cannot be written", True, [start(elsewhere)]
    if "--cache" in words:
        yield "two runs sharing a cache", False, [start(words), start(words)]
    if name in DOWNLOADS:
        with socket.socket() as deaf, tempfile.TemporaryDirectory() as empty:
            deaf.bind(("127.0.0.1", 0))
            changes = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
            changes |= dict.fromkeys(("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"), empty)
            yield "no network", True, [start(words, env=os.environ | changes)]


def tried(name: str, work: Workload) -> Iterator[bool]:
    def undisturbed() -> tuple:
        done = subprocess.run(work.words(), text=True, **PIPES)
        return done.returncode, done.stdout, files(work.output)

    remove("cache")
    started = time.perf_counter()
    right = status, _, whole = undisturbed()
    if status:
        sys.exit(f"`{work.shell}` fails with no fault.")
    remove(work.output, "cache")
    for fault, must_fail, processes in faulty(name, work, time.perf_counter() - started):
        said = "".join(process.communicate()[1] for process in processes)
        failed, left = any(process.returncode for process in processes), files(work.output)
        checks = {
            "a traceback": "Traceback" in said,
            "no message": must_fail and not (failed and "error: " in said),
            "one of them failed": len(processes) > 1 and failed,
            "a broken file": any(whole.get(path) != data for path, data in left.items()),
            "success without a result": not failed and left != whole,
            "a wrong rerun": bool(whole) and left != whole and undisturbed() != right,
        }
        wrong = [check for check, found in checks.items() if found]
        last = said.strip().rpartition("\n")[2][:150]
        print(f"{name}, {fault}: {', '.join(wrong) or 'passed'} | {last}", flush=True)
        yield not wrong
        remove(work.output, "cache")
    for path, data in whole.items():  # for the commands after this one
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    results = []
    for make, workloads in FAMILIES.items():
        chosen = set(sys.argv[1:] or workloads) & set(workloads) - {"help"}
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            if chosen:
                make(SIZES[make])
            for name, work in workloads.items() if chosen else ():
                threads = " --threads 1" * (make is make_captions)
                work = work._replace(shell=work.shell + QUICKER.get(name, "") + threads)
                if name in chosen:
                    results += tried(name, work)
                elif work.output:
                    subprocess.run(work.words(), check=True, **PIPES)
    print(f"{sum(results)} of {len(results)} passed")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
