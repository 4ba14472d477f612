"""The sentences' scorer: sentences say what a picture shows, and activity says when it happens."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from .._common.errors import InputError
from ..data.features import SNIPPETS_AT_ONCE
from ..modalities import ACTIVITY, RGB, TEXT
from ..models.margins import Bank, Values, bar
from .activity import COLUMNS, PAST, ROWS, CalmLevel, where
from .events import Event
from .scorer import Explanation, Scores, Snippets
from .sentences import Sentences

# Evidence is in the points of a margin. An event is where it passes the bar.
SURGE = 2.5  # points for each unit of activity above the calm
CLEAR = 1.5  # further points count half, or the wreck would outscore the crash
UNLIKE = -2.0  # below this margin no movement makes an event
STEEP = 3.0  # how fast evidence falls towards such a limit
SMOOTHING, AHEAD = 0.6, 2.0  # seconds: a deviation, and the most that a score waits for
SCALE = 2.0  # points for each unit of a score's logit
MOST_EXPLAINED = 64  # snippets of an event that name its kind


class SentenceScorer:
    """Scores snippets that have `rgb` vectors and `activity` maps, as `scan` stores them.

    `vectors` are the unit vectors of `sentences.texts`, from the encoder of the pictures.
    """

    modalities = (TEXT, ACTIVITY)
    basis = "Nothing was trained, and the threshold is the same for every scene."

    def __init__(self, sentences: Sentences, vectors: Values) -> None:
        self.sentences = sentences
        self.bank = Bank(vectors, sentences.sizes)

    def lookahead(self, seconds: float | None) -> int:
        seconds = _known(seconds)
        return min(round(2 * SMOOTHING / seconds), int(AHEAD / seconds))

    def score(self, snippets: Snippets) -> Scores:
        self._check(snippets)
        seconds, parts = _known(snippets.seconds), []
        calm = CalmLevel(seconds)
        for start in range(0, len(snippets), SNIPPETS_AT_ONCE):
            rows = slice(start, start + SNIPPETS_AT_ONCE)
            surges = calm.surges(snippets.read(ACTIVITY, rows, 0))
            what, limit = self._what(snippets.read(RGB, rows, 0))
            evidence = np.minimum(what + SURGE * surges[:, None], limit)
            parts.append([evidence.max(axis=1), what.max(axis=1), surges])
        curves = np.concatenate(parts, axis=1, dtype=np.float32)
        if not np.isfinite(curves).all():
            raise InputError(f"The features of {snippets.name} hold NaN or infinite values.")
        evidence, what, surges = gaussian_filter1d(
            curves, SMOOTHING / seconds, mode="nearest", radius=self.lookahead(seconds)
        )
        streams = {TEXT: expit(what / SCALE), ACTIVITY: -np.expm1(-surges.clip(0))}
        return Scores(snippets.name, expit(evidence / SCALE), 0.5, streams)

    def explain(
        self, snippets: Snippets, scores: Scores, events: Sequence[Event]
    ) -> list[Explanation]:
        return [self._explain(snippets, scores, event) for event in events]

    def _what(self, pictures: Values) -> tuple[Values, Values]:
        """Each kind's evidence above the bar, and the most that activity can raise it to."""
        margins, over_barring = self.bank.compare(pictures)
        evidence = margins - (margins - CLEAR).clip(0) / 2 - np.float32(bar(self.bank.kinds))
        return evidence, STEEP * np.minimum(margins - UNLIKE, over_barring)

    def _explain(self, snippets: Snippets, scores: Scores, event: Event) -> Explanation:
        # All of the event names its kind: at the peak, the picture is often a blur.
        step = -(-(event.end - event.start) // MOST_EXPLAINED)
        pictures = snippets.read(RGB, slice(event.start, event.end, step), 0)
        moved = -SURGE * math.log1p(-min(float(scores.streams[ACTIVITY][event.peak]), 1 - 1e-6))
        what, limit = self._what(pictures)
        number = int(expit(np.minimum(what + moved, limit) / SCALE).sum(axis=0).argmax())
        kind, texts = list(self.sentences.events.items())[number]
        sentence = texts[int(self.bank.cosines(pictures)[number].sum(axis=0).argmax())]
        said = max(float(self.bank.margins(pictures)[:, number].mean()) - UNLIKE, 1e-6)
        shares = {TEXT: said / (said + moved), ACTIVITY: moved / (said + moved)}
        seconds = _known(snippets.seconds)
        past = slice(max(event.peak - int(PAST / seconds), 0), event.peak + 1)
        box = where(snippets.read(ACTIVITY, past, 0), seconds)
        return Explanation(sentence, [], shares, kind, box)

    def _check(self, snippets: Snippets) -> None:
        for name, width in (RGB, self.bank.vectors.shape[1]), (ACTIVITY, ROWS * COLUMNS):
            if name not in snippets.features or snippets.features[name].shape[-1] != width:
                raise InputError(
                    f"Sentences need {name} features {width:,} wide, as `msbt scan` stores them, "
                    f"and {snippets.name} has none."
                )


def _known(seconds: float | None) -> float:
    if seconds is None:
        raise InputError("Sentences need to know how long a snippet lasts. Give its seconds.")
    return seconds
