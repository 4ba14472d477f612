"""Anybody's scores: JSON, a table with a row for each score, or arrays."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._common import tables
from .._common.bad_rows import BadRows, bad_rows
from .._common.errors import InputError, some
from .._common.lists import read_list
from .._common.names import match_names, video_key
from .._common.progress import note
from .._common.text_files import file_title, shown
from ..data import Video
from ..data.json_values import is_json, json_values
from ..data.videos import same_length
from .score_arrays import holds_arrays, named_arrays
from .score_tables import END, ORDER, OTHER_STREAMS, Entry, parse_number, table_entries
from .score_tables import MAIN as MAIN

STREAMS = (MAIN, *OTHER_STREAMS)  # `msbt predict` writes all three

_REQUIRED = {"video": tables.VIDEO_COLUMN, MAIN: ("score", "anomaly_score", "prediction")}
_OPTIONAL = dict.fromkeys(("stride", *OTHER_STREAMS), ())
_RULE = {"threshold": (), "gap": ()}  # how `msbt predict` made events of the scores


class Series(NamedTuple):
    """One video's scores, each for `stride` frames, or spread evenly if that is None."""

    values: NDArray[np.float64]
    stride: float | None = None
    threshold: float | None = None  # their maker's, if it states one
    gap: int = 0  # the most scores in a dip within an event


def read_scores(
    path: str | Path,
    videos: Sequence[Video],
    encoding: str = "utf-8",
    order: str | Path | None = None,
    among: Sequence[str] | None = None,
) -> dict[str, dict[str, Series]]:
    """Return each stream's scores for all of `videos`, under their names in the index.

    `scores` is always there, and `text` and `fused` if the file has them for every video.
    `order` is the list by which one array of all videos is cut, and `among` the index's names.
    """
    found: dict[str, Entry] = {}
    with bad_rows() as bad:
        for where, entry in _entries(path, videos, encoding, order, bad):
            with bad:
                key = _key(entry["video"], where, found)
                streams = [s for s in STREAMS if s == MAIN or _is_numbers(entry.get(s))]
                checked = {stream: _numbers(entry[stream], where) for stream in streams}
                steps = {"stride": _stride(entry.get("stride"), where), "step": entry.get("step")}
                found[key] = where, checked | steps | {"rule": _rule(entry, where)}

    partners = match_names((video.name for video in videos), found, among=among)
    own = {}
    with bad_rows() as bad:
        if missing := [video.name for video in videos if video.name not in partners]:
            bad.add(
                f"{file_title(path)} has no scores for {len(missing):,} of the {len(videos):,} "
                f"videos: {some(missing, 50)}. It names: {some(found, 3) or 'no video'}. Add them, "
                "or give --only a list of the videos to evaluate."
            )
        for video in (video for video in videos if video.name in partners):
            with bad:
                where, entry = found[partners[video.name]]
                own[video.name] = placed = _placed(video, where, entry)
                placed[MAIN] = placed[MAIN]._replace(**entry["rule"])
    if unused := sorted(found.keys() - partners.values()):
        note(f"Left out {len(unused):,} scored videos that are not being evaluated: {some(unused)}")
    read = {stream: {n: s[stream] for n, s in own.items() if stream in s} for stream in STREAMS}
    for stream, series in read.items():
        if 0 < len(series) < len(own):
            note(f"Left out the {stream} scores, which only {len(series):,} of the videos have.")
    return {stream: series for stream, series in read.items() if len(series) == len(own)}


def _entries(
    path: str | Path, videos: Sequence[Video], encoding: str, order: str | Path | None, bad: BadRows
) -> Iterator[Entry]:
    if holds_arrays(path):
        keys = None if order is None else read_list(order, encoding)
        for where, name, scores, stride in named_arrays(Path(path), videos, keys, bad):
            yield where, {"video": name, MAIN: scores, "stride": stride}
        return
    head, lines = tables.look_ahead(tables.table_lines(path, encoding))
    if is_json(head):
        for where, value in json_values(lines, path, bad):
            for item in value if isinstance(value, list) else [value]:
                with bad:
                    yield from _from_json(where, item)
        return
    rows = tables.table_rows(head, lines, path, _REQUIRED, _OPTIONAL | ORDER | END, bad=bad)
    if rows is None:
        raise tables.no_header(path, head, _REQUIRED)
    yield from table_entries(rows, bad)


