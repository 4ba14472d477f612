"""Tables with a header, as people and spreadsheets save them. Every cell stays a string."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

from . import workbooks
from .bad_rows import BadRows, bad_rows
from .errors import InputError
from .text_files import file_title, place, read_lines, shown

Columns = Mapping[str, Sequence[str]]  # each column's name, and the other names that it goes by
Row = tuple[str, dict[str, str]]  # where it stands, and its cells

VIDEO_COLUMN = (
    *("video_name", "video_id", "video_path", "videos"),
    *("file", "filename", "file_name", "path", "clip", "name"),
)
HEADER_WITHIN = 50  # lines
OTHER = "other:"  # before the header of a column that was not asked for


@dataclass(frozen=True)
class Header:
    """Where a table's columns are."""

    delimiter: str
    cells: list[str]
    positions: dict[str, int]


def table_lines(path: str | Path, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """Yield the numbered lines of a file that may hold a table: a text file or a workbook."""
    if Path(path).suffix.lower() in workbooks.SUFFIXES:
        return workbooks.workbook_lines(path)
    return read_lines(path, encoding)


def column_key(cell: str) -> str:
    """Reduce `Start time (s)` to `start_time_s`."""
    return "_".join(re.findall(r"[^\W_]+", cell.casefold()))


def locate(keys: Sequence[str], columns: Columns) -> dict[str, int]:
    """Find each column among a header's keys, under its own name or else the first other one."""
    found = {}
    for column, others in columns.items():
        name = next((name for name in (column, *others) if name in keys), None)
        if name is not None:
            found[column] = keys.index(name)
    return found


def find_header(line: str, required: Columns, optional: Columns, below: str = "") -> Header | None:
    """Read a line as a header, if with some delimiter it has all the required columns.

    Words between spaces are one only if nearly all are known, or the line `below` has as many.
    """
    if len(line) > 100_000:
        return None
    # A line of one cell splits alike by all of them, and a sentence must not pass for a header.
    delimiters = [mark for mark in "\t;,|" if mark in line]
    for delimiter in delimiters or ("," if len(required) == 1 else " "):
        cells = next(csv.reader([line.strip("\r\n")], delimiter=delimiter, skipinitialspace=True))
        keys = [column_key(cell) for cell in cells]
        positions = locate(keys, {**optional, **required})
        wordy = len(positions) < sum(map(bool, keys)) - 1
        if delimiter == " " and wordy and len(line.split()) != len(below.split()):
            continue
        if positions.keys() >= required.keys():
            return Header(delimiter, cells, positions)
    return None


def look_ahead(
    lines: Iterator[tuple[int, str]],
) -> tuple[list[tuple[int, str]], Iterator[tuple[int, str]]]:
    """Return the first lines that hold anything, and the lines from the first of those on."""
    seen: list[tuple[int, str]] = []
    filled: list[tuple[int, str]] = []
    size = 0
    for number, line in lines:
        if line.strip(" \t\r\n,;"):
            filled.append((number, line))
        if filled:
            seen.append((number, line))
        size += len(line)
        if len(filled) == HEADER_WITHIN or (filled and size > 1_000_000):
            break
    return filled, chain(seen, lines)


def table_rows(
    head: Iterable[tuple[int, str]],
    lines: Iterator[tuple[int, str]],
    path: str | Path,
    required: Columns,
    optional: Columns,
    *,
    others: bool = False,
    bad: BadRows | None = None,
) -> Iterator[Row] | None:
    """Return the rows below the header that is among `head`, or None if none is there.

    With `others`, a row also has each remaining column, under `OTHER` and its header. Rows with
    too many cells go to `bad`, or else are refused together after the last row.
    """
    for (number, line), (_, below) in pairwise([*head, (0, "")]):
        if header := find_header(line, required, optional, below):
            keys = [column_key(cell) for cell in header.cells]
            if others:
                header.positions.update(_other_columns(header))
            for column, position in header.positions.items():
                unique = not column.startswith(OTHER) or keys[position] == "split"
                if unique and keys.count(keys[position]) > 1:
                    raise InputError(
                        f"{place(path, number)}: two columns are named {keys[position]}. "
                        "Remove or rename one."
                    )
            return _rows(((n, text) for n, text in lines if n > number), header, path, bad)
    return None


def _other_columns(header: Header) -> dict[str, int]:
    found: dict[str, int] = {}
    for i, cell in enumerate(map(str.strip, header.cells)):
        if i not in header.positions.values():
            title = cell if cell and OTHER + cell not in found else f"{cell} (column {i + 1})"
            found[OTHER + title.strip()] = i
    return found


def _rows(
    lines: Iterator[tuple[int, str]], header: Header, path: str | Path, bad: BadRows | None
) -> Iterator[Row]:
    numbers: list[int] = []  # of the lines in the row that is being read

    def texts() -> Iterator[str]:
        for number, text in lines:
            numbers.append(number)
            yield text

    reader = csv.reader(texts(), delimiter=header.delimiter, skipinitialspace=True, strict=True)
    width = max(i for i, cell in enumerate(header.cells) if cell.strip()) + 1
    with bad_rows() if bad is None else nullcontext(bad) as faults:
        while True:
            numbers.clear()
            try:
                cells = next(reader, None)
            except csv.Error as error:
                raise InputError(
                    f"{place(path, numbers[0])}: a quote is not closed, or a cell is too long "
                    f'({error}). Put a cell that holds quotes inside "...", and double each quote '
                    "in it."
                ) from None
            if cells is None:
                return
            if cells == header.cells or not "".join(cells).strip():
                continue
            where = place(path, numbers[0])
            if "".join(cells[width:]).strip():
                faults.add(
                    f"{where}: the row has {len(cells)} cells and the header {width}. Give each "
                    f'column a header, and put a cell that holds {header.delimiter!r} inside "...".'
                )
                continue
            cells += [""] * (len(header.cells) - len(cells))
            yield where, {column: cells[i].strip() for column, i in header.positions.items()}


def no_header(path: str | Path, head: Sequence[tuple[int, str]], required: Columns) -> InputError:
    """Explain that a file is not the table that was wanted."""
    if not head:
        return InputError(f"{file_title(path)} is empty.")
    return InputError(
        f"{place(path, head[0][0])}: expected a header with the columns {', '.join(required)}, "
        f"but the file begins {shown(head[0][1].strip())}. Add or rename the columns."
    )


def read_table(
    path: str | Path,
    required: Columns,
    optional: Columns,
    encoding: str = "utf-8",
    *,
    others: bool = False,
    bad: BadRows | None = None,
) -> Iterator[Row]:
    """Yield a table's rows, as `table_rows` does. An optional column may be absent from all."""
    head, lines = look_ahead(table_lines(path, encoding))
    rows = table_rows(head, lines, path, required, optional, others=others, bad=bad)
    if rows is None:
        raise no_header(path, head, required)
    return rows
