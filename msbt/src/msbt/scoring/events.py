"""From scores to events: the one definition, for files and for streams."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Event(NamedTuple):
    """Positions `start` up to but not including `end`, with the highest score at `peak`."""

    start: int
    end: int
    peak: int
    score: float


class EventTracker:
    """Finds stretches above a threshold, joined across dips of up to `gap` scores.

    It takes scores as they come, and finds the same events however they are divided.
    """

    def __init__(self, threshold: float, *, gap: int = 0) -> None:
        self.threshold, self.gap = threshold, gap
        self.seen = 0
        self.current: Event | None = None  # it has begun, and later scores may lengthen it

    def push(self, scores: ArrayLike) -> list[Event]:
        """Take the next scores, and return the events that are now known to have ended."""
        values = np.atleast_1d(np.asarray(scores, dtype=np.float64))
        ended = []
        for first, last in stretches(values > self.threshold, self.gap).tolist():
            highest = first + int(values[first:last].argmax())
            start, end, peak = (self.seen + place for place in (first, last, highest))
            event = Event(start, end, peak, float(values[highest]))
            if self.current and start - self.current.end <= self.gap:
                higher = max(self.current, event, key=lambda each: each.score)
                event = higher._replace(start=self.current.start, end=end)
            else:
                ended += self.close()
            self.current = event
        self.seen += len(values)
        if self.current and self.seen - self.current.end > self.gap:
            ended += self.close()
        return ended

    def close(self) -> list[Event]:
        """End the current event, if there is one, and return it."""
        event, self.current = self.current, None
        return [event] if event else []


def find_events(scores: ArrayLike, threshold: float, *, gap: int = 0) -> list[Event]:
    """Find the events in all of a video's scores."""
    tracker = EventTracker(threshold, gap=gap)
    return tracker.push(scores) + tracker.close()


def gap_in_snippets(gap: float, seconds: float | None) -> int:
    """The longest dip within `gap` seconds. Where a snippet's length is unknown, there is none."""
    return int(gap / seconds + 1e-9) if seconds else 0


def stretches(flags: ArrayLike, gap: int = 0) -> NDArray[np.intp]:
    """Each unbroken stretch of True as a row (start, end), joined across breaks of up to `gap`."""
    edges = np.flatnonzero(np.diff(np.asarray(flags, dtype=bool), prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    joined = np.flatnonzero(starts[1:] - ends[:-1] <= gap)
    return np.stack([np.delete(starts, joined + 1), np.delete(ends, joined)], axis=1)
