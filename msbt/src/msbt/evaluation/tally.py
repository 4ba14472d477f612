"""Count each video's frames once, so that any resample of the videos is quick to measure."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..data import Video
from ..scoring import find_events
from .glossary import METRICS
from .metrics import Curve, auc
from .scores_file import Series
from .spans import Spans, first_frames, held, joined, size

Floats = NDArray[np.float64]


class Counts(NamedTuple):
    """One video's scores, and how many abnormal and normal items have each."""

    scores: Floats
    abnormal: NDArray
    normal: NDArray


class Ranking:
    """All videos' scores in order. A curve for any weighting of the videos needs no new sort."""

    def __init__(self, videos: Sequence[Counts]) -> None:
        owner = np.repeat(np.arange(len(videos)), [len(video.scores) for video in videos])
        scores, abnormal, normal = (np.concatenate(part) for part in zip(*videos, strict=True))
        _, rank = np.unique(-scores, return_inverse=True)
        # Neighbouring ranks that hold nothing abnormal lie on one straight piece of either curve.
        hit = np.bincount(rank, abnormal) > 0
        rank = np.append(0, (hit[1:] | hit[:-1]).cumsum())[rank]
        shape = (rank.max() + 1, len(videos))
        self._abnormal, self._normal = (
            csr_array((x[x > 0].astype(np.float64), (rank[x > 0], owner[x > 0])), shape)
            for x in (abnormal, normal)
        )

    def curve(self, weights: Floats) -> Curve:
        """The curve of all items, each video's counted as many times as its weight."""
        return Curve(self._abnormal @ weights, self._normal @ weights)


class Alarms(NamedTuple):
    """What a threshold gives in one video."""

    normal_frames: int
    normal_hours: float
    false_frames: int
    false_alarms: int  # alarms that touch no true event
    events: int
    events_found: int
    delay: float  # seconds from a found event's start to its first alarm, summed

    @classmethod
    def of(cls, alarms: Spans, events: Spans, video: Video) -> "Alarms":
        fps = video.fps if video.times_known else np.nan
        right = held(events, alarms)
        starts = np.append(alarms[:, 0], video.frames)  # with a stop at the end
        first = starts[np.searchsorted(alarms[:, 1], events[:, 0], "right")]
        found = first < events[:, 1]
        normal = video.frames - size(events)
        return cls(
            normal_frames=normal,
            normal_hours=normal / fps / 3600,
            false_frames=size(alarms) - int(right.sum()),
            false_alarms=int((right == 0).sum()),
            events=len(events),
            events_found=int(found.sum()),
            delay=float((first - events[:, 0]).clip(min=0)[found].sum() / fps),
        )


class Tally:
    """One set of scores against the ground truth. Every video has a label, and spans if normal.

    Either all the scores have a threshold, or none has.

    Unless the abnormal videos all have spans too, only video-level metrics are measured.
    """

    def __init__(
        self,
        videos: Sequence[Video],
        scores: Mapping[str, Series],
        captioned: Mapping[str, Spans] | None = None,
    ) -> None:
        stated = [own.threshold for own in scores.values() if own.threshold is not None]
        self.threshold = statistics.median_low(stated) if stated else None  # videos' may differ
        self.labels = np.array([video.label for video in videos], dtype=np.float64)
        self.peaks = np.array([scores[video.name].values.max() for video in videos])
        self.within = np.full(len(videos), np.nan)
        self._alarms = np.zeros((len(videos), len(Alarms._fields)))
        every, covered = [], []
        for i, video in enumerate(videos):
            if video.spans is None:
                continue
            values, stride, threshold, gap = scores[video.name]
            borders = first_frames(len(values), video.frames, stride)
            events = joined(video.spans, video.frames)
            frames, abnormal = np.diff(borders), held(events, borders)
            every.append(Counts(values, abnormal, frames - abnormal))
            if captioned is not None:
                either = joined(np.vstack([events, captioned[video.name]]), video.frames)
                normal = held(either, borders) - abnormal
                kept = held(captioned[video.name], borders)
                covered.append(Counts(values, kept - normal, normal))
            self.within[i] = auc(abnormal / np.maximum(frames, 1), values, frames)
            if threshold is not None:
                found = [event[:2] for event in find_events(values, threshold, gap=gap)]
                alarms = joined(borders[np.array(found, np.intp).reshape(-1, 2)], video.frames)
                self._alarms[i] = Alarms.of(alarms, events, video)

        whole = np.stack([self.peaks, self.labels, 1 - self.labels], axis=1)[..., None]
        self.videos = Ranking([Counts(*video) for video in whole])
        self.frames = Ranking(every) if len(every) == len(videos) else None
        self.captioned = Ranking(covered) if len(covered) == len(videos) else None

    def alarms(self, weights: Floats) -> Alarms:
        """The videos' counts, summed."""
        return Alarms(*(weights @ self._alarms))

    def metrics(self, weights: Floats) -> dict[str, float]:
        """Every metric, with each video counted as often as its weight. NaN if it has no value."""
        values = dict.fromkeys(METRICS, np.nan)
        by_video, calm = self.videos.curve(weights), self.alarms(weights * (1 - self.labels))
        values["video_auc"], values["video_ap"] = by_video.auc(), by_video.ap()
        values["false_alarm_rate"] = _ratio(calm.false_frames, calm.normal_frames)
        if self.frames is None:
            return values
        pooled, total = self.frames.curve(weights), self.alarms(weights)
        mixed = ~np.isnan(self.within)
        return values | {
            "auc": pooled.auc(),
            "auc_abnormal": self.frames.curve(weights * self.labels).auc(),
            "auc_within": _ratio(weights[mixed] @ self.within[mixed], weights[mixed].sum()),
            "auc_captioned": self.captioned.curve(weights).auc() if self.captioned else np.nan,
            "ap": pooled.ap(),
            "ap_trapezoid": pooled.ap_trapezoid(),
            "recall_at_1pct_fpr": pooled.recall_at(0.01),
            "event_recall": _ratio(total.events_found, total.events),
            "delay_seconds": _ratio(total.delay, total.events_found),
            "false_alarms_per_hour": _ratio(total.false_alarms, total.normal_hours),
        }


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan
