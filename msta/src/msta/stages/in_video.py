"""Weigh a caption's score against the others of its video."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._common.records import Record, segment_of

NEIGHBOURS = 0.75  # an event lasts, so the captions before and after say something too
MOST = 2.0  # log-odds that a video's length may add or take


def compared(captions: Sequence[Record], odds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the captions' log-odds, given those of their texts alone."""
    videos: dict[str | None, list[int]] = defaultdict(list)
    for i in sorted(range(len(captions)), key=lambda i: _time(captions[i])):
        videos[captions[i]["video"]].append(i)
    beside, length = np.zeros((2, len(odds)))
    for rows in videos.values():
        padded = np.pad(odds[rows], 1, mode="edge")
        beside[rows] = (padded[:-2] + padded[2:]) / 2 - odds[rows].mean()
        length[rows] = np.log(len(rows))
    # An event takes about as many captions in a long video as in a short one. Long is judged
    # within the dataset, since a captioner writes far more than a person.
    longer = length - length.sum() / (len(length) or 1)
    return odds + NEIGHBOURS * beside - np.clip(longer, -MOST, MOST)


def _time(caption: Record) -> tuple[object, ...]:
    return caption["start"] or 0, caption["end"] or 0, segment_of(caption) or (), caption["id"]
