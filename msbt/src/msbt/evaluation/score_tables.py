"""Scores in a table with a row for each, put in order by their frames, snippets or times."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._common.bad_rows import BadRows
from .._common.errors import InputError
from .._common.progress import note
from .._common.tables import Row
from .._common.text_files import shown
from .._common.times import as_count, parse_seconds

MAIN = "scores"
OTHER_STREAMS = ("text", "fused")
ORDER = {
    "start_frame": ("frame_start",),
    "frame": ("frame_index", "frame_idx", "frame_id", "frame_number"),
    "start": ("start_s", "start_time", "start_time_s", "start_sec", "start_seconds"),
    "time": ("time_s", "time_sec", "time_seconds", "second", "seconds", "timestamp", "t"),
    "snippet": ("snippet_index", "segment", "row", "index", "idx"),
}
END = {"end": ("end_s", "end_time", "end_time_s", "end_sec", "end_seconds")}
_IN_SECONDS = ("start", "time")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")

# Where it stands, and one video's fields. `stride` is in frames, and `step` in seconds.
Entry = tuple[str, dict[str, Any]]


def table_entries(rows: Iterable[Row], bad: BadRows) -> Iterator[Entry]:
    """Gather each video's rows, in the order of the first column of `ORDER` that is there."""
    firsts: dict[str, Row] = {}
    scores, positions = defaultdict(list), defaultdict(list)
    others: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    unread: set[str] = set()
    order = previous = None
    for where, row in rows:
        name = row["video"]
        with bad:
            if row[MAIN].startswith("["):  # a whole list in a cell, as pandas saves it
                lists = {
                    s: row[s].strip("[]").split(",") for s in (MAIN, *OTHER_STREAMS) if s in row
                }
                listed = [parse_number(cell, where) for cell in lists.pop(MAIN)]
                yield where, row | {MAIN: listed} | _numeric(lists, unread)
                continue
            if not firsts:
                order = next((column for column in ORDER if column in row), None)
            apart, previous = order is None and name != previous and name in firsts, name
            if apart:
                raise InputError(
                    f"{where}: the rows of {shown(name)} are not together, so their order in time "
                    "is unknown. Add a column named frame or snippet."
                )
            firsts.setdefault(name, (where, row))
            scores[name].append(parse_number(row[MAIN], where))
            for stream in row.keys() & OTHER_STREAMS:
                others[name][stream].append(row[stream])
            if order is not None:
                positions[name].append(_position(order, row[order], where))
    if bad.faults:  # the rows that are left would only seem to have gaps
        return

    gaps = [np.ptp(own) / (len(own) - 1) for own in positions.values() if own[1:]]
    for name, (where, row) in firsts.items():
        with bad:
            streams = {MAIN: scores[name]} | _numeric(others[name], unread)
            entry: dict[str, Any] = {"video": name, "stride": row.get("stride"), **streams}
            if order is not None:
                ranks = np.argsort(positions[name])
                entry |= {stream: np.take(own, ranks).tolist() for stream, own in streams.items()}
                step = _step(order, np.sort(positions[name]), f"{where}: the rows of {shown(name)}")
                # A video's only row must not be stretched over it either.
                if step is None and order == "start" and row.get("end"):
                    step = parse_seconds(row["end"], where)
                step = step or (float(np.median(gaps)) if gaps else None)
                if order in _IN_SECONDS:
                    entry["step"] = step
                elif order != "snippet":
                    entry["stride"] = entry["stride"] or step
            yield where, entry
    for stream in sorted(unread):
        note(f"Left out the column {stream}, since not all of its cells are numbers.")


def _numeric(columns: dict[str, list[str]], unread: set[str]) -> dict[str, list[float]]:
    """The columns that hold scores. The others, such as captions under `text`, join `unread`."""
    found = {}
    for stream, cells in columns.items():
        try:
            found[stream] = [parse_number(cell, stream) for cell in cells]
        except InputError:
            unread.add(stream)
    return found


def _position(order: str, cell: str, where: str) -> float:
    position = parse_seconds(cell, where) if order in _IN_SECONDS else as_count(cell)
    if position is None:
        raise InputError(f"{where}: the {order} {shown(cell)} is not a whole number.")
    return position


def _step(order: str, positions: NDArray, subject: str) -> float | None:
    """The step between sorted positions, none of which may be missing or repeated."""
    steps = np.diff(positions)
    usual = 1 if order == "snippet" or not steps.size else np.median(steps)
    if (uneven := np.flatnonzero(np.abs(steps - usual) >= 0.6 * usual)).size:
        before, after = positions[uneven[0] : uneven[0] + 2]
        raise InputError(
            f"{subject} go from {order} {before:g} to {after:g}. They must be evenly spaced, "
            "with none missing or repeated."
        )
    # A plain frame or time may be a snippet's middle or end, and frames may count from 1.
    latest = {"start": usual / 2, "start_frame": 1}.get(order, usual)
    if not 0 <= positions[0] <= latest and (steps.size or order.startswith("start")):
        raise InputError(f"{subject} begin at {order} {positions[0]:g}, not at the video's start.")
    return float(steps.mean()) if steps.size else None


def parse_number(cell: str, where: str) -> float:
    """Read `0.25`, `0,25`, `2.5E-1` or `25%`."""
    text = cell.strip().replace("\u2212", "-")
    digits = text.removesuffix("%").rstrip()
    if len(digits) > 400 or not _NUMBER.fullmatch(digits):
        raise InputError(f"{where}: {shown(cell)} is not a number.")
    return float(digits.replace(",", ".")) / (100 if text.endswith("%") else 1)
