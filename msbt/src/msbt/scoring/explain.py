"""Why an event scored high: the share of each word of its caption, and of each modality."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations
from math import comb
from typing import Protocol, TypeVar

import numpy as np

from .events import Event
from .scorer import Curve, Explanation, Scores, Snippets, Word

K = TypeVar("K")

MAX_WORDS = 256  # an encoder has stopped reading by then
_WITHOUT_PUNCTUATION = re.compile(r"\w(?:.*\w)?")


@dataclass(frozen=True)
class Variant:
    """A video with some modalities blanked, or some captions reworded."""

    without: Collection[str] = ()
    texts: Mapping[int, str] = field(default_factory=dict)  # by the caption's place


class Explainable(Protocol):
    """What explaining asks of a scorer. `RunScorer` says what each of these does."""

    @property
    def modalities(self) -> tuple[str, ...]: ...
    @property
    def mask_token(self) -> str | None: ...
    def surroundings(self, snippets: Snippets, place: int) -> slice: ...
    def text_scores(self, texts: Sequence[str]) -> Curve: ...
    def worth_scoring(self, text: str, rewordings: Sequence[str]) -> list[int]: ...
    def score_variants(
        self, snippets: Snippets, variants: Sequence[Variant], rows: slice
    ) -> list[Scores]: ...


def explain(
    scorer: Explainable, snippets: Snippets, scores: Scores, events: Sequence[Event]
) -> list[Explanation]:
    """Score variants of each event's surroundings. Events that lie close share that work."""
    names, texts = scorer.modalities, snippets.texts or ()
    subsets = [frozenset(c) for n in range(len(names) + 1) for c in combinations(names, n)]
    blanked = {subset: Variant(without=subset) for subset in subsets}
    whole, trials = blanked[frozenset()], _Trials(scorer, snippets)

    @cache
    def masked(caption: int) -> dict[int, Variant]:
        """By the word's place."""
        if scorer.mask_token is None:
            return {}
        each = _masked(texts[caption], scorer.mask_token)
        return {
            i: Variant(texts={caption: each[i]}) for i in scorer.worth_scoring(texts[caption], each)
        }

    def words(caption: int, place: int) -> list[Word]:
        """TEVAD's explanation: how far the snippet's score falls when a word is masked."""
        falls = dict.fromkeys(range(len(texts[caption].split())), 0.0)
        for i, variant in masked(caption).items():
            falls[i] = trials.blend(place, whole) - trials.blend(place, variant)
        shares = _shares(falls)
        return [Word(word, falls[i], shares[i]) for i, word in enumerate(texts[caption].split())]

    captions = [_caption_of(scorer, snippets, scores, event) if texts else None for event in events]
    for event, found in zip(events, captions, strict=True):
        trials.plan(event.peak, blanked.values())
        if found:
            trials.plan(found[1], [whole, *masked(found[0]).values()])

    explained = []
    for event, found in zip(events, captions, strict=True):
        peaks = {subset: trials.blend(event.peak, variant) for subset, variant in blanked.items()}
        caption, own = (texts[found[0]], words(*found)) if found else (None, [])
        explained.append(Explanation(caption, own, _shares(_shapley(peaks, names))))
    return explained


class _Trials:
    """A snippet's blend in variants. All that are planned for one stretch are scored together."""

    def __init__(self, scorer: Explainable, snippets: Snippets) -> None:
        self._scorer, self._snippets = scorer, snippets
        self._planned: dict[tuple[int, int], list[Variant]] = defaultdict(list)
        self._scored: dict[tuple[int, int], list[Scores]] = {}

    def plan(self, place: int, variants: Iterable[Variant]) -> None:
        planned = self._planned[self._stretch(place)]
        planned += [variant for variant in variants if variant not in planned]

    def blend(self, place: int, variant: Variant) -> float:
        stretch = self._stretch(place)
        planned = self._planned[stretch]
        if stretch not in self._scored:
            rows = slice(*stretch)
            self._scored[stretch] = self._scorer.score_variants(self._snippets, planned, rows)
        return float(self._scored[stretch][planned.index(variant)].blend[place - stretch[0]])

    def _stretch(self, place: int) -> tuple[int, int]:
        rows = self._scorer.surroundings(self._snippets, place)
        return rows.start, rows.stop


def _caption_of(
    scorer: Explainable, snippets: Snippets, scores: Scores, event: Event
) -> tuple[int, int] | None:
    """The caption that weighs most at the event's highest captioned snippet, and that snippet."""
    assert snippets.texts is not None
    places = event.start + np.flatnonzero(snippets.shares[event.start : event.end].sum(axis=1))
    if not places.size:
        return None
    place = int(places[scores.blend[places].argmax()])
    covering = snippets.shares[[place]]
    weights = covering.data * scorer.text_scores([snippets.texts[i] for i in covering.indices])
    return int(covering.indices[weights.argmax()]), place


def _masked(caption: str, mask: str) -> list[str]:
    """The caption with each word masked in turn."""
    words = caption.split()
    return [
        " ".join([*words[:i], _WITHOUT_PUNCTUATION.sub(lambda _: mask, word), *words[i + 1 :]])
        for i, word in enumerate(words[:MAX_WORDS])
    ]


def _shapley(without: Mapping[frozenset[str], float], names: Sequence[str]) -> dict[str, float]:
    """Each modality's Shapley value, from the score without each subset of them.

    Merely leaving one out would give nothing to two modalities that each see the event.
    """
    return {
        name: sum(
            (score - without[subset | {name}]) / (len(names) * comb(len(names) - 1, len(subset)))
            for subset, score in without.items()
            if name not in subset
        )
        for name in names
    }


def _shares(amounts: Mapping[K, float]) -> dict[K, float]:
    total = sum(max(amount, 0) for amount in amounts.values())
    return {key: amount / total if amount > 0 else 0.0 for key, amount in amounts.items()}
