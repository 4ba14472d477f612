"""Stage II: a score from 0 to 1 for each training caption."""

from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._common.errors import InputError
from .._common.progress import note
from .._common.records import Record
from .._common.settings import resolve
from ..llm.opening import open_model
from ..prompts import load_prompt
from ..settings import LABEL_PRESETS, LabelSettings
from ..sources import VIDEO_LABEL, domain_of, in_training, source, training_captions
from .calibration import logit, sigmoid
from .in_video import compared
from .question import as_asked, in_blocks
from .reruns import drop_derived
from .scorer import Evidence, Scorer
from .student import Student, evenly, taught, texts_by_video

SHARE = 0.5  # of the LLM in the score of a caption that it was asked about


def label(
    records: Iterable[Record],
    model: str | Path,
    *,
    domain: str | Path | None = None,
    preset: str = "default",
    prompt: str | Path | None = None,
    cache: str | Path | None = None,
    **settings: Any,
) -> list[Record]:
    """Return the records with every training caption scored. They must hold summaries.

    `settings` are the fields of `LabelSettings`. With `shard`, nothing is returned.
    """
    options = resolve(LabelSettings, LABEL_PRESETS, preset, settings)
    template = load_prompt("label", preset, prompt)
    records = list(records)
    captions, world = training_captions(records), domain_of(records, domain)
    judged = [caption for caption in captions if _is_judged(caption, options)]
    labels = _labels(judged)
    evidence = Evidence.gather(records, options, labels)
    with open_model(model, options, cache) as llm:
        # Caption by caption: an edit may leave the set of texts, and of words, as it was.
        facts = itemgetter("id", "text", "video_label", "video", "start", "end")
        own = map(facts, sorted(captions if options.ask else judged, key=itemgetter("id")))
        made_by = source("label", llm, options, template, world, chain(evidence.deciding(), own))
        if all(
            c["score"] is not None
            and c["source"] == (made_by if _is_judged(c, options) else VIDEO_LABEL)
            for c in captions
        ):
            return [] if options.shard else records
        scorer = Scorer(llm, template, world, evidence, options)
        scorer.check()
        blocks = in_blocks(evenly(texts_by_video(judged), options.ask, options.seed))
        asked = scorer.block_scores(blocks[llm.shard :: llm.shards], labels, "label")
    if options.shard:
        return []
    if len(asked) < len(labels):
        note(
            f"label: asked about {len(asked):,} of {len(labels):,} distinct captions; a word model "
            "that learnt from the answers scores the rest."
        )
    student = taught(asked, captions) if options.ask else None
    odds = _odds([as_asked(caption["text"]) for caption in judged], asked, student)
    scores = iter(_rounded(compared(judged, odds) if options.compare else odds))
    # In place, so that a million captions are not held twice.
    records = drop_derived(records, "label")
    del captions, judged
    for i, record in enumerate(records):
        if not in_training(record, "caption"):
            continue
        if _is_judged(record, options):
            records[i] = {**record, "score": next(scores), "source": made_by}
        else:
            records[i] = {**record, "score": 0.0, "source": VIDEO_LABEL}
    return records


def score_texts(
    texts: Sequence[str],
    records: Iterable[Record],
    model: str | Path,
    *,
    domain: str | Path | None = None,
    preset: str = "default",
    prompt: str | Path | None = None,
    cache: str | Path | None = None,
    **settings: Any,
) -> list[float]:
    """Score any texts as `label` would, but for `compare`, from the train split of `records`.

    The texts are only asked about: they enter no context, calibration or dataset.
    """
    options = resolve(LabelSettings, LABEL_PRESETS, preset, settings)
    if isinstance(texts, str):
        raise InputError("Give score_texts a list of texts, not one string.")
    if options.shard:
        raise InputError("score_texts takes no shard. Give each job a part of the texts.")
    template = load_prompt("label", preset, prompt)
    records = list(records)
    evidence, world = Evidence.gather(records, options), domain_of(records, domain)
    captions = [record for record in records if in_training(record, "caption")]
    judged = [caption for caption in captions if options.ask and _is_judged(caption, options)]
    forms = [as_asked(text) for text in texts]
    with open_model(model, options, cache) as llm:
        scorer = Scorer(llm, template, world, evidence, options)
        scorer.check()
        lessons = in_blocks(evenly(texts_by_video(judged), options.ask, options.seed))
        asked = scorer.block_scores(lessons, _labels(judged), "label")
        asked_now = scorer.block_scores(in_blocks(forms), {}, "score")
    return _rounded(_odds(forms, asked_now, taught(asked, captions)))


def _is_judged(caption: Record, options: LabelSettings) -> bool:
    return options.ask_normal or bool(caption["video_label"])


def _labels(captions: list[Record]) -> dict[str, bool]:
    """Return each text's video's label. One that both classes have counts as abnormal."""
    labels: dict[str, bool] = {}
    for caption in captions:
        text = as_asked(caption["text"])
        labels[text] = labels.get(text) or bool(caption["video_label"])
    return labels


def _odds(
    texts: list[str], asked: dict[str, float], student: Student | None
) -> NDArray[np.float64]:
    """Return log-odds: the word model's, joined by the LLM's for the texts that it was asked."""
    told = logit(np.array([asked.get(text, np.nan) for text in texts]))
    if student is None:
        return told
    learnt = student(texts)
    return np.where(np.isnan(told), learnt, SHARE * told + (1 - SHARE) * learnt)


def _rounded(odds: NDArray[np.float64]) -> list[float]:
    return [round(float(score), 4) for score in sigmoid(odds)]
