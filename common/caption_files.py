"""Caption files in every published form, told apart by content, and records made from them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from .errors import InputError
from .labels import Role
from .names import video_key
from .records import MAX_TEXT, Record
from .subtitles import TIMING, read_cues
from .tables import VIDEO_COLUMN, column_key, locate, look_ahead, no_header, table_rows
from .text_files import file_title, is_stdin, join_lines, parse_json, place, read_lines, shown
from .times import check_rate, parse_seconds

Lines = Iterator[tuple[int, str]]

_UNITS = ("", "_s", "_sec", "_seconds")
_REQUIRED = {
    "video": VIDEO_COLUMN,
    "start": [name + unit for name in ("start", "start_time", "begin", "from") for unit in _UNITS],
    "end": [name + unit for name in ("end", "end_time", "stop", "to") for unit in _UNITS],
    "text": ("caption", "sentence", "description", "captions"),
}
_OPTIONAL = {"duration": ("video_duration", "duration_s"), "captioner": (), "kind": ()}
_UCA_LINE = re.compile(r"\s*(\S.{0,500}?)\s+(\d[\d:.,]*)\s+(\d[\d:.,]*)\s*##(.*)", re.DOTALL)
_key = lru_cache(maxsize=1024)(video_key)


class Caption(NamedTuple):
    """A timed sentence. Captions sort by time."""

    start: float
    end: float
    text: str
    duration: float | None = None
    captioner: str | None = None


@dataclass(frozen=True)
class _Reader:
    path: str | Path
    fps: float
    stride: float | None

    def read(self, encoding: str) -> Iterator[tuple[str, Caption]]:
        head, lines = look_ahead(read_lines(self.path, encoding))
        first = head[0][1].strip() if head else ""
        if re.match(r'\{\s*("|\}|$)|\[\s*([{\[\]"]|$)', first):
            return self._json(first, lines)
        if first.startswith("WEBVTT") or any(TIMING.fullmatch(line) for _, line in head[:2]):
            return (
                self._caption(where, self._own_video(), start, end, text)
                for where, start, end, text in read_cues(lines, self.path)
                if text.strip()
            )
        if _UCA_LINE.fullmatch(first):
            return self._uca_text(lines)
        rows = table_rows(head, lines, self.path, _REQUIRED, _OPTIONAL)
        if rows is None:
            raise no_header(self.path, head, _REQUIRED)
        return (found for where, row in rows for found in self._row(where, row))

    def _own_video(self) -> str:
        """The video that a file of one video's captions is named after."""
        if is_stdin(self.path):
            raise InputError("These captions take their video's name from the file. Give a file.")
        return re.sub(r"\.(srt|vtt|json)$", "", str(self.path), flags=re.IGNORECASE)

    def _uca_text(self, lines: Lines) -> Iterator[tuple[str, Caption]]:
        for number, line in lines:
            where = place(self.path, number)
            if found := _UCA_LINE.fullmatch(line):
                yield self._caption(where, *found.groups())
            elif line.strip():
                raise InputError(f"{where}: expected `VIDEO START END ##TEXT`, not {shown(line)}.")

    def _json(self, first: str, lines: Lines) -> Iterator[tuple[str, Caption]]:
        if not (first.startswith("{") and first.endswith("}")):
            number, line = next(lines)
            document = parse_json(line + join_lines(lines, self.path), self.path, number)
            yield from self._value(file_title(self.path), document)
            return
        for number, line in lines:
            if line.strip():
                value = parse_json(line, self.path, number)
                yield from self._value(place(self.path, number), value)

    def _value(self, where: str, value: Any) -> Iterator[tuple[str, Caption]]:
        if isinstance(value, list):
            for number, item in enumerate(value, 1):
                yield from self._value(f"{where}, item {number}", item)
        elif not isinstance(value, dict):
            raise InputError(f"{where}: expected a JSON object, not {shown(value)}.")
        elif all(isinstance(item, dict | list) for item in value.values()):
            for video, item in value.items():
                read = self._uca if isinstance(item, dict) else self._strided
                yield from read(f"{where}, video {video}", video, item)
        elif all(re.fullmatch(r"\d{1,9}", key) for key in value):
            yield from self._by_frame(where, value)
        else:
            cells = list(value.values())
            yield from self._row(where, {name: cells[i] for name, i in _columns(tuple(value))})

    def _row(self, where: str, row: Mapping[str, Any]) -> Iterator[tuple[str, Caption]]:
        if row.get("kind") in ("summary", "generated"):  # a dataset, imported again
            return
        if missing := [column for column in _REQUIRED if column not in row]:
            raise InputError(f"{where}: the caption has no {', '.join(missing)}.")
        yield self._caption(where, *map(row.get, (*_REQUIRED, "duration", "captioner")))

    def _uca(self, where: str, video: str, item: dict[str, Any]) -> Iterator[tuple[str, Caption]]:
        item = {key.casefold(): value for key, value in item.items()}
        times, sentences = item.get("timestamps"), item.get("sentences")
        if not (isinstance(times, list) and isinstance(sentences, list)):
            raise InputError(f"{where}: expected the lists `timestamps` and `sentences`.")
        if len(times) != len(sentences):
            raise InputError(f"{where}: {len(times)} timestamps, but {len(sentences)} sentences.")
        for number, (span, text) in enumerate(zip(times, sentences, strict=True), 1):
            here = f"{where}, caption {number}"
            if not isinstance(span, list) or len(span) != 2:
                raise InputError(f"{here}: a timestamp is [start, end], not {shown(span)}.")
            yield self._caption(here, video, span[0], span[1], text, item.get("duration"))

    def _strided(self, where: str, video: str, texts: list[Any]) -> Iterator[tuple[str, Caption]]:
        if self.stride is None:
            raise InputError(
                f"{where}: these captions have no times. Say with --stride how many frames lie "
                "between two of them (16 in TEVAD's files), and with --fps the frame rate."
            )
        step = self.stride / self.fps
        for i, text in enumerate(texts):
            if text != "":
                here = f"{where}, caption {i + 1}"
                yield self._caption(here, video, i * step, (i + 1) * step, text)

    def _by_frame(self, where: str, texts: dict[str, Any]) -> Iterator[tuple[str, Caption]]:
        keys = sorted(texts, key=int)
        frames: list[float] = [int(key) for key in keys]
        frames.append(frames[-1] + (self.stride or (frames[-1] - frames[-2] if keys[1:] else 16)))
        for key, start, end in zip(keys, frames, frames[1:], strict=False):
            if texts[key] != "":
                here, video = f"{where}, frame {key}", self._own_video()
                yield self._caption(here, video, start / self.fps, end / self.fps, texts[key])

    @staticmethod
    def _caption(where: str, video: Any, *fields: Any) -> tuple[str, Caption]:
        start, end, text, duration, captioner = (*fields, None, None)[:5]
        key = _key(str(video)) if type(video) in (str, int) else ""
        if not key:
            raise InputError(f"{where}: the video's name is {shown(video)}. Write it as text.")
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"{where}: the text is {shown(text)}. Write one, or remove the entry.")
        if len(text) > MAX_TEXT:
            raise InputError(
                f"{where}: the caption has {len(text):,} characters, past the limit of "
                f"{MAX_TEXT:,}. Split it into several."
            )
        start, end = parse_seconds(start, where), parse_seconds(end, where)
        if end < start:
            raise InputError(f"{where}: the caption ends ({end} s) before it starts ({start} s).")
        seconds = None if duration in (None, "") else parse_seconds(duration, where) or None
        text = text.strip().replace("\r\n", "\n")
        return key, Caption(start, end, text, seconds, str(captioner) if captioner else None)


