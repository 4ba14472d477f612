"""One caption file, in any of the published forms, which are told apart by content."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from .bad_rows import BadRows
from .errors import InputError, some
from .names import video_key
from .progress import note
from .records import MAX_TEXT, Split
from .splits import row_split
from .subtitles import TIMING, read_cues
from .tables import VIDEO_COLUMN, column_key, locate, look_ahead, no_header, table_lines, table_rows
from .text_files import file_title, is_stdin, join_lines, parse_json, place, shown
from .times import as_count, parse_seconds

Lines = Iterator[tuple[int, str]]

_UNITS = ("", "_s", "_sec", "_seconds")
_REQUIRED = {
    "video": VIDEO_COLUMN,
    "start": [name + unit for name in ("start", "start_time", "begin", "from") for unit in _UNITS],
    "end": [name + unit for name in ("end", "end_time", "stop", "to") for unit in _UNITS],
    "text": ("caption", "sentence", "description", "captions"),
}
_OPTIONAL = {
    "duration": ("video_duration", "duration_s"),
    "split": ("phase",),
    **dict.fromkeys(("captioner", "kind", "segment", "segments"), ()),
}
_UCA_LINE = re.compile(r"\s*(\S.{0,500}?)\s+(\d[\d:.,]*)\s+(\d[\d:.,]*)\s*##(.*)", re.DOTALL)
_FRAME = re.compile(r"\d{1,9}")
_ANY_FORM = "Save these as a table with the columns video, start, end and text."
_key = lru_cache(maxsize=1024)(video_key)


class Caption(NamedTuple):
    """A timed sentence. Captions sort by time."""

    start: float
    end: float
    text: str
    duration: float | None = None
    captioner: str | None = None
    in_frames: bool = False  # `start` and `end` count frames, not seconds
    segments: int | None = None  # they count this many equal parts of the video
    split: Split | None = None  # as the file states it


Entry = tuple[str, list[Caption]]  # a video's key, and captions that its file gives together


@dataclass(frozen=True)
class CaptionFile:
    """A file to read. A fault in one caption goes to `bad`; one in the whole file is raised."""

    path: str | Path
    stride: float | None
    bad: BadRows
    derived: list[str] = field(default_factory=list)  # the places of rows that are no captions

    def read(self, encoding: str) -> Iterator[Entry]:
        """Yield the file's entries."""
        head, lines = look_ahead(table_lines(self.path, encoding))
        first = head[0][1].strip() if head else ""
        if re.match(r'\{\s*("|\}|$)|\[\s*([{\[\]"]|$)', first):
            yield from self._json(first, lines)
        elif first.startswith("WEBVTT") or any(TIMING.fullmatch(line) for _, line in head[:2]):
            yield self._entry(self._own_video(), read_cues(lines, self.path, self.bad))
        elif _UCA_LINE.fullmatch(first):
            yield from self._uca_text(lines)
        elif rows := table_rows(
            head, lines, self.path, _REQUIRED, _OPTIONAL, others=True, bad=self.bad
        ):
            for where, row in rows:
                yield from self._row(where, row)
        else:
            raise no_header(self.path, head, _REQUIRED)
        if self.derived:
            note(
                f"Left out {len(self.derived):,} rows whose `kind` is summary or generated, the "
                f"first at {self.derived[0]}."
            )

    def _own_video(self) -> str:
        """The video that a file of one video's captions is named after."""
        if is_stdin(self.path):
            raise InputError("These captions take their video's name from the file. Give a file.")
        return re.sub(r"\.(srt|vtt|json)$", "", str(self.path), flags=re.IGNORECASE)

    def _entry(self, video: Any, items: list[Any], **shared: Any) -> Entry:
        """Check one video's items, each a place, a start, an end and a text."""
        key = _key(str(video)) if type(video) in (str, int) else ""
        captions = []
        for where, start, end, text in items:
            with self.bad:
                if not key:
                    raise InputError(f"{where}: the video is {shown(video)}. Write its name.")
                captions.append(_caption(where, start, end, text, **shared))
        return key, captions

    def _uca_text(self, lines: Lines) -> Iterator[Entry]:
        for number, line in lines:
            where = place(self.path, number)
            if found := _UCA_LINE.fullmatch(line):
                yield self._entry(found[1], [(where, *found.groups()[1:])])
            elif line.strip():
                self.bad.add(f"{where}: expected `VIDEO START END ##TEXT`, not {shown(line)}.")

    def _json(self, first: str, lines: Lines) -> Iterator[Entry]:
        if first.startswith("{") and first.endswith("}"):
            texts = ((place(self.path, n), n, line) for n, line in lines if line.strip())
        else:
            number, line = next(lines)
            whole = file_title(self.path), number, line + join_lines(lines, self.path)
            texts = (item for item in [whole])
        for where, number, text in texts:
            value = parse_json(text, self.path, number)
            if isinstance(value, dict) and not _is_row(value):
                _refuse_repeated_keys(where, text)
            yield from self._value(where, value)

    def _value(self, where: str, value: Any) -> Iterator[Entry]:
        if isinstance(value, list):
            for number, item in enumerate(value, 1):
                yield from self._value(f"{where}, item {number}", item)
        elif not isinstance(value, dict):
            self.bad.add(f"{where}: expected a JSON object, not {shown(value)}.")
        elif _is_row(value):
            yield from self._row(where, value | _cells(value))
        elif isinstance(value.get("segments"), list):
            yield self._whisper(where, value)
        elif _is_by_frame(value):
            yield self._by_frame(where, value)
        elif value and all(_FRAME.fullmatch(k) and _is_by_frame(v) for k, v in value.items()):
            yield self._by_frame(where, _flattened(where, value))
        elif all(isinstance(item, dict | list) for item in value.values()):
            for video, item in value.items():
                read = self._uca if isinstance(item, dict) else self._strided
                yield read(f"{where}, video {video}", video, item)
        else:
            raise InputError(f"{where}: no known form has the keys {some(value)}. {_ANY_FORM}")

    def _row(self, where: str, row: Mapping[str, Any]) -> Iterator[Entry]:
        if row.get("kind") in ("summary", "generated"):  # a dataset, imported again
            self.derived.append(where)
            return
        if missing := [column for column in _REQUIRED if column not in row]:
            self.bad.add(f"{where}: the caption has no {', '.join(missing)}.")
            return
        shared = {key: row.get(key) for key in ("duration", "captioner")}
        shared["split"] = row_split(row)
        start, end = row["start"], row["end"]
        if start in (None, "") and row.get("segments"):
            start, shared["segments"] = (as_count(str(row.get(k))) for k in ("segment", "segments"))
            end = None if start is None else start + 1
        yield self._entry(row["video"], [(where, start, end, row["text"])], **shared)

    def _whisper(self, where: str, value: dict[str, Any]) -> Entry:
        items = []
        for number, segment in enumerate(value["segments"], 1):
            cells = _cells(segment) if isinstance(segment, dict) else {}
            if str(cells.get("text")).strip():  # silence has no text
                items.append((f"{where}, segment {number}", *map(cells.get, list(_REQUIRED)[1:])))
        return self._entry(_cells(value).get("video") or self._own_video(), items)

    def _uca(self, where: str, video: str, item: dict[str, Any]) -> Entry:
        item = {key.casefold(): value for key, value in item.items()}
        times, sentences = item.get("timestamps"), item.get("sentences")
        if not (isinstance(times, list) and isinstance(sentences, list)):
            raise InputError(
                f"{where}: of captions nested by video, only those in the lists `timestamps` and "
                f"`sentences` are read, and these are under {some(item, 10)}. {_ANY_FORM}"
            )
        if len(times) != len(sentences):
            self.bad.add(f"{where}: {len(times)} timestamps, but {len(sentences)} sentences.")
            return video, []
        items = []
        for number, (span, text) in enumerate(zip(times, sentences, strict=True), 1):
            here = f"{where}, caption {number}"
            if isinstance(span, list) and len(span) == 2:
                items.append((here, *span, text))
            else:
                self.bad.add(f"{here}: a timestamp is [start, end], not {shown(span)}.")
        return self._entry(video, items, duration=item.get("duration"))

    def _strided(self, where: str, video: str, texts: list[Any]) -> Entry:
        if texts and not any(isinstance(text, str) for text in texts):
            raise InputError(f"{where}: expected sentences, not {shown(texts)}. {_ANY_FORM}")
        if self.stride is None:
            raise InputError(
                f"{where}: these captions have no times. If they divide the video equally, give "
                "--stride 0. Otherwise say with --stride how many frames lie between two of them "
                "(16 in TEVAD's files), and with --fps the frame rate."
            )
        step = self.stride or 1
        items = [
            (f"{where}, caption {i + 1}", i * step, (i + 1) * step, text)
            for i, text in enumerate(texts)
            if text != ""
        ]
        unit = {"in_frames": True} if self.stride else {"segments": len(texts)}
        return self._entry(video, items, **unit)

    def _by_frame(self, where: str, texts: dict[str, Any]) -> Entry:
        keys = sorted(texts, key=int)
        frames: list[float] = [int(key) for key in keys]
        frames.append(frames[-1] + (self.stride or (frames[-1] - frames[-2] if keys[1:] else 16)))
        items = [
            (f"{where}, frame {key}", start, end, texts[key])
            for key, start, end in zip(keys, frames, frames[1:], strict=False)
            if texts[key] != ""
        ]
        return self._entry(self._own_video(), items, in_frames=True)


