"""Measure `msbt scan`: its events, or its time against a plain loop, or its memory.

python benchmarks/scan.py accuracy VIDEOS --work FOLDER [--annotations SPANS] [SCAN OPTIONS...]
python benchmarks/scan.py speed VIDEOS|still --work FOLDER [--annotations SPANS]
python benchmarks/scan.py memory still --work FOLDER

SPANS gives spans or labels; without it, events are only counted. `still` is ten minutes of one
noisy picture. `speed` times whole commands with no stored vectors, and then scores the loop's
vectors too, which is a scan that spares nothing.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import av
import numpy as np

from msbt.video.settings import ENCODER, SNIPPET
from msbt.video.sources import find_videos


def loop(videos: str, out: Path) -> None:
    """What anybody would write: float32 vectors of every 16th frame, in batches."""
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained(ENCODER)
    for name, path in find_videos(videos).items():
        with av.open(str(path)) as container:
            container.streams.video[0].thread_type = "AUTO"
            pictures = [
                frame.reformat(224, 224, "rgb24", interpolation="AREA").to_ndarray()
                for i, frame in enumerate(container.decode(video=0))
                if i % SNIPPET == SNIPPET // 2
            ]
        with torch.inference_mode():
            vectors = [
                model.get_image_features(batch.permute(0, 3, 1, 2) / 127.5 - 1).pooler_output
                for batch in torch.from_numpy(np.stack(pictures)).split(8)
            ]
        np.save(out / f"{name}.npy", torch.cat(vectors).numpy())


def still(work: Path, minutes: int) -> Path:
    """Blocks of colour and a sensor's noise, 320 by 240 at 30 frames a second, looped."""
    from extraction import repeat

    from msbt.video.writer import Writer

    minute, path = work / "minute.mp4", work / f"still-{minutes}.mp4"
    if not minute.exists():
        chance = np.random.default_rng(0)
        scene = np.kron(chance.uniform(40, 200, (12, 16, 3)), np.ones((20, 20, 1)))
        with closing(Writer(minute, 30, (320, 240))) as writer:
            for _ in range(1800):
                writer.add((scene + chance.normal(0, 6, (240, 320, 1))).astype(np.uint8))
    if not path.exists():
        repeat(minute, path, minutes)
    return path


def timed(*words: object) -> tuple[float, float]:
    """Seconds and peak MiB of a Python command."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, words)])
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{words} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def report(out: Path, annotations: Path | None, instead: Path | None = None) -> None:
    """Print what a scan found; or what it would have, with the vectors in the folder `instead`."""
    from sklearn.metrics import roc_auc_score

    import msbt
    from msbt.data import frame_labels, rows_to_frames
    from msbt.scoring.events import gap_in_snippets
    from msbt.scoring.sentences import Sentences
    from msbt.video.sentence_encoder import embed_sentences

    with (out / "scores.jsonl").open() as file:
        scores = {line["video"]: np.array(line["scores"]) for line in map(json.loads, file)}
    features = {name: out / "features" / name for name in ("rgb", "activity")}
    spans = annotations and "split" not in annotations.read_text().partition("\n")[0]
    videos = msbt.build_index(features, **{"annotations" if spans else "labels": annotations})
    rows = [np.load(video.features["rgb"].files[0]) for video in videos]
    fresh = sum(1 + int(np.diff(own, axis=0).any(axis=1).sum()) for own in rows)
    print(f"Encoded {fresh:,} pictures of {sum(map(len, rows)):,}." * (instead is None))
    if instead:
        sentences, extractor = Sentences.chosen(), videos[0].features["rgb"].extractor
        scorer = msbt.SentenceScorer(sentences, embed_sentences(sentences.texts, extractor))
        for video in videos:
            rgb = np.load(instead / f"{video.name}.npy")
            given = {"activity": np.load(video.features["activity"].files[0])}
            given["rgb"] = np.concatenate([rgb, rgb[-1:]])[: video.rows]
            scores[video.name] = scorer.score(msbt.Snippets(given, video.snippet_seconds)).blend
    events = {
        v.name: msbt.find_events(scores[v.name], 0.5, gap=gap_in_snippets(1, v.snippet_seconds))
        for v in videos
    }
    for label, title in (1, "Abnormal"), (0, "Normal"), (None, "Unlabelled"):
        if own := [video.name for video in videos if video.label == label]:
            peaks = [float(scores[name].max()) for name in own]
            print(
                f"{title}: {sum(bool(events[name]) for name in own)} of {len(own)} have an event; "
                f"highest scores {min(peaks):.2f} to {max(peaks):.2f}."
            )
    if {video.label for video in videos} == {0, 1}:
        highest = [scores[video.name].max() for video in videos]
        print(f"Clip AUC {roc_auc_score([video.label for video in videos], highest):.3f}.")
    if spans:
        truth = [frame_labels(video) for video in videos]
        frames = [rows_to_frames(scores[v.name], v.frames, v.stride) for v in videos]
        inside = sum(
            any(own[min(int((e.peak + 0.5) * v.stride), len(own) - 1)] for e in events[v.name])
            for v, own in zip(videos, truth, strict=True)
        )
        print(
            f"Frame AUC {roc_auc_score(np.concatenate(truth), np.concatenate(frames)):.3f}; "
            f"{inside} videos have an event that peaks inside a true span."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("what", choices=["accuracy", "speed", "memory", "loop"])
    parser.add_argument("videos")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--annotations", type=Path)
    given, options = parser.parse_known_args()
    work, scan = given.work, ("-m", "msbt", "scan", *options)
    work.mkdir(parents=True, exist_ok=True)
    if given.what == "loop":
        loop(given.videos, work)
    elif given.what == "accuracy":
        timed(*scan, given.videos, "--out", work)
        report(work, given.annotations)
    elif given.what == "memory":
        for minutes in 1, 60:
            with tempfile.TemporaryDirectory(dir=work) as out:
                _, peak = timed(*scan, still(work, minutes), "--out", out, "--cache", out)
            print(f"{minutes} min: {peak:.0f} MiB", flush=True)
    else:
        videos = still(work, 10) if given.videos == "still" else given.videos
        with tempfile.TemporaryDirectory(dir=work) as folder:
            out, plain = Path(folder, "scan"), Path(folder, "loop")
            ours, _ = timed(*scan, videos, "--out", out, "--cache", folder)
            again, _ = timed(*scan, videos, "--out", out, "--cache", folder, "--for", "a dog")
            timed(*scan, videos, "--out", out, "--cache", folder, "--footage", "none")
            print(f"scan {ours:.1f} s; again with another sentence {again:.1f} s", flush=True)
            theirs, _ = timed(__file__, "loop", videos, "--work", plain)
            print(f"The loop {theirs:.1f} s, which is {theirs / ours:.1f} times as long")
            report(out, given.annotations)
            if given.annotations:
                print("Sparing nothing:", end="")
                report(out, given.annotations, plain)


if __name__ == "__main__":
    main()
