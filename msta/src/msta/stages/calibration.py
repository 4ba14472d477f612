"""Turn a model's log-odds into probabilities, from texts whose class is known (Platt, 1999)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Calibration(NamedTuple):
    """A straight line on the log-odds. The default leaves them as they are."""

    slope: float = 1.0
    offset: float = 0.0

    def __call__(self, odds: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return calibrated log-odds."""
        return self.slope * odds + self.offset


class Blend(NamedTuple):
    """A weighted sum of calibrated log-odds from several sources, calibrated again.

    The weights are given, not fitted: the known texts are summaries, whose words give their
    video's label away far more than they tell one of its captions from another.
    """

    sources: list[Calibration]
    weights: Sequence[float] = (1.0,)
    total: Calibration = Calibration()

    @classmethod
    def fit(
        cls,
        odds: Sequence[NDArray[np.float64]],
        weights: Sequence[float],
        abnormal: NDArray[np.bool_],
    ) -> "Blend":
        """Fit on each source's log-odds of the same texts."""
        plain = cls([calibrate(own, abnormal) for own in odds], weights)
        return plain._replace(total=calibrate(plain(odds), abnormal))

    def __call__(self, odds: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
        """Return calibrated log-odds."""
        each = [source(own) for source, own in zip(self.sources, odds, strict=True)]
        return self.total(np.asarray(self.weights) @ np.array(each))


def sigmoid(odds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Turn log-odds into probabilities."""
    return 0.5 + 0.5 * np.tanh(odds / 2)


def logit(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """Turn probabilities into log-odds, finite even at 0 and 1."""
    return 2 * np.arctanh(np.clip(2 * probabilities - 1, -1 + 1e-9, 1 - 1e-9))


def auc(odds: NDArray[np.float64], abnormal: NDArray[np.bool_]) -> float:
    """Return how often an abnormal text has higher odds than a normal one; a tie counts half."""
    return float(np.sign(odds[abnormal, None] - odds[~abnormal]).mean() + 1) / 2


def calibrate(odds: NDArray[np.float64], abnormal: NDArray[np.bool_]) -> Calibration:
    """Fit the line, with both classes weighing the same.

    A model that cannot tell the known texts apart gets slope 0: every score is then 0.5, and no
    text passes for abnormal by chance.
    """
    if not (spread := odds.std()):
        return Calibration(0.0)
    counts = np.where(abnormal, abnormal.sum(), (~abnormal).sum())
    # Targets short of 0 and 1 keep a handful of texts from claiming certainty.
    targets = np.where(abnormal, counts + 1, 1) / (counts + 2)
    design = np.column_stack([(odds - odds.mean()) / spread, np.ones(len(odds))])
    line = np.zeros(2)
    for _ in range(50):  # Newton's method
        p = sigmoid(design @ line)
        curvature = design.T * (p * (1 - p) / counts) @ design
        line += np.linalg.solve(curvature + 1e-6 * np.eye(2), design.T @ ((targets - p) / counts))
    if line[0] <= 0:
        return Calibration(0.0)
    slope = float(line[0] / spread)
    return Calibration(slope, float(line[1] - slope * odds.mean()))
