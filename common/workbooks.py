"""Excel workbooks, as the lines of text that the table readers take."""

import csv
import datetime
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as DamagedZip

from .errors import InputError, some
from .progress import note

SUFFIXES = (".xlsx", ".xlsm")
MAX_CELLS = 20_000_000
_UNREADABLE = (
    *(BadZipFile, DamagedZip, EOFError, OSError, LookupError, SyntaxError, ValueError),
    TypeError,  # openpyxl's answer to styles that some other programs write
)

Sheet = list[tuple[int, list[str]]]  # the rows that hold anything, with their numbers


def workbook_lines(path: str | Path) -> Iterator[tuple[int, str]]:
    """Yield each row's number and its cells, separated by tabs, from the first filled sheet."""
    sheets = list(_filled_sheets(path).items())
    if not sheets:
        return
    (title, rows), others = sheets[0], dict(sheets[1:])
    if alike := [name for name, other in others.items() if _alike(rows, other)]:
        raise InputError(
            f"{path}: the table in the sheet {title} seems to go on in {some(alike)}. Put it in "
            "one sheet, or save each sheet as a file of its own."
        )
    if others:
        note(f"{path}: read the sheet {title}, and left out {some(others, 20)}.")
    for number, cells in rows:
        line = io.StringIO()
        # Quoted, a name with a comma or a space stays one cell even in a sheet of one column.
        bare = cells[1:] or cells[0].startswith("#")
        csv.writer(
            line, delimiter="\t", quoting=csv.QUOTE_MINIMAL if bare else csv.QUOTE_ALL
        ).writerow(cells)
        yield number, line.getvalue()


def _alike(one: Sheet, other: Sheet) -> bool:
    widths = {max(len(cells) for _, cells in sheet) for sheet in (one, other)}
    return len(widths) == 1 or bool(set(one[0][1]) & set(other[0][1]) - {""})


def _filled_sheets(path: str | Path) -> dict[str, Sheet]:
    from openpyxl import load_workbook

    with open(path, "rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which no cell depends on
        try:
            book = load_workbook(file, read_only=True, data_only=True)
            sheets = {sheet.title: _filled_rows(sheet, path) for sheet in book.worksheets}
        except InputError:
            raise
        except _UNREADABLE:
            raise InputError(
                f"{path} is not a workbook that can be read: it is cut off, has a password, or is "
                "another kind of file under this name. Save it again, as .xlsx or CSV."
            ) from None
    return {title: rows for title, rows in sheets.items() if rows}


def _filled_rows(sheet: Any, path: str | Path) -> Sheet:
    sheet.reset_dimensions()  # some writers state too small a size, which would hide rows
    rows: Sheet = []
    size = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        size += len(row) or 1
        if size > MAX_CELLS:
            raise InputError(f"{path} has more than {MAX_CELLS:,} cells. Save it as CSV.")
        cells = [_as_shown(cell) for cell in row]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            rows.append((number, cells))
    return rows


def _as_shown(cell: Any) -> str:
    """Spell a cell as its user sees it, but with no digit rounded away."""
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
        # Excel takes a typed 0:30 for half an hour, and goes on showing 0:30.
        return f"{clock}:{seconds:06.3f}" if seconds or "s" in cell.number_format.lower() else clock
    if type(value) in (int, float) and value == int(value):
        padded = re.fullmatch("0+", cell.number_format)
        return str(int(value)).zfill(len(padded[0]) if padded else 0)
    return "" if value is None else str(value)
