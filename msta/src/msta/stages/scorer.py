"""The model's score for any text: the mean over random contexts of summaries, calibrated."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain, compress, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._common.errors import InputError
from .._common.progress import Once, note, progress
from .._common.records import Record
from ..domains import Domain
from ..llm.protocol import LLM
from ..prompts import Prompt
from ..settings import LabelSettings
from ..sources import in_training
from .calibration import Blend, Calibration, auc, logit, sigmoid
from .question import Example, Question, as_asked, in_blocks
from .student import evenly, texts_by_video
from .word_odds import WordOdds

HELD_OUT = 64  # summaries of each class, at most, that calibrate and are in no context
LEAST_SAMPLINGS = 2
EXAMPLES = 12  # in a context, by default: the domain's, and summaries for the rest
LEAST_JUDGED = 20  # held-out summaries of each class; fewer cannot show that labelling has failed
DRAWN = 4  # captions of a video that the model gets, if the words cannot tell its class
LEAST_AUC = 0.65  # on that many, a guess reaches this one time in twenty
WEIGHTS = (1.0, 1 / 3)  # of the model's log-odds, and of the words'
CLEAR_ERRORS = 2.5  # a score this many standard errors above a threshold is clearly above it


class _Context(NamedTuple):
    question: Question
    blend: Blend
    known: NDArray[np.float64]  # its calibrated log-odds of the held-out summaries


def training_examples(records: Sequence[Record]) -> list[Example]:
    """Return the training videos' summaries, in an order that does not depend on the file's."""
    summaries = [record for record in records if in_training(record, "summary")]
    if not summaries:
        raise InputError("There is no summary of a training video. Run `msta summarize` first.")
    examples = sorted(Example(as_asked(r["text"]), bool(r["video_label"])) for r in summaries)
    if len(classes := {example.abnormal for example in examples}) < 2:
        raise InputError(
            f"Every training video is {'abnormal' if classes.pop() else 'normal'}, and examples "
            "of both classes are needed. Check the labels that `msta import` was given."
        )
    return examples


def _some_videos(records: Sequence[Record], label: int, seed: int) -> list[list[str]]:
    captions = [r for r in records if in_training(r, "caption") and r["video_label"] == label]
    chosen = set(evenly([list({r["video"] or "" for r in captions})], HELD_OUT, seed))
    return texts_by_video(r for r in captions if r["video"] in chosen)


class Evidence(NamedTuple):
    """What stage II knows of the training videos."""

    examples: list[Example]
    words: WordOdds | None
    videos: list[tuple[list[str], bool]]  # the captions and class of some, to check labelling on

    @classmethod
    def gather(
        cls, records: Sequence[Record], options: LabelSettings, texts: Iterable[str] | None = None
    ) -> "Evidence":
        """Read it from the training split, for scoring `texts`, or any text if those are None."""
        examples = training_examples(records)
        videos = [
            (captions, bool(label))
            for label in (1, 0)
            for captions in _some_videos(records, label, options.seed)
        ]
        if not (options.words and options.calibrate):
            return cls(examples, None, videos)
        known = chain((example.text for example in examples), *(own for own, _ in videos))
        return cls(
            examples, WordOdds(records, None if texts is None else chain(texts, known)), videos
        )

    def deciding(self) -> list[object]:
        """Return all in it that decides a score, as JSON can hold it."""
        return [self.examples, self.words.counts() if self.words else None]


class Scorer:
    """Scores texts. A text's score does not depend on the others, rounding aside."""

    def __init__(
        self, llm: LLM, prompt: Prompt, domain: Domain, evidence: Evidence, options: LabelSettings
    ) -> None:
        self._llm, self._prompt, self._domain, self._options = llm, prompt, domain, options
        bare = prompt.render("caption", domain=domain, examples=[])
        lacking = max(EXAMPLES - sum(told.text in bare for told in domain.examples), 0)
        self._count = lacking if options.examples is None else options.examples
        self._words, self._videos = evidence.words, evidence.videos
        self._contexts: list[_Context] = []
        self._pools: list[list[Example]] = []
        self._known: list[Example] = []
        self._once = Once()
        shuffle = random.Random(f"{options.seed} held out").shuffle
        for abnormal in (True, False):
            pool = [example for example in evidence.examples if example.abnormal == abnormal]
            shuffle(pool)
            spare = max(len(pool) // 2, len(pool) - self._count)
            held = min(HELD_OUT, spare) if options.calibrate else 0
            self._known += pool[:held] or pool[:1]
            self._pools.append(pool[held:])
        # Calibration takes both classes to be equally common. On few texts it is timid already:
        # with the whole prior, nothing would pass.
        prior = float(logit(np.array(domain.prior))) * len(self._known) / (2 * HELD_OUT)
        self._prior = prior if options.calibrate else 0.0

    def check(self) -> None:
        """Stop, or only say so, if nothing tells the classes of unseen summaries apart."""
        question, known = self._question(0), self._known
        if not self._options.calibrate:  # none were held out, but a context holds only some
            unseen = ([e for e in pool if e not in question.examples] for pool in self._pools)
            known = [example for pool in unseen for example in pool[:HELD_OUT]]
        abnormal = np.array([example.abnormal for example in known], bool)
        if min(abnormal.sum(), (~abnormal).sum()) < LEAST_JUDGED:
            return
        best = max(auc(odds, abnormal) for odds in self._odds(question, known))
        what = f"{len(known)} held-out summaries"
        if best >= LEAST_AUC:
            # Stage I chose an abnormal video's excerpt for its high odds, so even a model that
            # guesses tells the summaries apart. Captions taken alike must agree.
            best, what = (
                self._auc_on_captions(question),
                f"the captions of {len(self._videos)} videos",
            )
        if best >= LEAST_AUC:
            return
        judges = self._llm.name + (" and the word odds" if self._words else "")
        message = (
            f"Labelling has failed: {judges} cannot tell {what} "
            f"of the two classes apart (AUC {best:.2f}, where chance is 0.5). Check the "
            "videos' labels, that the captions tell of the events, and that --domain names them; "
            "or use a larger model."
        )
        if self._options.stop:
            raise InputError(f"{message} To keep such scores, add --no-stop.")
        note(message)

    def _auc_on_captions(self, question: Question) -> float:
        """Judge videos by their worst caption: by the words, and if those fail by the model."""
        abnormal = np.array([label for _, label in self._videos], bool)
        if min(abnormal.sum(), (~abnormal).sum()) < LEAST_JUDGED:
            return 1.0
        best = 0.0
        if words := self._words:
            worst = [words(own, dict.fromkeys(own, label)).max() for own, label in self._videos]
            if (best := auc(np.array(worst), abnormal)) >= LEAST_AUC:
                return best
        drawn = [evenly([own], DRAWN, self._options.seed) for own, _ in self._videos]
        blocks = in_blocks(list(chain(*drawn)))
        odds = dict(zip(chain(*blocks), question.odds(blocks), strict=True))
        return max(
            best, auc(np.array([max(odds[text] for text in own) for own in drawn]), abnormal)
        )

    def scores(
        self, texts: Sequence[str], title: str | None = None, threshold: float | None = None
    ) -> dict[str, float]:
        """Return the score of each distinct text. With `title`, show progress.

        With `threshold`, a text is also left alone once it is under it, or clearly above it.
        """
        asked = {text: as_asked(text) for text in texts}
        found = self.block_scores(in_blocks(list(asked.values())), {}, title, threshold)
        return {text: found[form] for text, form in asked.items()}

    def block_scores(
        self,
        blocks: list[list[str]],
        labels: Mapping[str, bool],
        title: str | None,
        threshold: float | None = None,
    ) -> dict[str, float]:
        """Score texts that `in_blocks` has prepared. `labels` has training captions' videos'."""
        if not (texts := [text for block in blocks for text in block]):
            return {}
        starts = np.cumsum([0, *map(len, blocks)])
        total, counts = np.zeros(len(texts)), np.zeros(len(texts))
        unsettled = np.ones(len(texts), bool)
        others = self._other_odds(texts, labels)
        most, least = self._options.samplings, LEAST_SAMPLINGS if threshold is None else 1
        sure = min(least, most) if self._options.tolerance else most

        def ask(sampling: int, advance: Callable[[int], None]) -> None:
            context = self._context(sampling)
            left = [
                list(compress(block, unsettled[start : start + len(block)]))
                for block, start in zip(blocks, starts, strict=False)
            ]
            odds = [context.question.odds(left, advance), *(own[unsettled] for own in others)]
            total[unsettled] += sigmoid(context.blend(odds))
            counts[unsettled] += 1

        with _progress(title, len(texts) * sure) as advance:
            for sampling in range(sure):
                ask(sampling, advance)
        for sampling in range(sure, most):
            unsettled &= ~self._settled(total / counts, sampling, threshold)
            if not unsettled.any():
                break
            with _progress(title and f"{title}, unsettled", int(unsettled.sum())) as advance:
                ask(sampling, advance)
        scores = sigmoid(logit(total / counts) + self._prior)
        return {text: round(float(s), 4) for text, s in zip(texts, scores, strict=True)}

    def _settled(
        self, means: NDArray[np.float64], samplings: int, threshold: float | None
    ) -> NDArray[np.bool_]:
        """Judge each mean by how much the contexts differ on the known texts.

        A text's own two or three scores would give its standard error far too roughly.
        """
        known = [self._context(i).known for i in range(max(samplings, LEAST_SAMPLINGS))]
        error = np.sqrt(np.var(known, axis=0, ddof=1).mean() / samplings)  # in log-odds
        settled = means * (1 - means) * error <= self._options.tolerance
        settled &= samplings >= LEAST_SAMPLINGS
        if threshold is not None:
            lead = logit(means) + self._prior - logit(np.array(threshold))
            settled |= (lead <= 0) | (lead > CLEAR_ERRORS * error)
        return settled

    def _other_odds(
        self, texts: Sequence[str], labels: Mapping[str, bool]
    ) -> list[NDArray[np.float64]]:
        return [self._words(texts, labels)] if self._words else []

    def _odds(self, question: Question, known: list[Example]) -> list[NDArray[np.float64]]:
        texts = [example.text for example in known]
        return [question.odds([texts]), *self._other_odds(texts, dict(known))]

    def _context(self, sampling: int) -> _Context:
        if sampling == len(self._contexts):
            options, question = self._options, self._question(sampling)
            blend, odds = Blend([Calibration()]), [np.empty(0)]
            if options.calibrate or options.tolerance:
                odds = self._odds(question, self._known)
            if options.calibrate:
                abnormal = np.array([example.abnormal for example in self._known])
                blend = Blend.fit(odds, WEIGHTS[: len(odds)], abnormal)
                if not blend.sources[0].slope:
                    message = f"{self._llm.name} cannot tell the classes' summaries apart."
                    self._once.note("calibration", message)
            self._contexts.append(_Context(question, blend, blend(odds)))
        return self._contexts[sampling]

    def _question(self, sampling: int) -> Question:
        options = self._options
        rng = random.Random(f"{options.seed} context {sampling}")
        drawn = [rng.sample(pool, min(len(pool), self._count)) for pool in self._pools]
        # In pairs of one from each class, so that the first few are balanced however few fit.
        pairs = (rng.sample(pair, 2) for pair in zip_longest(*drawn))
        examples = [example for pair in pairs for example in pair if example][: self._count]
        domain = self._domain
        if sampling:  # so that contexts differ even if they have no summaries
            domain = replace(
                domain, examples=tuple(rng.sample(domain.examples, len(domain.examples)))
            )
        question = Question(self._llm, self._prompt, domain, examples, options.context)
        if len(question.examples) < len(examples):
            self._once.note(
                "examples",
                f"Only {len(question.examples)} of {len(examples)} examples fit in the context "
                f"of {self._llm.limit(options.context):,} tokens.",
            )
        return question


def _progress(title: str | None, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return progress(title, total) if title else nullcontext(lambda _: None)