@lru_cache(maxsize=64)
def _columns(keys: tuple[str, ...]) -> list[tuple[str, int]]:
    return list(locate([column_key(key) for key in keys], _REQUIRED | _OPTIONAL).items())


def read_captions(
    paths: Iterable[str | Path],
    *,
    fps: float = 30.0,
    stride: float | None = None,
    encoding: str = "utf-8",
) -> dict[str, list[Caption]]:
    """Read caption files, and return each video's captions in time order, by the video's key."""
    check_rate("--fps", fps)
    if stride is not None:
        check_rate("--stride", stride)
    videos: dict[str, list[Caption]] = {}
    first_file: dict[str, str | Path] = {}
    for path in paths:
        found = defaultdict(list)
        for key, caption in _Reader(path, fps, stride).read(encoding):
            found[key].append(caption)
        if not found:
            raise InputError(f"{file_title(path)} holds no captions.")
        for key, captions in found.items():
            if key in videos and {c[:3] for c in videos[key]} & {c[:3] for c in captions}:
                raise InputError(
                    f"{first_file[key]} and {path} hold the same captions of {key}. Give only one."
                )
            first_file.setdefault(key, path)
            videos.setdefault(key, []).extend(captions)
    for key, captions in videos.items():
        captions.sort(key=lambda caption: caption[:3])
        captions[:] = _with_one_duration(key, captions, first_file[key])
    return videos


def _with_one_duration(key: str, captions: list[Caption], path: str | Path) -> list[Caption]:
    durations = {caption.duration for caption in captions}
    stated = sorted(filter(None, durations))
    # In many tables `duration` is each caption's own length, which would misplace them all.
    if stated and (stated[1:] or captions[-1].start >= stated[0]):
        raise InputError(
            f"{file_title(path)}: `duration` must be the whole video's length, but for {key} it is "
            f"{shown(stated)} and a caption starts at {captions[-1].start}. Mend or remove it."
        )
    if len(durations) == 1:
        return captions
    return [caption._replace(duration=stated[0]) for caption in captions]


def caption_records(captions: Iterable[Caption], role: Role) -> list[Record]:
    """Make one video's records. A caption's id is the video's name and its place in time order."""
    records: list[Record] = []
    for number, caption in enumerate(captions):
        records.append(
            {
                "id": f"{role.name}:{number}",
                "kind": "caption",
                "video": role.name,
                "split": role.split,
                "video_label": role.label if role.split == "train" else None,
                "start": caption.start,
                "end": caption.end,
                "duration": caption.duration,
                "text": caption.text,
                "score": None,
                "source": None,
            }
        )
        if caption.captioner:
            records[-1]["captioner"] = caption.captioner  # type: ignore[typeddict-unknown-key]
    return records
