"""Why an event scored high: the share of each word of its caption, and of each modality."""

import re
from collections.abc import Collection, Mapping, Sequence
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
    def score_variants(
        self, snippets: Snippets, variants: Sequence[Variant], rows: slice
    ) -> list[Scores]: ...


def explain(
    scorer: Explainable, snippets: Snippets, scores: Scores, events: Sequence[Event]
) -> list[Explanation]:
    """Score variants of each event's surroundings. Events that lie close share that work."""
    names = scorer.modalities
    subsets = [frozenset(c) for n in range(len(names) + 1) for c in combinations(names, n)]

    def blends(variants: list[Variant], start: int, stop: int) -> list[Curve]:
        return [s.blend for s in scorer.score_variants(snippets, variants, slice(start, stop))]

    @cache
    def blanked(start: int, stop: int) -> list[Curve]:
        return blends([Variant(without=subset) for subset in subsets], start, stop)

    @cache
    def masked(caption: int, start: int, stop: int) -> list[Curve]:
        assert snippets.texts is not None and scorer.mask_token is not None
        texts = _masked(snippets.texts[caption], scorer.mask_token)
        return blends([Variant(texts={caption: text}) for text in texts], start, stop)

    def words(caption: int, place: int, text: str) -> list[Word]:
        """TEVAD's explanation: how far the snippet's score falls when each word is masked."""
        falls = dict.fromkeys(range(len(text.split())), 0.0)
        if scorer.mask_token is not None:
            rows = scorer.surroundings(snippets, place)
            whole, *others = (c[place - rows.start] for c in masked(caption, rows.start, rows.stop))
            falls |= {i: float(whole - other) for i, other in enumerate(others)}
        shares = _shares(falls)
        return [Word(word, falls[i], shares[i]) for i, word in enumerate(text.split())]

    explained = []
    for event in events:
        rows = scorer.surroundings(snippets, event.peak)
        peaks = (float(curve[event.peak - rows.start]) for curve in blanked(rows.start, rows.stop))
        modalities = _shares(_shapley(dict(zip(subsets, peaks, strict=True)), names))
        if snippets.texts and (found := _caption_of(scorer, snippets, scores, event)):
            text = snippets.texts[found[0]]
            explained.append(Explanation(text, words(*found, text), modalities))
        else:
            explained.append(Explanation(None, [], modalities))
    return explained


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
    """The caption, and then the caption with each word masked in turn."""
    words = caption.split()
    return [caption] + [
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
