"""How much more often a text's words occur in abnormal training videos than in normal ones.

A context shows the model a few summaries. These counts bring in every training video, and cost no
question.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from .._common.records import Record
from ..sentences import words
from ..sources import in_training

SMOOTHING = 2.0  # videos of each class that every word is taken to occur in


class WordOdds:
    """Naive Bayes on the words of each training video's captions and summary."""

    def __init__(self, records: Iterable[Record], only: Iterable[str] | None = None) -> None:
        """Count every word, or to save memory those of the texts in `only`."""
        wanted = None if only is None else {word for text in only for word in words(text)}
        own = [r for r in records if in_training(r, "caption") or in_training(r, "summary")]
        own.sort(key=itemgetter("video"))
        self._videos: tuple[Counter[str], Counter[str]] = (Counter(), Counter())  # by label
        totals = [0, 0]
        for _, group in groupby(own, key=itemgetter("video")):
            found: set[str] = set()
            for record in group:
                found.update(words(record["text"]))
            label = bool(record["video_label"])
            totals[label] += len(found)
            self._videos[label].update(found if wanted is None else found & wanted)
        self._scales = [min(totals) / (total or 1) for total in totals]  # the classes weigh alike

    def counts(self) -> list[object]:
        """Return all that decides the odds."""
        return [self._scales, *(sorted(videos.items()) for videos in self._videos)]

    def __call__(self, texts: Sequence[str], labels: Mapping[str, bool]) -> NDArray[np.float64]:
        """Return log-odds, not yet calibrated.

        `labels` has the video's label for each text that was counted. That video is left out, or
        every rare word would vouch for its label.
        """
        return np.array([self._odds(text, labels.get(text)) for text in texts])

    def _odds(self, text: str, own: bool | None) -> float:
        found = sorted(set(words(text)))
        normal, abnormal = (
            sum(math.log(max(videos[w] - (label == own), 0) * scale + SMOOTHING) for w in found)
            for label, (videos, scale) in enumerate(zip(self._videos, self._scales, strict=True))
        )
        # A sentence's words are far from independent, so their plain sum would overstate.
        return (abnormal - normal) / math.sqrt(len(found) or 1)
