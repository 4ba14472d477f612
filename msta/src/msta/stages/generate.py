"""Stage III: new abnormal sentences, until the classes balance."""

import hashlib
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

from .._common.errors import InputError
from .._common.progress import Once, note, progress
from .._common.records import Record
from .._common.settings import resolve
from ..domains import Domain
from ..llm.opening import open_model
from ..llm.protocol import LLM, Writing
from ..prompts import Prompt, described_prompt, load_prompt
from ..sentences import Copies, tokens_for, whole_sentence, word_count
from ..settings import GENERATE_PRESETS, LABEL_PRESETS, GenerateSettings, LabelSettings
from ..sources import (
    VERSIONS,
    domain_of,
    from_stage_three,
    parse_source,
    source,
    training_captions,
    without_derived,
)
from ..texts import one_line
from .calibration import sigmoid
from .question import as_asked
from .scorer import Evidence, Scorer
from .student import Student, taught

ROUND_SENTENCES = 1024  # written before any is checked; checking decodes contexts of its own
SPARE = 1.5  # sentences to write for each that is lacking
PATIENCE = 256  # give up when, of this many sentences in a row or more,
LEAST_YIELD = 0.02  # a smaller share is kept

_Judge = Callable[[list[str]], list[str]]  # keeps the abnormal sentences


class OutOfSentences(InputError):
    """The model no longer writes sentences that are new and abnormal."""


def generate(
    records: Iterable[Record],
    model: str | Path,
    *,
    domain: str | Path | None = None,
    preset: str = "default",
    prompt: str | Path | None = None,
    cache: str | Path | None = None,
    **settings: Any,
) -> list[Record]:
    """Return the records, then new abnormal sentences. The captions must be labelled.

    `settings` are the fields of `GenerateSettings`. With `shard`, nothing is returned.
    """
    options = resolve(GenerateSettings, GENERATE_PRESETS, preset, settings)
    template = load_prompt("generate", preset, prompt)
    records = list(records)
    captions, world = training_captions(records), domain_of(records, domain)
    if any(caption["score"] is None for caption in captions):
        raise InputError("Some training captions have no score. Run `msta label` first.")
    kept = without_derived(records, "generate")
    scored = [r for r in kept if r["split"] == "train" and r["score"] is not None]
    abnormal = [r for r in scored if (r["score"] or 0) > options.threshold]
    wanted = max(len(scored) - 2 * len(abnormal), 0) if options.count is None else options.count
    if not wanted:
        return [] if options.shard else kept
    pool = _pool(abnormal, options)
    test = _stage_two(captions, options) if options.verify else None
    evidence = Evidence.gather(records, test[1]) if test else None
    with open_model(model, options, cache) as llm:
        labelled_by = sorted({caption["source"] or "" for caption in captions})
        check = test and [VERSIONS["label"], test[0].describe()]
        scores = test and sorted((c["id"], c["score"]) for c in captions if c["video_label"])
        inputs = [wanted, labelled_by, check, evidence and evidence.deciding(), scores, pool]
        made_by = source("generate", llm, options, template, world, inputs)
        if [r["source"] for r in records if from_stage_three(r)] == [made_by] * wanted:
            return [] if options.shard else records
        judge: _Judge = list
        if test and evidence:
            scorer = Scorer(llm, test[0], world, evidence, test[1])
            # The scores as they stand, so that a user's corrections teach too.
            known = {as_asked(c["text"]): c["score"] or 0.0 for c in captions if c["video_label"]}
            student = taught(known, captions) if test[1].ask else None
            judge = _judge(scorer, student, options.threshold)
        writer = _Writer(llm, template, world, pool, options, judge, wanted)
        sentences = writer.sentences(math.ceil(wanted / llm.shards))
    return [] if options.shard else kept + [generated_record(text, made_by) for text in sentences]


def _pool(abnormal: list[Record], options: GenerateSettings) -> list[str]:
    """Return the examples: abnormal captions, and summaries too where those are few."""
    captions = {one_line(r["text"]) for r in abnormal if r["kind"] == "caption"}
    pool = (
        captions if len(captions) >= options.examples else {one_line(r["text"]) for r in abnormal}
    )
    if not pool:
        raise InputError(
            f"No training text scores above {options.threshold}, so there is no example to "
            "follow. Look at `msta stats`, and lower --threshold or label with a larger model."
        )
    # The model writes as much as its examples do, and a sentence over the limit is wasted.
    short = {text for text in pool if word_count(text) <= options.example_words}
    return sorted(short if len(short) >= options.examples else pool)


def _stage_two(captions: list[Record], options: GenerateSettings) -> tuple[Prompt, LabelSettings]:
    """Return the prompt and settings that the captions were labelled with, else the defaults."""
    described = (parse_source(caption["source"]) for caption in captions)
    used = next((d for d in described if d.get("stage") == "label"), None)
    if used is None:
        return load_prompt("label", "default", None), LabelSettings(seed=options.seed)
    try:
        settings = resolve(LabelSettings, LABEL_PRESETS, "default", used["settings"])
        return described_prompt(used["prompt"]), settings
    except (InputError, LookupError, TypeError, AttributeError):
        raise InputError(
            "The captions' `source` names a prompt or settings that this msta does not know, so "
            "new sentences cannot be scored alike. Run `msta label` again, or add --no-verify."
        ) from None


