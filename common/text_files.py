"""Text and JSON files, read a line at a time, within limits, with faults placed by line."""

import codecs
import io
import re
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from .errors import InputError

MAX_LINE = 64_000_000  # characters, in a line or in a JSON document of many lines
MAX_NESTING = 200  # fixed by the JSON parser

_BINARY_KINDS = {  # by how they begin
    rb"PK\x03\x04": "a zip archive, such as a .npz, .ods or .xlsx file",
    rb"\xd0\xcf\x11\xe0": "an old Office file, such as .xls, or one with a password",
    rb"\x93NUMPY": "a NumPy array",
    rb"MATLAB \d": "a MATLAB file",
    rb"\x89HDF": "an HDF5 file",
    rb"PAR1": "a Parquet file",
    rb"SQLite format": "an SQLite database",
    rb"%PDF": "a PDF document",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x1f\x8b|BZh\d|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!": "a compressed file",
    rb"\x89PNG|\xff\xd8\xff|GIF8": "a picture",
    rb"....ftyp|RIFF|\x1a\x45\xdf\xa3": "a video or sound file",
    rb"(?!\xff\xfe|\xfe\xff).*\x00{4}": "a binary file",  # no text has such a run, even as UTF-32
}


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
) -> Generator[tuple[int, str], None, None]:
    """Yield each line's number and text, with its ending and without a byte-order mark.

    Only CR and LF end a line, so U+2028 stays inside its caption.
    """
    with _opened(path, encoding) as file:
        start = file.buffer.peek(512)[:512] if isinstance(file.buffer, io.BufferedReader) else b""
        try:
            for number, line in enumerate(iter(lambda: file.readline(limit + 1), ""), 1):
                if "\0" in line:
                    detail = f" Line {number} holds a NUL character."
                    raise _not_text(path, encoding, start, detail)
                if len(line) > limit:
                    raise InputError(
                        f"{place(path, number)}: the line is longer than the limit of "
                        f"{limit:,} characters. Is this the right file?"
                    )
                yield number, line.removeprefix("\ufeff")
        except UnicodeError:
            raise _not_text(path, encoding, start) from None


def _not_text(path: str | Path | None, encoding: str, start: bytes, detail: str = "") -> InputError:
    for signature, kind in _BINARY_KINDS.items():
        if re.match(signature, start, re.DOTALL):
            return InputError(
                f"{file_title(path)} is {kind}, which is not read here. Unpack or export what it "
                "holds as text: a table as CSV, or as a workbook named .xlsx."
            )
    return InputError(
        f"{file_title(path)} is not {encoding} text. Save it as UTF-8, or name its encoding with "
        f"--encoding, such as cp1252 or utf-16.{detail}"
    )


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
