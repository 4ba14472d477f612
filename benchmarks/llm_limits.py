"""msta's stages under strain: killed again and again, and fed a million captions."""

import argparse
import filecmp
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import ucf_captions
import ucf_dataset

import msta

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("trial", choices=["kills", "memory"])
parser.add_argument("--model", default="smollm2-135m")
parser.add_argument("--kills", type=int, default=20)
arguments = parser.parse_args()


def command(stage: str, source: Path, target: Path, cache: Path, *options: str) -> list:
    files = [source, "-o", target, "--cache", cache]
    return [sys.executable, "-m", "msta", stage, *files, "--model", arguments.model, *options]


def kills(folder: Path) -> None:
    """Kill each stage at random moments, on Q8_0 arithmetic, and compare with an unbroken run."""
    rng = random.Random(0)
    records = [r for r in ucf_captions.captions() if r["split"] == "train"]
    videos = set(rng.sample(sorted({r["video"] for r in records}), 40))
    source = folder / "captions.jsonl"
    msta.write_records([r for r in records if r["video"] in videos], source)
    stages = {
        "summarize": [],
        "label": ["--samplings=3"],
        "generate": ["--count=40", "--per-context=8", "--threshold=0.6"],
    }
    for number, (stage, options) in enumerate(stages.items()):
        whole, broken = folder / f"{stage}-whole.jsonl", folder / f"{stage}-broken.jsonl"
        options = ["--no-widen", *options]
        start = time.monotonic()
        subprocess.run(command(stage, source, whole, folder / "whole", *options), check=True)
        seconds = time.monotonic() - start
        wanted, landed = (arguments.kills + number) // len(stages), 0
        again = command(stage, source, broken, folder / "broken", *options)
        while landed < wanted:
            process = subprocess.Popen(again)
            try:
                process.wait(1 + rng.uniform(0, 1.5 * seconds / wanted))
                break
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
                landed += 1
        start = time.monotonic()
        subprocess.run(again, check=True)
        same = filecmp.cmp(whole, broken, shallow=False)
        print(
            f"{stage}: killed {landed} times; unbroken {seconds:.0f} s, last rerun "
            f"{time.monotonic() - start:.0f} s; the files are {'the same' if same else 'DIFFERENT'}"
        )
        source = broken


def peak(line: list) -> str:
    start = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(line).pid, 0)
    if status:
        sys.exit(f"failed: {line}")
    return f"{usage.ru_maxrss / 1024:,.0f} MB, {time.monotonic() - start:.0f} s"


def memory(folder: Path) -> None:
    """Label the same abnormal captions beside more and more captions of normal videos."""
    records = ucf_dataset.rebuild()
    captions = [r for r in records if r["kind"] == "caption"]
    few = [r for r in records if r["kind"] == "summary"][::40]
    few += [r for r in captions if r["video_label"]][:50]
    calm = [r for r in captions if r["video_label"] == 0]
    path = folder / "input.jsonl"
    for count in (250_000, 1_000_000):
        many = (
            record | {"id": str(i), "video": f"calm{i // 20}", "text": f"{record['text']} {i}"}
            for i in range(count)
            for record in [calm[i % len(calm)] | {"score": None, "source": None}]
        )
        msta.write_records((record for part in (few, many) for record in part), path)
        read = [sys.executable, "-c", f"import msta; msta.read_records({str(path)!r})"]
        label = command("label", path, folder / "out", folder / f"cache{count}", "--samplings=2")
        print(f"{count:>9,} captions: the records alone {peak(read)}; label {peak(label)}")


with TemporaryDirectory() as scratch:
    {"kills": kills, "memory": memory}[arguments.trial](Path(scratch))
