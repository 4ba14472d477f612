"""A table's split column, whatever it is called. One that cannot be read is refused."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from .bad_rows import BadRows
from .errors import InputError, some, suggest
from .records import Split
from .tables import OTHER, Row, column_key
from .text_files import shown
from .times import plain

SPLITS: dict[str, Split] = {"train": "train", "training": "train", "test": "test"}
SPLITS |= {"testing": "test", "val": "val", "valid": "val", "validation": "val", "dev": "val"}

_TITLES = {"split", "splits", "subset", "partition", "fold", "folds", "kfold", "holdout"}
_FILLERS = {"is", "in", "for", "use", "used", "or", "vs", "set", "data", "video", "flag"}
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "y", "x"), True)
_FLAGS |= dict.fromkeys(("0", "0.0", "false", "no", "n", ""), False)


def other_columns(rows: Sequence[Row]) -> list[str]:
    """Return the headers of the columns that were not asked for and hold anything."""
    return [h for h in _other_headers(rows) if any(row[OTHER + h] for _, row in rows)]


def _other_headers(rows: Sequence[Row]) -> list[str]:
    keys = rows[0][1] if rows else {}
    return [key.removeprefix(OTHER) for key in keys if key.startswith(OTHER)]


def read_splits(
    rows: Sequence[Row], bad: BadRows, *, needed: bool = True
) -> tuple[list[str], list[Split | None]]:
    """Find the split among a table's other columns. Return their headers, and each row's split.

    The column may hold `train` and `test` under any header, or yes and no under one like
    `is_train`. If the split is `needed`, one that is only called so, like `fold`, is refused.
    """
    columns = {h: [plain(row[OTHER + h]) for _, row in rows] for h in _other_headers(rows)}
    worded = [header for header, cells in columns.items() if _holds_splits(cells)]
    if titled := [header for header in columns if column_key(header) == "split"]:
        worded = titled[:1]
    if worded:
        return worded, [_stated(row, worded, bad) for row in rows]
    flags = {
        header: named.pop()
        for header, cells in columns.items()
        if len(named := _splits_named(header)) == 1 and _FLAGS.keys() >= set(cells)
    }
    if len(flags) > 1 or set(flags.values()) - {"val"}:
        return list(flags), [_flagged(row, flags, bad) for row in rows]
    if needed and (titled := [header for header in columns if _is_split_title(header)]):
        values = some(map(shown, dict.fromkeys(columns[titled[0]])), 3)
        raise InputError(
            f"{rows[0][0]}: the column {shown(titled[0])} seems to give the split, but holds "
            f"{values}. Add a column `split` with train, val or test, or remove that one."
        )
    return [], [None] * len(rows)


def row_split(cells: Mapping[str, Any]) -> Split | None:
    """The split that one row states under a header like `subset` or `is_train`, if any."""
    titled = ((key.removeprefix(OTHER), cell) for key, cell in cells.items())
    return _split_in(
        tuple((h, str(cell)) for h, cell in titled if _is_split_title(h) and cell not in (None, ""))
    )


@lru_cache(maxsize=256)
def _split_in(cells: tuple[tuple[str, str], ...]) -> Split | None:
    row = "", {OTHER + header: cell for header, cell in cells}
    return read_splits([row], BadRows(), needed=False)[1][0]


def _holds_splits(cells: list[str]) -> bool:
    return 2 * sum(cell in SPLITS for cell in cells) >= sum(map(bool, cells)) > 0


def _splits_named(header: str) -> set[Split]:
    """The splits in a header that says nothing else, as `is_train` but not `test_date`."""
    words = {word.removeprefix("is").removesuffix("set") for word in column_key(header).split("_")}
    words -= {"", *_FILLERS, *_TITLES}
    return {SPLITS[word] for word in words} if SPLITS.keys() >= words else set()


@lru_cache(maxsize=256)
def _is_split_title(header: str) -> bool:
    key = column_key(header)
    words = {word.rstrip("0123456789") for word in key.split("_")}
    return key == "set" or bool(words & _TITLES or _splits_named(header))


def _stated(row: Row, headers: list[str], bad: BadRows) -> Split | None:
    where, cells = row[0], [row[1][OTHER + header] for header in headers]
    found = [SPLITS.get(plain(cell)) for cell in cells]
    if None in found:
        header, cell = headers[found.index(None)], cells[found.index(None)]
        advice = suggest(cell, ("train", "val", "test"))
        bad.add(f"{where}: the split, in the column {shown(header)}, is {shown(cell)}. {advice}")
    elif len(set(found)) > 1:
        bad.add(f"{where}: {some(headers)} give different splits. Name the right one `split`.")
    return found[0]


def _flagged(row: Row, flags: dict[str, Split], bad: BadRows) -> Split | None:
    marked = {split for header, split in flags.items() if _FLAGS[plain(row[1][OTHER + header])]}
    found = marked or {SPLITS["train"], SPLITS["test"]} - set(flags.values())
    if len(found) == 1:
        return found.pop()
    bad.add(f"{row[0]}: {some(flags)} mark {'several splits' if found else 'no split'}. Mark one.")
    return None
