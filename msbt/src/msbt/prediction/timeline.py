"""What `predict` finds in one video."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..data import Video


@dataclass(frozen=True)
class Word:
    """One word of an event's caption."""

    text: str
    fall: float  # of the score at the peak when this word is masked
    share: float  # of the falls of all the words; a rise counts as 0


@dataclass(frozen=True)
class ExplainedEvent:
    """A stretch above the threshold. Times are seconds, and `score` is the blend at the peak."""

    video: str
    start: float
    end: float
    peak: float
    score: float
    caption: str | None
    words: list[Word]
    modalities: dict[str, float]  # each one's share of the score at the peak


@dataclass(frozen=True)
class Timeline:
    """A video's curves, with a value for each row, its events, and its captions."""

    video: Video
    blend: NDArray[np.floating]
    fused: NDArray[np.floating]
    text: NDArray[np.floating] | None
    threshold: float
    events: list[ExplainedEvent]
    captions: list[tuple[float, float, str]]  # start, end, text
