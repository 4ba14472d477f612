"""Why an event scored high: the share of each word of its caption, and of each modality."""

import re
from collections.abc import Mapping
from itertools import combinations
from math import comb
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..data import row_edges
from ..evaluation.events import Event
from ..modalities import TEXT
from ..runs import Run
from ..scoring import Inputs, Scores, score_inputs, score_variants
from .timeline import ExplainedEvent, Word

K = TypeVar("K")

MAX_WORDS = 256  # an encoder has stopped reading by then
_WITHOUT_PUNCTUATION = re.compile(r"\w(?:.*\w)?")


def explain(run: Run, inputs: Inputs, scores: Scores, events: list[Event]) -> list[ExplainedEvent]:
    """Give each event its times, its caption and its shares. Events are in time order."""
    if not events:
        return []
    seconds = row_edges(inputs.video) / inputs.video.fps
    parts = _modality_parts(run, inputs, scores, np.array([event.peak for event in events]))
    explained = []
    for i, event in enumerate(events):
        caption, words = _caption_words(run, inputs, scores, event)
        times = seconds[event.start], seconds[event.end], seconds[event.peak :][:2].mean()
        start, end, peak = (float(time) if inputs.video.times_known else None for time in times)
        explained.append(
            ExplainedEvent(
                video=inputs.video.name,
                start=start,
                end=end,
                peak=peak,
                score=event.score,
                caption=caption,
                words=words,
                modalities=_shares({name: float(part[i]) for name, part in parts.items()}),
                start_snippet=event.start,
                end_snippet=event.end,
                peak_snippet=event.peak,
            )
        )
    return explained


def _shares(amounts: Mapping[K, float]) -> dict[K, float]:
    total = sum(max(amount, 0) for amount in amounts.values())
    return {key: amount / total if amount > 0 else 0.0 for key, amount in amounts.items()}


def _caption_words(
    run: Run, inputs: Inputs, scores: Scores, event: Event
) -> tuple[str | None, list[Word]]:
    """TEVAD's explanation: mask each word in turn, and see how far the snippet's score falls."""
    rows = event.start + np.flatnonzero(inputs.cover[event.start : event.end].sum(axis=1))
    if not inputs.texts or not rows.size:
        return None, []
    row = int(rows[scores.blend[rows].argmax()])  # the peak, unless no caption covers it
    covering = inputs.cover[[row]]
    weights = covering.data
    if run.encoder is not None and run.scores_text:
        weights = (
            weights * run.encoder.embed([inputs.texts[i] for i in covering.indices])[1].numpy()
        )
    chosen = int(covering.indices[weights.argmax()])
    caption = inputs.texts[chosen]
    words = caption.split()
    falls = dict.fromkeys(range(len(words)), 0.0)
    if run.encoder is not None:
        mask, variants = run.encoder.mask_token, [inputs.texts]
        for i, word in enumerate(words[:MAX_WORDS]):
            masked = _WITHOUT_PUNCTUATION.sub(lambda _: mask, word)
            text = " ".join([*words[:i], masked, *words[i + 1 :]])
            variants.append([*inputs.texts[:chosen], text, *inputs.texts[chosen + 1 :]])
        whole, *others = score_variants(run, inputs, variants, rows=slice(row, row + 1))
        falls |= {i: float(whole.blend[0] - other.blend[0]) for i, other in enumerate(others)}
    shares = _shares(falls)
    return caption, [Word(word, falls[i], shares[i]) for i, word in enumerate(words)]


def _modality_parts(
    run: Run, inputs: Inputs, scores: Scores, peaks: NDArray[np.intp]
) -> dict[str, NDArray[np.floating]]:
    """Each modality's Shapley value for the blend at each peak.

    Merely leaving one out would give nothing to two modalities that each see the event.
    """
    names, rows = run.modalities, slice(int(peaks[0]), int(peaks[-1]) + 1)
    fused = {
        frozenset(drop): score_inputs(run, inputs, drop=drop, rows=rows).fused[peaks - peaks[0]]
        for count in range(len(names) + 1)
        for drop in combinations(names, count)
    }
    parts = {
        name: np.sum(
            [
                (value - fused[drop | {name}]) / (len(names) * comb(len(names) - 1, len(drop)))
                for drop, value in fused.items()
                if name not in drop
            ],
            axis=0,
        )
        for name in names
    }
    if scores.text is not None and scores.captioned.any():
        alpha = run.settings.scoring.alpha
        parts = {name: alpha * part for name, part in parts.items()}
        parts[TEXT] += (1 - alpha) * scores.text[peaks]
    return parts
