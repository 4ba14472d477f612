"""Measure scores that are in memory, and lay the result out as `msbt eval --json` prints it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._common.errors import InputError, some
from ..data import Video
from ..scoring.events import stretches
from .bootstrap import interval, resamples, resampling_unit
from .glossary import METRICS, NEED_NO_SPANS, NEED_THRESHOLD, NEED_TIMES
from .scores_file import Series
from .spans import Spans, joined, size
from .tally import Tally

FORMAT = 1
USUAL_THRESHOLD = 0.5  # the one at which papers give a false-alarm rate

Scores = Mapping[str, Series | ArrayLike]


def measure(
    videos: Sequence[Video],
    scores: Scores,
    *,
    against: Scores | None = None,
    threshold: float | None = None,
    captioned: Mapping[str, NDArray[np.bool_]] | None = None,
    bootstrap: int = 0,
    seed: int = 0,
) -> dict[str, Any]:
    """Measure each video's scores, and their paired difference from `against` if that is given.

    A bare array with one value for each of a video's rows follows those rows; any other is spread
    evenly over the video. `captioned` holds a flag for each frame.
    """
    videos = with_ground_truth(videos)
    covered = None if captioned is None else {v: stretches(on) for v, on in captioned.items()}
    ours = Measured(videos, scores, threshold, covered, bootstrap, seed)
    result = describe(videos, bootstrap) | ours.report()
    if against is not None:
        theirs = Measured(videos, against, threshold, covered, bootstrap, seed)
        result |= {"against": theirs.report(), "difference": ours.minus(theirs)}
    return result


def with_ground_truth(videos: Sequence[Video]) -> list[Video]:
    """Fill in what a label says of spans and spans of a label. Refuse a video with neither."""
    if not videos:
        raise InputError("There are no videos to evaluate.")
    if unknown := [v.name for v in videos if v.label is None and v.spans is None]:
        raise InputError(
            f"The index has neither a label nor spans for {some(unknown)}. Give `msbt index` "
            "--labels or --annotations, or give --only a list of the videos to evaluate."
        )
    if adrift := [v.name for v in videos if v.spans and not v.times_known]:
        raise InputError(
            f"Spans cannot be placed on {some(adrift)}, whose lengths are not known. "
            "Give `msbt index` --frame-counts."
        )
    labelled = [replace(v, label=1) if v.spans else replace(v, label=v.label or 0) for v in videos]
    return [video if video.label else replace(video, spans=()) for video in labelled]


def describe(videos: Sequence[Video], bootstrap: int) -> dict[str, Any]:
    """What was evaluated, whatever the scores."""
    abnormal = None
    if all(video.spans is not None for video in videos):
        abnormal = sum(size(joined(video.spans or (), video.frames)) for video in videos)
    return {
        "format": FORMAT,
        "videos": len(videos),
        "abnormal_videos": sum(video.label == 1 for video in videos),
        "frames": sum(video.frames for video in videos),
        "abnormal_frames": abnormal,
        "resamples": bootstrap,
        "resampled": resampling_unit(videos),
    }


class Measured:
    """One set of scores, measured on the videos and on each resample of them.

    A fitted threshold and 0.5 allow different false alarms. So scores get no threshold if those
    that they stand `beside` have the other kind.
    """

    def __init__(
        self,
        videos: Sequence[Video],
        scores: Scores,
        threshold: float | None,
        captioned: Mapping[str, Spans] | None,
        bootstrap: int,
        seed: int,
        *,
        beside: "Measured | None" = None,
    ) -> None:
        series = {video.name: _series(video, scores.get(video.name)) for video in videos}
        self.fitted = threshold is None and all(s.threshold is not None for s in series.values())
        if threshold is None and all(
            0 <= s.values.min() <= s.values.max() <= 1 for s in series.values()
        ):
            threshold = USUAL_THRESHOLD
        self.unmatched = beside is not None and beside.fitted != self.fitted
        if self.unmatched or not self.fitted:
            threshold = None if self.unmatched else threshold
            series = {name: own._replace(threshold=threshold) for name, own in series.items()}
        self.videos = videos
        self.tally = Tally(videos, series, captioned)
        self.values = self.tally.metrics(np.ones(len(videos)))
        draws = [self.tally.metrics(weights) for weights in resamples(videos, bootstrap, seed)]
        self.draws = {key: np.array([draw[key] for draw in draws]) for key in METRICS}

    def report(self) -> dict[str, Any]:
        """The metrics, with None and a reason for each that does not exist."""
        tally = self.tally
        absent = [key for key, value in self.values.items() if np.isnan(value)]
        return {
            **_summary(self.values, self.draws),
            "threshold": tally.threshold,
            **self._events(np.ones(len(self.videos))),
            "undefined": {key: self._why_not(key) for key in absent},
            "by_class": self._by_class(),
            "by_video": {
                video.name: {"label": video.label, "peak": float(peak), "auc": _plain(within)}
                for video, peak, within in zip(self.videos, tally.peaks, tally.within, strict=True)
            },
        }

    def minus(self, other: "Measured") -> dict[str, Any]:
        """Differences with paired intervals. Both must have the same videos and seed."""
        return _summary(
            {key: self.values[key] - other.values[key] for key in METRICS},
            {key: self.draws[key] - other.draws[key] for key in METRICS},
        )

    def _why_not(self, key: str) -> str:
        if self.tally.frames is None and key not in NEED_NO_SPANS:
            lacking = some((video.name for video in self.videos if video.spans is None), 3)
            return f"needs the abnormal spans of {lacking} (`msbt index --annotations`)"
        if self.unmatched and key in NEED_THRESHOLD:
            return "needs --threshold, since only one of the two has a fitted threshold"
        if self.tally.threshold is None and key in NEED_THRESHOLD:
            return "needs --threshold, since the scores are not all between 0 and 1"
        if key in NEED_TIMES and (untimed := [v.name for v in self.videos if not v.times_known]):
            return f"needs the lengths of {some(untimed, 3)} (`msbt index --frame-counts`)"
        return f"needs {METRICS[key].needs}"

    def _events(self, weights: NDArray[np.float64]) -> dict[str, int | None]:
        counted = self.tally.frames is not None and self.tally.threshold is not None
        alarms = self.tally.alarms(weights)._asdict()
        keys = ("events", "events_found", "false_alarms")
        return {key: round(alarms[key]) if counted else None for key in keys}

    def _by_class(self) -> dict[str, dict[str, Any]]:
        categories = np.array([(v.label and v.category) or "" for v in self.videos])
        table = {}
        for name in sorted(set(categories.tolist()) - {""}):
            own = (categories == name).astype(np.float64)
            alone, beside = self.tally.metrics(own), self.tally.metrics(own + 1 - self.tally.labels)
            table[name] = {
                "videos": int(own.sum()),
                "auc": _plain(alone["auc"]),
                "ap": _plain(alone["ap"]),
                "auc_with_normal": _plain(beside["auc"]),
                "video_auc": _plain(beside["video_auc"]),
                **self._events(own),
            }
        return table


def _series(video: Video, scores: Series | ArrayLike | None) -> Series:
    if isinstance(scores, Series):
        values = np.asarray(scores.values, dtype=np.float64)
    else:
        values = np.asarray([] if scores is None else scores, dtype=np.float64)
        scores = Series(values, video.stride if values.size == video.rows else None)
    if values.ndim != 1 or not values.size or not np.isfinite(values).all():
        raise InputError(f"The scores of {video.name} are missing or not a row of finite numbers.")
    return scores._replace(values=values)


def _summary(values: Mapping[str, float], draws: Mapping[str, NDArray]) -> dict[str, Any]:
    intervals = {key: interval(draws[key]) for key in METRICS}
    return {**{key: _plain(values[key]) for key in METRICS}, "intervals": intervals}


def _plain(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
