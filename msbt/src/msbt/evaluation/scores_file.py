"""Anybody's scores: JSON lines, one JSON document, or a table with a row for each score."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._common import tables
from .._common.errors import InputError, some
from .._common.names import match_keys, video_key
from .._common.progress import note
from .._common.text_files import file_title, join_lines, parse_json, place, read_lines, shown
from .._common.times import as_count, parse_seconds
from ..data import Video

MAIN = "scores"
STREAMS = (MAIN, "text", "fused")  # `msbt predict` writes all three

_REQUIRED = {"video": tables.VIDEO_COLUMN, MAIN: ("score", "anomaly_score", "prediction")}
_ORDER = {
    "frame": ("frame_index", "frame_idx", "frame_id", "frame_number", "start_frame"),
    "snippet": ("snippet_index", "segment", "row", "index", "idx"),
    "start": ("start_s", "start_time", "start_time_s", "time", "time_s", "seconds", "timestamp"),
}
_OPTIONAL = {"stride": (), "text": (), "fused": ()}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")

Entry = tuple[str, dict[str, Any]]  # where it stands, and one video's fields


class Series(NamedTuple):
    """One video's scores, each for `stride` frames, or spread evenly if that is None."""

    values: NDArray[np.float64]
    stride: float | None = None


def read_scores(
    path: str | Path, videos: Sequence[Video], encoding: str = "utf-8"
) -> dict[str, dict[str, Series]]:
    """Return each stream's scores for all of `videos`, under their names in the index.

    `scores` is always there, and `text` and `fused` if the file has them for every video.
    """
    found: dict[str, tuple[str, dict[str, Series]]] = {}
    for where, entry in _entries(path, encoding):
        if not isinstance(entry["video"], str) or not entry["video"].strip():
            raise InputError(f"{where}: {shown(entry['video'])} is not a video's name in quotes.")
        key = video_key(entry["video"])
        if key in found:
            raise InputError(
                f"{where}: {shown(key)} already has scores, from {found[key][0]}. Give each video "
                "once; if these are its crops, average them."
            )
        stride = _stride(entry.get("stride"), where)
        streams = [name for name in STREAMS if name == MAIN or _is_numbers(entry.get(name))]
        found[key] = where, {s: Series(_numbers(entry[s], where), stride) for s in streams}

    partners = match_keys((video.name for video in videos), found)
    if missing := [video.name for video in videos if video.name not in partners]:
        raise InputError(
            f"{file_title(path)} has no scores for {len(missing):,} of the {len(videos):,} videos: "
            f"{some(missing)}. It names: {some(found, 3) or 'no video'}. Add them, or give --only "
            "a list of the videos to evaluate."
        )
    if len(found) > len(partners):
        note(f"Left out {len(found) - len(partners):,} scored videos that are not being evaluated.")
    own = {video.name: found[partners[video.name]] for video in videos}
    for video in videos:
        where, series = own[video.name]
        for one in series.values():
            _check_length(one, video, where)
    return {
        stream: {name: series[stream] for name, (_, series) in own.items()}
        for stream in STREAMS
        if all(stream in series for _, series in own.values())
    }


def _entries(path: str | Path, encoding: str) -> Iterator[Entry]:
    head, lines = tables.look_ahead(read_lines(path, encoding))
    if head and head[0][1].lstrip().startswith(("{", "[")):
        return chain.from_iterable(_from_json(*value) for value in _json_values(lines, path))
    rows = tables.table_rows(head, lines, path, _REQUIRED, _OPTIONAL | _ORDER)
    if rows is None:
        raise tables.no_header(path, head, _REQUIRED)
    return _from_table(rows)


def _json_values(lines: Iterator[tuple[int, str]], path: str | Path) -> Iterator[tuple[str, Any]]:
    first = number, text = next(lines)
    try:
        value = parse_json(text, path, number)
    except InputError:  # a document that goes on below
        value = parse_json(join_lines(chain([first], lines), path), path, number)
    yield place(path, number), value
    for number, text in lines:
        if text.strip():
            yield place(path, number), parse_json(text, path, number)


def _from_json(where: str, value: Any) -> Iterator[Entry]:
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict):
            raise InputError(f'{where}: expected {{"video": …, "scores": […]}}, not {shown(item)}.')
        keys, values = [tables.column_key(key) for key in item], list(item.values())
        columns = tables.locate(keys, _REQUIRED | _OPTIONAL)
        if columns.keys() >= _REQUIRED.keys():
            if unknown := [key for key in keys if key != "stride" and key.startswith("strid")]:
                raise InputError(f"{where}: there is no key {unknown[0]!r}. Did you mean 'stride'?")
            yield where, {column: values[i] for column, i in columns.items()}
        elif all(isinstance(scores, list) for scores in values):
            yield from ((where, {"video": name, MAIN: scores}) for name, scores in item.items())
        else:
            raise InputError(f"{where}: expected the keys video and scores, not {some(item)}.")


