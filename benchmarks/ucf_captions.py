"""UCF-Crime's captions and ground truth, for msta's benchmarks, from the folder TGMVAD_DATA."""

import os
import sys
from pathlib import Path

import numpy as np

import msta


def folder() -> Path:
    if "TGMVAD_DATA" not in os.environ:
        sys.exit("Set TGMVAD_DATA to the folder that holds ucf-crime/captions and ucf-crime/lists.")
    return Path(os.environ["TGMVAD_DATA"]) / "ucf-crime"


def captions() -> list[msta.Record]:
    """Import all of UCA, split as UCF-Crime is."""
    files = [folder() / f"captions/UCFCrime_{part}.json" for part in ("Train", "Val", "Test")]
    return msta.import_captions(files, train_list=folder() / "lists/Anomaly_Train.txt")


def _rows(name: str) -> dict[str, list[str]]:
    lines = (line.split() for line in (folder() / "lists" / name).read_text().splitlines())
    return {Path(row[0]).name.removesuffix(".mp4"): row[1:] for row in lines if row}


def judged(records: list[msta.Record], *, dev: bool) -> tuple[list[msta.Record], np.ndarray]:
    """Return the captions of abnormal test videos, in or outside dev.txt, and their truth.

    A caption is abnormal if at least half of its frames are.
    """
    chosen, frames = _rows("dev.txt"), _rows("Test_Annotation.txt")
    masks = {}
    for video, (kind, *numbers) in _rows("Temporal_Anomaly_Annotation.txt").items():
        if kind != "Normal" and (video in chosen) == dev:
            masks[video] = np.zeros(int(frames[video][0]), bool)
            for first, last in np.array(numbers, int).reshape(-1, 2):
                masks[video][max(first - 1, 0) : max(last, 0)] = True
    captions, truth = [], []
    for record in records:
        if (mask := masks.get(record["video"])) is not None:
            rate = len(mask) / record["duration"]
            span = mask[int(record["start"] * rate) : int(record["end"] * rate)]
            captions.append(record)
            truth.append(span.size > 0 and span.mean() >= 0.5)
    return captions, np.array(truth)


def harmless(records: list[msta.Record]) -> list[str]:
    """Return the captions of the normal videos in dev.txt, whose words msta has not counted."""
    kinds = _rows("Temporal_Anomaly_Annotation.txt")
    normal = {video for video in _rows("dev.txt") if kinds[video][0] == "Normal"}
    return [record["text"] for record in records if record["video"] in normal]
