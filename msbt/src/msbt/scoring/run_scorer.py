"""A run's scorer: the text score `p`, the fused score `s`, and their blend."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array
from torch import Tensor

from .._common.errors import InputError
from ..data.features import SNIPPETS_AT_ONCE
from ..modalities import RGB, SENTENCES, TEXT
from ..models.saliency import saliency
from ..models.text import Embed
from ..models.windows import in_windows
from ..runs import Run
from ..settings.lengths import in_snippets, in_whole_snippets
from .contrast import against_calm, against_window, calm_reach
from .events import Event
from .explain import Variant, explain
from .scorer import Curve, Explanation, Scores, Snippets

SMOOTHING_REACH = 4  # deviations
CAPTIONS_AHEAD = 512  # embedded together, which wastes little on padding
SALIENCY_COST = 2  # in words that could be masked instead
WITH_CAPTIONS = 0.5  # share of `s` that is scored with trusted captions; the rest is without

_Embedded = tuple[NDArray[np.float32], float]  # a text's scaled vector and its `p`


class _Texts(NamedTuple):
    """What the captions give to each snippet of some variants."""

    vectors: Tensor  # (variants, snippets, width), scaled
    p: Curve  # (variants, snippets)


class RunScorer:
    """Scores with a run from `msbt.fit` or `msbt.load_run`.

    `embed` stands in for the run's encoder where texts have been embedded already.
    """

    def __init__(self, run: Run, embed: Embed | None = None) -> None:
        self.run, self._settings = run, run.settings.scoring
        self._embed = embed or (run.encoder and run.encoder.embed)
        self._embedded: dict[str, _Embedded] = {}  # of the latest video
        self._coming: dict[str, None] = {}  # an ordered set
        self._ahead: dict[str, _Embedded] = {}  # of the videos to come
        self._trusted: tuple[Snippets | None, float] = None, 0.0

    @property
    def modalities(self) -> tuple[str, ...]:
        return self.run.modalities

    @property
    def basis(self) -> str:
        rate, supported = 100 * self._settings.false_alarm_rate, 100 * self.run.supported_rate
        if supported > rate:
            return (
                f"The run's normal footage supports a false-alarm rate of about {supported:.2g}% "
                f"of normal frames, not {rate:g}%; more of it would lower that."
            )
        return f"The run's threshold aims at false alarms on at most {rate:g}% of normal frames."

    @property
    def mask_token(self) -> str | None:
        """What stands in for a masked word. None if no word bears on the scores."""
        return None if self.run.encoder is None else self.run.encoder.mask_token

    def lookahead(self, seconds: float | None) -> int | None:
        """The captions' trust is apart from this: it is judged on all that are given."""
        reach = self._reach(seconds)
        return reach[1] if reach else None

    def expect(self, captions: Iterable[str]) -> None:
        """Name the captions of the videos to come, in order. Many at once are quicker to embed."""
        self._coming, self._ahead = dict.fromkeys(captions), {}

    def score(self, snippets: Snippets) -> Scores:
        self._check(snippets)
        self._embedded = {}
        (scores,) = self.score_variants(snippets, [Variant()], slice(0, len(snippets)))
        return scores

    def explain(
        self, snippets: Snippets, scores: Scores, events: Sequence[Event]
    ) -> list[Explanation]:
        return explain(self, snippets, scores, events)

    def surroundings(self, snippets: Snippets, place: int) -> slice:
        """The snippets that bear on one's score, from where a window begins."""
        if (reach := self._reach(snippets.seconds)) is None:
            return slice(0, len(snippets))
        hop = max(self._window(snippets.seconds) // 2, 1)
        start, stop = max(place - reach[0], 0), min(place + 1 + reach[1], len(snippets))
        return slice(start // hop * hop, stop)

    def text_scores(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Each text's `p`, or 1 if the run gives texts no score."""
        return self._vectors(texts)[1] if self.run.scores_text else np.ones(len(texts), np.float32)

    def worth_scoring(self, text: str, rewordings: Sequence[str]) -> list[int]:
        """Which rewordings most likely lower the score. With no `p` to go by, all of them."""
        most = self._settings.masked_words
        if not (most and self.run.scores_text) or len(rewordings) <= most + SALIENCY_COST:
            return list(range(len(rewordings)))
        assert self.run.encoder is not None
        return np.argsort(-saliency(self.run.encoder, text, rewordings))[:most].tolist()

    @torch.inference_mode()
    def score_variants(
        self, snippets: Snippets, variants: Sequence[Variant], rows: slice
    ) -> list[Scores]:
        """Score some `rows` as a video of their own, once for each variant."""
        run, trust = self.run, self._trust(snippets)
        hedged = run.phrases is not None and trust > 0
        every = list(variants)
        bare = [Variant(frozenset(variant.without) | {TEXT}) for variant in variants] * hedged
        for variant in bare:
            every += [] if variant in every else [variant]
        s, p = self._streams(snippets, every, rows)
        # The scores lie between those without captions and those with, and so does this.
        threshold = trust * run.threshold + (1 - trust) * run.threshold_without_captions
        results = []
        for i in range(len(variants)):
            streams = {"fused": s[i]}
            if hedged:
                without = s[every.index(bare[i])]
                streams["fused"] = without + trust * WITH_CAPTIONS * (s[i] - without)
            blend = streams["fused"]
            if run.scores_text and snippets.texts is not None:
                streams["text"] = p[i]
                blend = blend + trust * (1 - self._settings.alpha) * (p[i] - blend)
            _check_finite(blend, snippets.name)
            results.append(Scores(snippets.name, blend, threshold, streams))
        return results

    def _trust(self, snippets: Snippets) -> float:
        """How much a video's captions count, from 0 if it has none to 1."""
        encoder, phrases = self.run.encoder, self.run.phrases
        if encoder is None or not snippets.shares.nnz:
            return 0.0
        if phrases is None:
            return 1.0
        if self._trusted[0] is not snippets:
            self._trusted = snippets, phrases.trust(encoder.tokenize([*{*(snippets.texts or ())}]))
        return self._trusted[1]

    def _streams(
        self, snippets: Snippets, variants: Sequence[Variant], rows: slice
    ) -> tuple[Curve, Curve]:
        """`s` and `p`, smoothed: (variants, rows) each."""
        s, p = np.zeros((2, len(variants), rows.stop - rows.start), np.float32)
        step = max(SNIPPETS_AT_ONCE // s.shape[1], 1)
        for batch in (slice(first, first + step) for first in range(0, len(variants), step)):
            texts = (
                None if self.run.encoder is None else self._texts(snippets, variants[batch], rows)
            )
            s[batch] = self._fuse(snippets, variants[batch], rows, texts)
            p[batch] = texts.p if texts else 0
        return self._smooth(s, snippets.seconds), self._smooth(p, snippets.seconds)

    def _check(self, snippets: Snippets) -> None:
        if not self.run.stored and snippets.texts is None:
            raise InputError("This run scores text alone. Give it the videos' captions.")
        for name in self.run.stored:
            width = snippets.features[name].shape[-1] if name in snippets.features else None
            if width != self.run.widths[name]:
                raise InputError(
                    f"The run needs {name} features {self.run.widths[name]:,} wide, and "
                    f"{snippets.name} has {f'them {width:,} wide' if width else 'none'}."
                )

    def _vectors(self, texts: Sequence[str]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Scaled vectors and probabilities. A text is embedded once for a video and its events."""
        missing = [text for text in dict.fromkeys(texts) if text not in self._embedded]
        if new := [text for text in missing if text not in self._ahead]:
            self._embed_ahead(new)
        self._embedded |= {text: self._ahead.pop(text) for text in missing}
        known = [self._embedded[text] for text in texts]
        rows = np.array([vector for vector, _ in known], np.float32)
        return rows.reshape(-1, self.run.widths[TEXT]), np.array([p for _, p in known], np.float32)

    def _embed_ahead(self, texts: list[str]) -> None:
        """Embed these texts and, if any of them was expected, those that are expected next."""
        assert self._embed is not None
        if not self._coming.keys().isdisjoint(texts):
            texts = list(dict.fromkeys([*texts, *islice(self._coming, CAPTIONS_AHEAD)]))
            for text in texts:
                self._coming.pop(text, None)
        vectors, p = self._embed(texts)
        scaled = self.run.scaler(TEXT)(vectors.to(self.run.device)).cpu().numpy()
        self._ahead.update(zip(texts, zip(scaled, p.tolist(), strict=True), strict=True))

    def _texts(self, snippets: Snippets, variants: Sequence[Variant], rows: slice) -> _Texts:
        used = np.unique(snippets.shares[rows].indices).tolist()
        cover: csr_array = snippets.shares[rows][:, used]
        given = snippets.texts or ()
        worded = [[variant.texts.get(i, given[i]) for i in used] for variant in variants]
        self._vectors([text for own in worded for text in own])  # together is quicker
        shown = _shown(variants, TEXT).numpy()
        vectors, p = (
            np.stack([cover @ x for x in part])
            for part in zip(*map(self._vectors, worded), strict=True)
        )
        return _Texts(torch.from_numpy(vectors * shown), p * shown[..., 0])

    def _fuse(
        self, snippets: Snippets, variants: Sequence[Variant], rows: slice, texts: _Texts | None
    ) -> Curve:
        """The mean of `s` over crops and detectors, (variants, rows). It reads a crop at a time."""
        run, each = self.run, []
        for crop in range(max(map(snippets.crops, run.stored), default=1)):
            features = {TEXT: texts.vectors.to(run.device)} if texts else {}
            for name in [name for name in run.modalities if name not in features]:
                x, shown = self._scaled(snippets, name, rows, crop), _shown(variants, name)
                features[name] = x.expand(len(shown), -1, -1) if shown.all() else x * shown.to(x)
            each += [self._detect(i, features, snippets.seconds) for i in range(len(run.detectors))]
        return torch.stack(each).mean(dim=0).cpu().numpy()

    def _scaled(self, snippets: Snippets, modality: str, rows: slice, crop: int) -> Tensor:
        """Read a block at a time, so that a long video is in memory only once."""
        run = self.run
        scaled = torch.empty(rows.stop - rows.start, run.widths[modality], device=run.device)
        for start in range(0, len(scaled), SNIPPETS_AT_ONCE):
            block = scaled[start : start + SNIPPETS_AT_ONCE]
            own = slice(rows.start + start, rows.start + start + len(block))
            if run.bank and modality == SENTENCES:
                x = torch.from_numpy(run.bank.margins(snippets.read(RGB, own, crop)))
            else:
                x = torch.from_numpy(snippets.read(modality, own, crop))
            block[:] = run.scaler(modality)(x.to(run.device))
        return scaled

    def _detect(self, number: int, features: dict[str, Tensor], seconds: float | None) -> Tensor:
        run, window = self.run, self._window(seconds)

        def network(shown: dict[str, Tensor]) -> Tensor:
            output = run.detectors[number](shown)
            if run.ceilings:
                return torch.stack([output.mean_logits, output.leads], dim=-1)
            if self._settings.contrast:
                return against_window(output.mean_logits, output.leads, run.settings.training.top_k)
            return output.mean_logits.sigmoid()

        found = in_windows(network, features, window) if window else network(features)
        if not run.ceilings:
            return found
        logits, leads = found.unbind(dim=-1)
        usual = run.usual[number] if run.usual else None
        return against_calm(
            logits, leads, seconds or run.snippet_seconds, run.ceilings[number], usual
        )

    def _reach(self, seconds: float | None) -> tuple[int, int] | None:
        """How many earlier and later snippets bear on a score. None is all of them."""
        if not (window := self._window(seconds)):
            return None
        near = window + int(SMOOTHING_REACH * self._deviation(seconds)) + 1
        calm = calm_reach(seconds or self.run.snippet_seconds) if self.run.ceilings else (0, 0)
        return near + calm[0], near + calm[1]

    def _window(self, seconds: float | None) -> int:
        return in_whole_snippets(self._settings.window or 0, seconds or self.run.snippet_seconds)

    def _deviation(self, seconds: float | None) -> float:
        return in_snippets(self._settings.smoothing or 0, seconds or self.run.snippet_seconds)

    def _smooth(self, scores: Curve, seconds: float | None) -> Curve:
        deviation = self._deviation(seconds)
        if deviation * SMOOTHING_REACH < 0.5:  # it would not reach a neighbour
            return scores
        return gaussian_filter1d(scores, deviation, mode="nearest", truncate=SMOOTHING_REACH)


def _shown(variants: Sequence[Variant], modality: str) -> Tensor:
    """(variants, 1, 1): 0 where the modality is left out."""
    return torch.tensor([float(modality not in each.without) for each in variants])[:, None, None]


def _check_finite(scores: Curve, video: str) -> None:
    if not np.isfinite(scores).all():
        raise InputError(
            f"The scores of {video} are not finite. Its features may be far larger than those that "
            "the run learned from; if not, fit again with a lower learning rate."
        )
