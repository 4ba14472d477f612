"""The one rule that sets thresholds, from scores of footage that the scorer has not learned."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from .._common.errors import InputError
from ..settings.scoring import GAP
from .events import find_events, gap_in_snippets

CONFIDENCE = 0.8  # one-sided; each step higher costs events
FEWEST_CAMERAS = 10  # whose spread says how another camera may differ
FEWEST_PARTS = 20  # no video or camera counts for more than one of so many parts of the footage
TRIAL_SECONDS = 60  # false alarms come in runs, so a minute of footage is one trial

# Where the classes separate cleanly, normal footage scores almost 0, and a threshold just above it
# would stretch every event. So it is at least this share of a weak event's peak.
SHARE_OF_PEAK, WEAK_EVENTS = 0.5, 0.05


class Calm(NamedTuple):
    """The scores of one normal video."""

    scores: NDArray[np.floating]
    seconds: float | None = None  # of a snippet
    camera: str | None = None


class Threshold(NamedTuple):
    """A threshold, and the lowest false-alarm rate that its footage can vouch for."""

    value: float
    supported_rate: float


def set_threshold(calm: Sequence[Calm], rate: float, peaks: Sequence[float] = ()) -> Threshold:
    """The lowest threshold at which events, with a margin for error, fill `rate` of normal time.

    Cameras, or videos if the cameras are few, weigh by their length, but none for more than a
    twentieth. With too little footage for that rate, the threshold is above all of it. `peaks` are
    abnormal videos' highest scores.
    """
    if not calm:
        raise InputError("A threshold needs scores from at least one normal video.")
    if not 0 <= rate < 1:
        raise InputError(f"The false-alarm rate is {rate}; it must be in [0, 1).")
    units = _units(calm)
    trials = sum(max(len(own.scores) * (own.seconds or 0) / TRIAL_SECONDS, 1) for own in calm)
    supported = 1 / (trials + 1)  # the chance that the next trial beats all of these
    levels = np.unique(np.concatenate([own.scores for own in calm])).tolist()
    value = levels[-1]
    if rate >= supported and len(units) > 1:
        value = levels[bisect_left(levels, True, key=lambda level: _bound(units, level) <= rate)]
    weak = float(np.quantile(peaks, WEAK_EVENTS, method="lower")) if len(peaks) else 0.0
    return Threshold(max(value, SHARE_OF_PEAK * weak), supported)


def _units(calm: Sequence[Calm]) -> list[list[Calm]]:
    cameras = defaultdict(list)
    for place, own in enumerate(calm):
        cameras[place if own.camera is None else own.camera].append(own)
    return list(cameras.values()) if len(cameras) >= FEWEST_CAMERAS else [[own] for own in calm]


def _bound(units: Sequence[Sequence[Calm]], threshold: float) -> float:
    """The upper confidence limit of the share of time that events fill."""
    lengths = np.array([sum(map(_length, unit)) for unit in units])
    filled = [sum(_filled(own, threshold) * _length(own) for own in unit) for unit in units]
    shares, weights = filled / lengths, _weights(lengths)
    mean, count = weights @ shares, 1 / (weights @ weights)  # as many equal ones would tell as much
    error = math.sqrt(weights**2 @ (shares - mean) ** 2 * count / (count - 1))
    return float(mean + stdtrit(count - 1, CONFIDENCE) * error)


def _weights(lengths: NDArray[np.float64]) -> NDArray[np.float64]:
    """Shares of the footage, once the longest are cut to the limit. Few therefore weigh alike."""
    parts = min(len(lengths), FEWEST_PARTS)
    # If the k longest are cut, the rest make up the other `parts - k` parts.
    part = np.min(np.sort(lengths).cumsum()[-parts:] / np.arange(1, parts + 1))
    cut = lengths.clip(max=part)
    return cut / cut.sum()


def _length(calm: Calm) -> float:
    return len(calm.scores) * (calm.seconds or 1.0)


def _filled(calm: Calm, threshold: float) -> float:
    events = find_events(calm.scores, threshold, gap=gap_in_snippets(GAP, calm.seconds))
    return sum(event.end - event.start for event in events) / len(calm.scores)
