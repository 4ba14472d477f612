"""Measure msbt's time and memory on a very long video, and in `fit` on large features.

    python benchmarks/scale.py long    # one video of 6,000 and of 60,000 snippets
    python benchmarks/scale.py fit     # 1.25 GB and 5 GB of features

Features are random, RGB and flow 1,024 wide in 10 crops, and go to a temporary folder (up to 7 GB).
Settings are the default preset's. Each measurement has a process of its own, whose peak resident
memory, Python and torch included, is reported. Linux only.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import msbt
from msbt.data import SNIPPET, Features, Video

CROPS, WIDTH, MODALITIES = 10, 1024, ("rgb", "flow")
SNIPPETS_A_CAPTION = 20
Clock = Callable[[], float]


def make_video(folder: Path, number: int, rows: int) -> Video:
    """Write a video's features, as (rows, crops, width) in float32."""
    random, features = np.random.default_rng(number), {}
    block = random.random((min(rows, 500), CROPS, WIDTH), dtype=np.float32)
    header = {"descr": "<f4", "fortran_order": False, "shape": (rows, CROPS, WIDTH)}
    for modality in MODALITIES:
        path = folder / f"{number}-{modality}.npy"
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for start in range(0, rows, len(block)):
                file.write(block[: rows - start].data)
        features[modality] = Features((path,), rows, WIDTH, CROPS)
    return Video(f"video{number}", number % 2, "train", rows * SNIPPET, features=features)


def make_captions(video: Video) -> list[Any]:
    step = SNIPPETS_A_CAPTION * SNIPPET / video.fps
    act = "breaks the window of" if video.label else "walks slowly past"
    return [
        {"id": f"{video.name}:{i}", "kind": "caption", "video": video.name, "split": "train"}
        | {"video_label": video.label, "score": video.label, "source": "made up", "duration": None}
        | {"start": i * step, "end": (i + 1) * step, "text": f"A man in a coat {act} shop {i}."}
        for i in range(video.rows // SNIPPETS_A_CAPTION)
    ]


def peak_gigabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def score(run_folder: Path, video: Video, clock: Clock) -> str:
    from msbt import score_videos

    run, captions = msbt.load_run(run_folder), make_captions(video)
    start = clock()
    (scores,) = score_videos(run, [video], captions)
    seconds = clock() - start
    each = 1e3 * seconds / len(scores.blend)
    return f"| {video.rows:,} | {seconds:.1f} s | {each:.2f} ms | {peak_gigabytes():.2f} GB |"


def fit(videos: list[Video], out: Path, clock: Clock) -> str:
    spent: Counter[str] = Counter()

    def time_calls(owner: Any, name: str) -> None:
        function = getattr(owner, name)

        def timed(*args: Any, **keywords: Any) -> Any:
            start = clock()
            result = function(*args, **keywords)
            spent[name] += clock() - start
            return result

        setattr(owner, name, timed)

    module = import_module("msbt.training.models")
    time_calls(module.Samples, "batch")
    for name in ("Inputs", "_store", "_train_folds"):
        time_calls(module, name)
    msbt.fit(None, videos, out, epochs=1, folds=1, stretches=False)

    size = sum(f.files[0].stat().st_size for v in videos for f in v.features.values()) / 1e9
    once, epoch = spent["Inputs"] + spent["_store"], spent["_train_folds"]
    return (
        f"| {len(videos):,} | {size:.2f} GB | {peak_gigabytes():.2f} GB | {once:.1f} s "
        f"| {epoch:.1f} s | {spent['batch'] / epoch:.1%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["long", "fit"])
    parser.add_argument("--sizes", type=int, nargs="+", help="snippets for long, videos for fit")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter

    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with fresh, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.work == "long":
            videos = [make_video(folder, number, 40) for number in range(1, 7)]
            dataset = [caption for video in videos for caption in make_captions(video)]
            msbt.fit(dataset, videos, folder / "run", epochs=1, text_epochs=1)
            print("| Snippets | Time | A snippet | Peak memory |\n|---|---|---|---|")
            for rows in options.sizes or [6_000, 60_000]:
                video = make_video(folder, 0, rows)
                print(fresh.submit(score, folder / "run", video, clock).result(), flush=True)
        else:
            counts = options.sizes or [76, 305]
            lengths = np.resize([40, 70, 110, 180, 600], max(counts))  # 200 on average
            videos = [make_video(folder, i, int(rows)) for i, rows in enumerate(lengths)]
            print("| Videos | Features | Peak memory | Preparing | An epoch | Of it, loading |")
            print("|---" * 6 + "|")
            for count in counts:
                done = fresh.submit(fit, videos[:count], folder / f"run{count}", clock)
                print(done.result(), flush=True)


if __name__ == "__main__":
    main()
