"""Sets of frames as spans, so that counting them costs no memory for each frame.

Spans are rows of (start, end), the end excluded, in order, and apart from each other.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..data.timeline import rows_at

Spans = NDArray[np.int64]


def joined(pairs: ArrayLike, frames: int) -> Spans:
    """The spans of any (start, end) pairs, cut to a video's length. Those that touch are one."""
    given = np.asarray(pairs, dtype=np.int64).reshape(-1, 2).clip(0, frames)
    given = given[given[:, 0] < given[:, 1]]
    starts, ends = np.sort(given, axis=0).T
    within = np.flatnonzero(starts[1:] <= ends[:-1])
    return np.stack([np.delete(starts, within + 1), np.delete(ends, within)], axis=1)


def size(spans: Spans) -> int:
    """How many frames they hold."""
    return int(np.diff(spans).sum())


def held(spans: Spans, borders: NDArray[np.int64]) -> NDArray[np.int64]:
    """How many of their frames lie from each border to the next, along the last axis."""
    if not len(spans):
        return np.zeros_like(borders[..., 1:])
    totals = np.append(0, np.diff(spans).cumsum()).repeat(2)[1:-1]  # at each start and end
    return np.diff(np.interp(borders, spans.ravel(), totals)).astype(np.int64)


def first_frames(rows: int, frames: int, stride: float | None) -> NDArray[np.int64]:
    """The first frame of each row, as `rows_at` assigns them, and then the number of frames."""
    row = np.arange(rows + 1)
    first = np.ceil(row * (stride or frames / rows)).clip(max=frames).astype(np.int64)
    # The product may be rounded to the other side of a whole frame.
    first -= (first > 0) & (rows_at(first - 1, rows, frames, stride) >= row)
    first += (first < frames) & (rows_at(first, rows, frames, stride) < row)
    first[-1] = frames
    return first
