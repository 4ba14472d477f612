"""Ranking without a threshold: the hills of some curves, highest first."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .events import Event, stretches

# A moment reaches as far as its curve stays within this share of the way from its peak down to
# the median of all snippets.
DEPTH = 0.25
GAP = 2  # snippets; a dip this short does not end a moment


def best_moments(curves: Sequence[NDArray[np.float32]], count: int) -> list[tuple[int, Event]]:
    """Up to `count` moments, each with its curve's place. No two of them touch."""
    usual = float(np.median(np.concatenate(curves)))
    left = list(map(_tops, curves))  # those that no moment has claimed
    claimed = [np.zeros(len(curve), bool) for curve in curves]
    highest = np.array([curve.max() for curve in curves])
    moments: list[tuple[int, Event]] = []
    while len(moments) < count and highest.max() > -np.inf:
        place = int(highest.argmax())
        curve, peak = curves[place], int(left[place].argmax())
        level = curve[peak] - DEPTH * max(curve[peak] - usual, 0)
        spans = stretches(curve >= level, GAP)
        start, end = spans[np.searchsorted(spans[:, 0], peak, side="right") - 1].tolist()
        if not claimed[place][start:end].any():  # or else it is a higher moment's slope
            moments.append((place, Event(start, end, peak, float(curve[peak]))))
        left[place][start:end], claimed[place][start:end] = -np.inf, True
        highest[place] = left[place].max()
    return moments


def _tops(curve: NDArray[np.float32]) -> NDArray[np.float32]:
    """The curve where no neighbour is higher, and -inf elsewhere."""
    around = np.pad(curve, 1, mode="edge")
    return np.where((curve >= around[:-2]) & (curve >= around[2:]), curve, -np.inf)
