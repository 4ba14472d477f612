"""Stage II: a score from 0 to 1 for each training caption."""

from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from .._common.errors import InputError
from .._common.records import Record
from .._common.settings import resolve
from ..llm.model import Model
from ..prompts import load_prompt
from ..settings import LABEL_PRESETS, LabelSettings
from ..sources import VIDEO_LABEL, in_training, source, training_captions
from .question import as_asked, in_blocks
from .reruns import drop_derived
from .scorer import Evidence, Scorer


def label(
    records: Iterable[Record],
    model: str | Path,
    *,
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
    captions = training_captions(records)

    def asked(caption: Record) -> bool:
        return options.ask_normal or bool(caption["video_label"])

    labels: dict[str, bool] = {}  # a text that both classes have counts as an abnormal video's
    for caption in filter(asked, captions):
        text = as_asked(caption["text"])
        labels[text] = labels.get(text) or bool(caption["video_label"])
    blocks = in_blocks(list(labels))
    evidence = Evidence.gather(records, options, labels)
    with Model(model, options, cache) as llm:
        # Caption by caption: an edit may leave the set of texts, and of words, as it was.
        facts = itemgetter("id", "text", "video_label")
        own = map(facts, sorted(filter(asked, captions), key=itemgetter("id")))
        made_by = source("label", llm, options, template, chain(evidence.deciding(), own))
        if all(
            c["score"] is not None and c["source"] == (made_by if asked(c) else VIDEO_LABEL)
            for c in captions
        ):
            return [] if options.shard else records
        scorer = Scorer(llm, template, evidence, options)
        scores = scorer.block_scores(blocks[llm.shard :: llm.shards], labels, "label")
    if options.shard:
        return []
    # In place, so that a million captions are not held twice.
    records = drop_derived(records, "label")
    del captions
    for i, record in enumerate(records):
        if not in_training(record, "caption"):
            continue
        if asked(record):
            records[i] = {**record, "score": scores[as_asked(record["text"])], "source": made_by}
        else:
            records[i] = {**record, "score": 0.0, "source": VIDEO_LABEL}
    return records


def score_texts(
    texts: Sequence[str],
    records: Iterable[Record],
    model: str | Path,
    *,
    preset: str = "default",
    prompt: str | Path | None = None,
    cache: str | Path | None = None,
    **settings: Any,
) -> list[float]:
    """Score any texts as `label` would, from the training split of `records`.

    The texts are only asked about: they enter no context, calibration or dataset.
    """
    options = resolve(LabelSettings, LABEL_PRESETS, preset, settings)
    if isinstance(texts, str):
        raise InputError("Give score_texts a list of texts, not one string.")
    if options.shard:
        raise InputError("score_texts takes no shard. Give each job a part of the texts.")
    template = load_prompt("label", preset, prompt)
    evidence = Evidence.gather(list(records), options)
    with Model(model, options, cache) as llm:
        scores = Scorer(llm, template, evidence, options).scores(texts, "score")
    return [scores[text] for text in texts]
