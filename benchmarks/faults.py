"""Put every command through each fault that can meet it, as a real process. Linux only.

    python benchmarks/faults.py [--folder DIR] [NAME...]

A fault is passed if there is no traceback, the exit status tells of any failure, every file that
is left under the output's name is whole, only a kill leaves a lock or a draft, and a rerun gives
the bytes of an undisturbed run and clears those away. A signal is sent while the process is
frozen, and counts only if the command had begun its work and had not ended.

With --folder the inputs are kept there, and a command that has passed is not tried again.
"""

import argparse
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
from dataclasses import dataclass
from pathlib import Path

from workloads import FAMILIES, Workload, make_captions, make_tables, make_videos, remove

BACKBONES = {"rgb": "facebook/dinov2-small", "audio": "openai/whisper-tiny"}
SMALL = {
    make_tables: {"size": 0.02},
    make_captions: {"size": 0.8},
    make_videos: {"size": 1, **BACKBONES},
}
ADDED = {
    "summarize": " --threads 1",
    "label": " --threads 1 --samplings 1 --examples 2 --no-calibrate",
    "generate": " --threads 1 --count 2 --per-context 8 --no-verify",
    "fit": " --overwrite",  # a kill may come after the run has begun to count
    "eval": " --bootstrap 20",
    "extract": "".join(f" --{modality} {model}" for modality, model in BACKBONES.items()),
    "caption": " --stride 96 --max-tokens 8",
}
DOWNLOADS = ("summarize", "extract", "caption")
PAUSED = Path(__file__).resolve().with_name("paused.py")
ENDED = Path("../ended")
WORK_FILES = (".lock", ".partial", ".ready")
KEPT_TO_RESUME = ".predictions.features"


@dataclass
class Struck:
    """A process that met a fault, and what is expected of it."""

    fault: str
    process: subprocess.Popen
    status: int | None = 1  # None if the fault need not show
    message: str = "error: "
    wrong: str = ""  # what was found amiss while it ran


def files(output: str | None) -> dict[str, bytes]:
    """An output's files by their place in it, hidden ones too, but not drafts and locks."""
    paths = [Path(output), *Path(output).rglob("*")] if output else []
    return {
        str(path.relative_to(output)): path.read_bytes()
        for path in paths
        if path.is_file()
        and not any(part.endswith((*WORK_FILES, KEPT_TO_RESUME)) for part in path.parts)
    }


def everything() -> set[Path]:
    return set(Path().rglob("*"))


def litter() -> bool:
    return any(p.name.endswith(WORK_FILES) and p.parts[0] != "cache" for p in everything())


def start(words: list[str], largest_file: int | None = None, **options: object) -> subprocess.Popen:
    def prepare() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if largest_file:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(words, preexec_fn=prepare, text=True, **pipes | options)


def frozen_at_work(process: subprocess.Popen) -> bool:
    """Wait until it stops or exits, and say whether it stopped before its command ended."""
    if process.returncode is not None:
        return False
    state = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    return state.si_code == os.CLD_STOPPED and not ENDED.exists()


def paused(work: Workload, moment: str) -> subprocess.Popen:
    """Start a command, and return it frozen at a moment that paused.py knows."""
    ENDED.unlink(missing_ok=True)
    words = [sys.executable, str(PAUSED), moment, *work.shell.split()]
    process = start(words, env=os.environ | {"ENDED": str(ENDED)})
    if not frozen_at_work(process):
        sys.exit(f"`{work.shell}` ended before {moment}.\n{process.communicate()[1]}")
    return process


def midway(work: Workload, seconds: float) -> subprocess.Popen:
    """Return a command frozen `seconds` into its work, or sooner if it was over by then."""
    process = paused(work, "reading")
    process.send_signal(signal.SIGCONT)
    time.sleep(seconds)
    process.send_signal(signal.SIGSTOP)
    if frozen_at_work(process):
        return process
    process.kill()
    process.communicate()
    remove(work.output, "cache")
    return midway(work, seconds / 2)


def signalled(fault: str, process: subprocess.Popen, number: int, wrong: str = "") -> Struck:
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    return Struck(fault, process, 130 if number == signal.SIGINT else -number, "", wrong)


def elsewhere(work: Workload, output: str) -> list[str]:
    return [output if word == work.output else word for word in work.words()]


