"""The columns of a table of spans, and spans in JSON turned into such rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._common.bad_rows import BadRows
from .._common.errors import InputError, some
from .._common.tables import VIDEO_COLUMN, Row, column_key, locate
from .._common.text_files import shown
from .json_values import json_values

VIDEO = {"video": VIDEO_COLUMN}
IN_FRAMES = {
    f"{name}_frame": [
        f"frame_{name}",
        f"{name}frame",
        *(f"{name}{ing}_frame{of}" for ing in ("", "ing") for of in ("", "_of_anomaly")),
    ]
    for name in ("start", "end")
}
IN_SECONDS = {
    name: [
        f"{name}{time}{unit}" for time in ("", "_time") for unit in ("", "_s", "_sec", "_seconds")
    ]
    for name in ("start", "end")
}
FRAMES = {"frames": ("frame_count", "n_frames", "num_frames", "total_frames", "number_of_frames")}
FACTS = FRAMES | {
    "category": ("class", "event", "kind", "type", "action", "event_type", "anomaly_type"),
    "label": ("video_label", "abnormal", "anomaly", "is_anomaly"),
    "fps": ("frame_rate",),
}
# Keys that hold a list of spans. `spans` is not among them, since it does not say in what unit.
_LISTS = {
    "in_frames": ("temporal_label", "frame_spans"),
    "in_seconds": ("events", "segments", "annotations"),
}
_FRAME_KEYS = dict(zip(IN_SECONDS, IN_FRAMES, strict=True))
_FORMS = (
    'Write {"video": …, "start": …, "end": …} or "events": [[START, END], …] for seconds, and '
    'the keys start_frame and end_frame or "frame_spans" for frames.'
)


def json_rows(lines: Iterator[tuple[int, str]], path: Path, bad: BadRows) -> Iterator[Row]:
    """Yield a row for each span, and for each video with none. JSON's videos may be keys."""
    for where, value in json_values(lines, path, bad):
        for place, name, item in _items(value, where, path):
            rows = []
            with bad:
                rows = list(_rows(item, {} if name is None else {"video": name}, place))
            yield from ((place, row) for row in rows)


def _items(value: Any, where: str, path: Path) -> list[tuple[str, str | None, Any]]:
    """Each item's place, the name of its video unless it gives one, and the item."""
    if isinstance(value, list):
        return [(f"{where}, item {n}", None, item) for n, item in enumerate(value, 1)]
    if not isinstance(value, dict) or isinstance(_fields(value).get("video"), str):
        return [(where, None, value)]
    if _fields(value).keys() & _LISTS.keys():  # a file that is named for its video
        return [(where, path.stem, value)]
    videos = value["database"] if isinstance(value.get("database"), dict) else value
    return [(f"{where}, {shown(name)}", name, item) for name, item in videos.items()]


def _fields(item: dict[str, Any]) -> dict[str, Any]:
    keys, values = [column_key(key) for key in item], list(item.values())
    # On its own, a length might be in seconds.
    counted = {"frames": (*FRAMES["frames"], "length")} if "temporal_label" in keys else {}
    wanted = {**VIDEO, **IN_FRAMES, **IN_SECONDS, **FACTS, **_LISTS, **counted, "segment": ()}
    return {column: values[i] for column, i in locate(keys, wanted).items()}


def _rows(item: Any, outer: dict[str, str], where: str) -> Iterator[dict[str, str]]:
    """`outer` is what the objects around `item` say, such as the video's name."""
    if isinstance(item, list) and "video" in outer and all(isinstance(i, dict) for i in item):
        yield from [row for each in item for row in _rows(each, outer, where)] or [outer]
        return
    if not isinstance(item, dict):
        cause = (
            "does not say whether it is in seconds or frames"
            if "video" in outer
            else "names no video"
        )
        raise InputError(f"{where}: {shown(item)} {cause}. {_FORMS}")
    fields = _fields(item)
    row = outer | {
        column: "" if cell is None else str(cell)
        for column, cell in fields.items()
        if not isinstance(cell, list | dict)
    }
    if "video" not in row:
        raise InputError(f"{where}: none of the keys {some(item, 10)} names a video. {_FORMS}")
    if fields.keys() >= IN_FRAMES.keys() or fields.keys() >= IN_SECONDS.keys():
        times = IN_FRAMES if fields.keys() >= IN_FRAMES.keys() else IN_SECONDS
        starts, ends = (fields[n] if isinstance(fields[n], list) else [fields[n]] for n in times)
        if len(starts) != len(ends):
            raise InputError(f"{where}: {shown(starts)} and {shown(ends)} differ in length.")
        yield from _spans(list(map(list, zip(starts, ends, strict=True))), row, times, where)
    elif "in_frames" in fields:
        yield from _spans(fields["in_frames"], row, IN_FRAMES, where)
    elif "in_seconds" in fields or "segment" in fields:
        yield from _spans(fields.get("in_seconds", fields.get("segment")), row, IN_SECONDS, where)
    else:
        raise InputError(
            f"{where}: none of the keys {some(item, 10)} is known to hold spans in seconds or "
            f"frames. {_FORMS}"
        )


def _spans(
    spans: Any, row: dict[str, str], times: dict[str, list[str]], where: str
) -> Iterator[dict[str, str]]:
    """Read a list of objects, of pairs, or of starts and ends by turns."""
    row = {column: cell for column, cell in row.items() if column not in IN_FRAMES | IN_SECONDS}
    spans = [] if spans is None else spans
    if isinstance(spans, list) and all(isinstance(span, dict) for span in spans):
        if times is IN_FRAMES:  # start and end are frames here too
            spans = [{_FRAME_KEYS.get(k, k): v for k, v in span.items()} for span in spans]
        yield from _rows(spans, row, where)
        return
    pairs = spans
    if isinstance(spans, list) and not any(isinstance(span, list) for span in spans):
        pairs = [spans[i : i + 2] for i in range(0, len(spans), 2)]
    if not isinstance(pairs, list) or any(not isinstance(p, list) or len(p) != 2 for p in pairs):
        raise InputError(f"{where}: {shown(spans)} is not pairs of START and END. {_FORMS}")
    for pair in pairs:
        yield row | {n: "" if end is None else str(end) for n, end in zip(times, pair, strict=True)}
