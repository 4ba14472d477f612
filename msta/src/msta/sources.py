"""A record's `source`: which stage made it, with what model, settings, prompt, domain and input."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from ._common.errors import InputError
from ._common.records import Record
from .domains import DEFAULT, Domain, described_domain, load_domain
from .llm.protocol import LLM
from .prompts import Prompt
from .settings import MachineSettings, StageSettings

VIDEO_LABEL = "video_label"  # the source of a score that needed no model
# Raise a stage's number when its results change for a reason that its source does not show.
VERSIONS = {"summarize": 2, "label": 2, "generate": 2, "imagine": 1}


def source(
    stage: str,
    model: LLM,
    settings: StageSettings,
    prompt: Prompt,
    domain: Domain,
    inputs: Iterable[Any],
) -> str:
    """Describe a stage's run. Equal descriptions mean equal results."""
    machine = {field.name for field in dataclasses.fields(MachineSettings)}
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(json.dumps(item).encode())
    description = {
        "stage": stage,
        "version": VERSIONS[stage],
        "model": model.name,
        "model_sha256": model.digest[:12],
        "settings": {k: v for k, v in dataclasses.asdict(settings).items() if k not in machine},
        "prompt": prompt.describe(),
        "domain": domain.describe(),
        "input_sha256": digest.hexdigest()[:12],
    }
    return json.dumps(description, separators=(",", ":"))


@lru_cache(maxsize=64)
def parse_source(text: str | None) -> dict[str, Any]:
    """Return the description that `source` wrote, or nothing if the text came from elsewhere."""
    try:
        description = json.loads(text or "")
    except ValueError:
        return {}
    return description if isinstance(description, dict) and "stage" in description else {}


def domain_of(records: Iterable[Record], given: str | Path | None) -> Domain:
    """Return the domain that is given, or else the one that the records were last worked on in."""
    if given is not None:
        return load_domain(given)
    sources = dict.fromkeys(record["source"] for record in records)
    described = [d for d in map(parse_source, sources) if "domain" in d]
    for stage in ("label", "summarize"):
        if found := next((d["domain"] for d in described if d["stage"] == stage), None):
            return described_domain(found)
    return load_domain(DEFAULT)


def in_training(record: Record, kind: str) -> bool:
    """Say whether a record is of this kind and may be shown to the model."""
    return record["split"] == "train" and record["kind"] == kind


def from_stage_three(record: Record) -> bool:
    """Say whether a sentence was generated from the captions. An imagined one was not."""
    return (
        in_training(record, "generated")
        and parse_source(record["source"]).get("stage") != "imagine"
    )


def training_captions(records: list[Record]) -> list[Record]:
    """Return the captions of training videos, of which there must be some."""
    captions = [record for record in records if in_training(record, "caption")]
    if not captions:
        raise InputError(
            "No caption is in the train split. Give `msta import` a --train-list or --labels."
        )
    return captions


def without_derived(records: list[Record], stage: str) -> list[Record]:
    """Drop what `stage` and the stages after it added to the training split."""
    kept = [record for record in records if not from_stage_three(record)]
    if stage == "summarize":
        kept = [record for record in kept if not in_training(record, "summary")]
        for i, record in enumerate(kept):
            made_by = record["source"]
            if in_training(record, "caption") and (made_by == VIDEO_LABEL or parse_source(made_by)):
                kept[i] = {**record, "score": None, "source": None}
    return kept
