"""The dataset: one record a line, the same for every stage and for the detector."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal, TypedDict

from .errors import InputError
from .writes import atomic_file

Kind = Literal["caption", "summary", "generated"]
Split = Literal["train", "val", "test"]


class Record(TypedDict):
    """One text. Keys beyond these are kept as they are."""

    id: str
    kind: Kind
    video: str | None
    split: Split
    video_label: int | None
    start: float | None
    end: float | None
    duration: float | None
    text: str
    score: float | None
    source: str | None


def read_records(path: str | Path | None = None) -> list[Record]:
    """Read and check a dataset. None or `-` is standard input."""
    records: list[Any] = list(_lines(path))
    if not records:
        raise InputError("The input is empty.")
    return records


def _lines(path: str | Path | None) -> Iterator[Any]:
    piped = path is None or str(path) == "-"
    with nullcontext(sys.stdin.buffer) if piped else open(str(path), "rb") as file:
        for line in file:
            yield json.loads(line)


def write_records(records: Iterable[Record], path: str | Path | None = None) -> None:
    """Write a dataset whole or not at all. None or `-` is standard output."""
    with atomic_file(path) as file:
        for record in records:
            file.write(json.dumps(record).encode() + b"\n")
