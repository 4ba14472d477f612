"""The dataset card: what the rows are, which model made them and how, and whose captions."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._common.errors import InputError
from .._common.labels import label_from_name
from .._common.records import Record
from ..domains import described_domain
from ..prompts import described_prompt
from ..sources import VIDEO_LABEL, parse_source
from .shards import SHARD_PATTERNS, SPLITS, without_paths

CARD = "README.md"
MARK = "Made with `msta`"
_MOST_SOURCES = 20
_SEAL = "\n<!-- msta replaces this card only while it is unedited: "
_LAST_TABLE = re.compile(r"\n## Columns\n\n(?:\|.*\n)+\Z")

_CAPTIONED = (
    "video captions for weakly supervised anomaly detection. **The scores are model-labelled**, "
    "or copied from the label of the whole video. Summaries and generated sentences are "
    "model-written, and generated sentences describe no real video."
)
_IMAGINED = (
    "normal and abnormal sentences for video anomaly detection. **All are model-written**, and "
    "describe no real video. A score says which class the model was asked for."
)
_COLUMNS = {
    "id": "Unique",
    "kind": "`caption`, `summary` or `generated`",
    "video": "The video's name; empty for a generated sentence",
    "split": "`train`, `val` or `test`",
    "video_label": "1 if a training video is abnormal somewhere, else 0",
    "start": "Where a caption starts, in seconds",
    "end": "Where it ends",
    "duration": "The video's length in seconds, if stated",
    "text": "The sentence",
    "score": "From 0 (normal) to 1 (abnormal); training rows only",
    "source": "`video_label`, or the model and settings that gave the score or wrote the text",
    "event": "An imagined sentence's kind of event; empty for a normal one",
}


def _plain(value: object) -> str:
    """A user's text on one line, where it cannot act as Markdown or HTML."""
    return re.sub(r"[\\`*_\[\]<>|#!&~$]", r"\\\g<0>", " ".join(str(value).split()))


def _block(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text.strip()}\n{fence}"


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def card(
    records: Sequence[Record],
    repo: str,
    types: dict[str, str],
    splits: Sequence[str],
    credit: str | None,
    license: str | None,
) -> str:
    """Write README.md. Its header tells `datasets` where each split's files are."""
    from huggingface_hub import DatasetCardData

    files = [{"split": split, "path": SHARD_PATTERNS[split]} for split in splits]
    header = DatasetCardData(
        license=license or "unknown",
        annotations_creators=["machine-generated"],
        task_categories=["text-classification"],
        configs=[{"config_name": "default", "data_files": files}],
        tags=["video-anomaly-detection", "msta"],
    )
    columns = [(_plain(k), t, _COLUMNS.get(k, "Added by the uploader")) for k, t in types.items()]
    captioned = any(record["video"] for record in records)
    parts = [
        f"---\n{header.to_yaml()}\n---",
        f"# {_plain(repo.rpartition('/')[2])}",
        f"{MARK}: {_CAPTIONED if captioned else _IMAGINED}",
        _block(f"msta import hf://{repo} -o dataset.jsonl"),
        *_domains(records),
        "## Captions: source and licence" if captioned else "## Source and licence",
        *_credit(records, credit, license),
        "## Counts",
        _counts(records),
        "## Models, settings and prompts",
        *_sources(records),
        "## Columns",
        _table(("Column", "Type", "Meaning"), columns),
    ]
    return _sealed("\n\n".join(parts) + "\n")


def _sealed(text: str) -> str:
    return f"{text}{_SEAL}{hashlib.sha256(text.encode()).hexdigest()[:16]} -->\n"


def is_card(file: Path) -> bool:
    """Say whether `card` wrote a file, and nobody has edited it."""
    text = file.read_text(encoding="utf-8", errors="replace")
    if _SEAL in text:
        return text == _sealed(text.rpartition(_SEAL)[0])
    # The first release's cards have no seal.
    return f"\n{MARK}: " in text and bool(_LAST_TABLE.search(text))


