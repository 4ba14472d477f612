"""Metrics that depend only on how scores rank abnormal against normal items."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Curve:
    """How many abnormal and normal items have each distinct score, from the highest down.

    A metric that does not exist, for want of one class, is NaN.
    """

    abnormal: NDArray[np.float64]
    normal: NDArray[np.float64]

    @classmethod
    def of(cls, labels: ArrayLike, scores: ArrayLike, weights: ArrayLike = 1.0) -> "Curve":
        """Rank items. A label between 0 and 1 is the share of the item that is abnormal."""
        _, rank = np.unique(-np.asarray(scores, dtype=np.float64), return_inverse=True)
        share, weight = np.asarray(labels, dtype=np.float64), np.asarray(weights)
        abnormal, normal = (np.bincount(rank, x * weight) for x in (share, 1 - share))
        return cls(abnormal.astype(np.float64), normal.astype(np.float64))

    @property
    def has_both(self) -> bool:
        return bool(self.abnormal.any() and self.normal.any())

    def roc(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """False and true positive rates, from (0, 0) to (1, 1)."""
        false, true = (np.append(0.0, x.cumsum()) for x in (self.normal, self.abnormal))
        return false / false[-1], true / true[-1]

    def precision_recall(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Precision and recall, from a precision of 1 at no recall."""
        true = self.abnormal.cumsum()
        raised = true + self.normal.cumsum()
        precision = np.divide(true, raised, out=np.ones_like(true), where=raised > 0)
        return np.append(1.0, precision), np.append(0.0, true / true[-1])

    def auc(self) -> float:
        """The area under the ROC curve. Ties count half."""
        if not self.has_both:
            return np.nan
        above = self.abnormal.cumsum() - self.abnormal / 2
        return float((above * self.normal).sum() / (self.abnormal.sum() * self.normal.sum()))

    def ap(self) -> float:
        """Average precision as a step sum, as scikit-learn's `average_precision_score`."""
        if not self.has_both:
            return np.nan
        precision, recall = self.precision_recall()
        return float((np.diff(recall) * precision[1:]).sum())

    def ap_trapezoid(self) -> float:
        """Average precision as the trapezoid area under the precision-recall curve."""
        if not self.has_both:
            return np.nan
        precision, recall = self.precision_recall()
        return float((np.diff(recall) * (precision[1:] + precision[:-1])).sum() / 2)

    def recall_at(self, false_positive_rate: float) -> float:
        """The best recall of any threshold whose false positive rate is at most the one given."""
        if not self.has_both:
            return np.nan
        false, true = self.roc()
        return float(true[false <= false_positive_rate][-1])


def auc(labels: ArrayLike, scores: ArrayLike, weights: ArrayLike = 1.0) -> float:
    """The area under the ROC curve; NaN unless both classes are present."""
    return Curve.of(labels, scores, weights).auc()


def average_precision(labels: ArrayLike, scores: ArrayLike, weights: ArrayLike = 1.0) -> float:
    """Average precision as a step sum; NaN unless both classes are present."""
    return Curve.of(labels, scores, weights).ap()
