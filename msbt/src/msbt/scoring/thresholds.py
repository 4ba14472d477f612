"""The one rule that sets thresholds."""

import numpy as np
from numpy.typing import ArrayLike

from .._common.errors import InputError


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
