"""Time the commands that need no LLM or video, at UCF-Crime's size and at ten times that.

    python benchmarks/commands.py [--only index,import] [--sizes 1,10]

The data is synthetic: at size 1, 1,900 videos of 32 segments and 3,840 frames, 290 of them for
testing, with 12 captions each and one modality 128 wide. Each command runs once from the shell,
and its function once from Python with the libraries loaded. Times are CPU seconds. Unix only.
"""

import argparse
import contextlib
import io
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORDS = ["man", "woman", "car", "door", "walks", "runs", "red", "into", "the", "a", "shop", "bag"]
ROLES = {"labels": "labels.csv", "annotations": "spans.txt", "frame_counts": "frames.txt"}
COMMANDS = {
    "help": "tgmvad --help",
    "import": "msta import captions.jsonl --labels labels.csv -o dataset.jsonl",
    "stats": "msta stats dataset.jsonl",
    "push": "msta push dataset.jsonl --repo me/data --dry-run preview",
    "index": "msbt index --features rgb=rgb --labels labels.csv --annotations spans.txt "
    "--frame-counts frames.txt -o videos.jsonl",
    "scores": "msbt eval --scores scores.jsonl --videos videos.jsonl",
    "fit": "msbt fit --videos videos.jsonl --out run --epochs 1",
    "eval": "msbt eval run --videos videos.jsonl",
    "predict": "msbt predict run --videos videos.jsonl --out report",
}


def make_data(size: int) -> None:
    import numpy as np

    chance, numbers = random.Random(size), np.random.default_rng(size)
    lines = {name: [] for name in (*ROLES.values(), "captions.jsonl", "scores.jsonl")}
    lines["labels.csv"].append("video,label,split")
    Path("rgb").mkdir()
    for n in range(1900 * size):
        name, label, tested = f"video{n}", n % 2, n < 290 * size
        features = numbers.random((32, 128), dtype=np.float32)
        features[8:12, :16] += label
        np.save(f"rgb/{name}.npy", features)
        lines["labels.csv"].append(f"{name},{label},{'test' if tested else 'train'}")
        lines["frames.txt"].append(f"{name} 3840")
        lines["spans.txt"] += [f"{name} 960 1440"] * (tested and label)
        lines["scores.jsonl"] += [json.dumps({"video": name, "scores": features[:, 0].tolist()})]
        for start in range(0, 120, 10):
            caption = {"video": name, "start": start, "end": start + 10}
            caption["text"] = " ".join(chance.choices(WORDS, k=22))
            lines["captions.jsonl"].append(json.dumps(caption))
    for name, own in lines.items():
        Path(name).write_text("\n".join(own))


def from_python(names: list[str]) -> None:
    import datasets  # noqa: F401

    from msbt import build_index, evaluate, fit, predict, write_index
    from msta import import_captions, push, read_records, stats, write_records

    calls = {
        "import": lambda: write_records(
            import_captions("captions.jsonl", labels="labels.csv"), "dataset.jsonl"
        ),
        "stats": lambda: stats(read_records("dataset.jsonl")),
        "push": lambda: push(read_records("dataset.jsonl"), "me/data", dry_run="preview"),
        "index": lambda: write_index(build_index({"rgb": "rgb"}, **ROLES), "videos.jsonl"),
        "scores": lambda: evaluate(scores="scores.jsonl"),
        "fit": lambda: fit(epochs=1, overwrite=True),
        "eval": lambda: evaluate("run"),
        "predict": lambda: predict("run", out="report", index="videos.jsonl"),
    }
    seconds = {}
    for name in (name for name in names if name in calls):
        started = time.process_time()
        with contextlib.redirect_stderr(io.StringIO()):
            calls[name]()
        seconds[name] = f"{time.process_time() - started:.1f}"
    print(json.dumps(seconds))


def from_shell(command: str) -> str:
    program, *words = command.split()
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(
            [Path(sys.executable).with_name(program), *words], stdout=log, stderr=log
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{usage.ru_utime + usage.ru_stime:.2f} s, {megabytes:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(COMMANDS))
    parser.add_argument("--sizes", default="1,10")
    parser.add_argument("--child", choices=["data", "python"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    names = [name for name in COMMANDS if name in options.only.split(",")]
    if options.child:
        return make_data(int(options.sizes)) if options.child == "data" else from_python(names)
    # This process stays small, because a child's peak memory starts from its parent's.
    for size in options.sizes.split(","):
        child = [sys.executable, Path(__file__).resolve(), "--only", options.only, "--sizes", size]
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            subprocess.run([*child, "--child", "data"], check=True)
            shell = {name: from_shell(COMMANDS[name]) for name in names}
            python = json.loads(subprocess.check_output([*child, "--child", "python"]))
        for name in names:
            print(f"size {size} | {name} | {shell[name]} | {python.get(name, '-')}", flush=True)


if __name__ == "__main__":
    main()