def _credit(records: Sequence[Record], credit: str | None, license: str | None) -> list[str]:
    lines = [_plain(without_paths(credit)) if credit else "The uploader named no source."]
    lines.append(f"Licence: {_plain(license) if license else 'not stated'}.")
    captioners = {str(record.get("captioner") or "") for record in records} - {""}
    for captioner in sorted(captioners)[:_MOST_SOURCES]:
        lines.append(f"Captions are model-written, by {_plain(without_paths(captioner))}.")
    videos = {record["video"] for record in records if record["video"]}
    if videos and all(label_from_name(video, "ucf-crime")[0] is not None for video in videos):
        lines.append("The videos' names are those of UCF-Crime (Sultani et al.).")
        if not credit and not captioners:
            lines[-1] += (
                " Its published captions are UCA (Yuan et al., "
                "`Xuange923/Surveillance-Video-Understanding`; Apache-2.0, for research)."
            )
    return lines


def _domains(records: Sequence[Record]) -> list[str]:
    sources = dict.fromkeys(record["source"] for record in records)
    stages = (parse_source(without_paths(source)) for source in sources)
    named = (stage.get("domain") for stage in stages if _follows_a_domain(stage))
    parts = []
    for description in list({json.dumps(d): d for d in named if d}.values())[:_MOST_SOURCES]:
        try:
            domain = described_domain(description)
            same = domain.describe() == description
        except InputError:
            same = False
        if same:
            events = "; ".join(map(_plain, domain.events))
            parts.append(f"The scene is {_plain(domain.scene)}. Abnormal means: {events}.")
        else:
            parts.append(f"The domain is another release's: {_plain(description)}.")
    return ["## Domain", *parts] if parts else []


def _follows_a_domain(stage: dict[str, Any]) -> bool:
    """The paper's prompts do not, and a user's own may not."""
    try:
        return "domain." in described_prompt(stage["prompt"]).text
    except (InputError, KeyError, TypeError):
        return False


def _counts(records: Sequence[Record]) -> str:
    tally: Counter[tuple[str, str, bool | None]] = Counter(
        (r["split"], r["kind"], None if r["score"] is None else r["score"] > 0.5) for r in records
    )
    rows = []
    for split, name in SPLITS.items():
        for kind in ("caption", "summary", "generated"):
            counts = [tally[split, kind, side] for side in (True, False, None)]
            if any(counts):
                rows.append((name, kind, *(f"{count:,}" for count in (sum(counts), *counts))))
    header = ("Split", "Kind", "Rows", "Score above 0.5", "0.5 or less", "No score")
    videos = len({record["video"] for record in records} - {None})
    return f"{len(records):,} rows from {videos:,} videos.\n\n{_table(header, rows)}"


def _sources(records: Sequence[Record]) -> list[str]:
    counts = Counter(record["source"] for record in records if record["source"])
    parts = []
    if by_label := counts.pop(VIDEO_LABEL, 0):
        parts.append(f"{by_label:,} rows take their score from their video's label.")
    for source, count in counts.most_common(_MOST_SOURCES):
        if described := parse_source(without_paths(source)):
            parts += _stage(described, count)
        else:
            parts.append(f"{count:,} rows come from {_plain(without_paths(source))}.")
    if len(counts) > _MOST_SOURCES:
        parts.append("The `source` column names the rest.")
    return parts or ["No model has been run on these rows."]


def _stage(described: dict[str, Any], count: int) -> list[str]:
    try:
        prompt = described_prompt(described["prompt"])
        same = prompt.describe() == described["prompt"]
    except (InputError, KeyError, TypeError):
        same = False
    facts = {key: value for key, value in described.items() if key not in ("stage", "prompt")}
    return [
        f"### {_plain(described['stage'])}",
        f"{count:,} rows, by {_plain(described.get('model'))}.",
        _block(json.dumps(facts, indent=2, ensure_ascii=False)),
        f"Prompt:\n\n{_block(prompt.text)}"
        if same
        else f"The prompt is another release's: {_plain(described.get('prompt'))}.",
    ]