def _from_json(where: str, item: Any) -> Iterator[Entry]:
    if not isinstance(item, dict):
        raise InputError(f'{where}: expected {{"video": …, "scores": […]}}, not {shown(item)}.')
    keys, values = [tables.column_key(key) for key in item], list(item.values())
    columns = tables.locate(keys, _REQUIRED | _OPTIONAL | _RULE)
    if columns.keys() >= _REQUIRED.keys():
        if unknown := [key for key in keys if key != "stride" and key.startswith("strid")]:
            raise InputError(f"{where}: there is no key {unknown[0]!r}. Did you mean 'stride'?")
        yield where, {column: values[i] for column, i in columns.items()}
    elif all(isinstance(scores, list) for scores in values):
        yield from ((where, {"video": name, MAIN: scores}) for name, scores in item.items())
    else:
        raise InputError(f"{where}: expected the keys video and scores, not {some(item)}.")


def _key(name: Any, where: str, found: dict[str, Entry]) -> str:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"{where}: {shown(name)} is not a video's name in quotes.")
    if (key := video_key(name)) in found:
        raise InputError(
            f"{where}: {shown(key)} already has scores, from {found[key][0]}. Give each video "
            "once; if these are its crops, average them."
        )
    return key


def _is_numbers(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and type(value[0]) in (int, float)


def _numbers(value: Any, where: str) -> NDArray[np.float64]:
    try:
        values = np.atleast_1d(np.squeeze(value))
    except ValueError:  # lists of unequal length
        values = np.empty(0)
    if values.ndim != 1 or not values.size or values.dtype.kind not in "fiub":
        is_array = isinstance(value, np.ndarray)
        held = f"{value.dtype} in the shape {value.shape}" if is_array else shown(value)
        raise InputError(
            f"{where}: the scores must be one list of numbers, in time order, not {held}."
        )
    if not np.isfinite(values).all():
        raise InputError(f"{where}: a score is NaN or infinite. Every score must be finite.")
    return values.astype(np.float64)


def _stride(value: Any, where: str) -> float | None:
    if value in (None, ""):
        return None
    stride = parse_number(value, where) if isinstance(value, str) else value
    if type(stride) not in (int, float) or not 0 < stride <= 1e9:
        raise InputError(f"{where}: the stride {shown(value)} is not a number of frames above 0.")
    return float(stride)


def _rule(entry: dict[str, Any], where: str) -> dict[str, Any]:
    threshold, gap = entry.get("threshold"), entry.get("gap") or 0
    if type(threshold) not in (int, float, type(None)) or type(gap) is not int or gap < 0:
        raise InputError(
            f"{where}: the threshold must be a number, and the gap a count of scores, not "
            f"{shown(threshold)} and {shown(gap)}. Mend or remove them."
        )
    return {"threshold": threshold, "gap": gap}


def _placed(video: Video, where: str, entry: dict[str, Any]) -> dict[str, Series]:
    """Give a video's streams their stride, and refuse scores that cannot be this video's."""
    streams = {stream: entry[stream] for stream in STREAMS if stream in entry}
    if not video.times_known:  # nothing says how long it is, and it has no spans
        return {stream: Series(values) for stream, values in streams.items()}
    stride = entry["stride"]
    if stride is None and entry["step"]:
        stride = entry["step"] * video.fps
        # Times are rounded, and must not shift a border by a frame.
        if abs(stride - round(stride)) * (len(entry[MAIN]) - 1) <= 0.5:
            stride = round(stride) or stride
    for values in streams.values():
        covered = len(values) * (stride or 1)
        fits = same_length(covered, video.frames, stride or 1) or (
            (len(values), stride) == (video.rows, video.stride)
        )
        if not fits and (stride or covered > video.frames):
            at = f" at a stride of {stride:g}" if stride else ""
            raise InputError(
                f"{where}: {len(values):,} scores{at} do not fit {video.name}: they cover "
                f"{covered / video.fps:,.1f} s, and its {video.frames:,} frames last "
                f"{video.seconds:,.1f} s. Score the whole video, or check the stride, and the "
                "index's frame count and fps."
            )
    return {stream: Series(values, stride) for stream, values in streams.items()}
