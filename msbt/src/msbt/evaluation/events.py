"""From scores to events, and the threshold that keeps false alarms at a stated rate."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._common.errors import InputError


class Event(NamedTuple):
    """Positions `start` up to but not including `end`, with the highest score at `peak`."""

    start: int
    end: int
    peak: int
    score: float


def stretches(flags: ArrayLike, gap: int = 0) -> NDArray[np.intp]:
    """Each unbroken stretch of True as a row (start, end), joined across breaks of up to `gap`."""
    edges = np.flatnonzero(np.diff(np.asarray(flags, dtype=bool), prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    joined = np.flatnonzero(starts[1:] - ends[:-1] <= gap)
    return np.stack([np.delete(starts, joined + 1), np.delete(ends, joined)], axis=1)


def find_events(scores: ArrayLike, threshold: float, *, gap: int = 0) -> list[Event]:
    """Find the stretches of scores above `threshold`, joined across dips of up to `gap` scores."""
    values = np.asarray(scores, dtype=np.float64)
    events = []
    for start, end in stretches(values > threshold, gap).tolist():
        peak = start + int(values[start:end].argmax())
        events.append(Event(start, end, peak, float(values[peak])))
    return events


def threshold_for(
    normal_scores: ArrayLike, false_alarm_rate: float, weights: ArrayLike | None = None
) -> float:
    """The lowest threshold that at most `false_alarm_rate` of the normal scores exceed.

    `weights` are the frames that each score stands for, where these differ.
    """
    scores = np.asarray(normal_scores, dtype=np.float64)
    if scores.size == 0:
        raise InputError("A threshold needs scores from at least one normal video.")
    if not 0 <= false_alarm_rate < 1:
        raise InputError(f"The false-alarm rate is {false_alarm_rate}; it must be in [0, 1).")
    order = np.argsort(-scores)
    frames = np.ones(scores.size) if weights is None else np.asarray(weights, np.float64)[order]
    reached = frames.cumsum()
    return float(scores[order[np.searchsorted(reached / reached[-1], false_alarm_rate, "right")]])