def _judge(scorer: Scorer, student: Student | None, threshold: float) -> _Judge:
    """The word model may pass a sentence but not fail it: its words may simply be new."""

    def abnormal(texts: list[str]) -> list[str]:
        guesses = sigmoid(student(texts)) if student else [0.0] * len(texts)
        unclear = [text for text, p in zip(texts, guesses, strict=True) if p <= threshold]
        scores = scorer.scores(unclear, threshold=threshold)
        return [text for text in texts if text not in scores or scores[text] > threshold]

    return abnormal


def generated_record(text: str, made_by: str, score: float = 1.0) -> Record:
    """Make a generated sentence's record, whose id follows from its text."""
    return {
        "id": f"generated:{hashlib.sha256(text.encode()).hexdigest()[:16]}",
        "kind": "generated",
        "video": None,
        "split": "train",
        "video_label": None,
        "start": None,
        "end": None,
        "duration": None,
        "text": text,
        "score": score,
        "source": made_by,
    }


class _Writer:
    """Writes in numbered rounds. What a context asks of the model depends on no other round."""

    def __init__(
        self,
        llm: LLM,
        prompt: Prompt,
        domain: Domain,
        pool: list[str],
        options: GenerateSettings,
        judge: _Judge,
        wanted: int,
    ) -> None:
        self._llm, self._prompt, self._pool = llm, prompt, pool
        self._domain, self._options, self._judge = domain, options, judge
        self._examples = Copies(pool)
        self._max_tokens = tokens_for(options.max_words, pool, llm.length)
        size = min(ROUND_SENTENCES, int(SPARE * wanted) + 8)
        self._per_context = min(options.per_context, size)
        self._contexts = min(size // self._per_context, 16)  # in one round
        self._once = Once()
        self._fates: Counter[str] = Counter()

    def sentences(self, wanted: int) -> list[str]:
        """Return `wanted` sentences, or explain why the model cannot give them."""
        kept: list[str] = []
        copies = Copies()
        tried = fruitful = 0
        with progress("generate", wanted) as advance:
            for number in count(self._llm.shard, self._llm.shards):
                self._write_ahead(number, wanted - len(kept))
                # The last round is only as long as it need be, unless a shard's may be reused.
                needed = math.ceil(SPARE * (wanted - len(kept)) / self._per_context)
                contexts = self._contexts if self._llm.shards > 1 else min(needed, self._contexts)
                passed = self._round(number, contexts)
                new = [text for text in passed if copies.admit(text)]
                self._fates["near-copies"] += len(passed) - len(new)
                advance(min(len(new), wanted - len(kept)))
                kept += new
                if len(kept) >= wanted:
                    break
                tried += contexts * self._per_context
                fruitful += len(new)
                if tried >= PATIENCE:
                    if fruitful < LEAST_YIELD * tried:
                        raise OutOfSentences(
                            f"{self._llm.name} ran out of sentences at {len(kept):,} of "
                            f"{wanted:,}; {self._rejected()}. Use a larger model, a higher "
                            "--temperature, a lower --threshold or a smaller --count (0 adds none)."
                        )
                    tried = fruitful = 0
        note(f"generate: kept {wanted:,} sentences; {self._rejected()}.")
        return kept[:wanted]

    def _write_ahead(self, number: int, lacking: int) -> None:
        """Put later rounds in the cache, if one round would leave a cluster's workers idle."""
        rounds = self._llm.workers // self._contexts
        if rounds > 1 and number % rounds == 0:
            needed = min(rounds * self._contexts, math.ceil(lacking / self._per_context))
            list(self._llm.write(islice(self._tasks(number * self._contexts), needed)))

    def _rejected(self) -> str:
        counts = ", ".join(f"{n:,} {fate}" for fate, n in self._fates.most_common() if n)
        return f"rejected {counts or 'none'}"

    def _round(self, number: int, contexts: int) -> list[str]:
        tasks = islice(self._tasks(number * self._contexts), contexts)
        answers = [answer for batch in self._llm.write(tasks) for answer in batch]
        checked = (whole_sentence(t, self._options.max_words) for t, ended in answers if ended)
        whole = [text for text in checked if text]
        copies = Copies()
        new = [text for text in whole if text not in self._examples and copies.admit(text)]
        passed = self._judge(new)
        self._fates["not one whole sentence"] += len(answers) - len(whole)
        self._fates["near-copies"] += len(whole) - len(new)
        self._fates["not abnormal"] += len(new) - len(passed)
        return passed

    def _tasks(self, first: int) -> Iterator[Writing]:
        options, texts = self._options, ("",) * self._per_context
        for number in count(first):
            seed = (options.seed, number)
            yield Writing(self._context(number), texts, self._max_tokens, options.temperature, seed)

    def _context(self, number: int) -> str:
        options, limit = self._options, self._llm.limit(self._options.context)
        rng = random.Random(f"{options.seed} generate {number}")
        drawn = rng.sample(self._pool, min(options.examples, len(self._pool)))
        examples = list(drawn)
        while examples:
            text = self._prompt.render(
                domain=self._domain, examples=examples, max_words=options.max_words
            )
            if self._llm.size(text) + self._max_tokens <= limit:
                if len(examples) < len(drawn):
                    self._once.note(
                        "examples",
                        f"Only {len(examples)} of {len(drawn)} examples fit in the context of "
                        f"{limit:,} tokens.",
                    )
                return text
            examples.remove(max(examples, key=len))
        raise InputError(
            f"{self._prompt.name} does not fit in a context of {limit:,} tokens with even one "
            "example. Raise --context, shorten the prompt or use another model."
        )
