"""JSON as people save it: a value a line, or one document of many lines."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from .._common.bad_rows import BadRows
from .._common.errors import InputError
from .._common.text_files import join_lines, parse_json, place


def is_json(head: Sequence[tuple[int, str]]) -> bool:
    """Say from a file's first lines whether it is JSON."""
    return bool(head) and head[0][1].lstrip().startswith(("{", "["))


def json_values(
    lines: Iterator[tuple[int, str]], path: str | Path, bad: BadRows
) -> Iterator[tuple[str, Any]]:
    """Yield each value with its place."""
    first = number, text = next(lines)
    try:
        value = parse_json(text, path, number)
    except InputError:  # a document that goes on below
        value = parse_json(join_lines(chain([first], lines), path), path, number)
    yield place(path, number), value
    for number, text in lines:
        if text.strip():
            with bad:
                yield place(path, number), parse_json(text, path, number)
