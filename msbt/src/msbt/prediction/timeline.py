"""What a scorer finds in one video, on that video's clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .._common.progress import progress
from .._common.records import Record
from ..data import Video, caption_frames, row_edges
from ..scoring import Box, Event, Explanation, Scorer, Word, find_events
from ..scoring.events import gap_in_snippets
from ..scoring.videos import snippets_of
from .settings import EventSettings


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
    kind: str | None = None
    box: Box | None = None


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
    streams: dict[str, NDArray[np.floating]] = field(default_factory=dict)  # any other curves

    @property
    def curves(self) -> dict[str, NDArray[np.floating]]:
        """What the blend is made of, by name."""
        text = {} if self.text is None else {"text": self.text}
        return {"fused": self.fused} | text | self.streams


def find_timelines(
    scorer: Scorer,
    videos: Sequence[Video],
    captions: Mapping[str, list[Record]],
    settings: EventSettings,
) -> list[Timeline]:
    """Score each video, and find and explain its events."""
    timelines = []
    with progress("Scoring videos", len(videos)) as advance:
        for video in videos:
            timelines.append(_timeline(scorer, video, captions.get(video.name), settings))
            advance(1)
    return timelines


def _timeline(
    scorer: Scorer, video: Video, captions: list[Record] | None, settings: EventSettings
) -> Timeline:
    snippets = snippets_of(video, captions)
    scores = scorer.score(snippets)
    threshold = scores.threshold if settings.threshold is None else settings.threshold
    gap = gap_in_snippets(settings.gap, snippets.seconds)
    events = find_events(scores.blend, threshold, gap=gap)
    explained = zip(events, scorer.explain(snippets, scores, events), strict=True)
    unit = video.fps if video.times_known else video.frames / video.rows  # a second, or a snippet
    spans = (caption_frames(video, captions or []) / unit).tolist()
    edges = borders(video)
    return Timeline(
        video,
        scores.blend,
        scores.fused,
        scores.text,
        threshold,
        [timed(video, edges, event, why) for event, why in explained],
        [
            (start, end, text)
            for (start, end), text in zip(spans, snippets.texts or [], strict=True)
        ],
        gap,
        {name: own for name, own in scores.streams.items() if name not in ("fused", "text")},
    )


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
        kind=why.kind,
        box=why.box,
    )
