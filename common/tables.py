"""Tables with a header, as people and spreadsheets save them. Every cell stays a string."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from .errors import InputError
from .text_files import file_title, place, read_lines, shown

Columns = Mapping[str, Sequence[str]]  # each column's name, and the other names that it goes by
Row = tuple[str, dict[str, str]]  # where it stands, and its cells

VIDEO_COLUMN = (
    *("video_name", "video_id", "video_path", "videos"),
    *("file", "filename", "file_name", "path", "clip", "name"),
)
HEADER_WITHIN = 50  # lines


@dataclass(frozen=True)
class Header:
    """Where a table's columns are."""

    delimiter: str
    cells: list[str]
    positions: dict[str, int]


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


def find_header(line: str, required: Columns, optional: Columns) -> Header | None:
    """Read a line as a header, if with some delimiter it has all the required columns."""
    if len(line) > 100_000:
        return None
    # A line of one cell splits alike by all of them, and a sentence must not pass for a header.
    delimiters = [mark for mark in "\t;,|" if mark in line]
    for delimiter in delimiters or ("," if len(required) == 1 else " "):
        cells = next(csv.reader([line.strip("\r\n")], delimiter=delimiter, skipinitialspace=True))
        keys = [column_key(cell) for cell in cells]
        positions = locate(keys, {**optional, **required})
        if delimiter == " " and len(positions) < sum(map(bool, keys)) - 1:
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
) -> Iterator[Row] | None:
    """Return the rows below the header that is among `head`, or None if none is there."""
    for number, line in head:
        if header := find_header(line, required, optional):
            keys = [column_key(cell) for cell in header.cells]
            for column, position in header.positions.items():
                if keys.count(keys[position]) > 1:
                    raise InputError(f"{place(path, number)}: two columns are named {column}.")
            return _rows((text for n, text in lines if n > number), number, header, path)
    return None


def _rows(lines: Iterator[str], above: int, header: Header, path: str | Path) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    width = max(i for i, cell in enumerate(header.cells) if cell.strip()) + 1
    while True:
        where = place(path, above + reader.line_num + 1)
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise InputError(
                f"{where}: a quote is not closed, or a cell is too long ({error}). Put a cell that "
                'holds quotes inside "...", and double each quote in it.'
            ) from None
        if cells is None:
            return
        if cells == header.cells or not "".join(cells).strip():
            continue
        if "".join(cells[width:]).strip():
            raise InputError(
                f"{where}: the row has {len(cells)} cells and the header {width}. "
                f'Put a cell that holds {header.delimiter!r} inside "...".'
            )
        cells += [""] * (width - len(cells))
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
    path: str | Path, required: Columns, optional: Columns, encoding: str = "utf-8"
) -> Iterator[Row]:
    """Yield a table's rows. An optional column that it lacks is absent from every row."""
    head, lines = look_ahead(read_lines(path, encoding))
    rows = table_rows(head, lines, path, required, optional)
    if rows is None:
        raise no_header(path, head, required)
    return rows