def _caption(where: str, start: Any, end: Any, text: Any, **more: Any) -> Caption:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{where}: the text is {shown(text)}. Write one, or remove the entry.")
    if len(text) > MAX_TEXT:
        raise InputError(
            f"{where}: the caption has {len(text):,} characters, past the limit of "
            f"{MAX_TEXT:,}. Split it into several."
        )
    if not more.get("in_frames"):
        start, end = parse_seconds(start, where), parse_seconds(end, where)
    if end < start:
        raise InputError(f"{where}: the caption ends ({end} s) before it starts ({start} s).")
    duration, captioner = more.get("duration"), more.get("captioner")
    more["duration"] = None if duration in (None, "") else parse_seconds(duration, where) or None
    more["captioner"] = str(captioner) if captioner else None
    return Caption(start, end, text.strip().replace("\r\n", "\n"), **more)


def _cells(value: dict[str, Any]) -> dict[str, Any]:
    cells = list(value.values())
    return {name: cells[i] for name, i in _columns(tuple(value))}


@lru_cache(maxsize=64)
def _columns(keys: tuple[str, ...]) -> list[tuple[str, int]]:
    return list(locate([column_key(key) for key in keys], _REQUIRED | _OPTIONAL).items())


def _is_row(value: dict[str, Any]) -> bool:
    cells = _cells(value)
    if "start" not in cells and isinstance(value.get("segments"), list):
        return False
    return any(not isinstance(cells.get(column, []), dict | list) for column in _REQUIRED)


def _is_by_frame(value: Any) -> bool:
    if not isinstance(value, dict) or not value:
        return False
    return all(_FRAME.fullmatch(k) and not isinstance(v, dict | list) for k, v in value.items())


def _flattened(where: str, clips: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """LAVAD's cleaned captions: clips overlap, so a frame takes that of the nearest centre."""
    found = [(abs(int(f) - int(c)), f, text) for c in clips for f, text in clips[c].items()]
    texts = {frame: text for _, frame, text in sorted(found, key=lambda item: -item[0])}
    if others := sum(texts[frame] != text for _, frame, text in found):
        note(f"{where}: left out {others:,} captions of frames that a nearer clip captions too.")
    return texts


def _refuse_repeated_keys(where: str, text: str) -> None:
    """A parser keeps only the last value of a key, which would lose a video's other captions."""

    def check(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        last = dict(pairs)
        if twice := dict.fromkeys(key for key, value in pairs if last[key] != value):
            raise InputError(f"{where}: these keys occur twice: {some(twice, 20)}. Join each.")
        return last

    json.loads(text, object_pairs_hook=check)