def _from_table(rows: Iterable[tables.Row]) -> Iterator[Entry]:
    """Gather each video's rows, in the order of the frame, snippet or start column if any."""
    firsts: dict[str, tables.Row] = {}
    scores, positions = defaultdict(list), defaultdict(list)
    order = previous = None
    for where, row in rows:
        name = row["video"]
        if row[MAIN].startswith("["):  # a whole list in a cell, as pandas saves it
            listed = [_number(cell, where) for cell in row[MAIN].strip("[]").split(",")]
            yield where, row | {MAIN: listed}
            continue
        if not firsts:
            order = next((column for column in _ORDER if column in row), None)
        if order is None and name != previous and name in firsts:
            raise InputError(
                f"{where}: the rows of {shown(name)} are not together, so their order in time is "
                "unknown. Add a column named frame or snippet."
            )
        firsts.setdefault(previous := name, (where, row))
        scores[name].append(_number(row[MAIN], where))
        if order is not None:
            positions[name].append(_position(order, row[order], where))

    for name, (where, row) in firsts.items():
        values, stride = np.array(scores[name]), _stride(row.get("stride"), where)
        if order is not None and len(values) > 1:
            values = values[np.argsort(positions[name])]
            step = _step(order, np.sort(positions[name]), f"{where}: the rows of {shown(name)}")
            stride = stride or (step if order == "frame" else None)
        yield where, {"video": name, MAIN: values, "stride": stride}


def _position(order: str, cell: str, where: str) -> float:
    position = parse_seconds(cell, where) if order == "start" else as_count(cell)
    if position is None:
        raise InputError(f"{where}: the {order} {shown(cell)} is not a whole number.")
    return position


def _step(order: str, positions: NDArray, subject: str) -> float:
    """The step between sorted positions, none of which may be missing or repeated."""
    steps = np.diff(positions)
    usual = 1 if order == "snippet" else np.median(steps)
    if (uneven := np.flatnonzero(np.abs(steps - usual) >= 0.6 * usual)).size:
        before, after = positions[uneven[0] : uneven[0] + 2]
        raise InputError(
            f"{subject} go from {order} {before:g} to {after:g}. They must be evenly spaced, "
            "with none missing or repeated."
        )
    if not 0 <= positions[0] <= usual:
        raise InputError(f"{subject} begin at {order} {positions[0]:g}, not at the video's start.")
    return float(steps.mean())


def _number(cell: str, where: str) -> float:
    text = cell.strip().replace("\u2212", "-")
    digits = text.removesuffix("%").rstrip()
    if len(digits) > 400 or not _NUMBER.fullmatch(digits):
        raise InputError(f"{where}: {shown(cell)} is not a number.")
    return float(digits.replace(",", ".")) / (100 if text.endswith("%") else 1)


def _is_numbers(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and type(value[0]) in (int, float)


def _numbers(value: Any, where: str) -> NDArray[np.float64]:
    try:
        values = np.atleast_1d(value)
    except ValueError:  # lists of unequal length
        values = np.empty(0)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or not values.size or values.dtype.kind not in "fiub":
        raise InputError(
            f"{where}: the scores must be one list of numbers, in time order, not {shown(value)}."
        )
    if not np.isfinite(values).all():
        raise InputError(f"{where}: a score is infinite. Every score must be a finite number.")
    return values.astype(np.float64)


def _stride(value: Any, where: str) -> float | None:
    if value in (None, ""):
        return None
    stride = _number(value, where) if isinstance(value, str) else value
    if type(stride) not in (int, float) or not 0 < stride <= 1e9:
        raise InputError(f"{where}: the stride {shown(value)} is not a number of frames above 0.")
    return float(stride)


def _check_length(series: Series, video: Video, where: str) -> None:
    """Refuse scores that cannot be this video's, allowing for the ends that extractors drop."""
    count, stride = len(series.values), series.stride
    covered = count * (stride or 1)
    slack = max(3 * (stride or 1), 64, math.ceil(0.02 * video.frames))
    if stride is None and not video.frames_known and video.stride is None:
        return  # nothing says how long the video is
    if covered > video.frames + slack or (stride and covered < video.frames - slack):
        at = f" at a stride of {stride:g}" if stride else ""
        raise InputError(
            f"{where}: {count:,} scores{at} do not fit {video.name}, which has {video.frames:,} "
            "frames. Check the stride, and the frame count in the index."
        )