def faulty(name: str, work: Workload, seconds: float, whole: dict) -> Iterator[Struck]:
    words = work.words()
    yield signalled("Ctrl-C midway", midway(work, seconds / 2), signal.SIGINT)
    if not work.output:
        with tempfile.TemporaryFile() as file:
            yield Struck("a full disk", start(words, largest_file=100, stdout=file))
        reading, writing = os.pipe()
        os.close(reading)
        with open(writing, "w") as closed:
            yield Struck("a closed pipe", start(words, stdout=closed), None, "")
        return
    if "--cache" in words or name in ("fit", "extract"):  # the others keep nothing until the end
        yield signalled("a kill midway", midway(work, seconds / 2), signal.SIGKILL)

    first = paused(work, f"writing:{min(len(whole), 2)}")
    held = everything()
    second = start(words)
    refused = "Another " in second.communicate()[1] and second.returncode == 1
    wrong = "" if refused and everything() == held else "the second run was let in"
    yield signalled("a second run, then a kill while writing", first, signal.SIGKILL, wrong)

    yield Struck("a full disk", start(words, largest_file=100))
    with tempfile.NamedTemporaryFile() as file:  # not even root can make a folder in a file
        yield Struck("nowhere to write", start(elsewhere(work, f"{file.name}/{work.output}")))
    if "--cache" in words:
        first, second = start(words), start(elsewhere(work, "second"))
        second.communicate()
        wrong = "" if files("second") == whole else "the second differs"
        remove("second")
        first.wait()
        yield Struck("two runs sharing a cache", first, 0, "", wrong)
    if name in DOWNLOADS:
        with socket.socket() as deaf, tempfile.TemporaryDirectory() as empty:
            deaf.bind(("127.0.0.1", 0))
            changes = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
            changes |= dict.fromkeys(("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"), empty)
            yield Struck("no network", start(words, env=os.environ | changes))


def finished(work: Workload, process: subprocess.Popen) -> tuple:
    printed, _ = process.communicate()
    return process.returncode, printed, files(work.output), litter()


def tried(name: str, work: Workload) -> Iterator[bool]:
    remove(work.output, "cache")
    inputs = everything()

    def clear() -> None:
        remove(*map(str, everything() - inputs))

    process = paused(work, "reading")
    process.send_signal(signal.SIGCONT)
    started = time.time()
    right = status, _, whole, littered = finished(work, process)
    if status or littered:
        sys.exit(f"`{work.shell}` fails, or leaves a lock or a draft, with no fault.")
    clear()
    for struck in faulty(name, work, max(ENDED.stat().st_mtime - started, 0), whole):
        said, status = struck.process.communicate()[1], struck.process.returncode
        left, disturbed = files(work.output), bool(status) and everything() != inputs
        checks = {
            struck.wrong: bool(struck.wrong),
            "a traceback": "Traceback" in said,
            f"exit status {status}": struck.status not in (status, None),
            "no message": struck.message not in said,
            "a broken file": any(whole.get(path) != data for path, data in left.items()),
            "success without a result": not status and left != whole,
            "a lock or a draft is left": status != -signal.SIGKILL and litter(),
            "a wrong rerun": disturbed and finished(work, start(work.words())) != right,
        }
        wrong = [check for check, found in checks.items() if found]
        last = said.strip().rpartition("\n")[2][:150]
        print(f"{name}, {struck.fault}: {', '.join(wrong) or 'passed'} | {last}", flush=True)
        yield not wrong
        clear()
    for place, data in whole.items():  # for the commands after this one
        Path(work.output, place).parent.mkdir(parents=True, exist_ok=True)
        Path(work.output, place).write_bytes(data)


def family_results(make, workloads: dict[str, Workload], chosen: list[str]) -> Iterator[bool]:
    """Try the chosen commands of one family, in its own working directory."""
    due = [name for name in workloads if name in chosen and not Path(f"../{name}.passed").exists()]
    made = Path(f"../{make.__name__}.made")
    if due and not made.exists():
        remove(*os.listdir())
        make(**SMALL[make])
        made.touch()
    for name, work in workloads.items():
        work = work._replace(shell=work.shell + ADDED.get(name, ""))
        if name in due:
            due.remove(name)
            results = list(tried(name, work))
            if all(results):
                Path(f"../{name}.passed").write_text(str(len(results)))
            yield from results
        elif name in chosen:
            print(f"{name}: passed before")
            yield from [True] * int(Path(f"../{name}.passed").read_text())
        elif work.output and not Path(work.output).exists() and is_read(work, workloads, due):
            subprocess.run(work.words(), check=True, capture_output=True)


def is_read(work: Workload, workloads: dict[str, Workload], due: list[str]) -> bool:
    """Whether a command that is due reads this one's output, perhaps through another."""
    later = list(workloads.items())[[w.output for w in workloads.values()].index(work.output) + 1 :]
    return any(
        work.output in other.words()
        and (name in due or (other.output and is_read(other, workloads, due)))
        for name, other in later
    )


def main() -> None:
    names = [name for workloads in FAMILIES.values() for name in workloads if name != "help"]
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", help=f"Some of: {', '.join(names)}.")
    parser.add_argument("--folder", type=Path, help="Keeps the inputs, and what has passed.")
    given = parser.parse_args()
    if unknown := set(given.names) - set(names):
        parser.error(f"there is no {', '.join(unknown)}. Choose from: {', '.join(names)}.")
    os.environ["OMP_NUM_THREADS"] = "1"
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for make, workloads in FAMILIES.items():
            folder = Path(given.folder or scratch, make.__name__)
            folder.mkdir(parents=True, exist_ok=True)
            with contextlib.chdir(folder):
                results += family_results(make, workloads, given.names or names)
    print(f"{sum(results)} of {len(results)} passed")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
