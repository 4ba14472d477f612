"""What `predict` finds in one video."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..data import Video, row_edges
from ..scoring import Event, Explanation, Word


@dataclass(frozen=True)
class ExplainedEvent:
    """A stretch above the threshold. `score` is the blend at the peak.

    Times are seconds, or None if the video's are not known. Snippets count from 0, end excluded.
    """

    video: str
    start: float | None
    end: float | None
    peak: float | None
    score: float
    caption: str | None
    words: list[Word]
    modalities: dict[str, float]  # each one's share of the score at the peak
    start_snippet: int
    end_snippet: int
    peak_snippet: int


@dataclass(frozen=True)
class Timeline:
    """A video's curves, with a value for each row, its events, and its captions."""

    video: Video
    blend: NDArray[np.floating]
    fused: NDArray[np.floating]
    text: NDArray[np.floating] | None
    threshold: float
    events: list[ExplainedEvent]
    captions: list[tuple[float, float, str]]  # start, end (as in `borders`) and text
    gap: int = 0  # the longest dip within an event, in snippets


def borders(video: Video) -> NDArray[np.float64]:
    """Where each snippet starts and the last ends: in seconds if known, else in snippets."""
    if video.times_known:
        return row_edges(video) / video.fps
    return np.arange(video.rows + 1, dtype=np.float64)


def timed(
    video: Video, edges: NDArray[np.float64], event: Event, why: Explanation
) -> ExplainedEvent:
    """Put an event on its video's clock. `edges` are the video's `borders`."""
    start = end = peak = None
    if video.times_known:
        start, end = float(edges[event.start]), float(edges[event.end])
        peak = float(edges[event.peak : event.peak + 2].mean())
    return ExplainedEvent(
        video=video.name,
        start=start,
        end=end,
        peak=peak,
        score=event.score,
        caption=why.caption,
        words=why.words,
        modalities=why.modalities,
        start_snippet=event.start,
        end_snippet=event.end,
        peak_snippet=event.peak,
    )
