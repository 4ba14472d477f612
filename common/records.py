"""The dataset: one record a line, the same for every stage and for the detector."""

import select
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, TypedDict, get_args

from .bad_rows import bad_rows
from .errors import InputError
from .outputs import claim_file
from .text_files import file_title, is_stdin, json_fault, place, read_lines, shown
from .writes import atomic_file

if TYPE_CHECKING:
    from pydantic_core import SchemaValidator, ValidationError

Kind = Literal["caption", "summary", "generated"]
Split = Literal["train", "val", "test"]

MAX_TEXT = 20_000  # characters in one caption
MAX_RECORD = 1_000_000  # characters in one line of a dataset
_PIPE_ATOM = getattr(select, "PIPE_BUF", 512)  # a write up to this size is all or nothing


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


def read_records(path: str | Path | None = None, encoding: str = "utf-8") -> list[Record]:
    """Read and check a dataset. None or `-` is standard input."""
    lines = read_lines(path, encoding, MAX_RECORD)
    return _checked(((n, line) for n, line in lines if line and not line.isspace()), path)


def check_records(rows: Iterable[Any], title: str = "the records") -> list[Record]:
    """Check dicts, or lines of JSON, as `read_records` checks a file, and return clean copies."""
    return _checked(enumerate(rows, 1), title)


def _checked(rows: Iterable[tuple[int, Any]], path: str | Path | None) -> list[Record]:
    from pydantic_core import ValidationError

    from_line, from_dict = _validator().validate_json, _validator().validate_python
    records: list[Record] = []
    ids: set[str] = set()
    first_of_video: dict[str | None, Record] = {}
    with bad_rows() as bad:
        for number, row in rows:
            try:
                record = from_line(row.rstrip()) if isinstance(row, str) else from_dict(row)
            except ValidationError as error:
                if not records:  # no dataset at all, so every line would say the same
                    raise _field_fault(error, path, number) from None
                bad.add(str(_field_fault(error, path, number)))
                continue
            if record["id"] in ids:
                bad.add(
                    f"{place(path, number)}: the id {shown(record['id'])} occurs twice. "
                    "To join datasets, import their captions together."
                )
            if fault := _contradiction(record, first_of_video.setdefault(record["video"], record)):
                bad.add(f"{place(path, number)}: {fault}")
            if record["source"]:  # long, and the same on most lines
                record["source"] = sys.intern(record["source"])
            ids.add(record["id"])
            records.append(record)
    if not records:
        hint = " If a command feeds it, that command failed." if is_stdin(path) else ""
        raise InputError(f"There are no records in {file_title(path)}: it is empty.{hint}")
    return records


@cache
def _validator() -> "SchemaValidator":
    # pydantic's core alone: it parses and checks in one pass, and loads ten times sooner.
    from pydantic_core import SchemaValidator
    from pydantic_core import core_schema as s

    seconds = s.nullable_schema(s.float_schema(ge=0, allow_inf_nan=False))
    fields: dict[str, Any] = {
        "id": s.str_schema(min_length=1),
        "kind": s.literal_schema(list(get_args(Kind))),
        "video": s.nullable_schema(s.str_schema(min_length=1)),
        "split": s.literal_schema(list(get_args(Split))),
        "video_label": s.nullable_schema(s.int_schema(ge=0, le=1)),
        "start": seconds,
        "end": seconds,
        "duration": seconds,
        "text": s.str_schema(min_length=1, max_length=MAX_TEXT),
        "score": s.nullable_schema(s.float_schema(ge=0, le=1, allow_inf_nan=False)),
        "source": s.nullable_schema(s.str_schema()),
    }
    typed = {key: s.typed_dict_field(schema) for key, schema in fields.items()}
    return SchemaValidator(s.typed_dict_schema(typed, extra_behavior="allow"))


def _field_fault(error: "ValidationError", path: str | Path | None, number: int) -> InputError:
    fault, where = error.errors()[0], place(path, number)
    if fault["type"] == "json_invalid":
        return json_fault(fault["msg"], path, number)
    if not fault["loc"] or fault["type"] == "missing":
        lack = f"has no {fault['loc'][0]!r}" if fault["loc"] else "is not a JSON object"
        return InputError(f"{where}: the record {lack}. `msta import` makes records from captions.")
    return InputError(f"{where}: {fault['loc'][0]} is {shown(fault['input'])}. {fault['msg']}.")


def _contradiction(record: Record, first: Record) -> str | None:
    """Say what is wrong between a record's fields, or between it and its video's first record."""
    if record["kind"] == "generated":
        return None
    if record["video"] is None:
        return f"a {record['kind']} needs the name of its video."
    if record["split"] == "train" and record["video_label"] is None:
        return "a training video's record needs a video_label of 0 or 1."
    if record["split"] != first["split"] or record["video_label"] != first["video_label"]:
        return (
            f"video {record['video']} has another split or video_label than in record "
            f"{first['id']}. A video has one of each."
        )
    start, end = record["start"], record["end"]
    if record["kind"] == "caption" and start is None and end is None and segment_of(record):
        return None
    if record["kind"] == "caption" and (start is None or end is None or end < start):
        return f"a caption needs a start and an end no earlier; these are {start} and {end}."
    return None


def segment_of(record: Record) -> tuple[int, int] | None:
    """For a caption with no times, return which equal part of its video it is, and of how many."""
    index, count = record.get("segment"), record.get("segments")
    if record["start"] is None and isinstance(index, int) and isinstance(count, int):
        return (index, count) if 0 <= index < count else None
    return None


def json_line(value: Any) -> bytes:
    """Encode one line of JSON, with every character escaped that some reader takes for a break."""
    from pydantic_core import to_json

    return _one_line(to_json(value))


def _one_line(data: bytes) -> bytes:
    if not data.isascii():
        for mark in "\x85\u2028\u2029":
            data = data.replace(mark.encode(), b"\\u%04x" % ord(mark))
    return data + b"\n"


def is_dataset(path: str | Path) -> bool:
    """Say whether a file is a dataset, by its first record. Captions or an index are not."""
    try:
        with closing(read_lines(path, limit=MAX_RECORD)) as lines:
            return bool(_checked(islice((row for row in lines if row[1].strip()), 1), path))
    except InputError:
        return False


def write_records(records: Iterable[Record], path: str | Path | None = None) -> None:
    """Write a dataset whole or not at all, and over nothing but a dataset.

    None or `-` is standard output.
    """
    from pydantic_core import to_json

    lines = (_one_line(to_json(record)) for record in records)
    with claim_file(path, is_dataset), atomic_file(path) as file:
        if is_stdin(path) or not file.seekable():
            _send(lines, file)
        else:
            file.writelines(lines)


def _send(lines: Iterator[bytes], pipe: BinaryIO) -> None:
    """Write so that, until the last write, what has been sent ends inside a record.

    A pipe cannot tell its reader that the writer was killed. This way the reader finds a cut-off
    line, and never a shorter dataset that looks whole.
    """
    pending = b""
    for line in lines:
        pending += line
        while len(pending) > _PIPE_ATOM:
            cut = _PIPE_ATOM
            while b"\n" in pending[cut - 1 : cut + 1]:
                cut -= 1
            pipe.write(pending[:cut])
            pipe.flush()
            pending = pending[cut:]
    pipe.write(pending)
