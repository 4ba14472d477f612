"""A word model that learns from the LLM's scores of some captions, and scores the rest.

It also sees the captions of normal videos, whose scores are known without asking.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .._common.records import Record
from ..sentences import stems
from .calibration import logit, sigmoid
from .question import as_asked

MOST_NORMAL = 32_768  # captions to learn from; more would only cost memory
FREEDOM = 16.0  # scikit-learn's C, with each video weighing 1


def texts_by_video(captions: Iterable[Record]) -> list[list[str]]:
    """Return each video's distinct captions as the model sees them, whatever the file's order."""
    videos: dict[str, set[str]] = defaultdict(set)
    for caption in captions:
        videos[caption["video"] or ""].add(as_asked(caption["text"]))
    return [sorted(videos[name]) for name in sorted(videos)]


def evenly(videos: Iterable[Sequence[str]], most: int, seed: int) -> list[str]:
    """Draw up to `most` distinct texts, or all if that is 0: one of each video, then another."""
    turns: dict[str, tuple[int, bytes]] = {}
    for texts in videos:
        drawn = sorted((hashlib.sha256(f"{seed} {text}".encode()).digest(), text) for text in texts)
        for turn, (lot, text) in enumerate(drawn[: most or None]):
            turns[text] = min(turns.get(text, (turn, lot)), (turn, lot))
    return sorted(turns, key=turns.__getitem__)[: most or None]


class Student:
    """Logistic regression on the stems that a text has, and their pairs."""

    def __init__(
        self,
        scores: Mapping[str, float],
        abnormal: Sequence[Sequence[str]],
        normal: Sequence[Sequence[str]],
    ) -> None:
        """Learn from `normal` videos' texts, and those of `abnormal` ones that have `scores`."""
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression

        calm = dict.fromkeys(evenly(normal, MOST_NORMAL, 0), 0.0)
        # Each video weighs the same, or a few long ones would teach only their own scenes.
        weights: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for videos, targets in ((abnormal, scores), (normal, calm)):
            for texts in videos:
                known = [text for text in texts if text in targets]
                for text in known:
                    weights[text][0] += (1 - targets[text]) / len(known)
                    weights[text][1] += targets[text] / len(known)
        self._words = TfidfVectorizer(analyzer=_features, binary=True)
        rows = self._words.fit_transform(weights)
        # A soft score is the same text twice: once for each class, weighted.
        twice, classes = np.divmod(np.arange(2 * len(weights)), 2)
        self._model = LogisticRegression(C=FREEDOM, max_iter=1000, tol=1e-6)
        self._model.fit(rows[twice], classes, np.ravel(list(weights.values())) + 1e-9)
        # Normal videos have pulled every score down: bring those that it was taught back up.
        odds, level = self(list(scores)), logit(np.mean([*scores.values()], keepdims=True))
        lift = np.zeros(1)
        for _ in range(20):
            lift += level - logit(sigmoid(odds + lift).mean(keepdims=True))
        self._model.intercept_ += lift

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """Return log-odds."""
        parts = (self._words.transform(texts[i : i + 8192]) for i in range(0, len(texts), 8192))
        return np.concatenate([np.empty(0), *map(self._model.decision_function, parts)])


def _features(text: str) -> list[str]:
    found = stems(text)
    return [*found, *map(" ".join, pairwise(found))] or [""]


def taught(scores: Mapping[str, float], captions: Sequence[Record]) -> Student | None:
    """Teach a word model the `scores` of some training captions, if there are any."""
    abnormal, normal = (
        texts_by_video(c for c in captions if c["video_label"] == y) for y in (1, 0)
    )
    return Student(scores, abnormal, normal) if scores else None
