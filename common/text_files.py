"""Text and JSON files, read a line at a time, within limits, with faults placed by line."""

import codecs
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from .errors import InputError

MAX_LINE = 64_000_000  # characters, in a line or in a JSON document of many lines
MAX_NESTING = 200  # fixed by the JSON parser


def is_stdin(path: str | Path | None) -> bool:
    """Say whether a path stands for standard input."""
    return path is None or str(path) == "-"


def file_title(path: str | Path | None) -> str:
    """Name a file as messages do."""
    return "standard input" if is_stdin(path) else str(path)


def place(path: str | Path | None, line: int) -> str:
    """Name a line as messages do."""
    return f"{file_title(path)}, line {line}"


def shown(value: object) -> str:
    """Quote a user's value for a message, shortened."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


@contextmanager
def _opened(path: str | Path | None, encoding: str) -> Iterator[TextIO]:
    try:
        codecs.lookup(encoding)
        "".encode(encoding)  # refuses codecs such as base64, which are not for text
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try cp1252 or utf-16.") from None
    if not is_stdin(path):
        with open(str(path), encoding=encoding, newline="") as file:
            yield file
        return
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("There is no input. Name a file, or pipe one in.")
    piped = io.TextIOWrapper(sys.stdin.buffer, encoding=encoding, newline="")
    try:
        yield piped
    finally:
        if not piped.closed:
            piped.detach()


def read_lines(
    path: str | Path | None, encoding: str = "utf-8", limit: int = MAX_LINE
) -> Iterator[tuple[int, str]]:
    """Yield each line's number and text, with its ending and without a byte-order mark.

    Only CR and LF end a line, so U+2028 stays inside its caption.
    """
    wrong_encoding = InputError(
        f"{file_title(path)} is not {encoding} text. Save it as UTF-8 (a spreadsheet as CSV), "
        "or name its encoding with --encoding, such as cp1252 or utf-16."
    )
    with _opened(path, encoding) as file:
        try:
            for number, line in enumerate(iter(lambda: file.readline(limit + 1), ""), 1):
                if "\0" in line:
                    raise InputError(f"{wrong_encoding} Line {number} holds a NUL character.")
                if len(line) > limit:
                    raise InputError(
                        f"{place(path, number)}: the line is longer than the limit of "
                        f"{limit:,} characters. Is this the right file?"
                    )
                yield number, line.removeprefix("\ufeff")
        except UnicodeError:
            raise wrong_encoding from None


def read_text(path: str | Path | None, encoding: str = "utf-8") -> str:
    """Read a whole document."""
    return join_lines(read_lines(path, encoding), path)


def join_lines(lines: Iterator[tuple[int, str]], path: str | Path | None) -> str:
    """Join lines into one document, which has the same limit as a line."""
    document = io.StringIO(newline="")
    for _, line in lines:
        document.write(line)
        if document.tell() > MAX_LINE:
            raise InputError(
                f"{file_title(path)} is longer than the limit of {MAX_LINE:,} characters for one "
                "document. Split it into several files."
            )
    return document.getvalue()


def json_fault(reason: str, path: str | Path | None, first_line: int = 1) -> InputError:
    """Word the JSON parser's complaint about a text that begins at `first_line`."""
    cause, _, position = reason.removeprefix("Invalid JSON: ").partition(" at line ")
    where = place(path, first_line - 1 + int(position.split()[0]) if position else first_line)
    if cause.startswith("EOF"):
        return InputError(
            f"{where}: the JSON is cut off. If whatever wrote it did not finish, run that again. "
            "In a JSONL file, each object must be on one line."
        )
    if cause.startswith("recursion"):
        return InputError(f"{where}: the JSON nests deeper than the limit of {MAX_NESTING} levels.")
    cause += "; NaN and comments are not allowed" if cause == "expected value" else ""
    return InputError(f"{where}: this is not valid JSON ({cause}). Mend the line.")


def parse_json(text: str, path: str | Path | None, first_line: int = 1) -> Any:
    """Parse one JSON value. NaN and Infinity are refused."""
    from pydantic_core import from_json

    try:
        return from_json(text.rstrip(), allow_inf_nan=False)
    except ValueError as error:
        raise json_fault(str(error), path, first_line) from None


def read_json_lines(path: str | Path | None, encoding: str = "utf-8") -> Iterator[tuple[int, Any]]:
    """Yield the number and the value of each line that is not blank."""
    for number, line in read_lines(path, encoding):
        if not line.isspace() and line:
            yield number, parse_json(line, path, number)
