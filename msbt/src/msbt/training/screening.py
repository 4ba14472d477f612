"""Choose the modalities that carry over to new scenes, where the labels name the scenes.

Wide features tell a few dozen scenes apart with ease. A detector then fits its training videos
by their looks, and neglects the modality that would work on another camera.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .._common.progress import note
from .._common.records import Record
from ..data import Video
from ..data.features import SNIPPETS_AT_ONCE
from ..evaluation.metrics import auc
from ..modalities import TEXT
from ..models.margins import Bank
from .folds import scene_of
from .sentences import read_modality

FOLDS = 5
FEWEST_OF_A_CLASS = 20  # videos; with fewer, the probes' AUCs are mostly chance
TIE = 0.01  # of AUC, behind the best modality
GAIN = 0.15  # share of the best one's errors that any other must remove
WORD_COLUMNS = 1024


def weak_modalities(
    videos: Sequence[Video],
    modalities: Sequence[str],
    captions: Mapping[str, list[Record]],
    bank: Bank | None = None,
) -> list[str]:
    """Return those to leave out, by a linear probe for each, and tell the user why.

    Text is probed on the words of `captions`, if there are any.
    """
    groups = [scene_of(video) for video in videos]
    labels = np.array([video.label for video in videos])
    if len(modalities) < 2 or not _can_probe(videos, np.array(groups), labels):
        return []
    scores = {}
    for name in modalities:
        if name == TEXT and captions:
            x = _words([captions[video.name] for video in videos])
        else:
            x = np.stack([_pooled(video, name, bank) for video in videos])
        scores[name] = _probe(x, groups, labels)
    if weak := _behind(scores, labels):
        listed = ", ".join(f"{name} {auc(labels, own):.2f}" for name, own in scores.items())
        note(
            f"Leaving out {', '.join(weak)}, which would add nothing on a new scene. A linear "
            f"probe's AUC on held-out groups is: {listed}. To choose yourself, give --modalities."
        )
    return weak


def _can_probe(videos: Sequence[Video], groups: NDArray, labels: NDArray) -> bool:
    """Whether the videos come in groups, and in enough to cross-validate on."""
    return (
        any(video.group is not None for video in videos)
        and np.bincount(labels).min() >= FEWEST_OF_A_CLASS
        and all(len(set(groups[labels == label])) >= FOLDS for label in (0, 1))
    )


def _probe(x: NDArray, groups: list[str], labels: NDArray) -> NDArray:
    """Each video's log-odds, from a logistic regression that has not seen its group."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    regression = LogisticRegression(C=3 / x.shape[1], class_weight="balanced")
    model, folds = make_pipeline(StandardScaler(), regression), StratifiedGroupKFold(FOLDS)
    return cross_val_predict(model, x, labels, groups=groups, cv=folds, method="decision_function")


def _behind(scores: Mapping[str, NDArray], labels: NDArray) -> list[str]:
    best = max(scores.values(), key=lambda own: auc(labels, own))
    level = auc(labels, best)
    return [
        name
        for name, own in scores.items()
        if auc(labels, own) < level - TIE and auc(labels, best + own) <= level + GAIN * (1 - level)
    ]


def _words(captions: Sequence[Sequence[Record]]) -> NDArray:
    """Which words each video's captions hold."""
    from sklearn.feature_extraction.text import HashingVectorizer

    texts = [" ".join(caption["text"] for caption in own) for own in captions]
    return HashingVectorizer(n_features=WORD_COLUMNS, binary=True).transform(texts).toarray()


def _pooled(video: Video, modality: str, bank: Bank | None) -> NDArray:
    """Each column's mean and highest value. A short event shows in the second."""
    total, highest = np.zeros(1), np.full(1, -np.inf)
    for start in range(0, video.rows, SNIPPETS_AT_ONCE):
        rows = read_modality(video, modality, 0, slice(start, start + SNIPPETS_AT_ONCE), bank)
        total, highest = total + rows.sum(axis=0), np.maximum(highest, rows.max(axis=0))
    return np.concatenate([total / video.rows, highest])
