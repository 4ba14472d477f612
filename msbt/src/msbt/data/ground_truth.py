"""Abnormal spans and frame counts, from the files that each data set publishes."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._common.errors import InputError
from .._common.names import video_key
from .._common.tables import VIDEO_COLUMN, Row, look_ahead, table_rows
from .._common.text_files import place, read_lines, shown
from .._common.times import as_count, parse_seconds
from .features import open_array
from .videos import MAX_FRAMES

Span = tuple[int, int]

_VIDEO = {"video": VIDEO_COLUMN}
_IN_FRAMES = {"start_frame": ("frame_start",), "end_frame": ("frame_end",)}
_IN_SECONDS = {
    name: [
        f"{name}{time}{unit}" for time in ("", "_time") for unit in ("", "_s", "_sec", "_seconds")
    ]
    for name in ("start", "end")
}
_FRAMES = {"frames": ("frame_count", "n_frames", "num_frames", "total_frames", "number_of_frames")}
_CLASS = {"category": ("class", "event")}


@dataclass
class Truth:
    """What the annotations say of one video."""

    spans: list[Span] = field(default_factory=list)  # frames from 0, end excluded
    seconds: list[tuple[float, float]] = field(default_factory=list)
    frames: int | None = None
    category: str | None = None

    def in_frames(self, fps: float, frames: int) -> tuple[Span, ...]:
        """Return all the spans in order, cut at the video's end, and joined where they touch."""
        timed = [(round(start * fps), round(end * fps)) for start, end in self.seconds]
        joined: list[Span] = []
        for start, end in sorted([*self.spans, *timed]):
            end = min(max(end, start + 1), frames)
            if joined and start <= joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            elif start < end:
                joined.append((start, end))
        return tuple(joined)


def read_annotations(path: str | Path, encoding: str = "utf-8") -> dict[str, Truth]:
    """Read spans by video key: from a list, a table, UCSD's `.m` file, or masks in `.npy` files."""
    path = Path(path)
    if path.is_dir():
        masks = [file for file in sorted(path.rglob("*.npy")) if not file.name.startswith(".")]
        truths = {video_key(file.relative_to(path)): _masked(_read_mask(file)) for file in masks}
    elif path.suffix.lower() == ".npy":
        truths = {video_key(path.name): _masked(_read_mask(path))}
    elif path.suffix.lower() == ".m":
        truths = _ucsd(path, encoding)
    else:
        head, lines = look_ahead(read_lines(path, encoding))
        rows = table_rows(head, lines, path, _VIDEO | _IN_FRAMES, _FRAMES | _CLASS)
        rows = rows or table_rows(head, lines, path, _VIDEO | _IN_SECONDS, _FRAMES | _CLASS)
        truths = _table(rows) if rows else _span_lists(lines, path)
    if not truths:
        raise InputError(f"{path} holds no annotations.")
    return truths


def split_mask(path: str | Path, frames: Mapping[str, int]) -> dict[str, Truth]:
    """Cut one mask of many videos, such as RTFM's `gt-ucf.npy`, given their lengths in order."""
    mask, ends = _read_mask(Path(path)), np.cumsum(list(frames.values()))
    if len(mask) != ends[-1]:
        raise InputError(
            f"{path} has {len(mask):,} frames, but the features of the videos in --test-list span "
            f"{ends[-1]:,}. Use the list and the features that were published with it."
        )
    return dict(zip(frames, map(_masked, np.split(mask, ends[:-1])), strict=True))


def _read_mask(path: Path) -> NDArray:
    mask = open_array(path)
    if mask.ndim != 1 or not 0 < len(mask) <= MAX_FRAMES or not np.isin(mask, (0, 1)).all():
        raise InputError(
            f"{path} has the shape {mask.shape}, and is not a frame mask: one 0 or 1 for each "
            "frame of one video. Of ShanghaiTech's folders, give test_frame_mask."
        )
    return mask


def _masked(mask: NDArray) -> Truth:
    changes = np.flatnonzero(np.diff(mask.astype(np.int8), prepend=0, append=0)).tolist()
    return Truth(list(zip(changes[::2], changes[1::2], strict=True)), frames=len(mask))


def _ucsd(path: Path, encoding: str) -> dict[str, Truth]:
    """`TestVideoFile{end+1}.gt_frame = [61:180];`, a line a video. The file is never run."""
    truths: dict[str, Truth] = {}
    for number, line in read_lines(path, encoding):
        if found := re.search(r"gt_frame\s*=\s*\[([^\]]*)\]", line.partition("%")[0]):
            ends = [int(n) for pair in re.findall(r"(\d+)\s*:\s*(\d+)", found[1]) for n in pair]
            truths[f"Test{len(truths) + 1:03}"] = Truth(_pairs(ends, 1, place(path, number)))
    return truths


def _table(rows: Iterable[Row]) -> dict[str, Truth]:
    truths: dict[str, Truth] = {}
    for where, row in rows:
        truth = truths.setdefault(_key(row["video"], where), Truth())
        truth.category = truth.category or row.get("category") or None
        if row.get("frames"):
            truth.frames = _frame_count(row["frames"], where)
        cells = [row[name] for name in (_IN_FRAMES if "start_frame" in row else _IN_SECONDS)]
        if all(cell == "" or as_count(cell) == -1 for cell in cells):
            continue
        if "start_frame" in row:
            truth.spans += _pairs([_whole(cell, where) for cell in cells], 0, where)
            continue
        start, end = (parse_seconds(cell, where) for cell in cells)
        if end <= start:
            raise InputError(f"{where}: the span from {start} s to {end} s is empty. Mend it.")
        truth.seconds.append((start, end))
    return truths


def _span_lists(lines: Iterator[tuple[int, str]], path: Path) -> dict[str, Truth]:
    """UCF-Crime: `VIDEO [FRAMES] CLASS START END ...`. XD-Violence: `VIDEO START END ...`."""
    truths: dict[str, Truth] = {}
    for where, (video, *cells) in _split_lines(lines, path):
        truth = truths.setdefault(_key(video, where), Truth())
        words = [i for i, cell in enumerate(cells) if re.match(r"[^\W\d]", cell)]
        numbers = cells[words[0] + 1 :] if words else cells
        if words not in ([], [0], [1]) or len(numbers) % 2 or not numbers:
            raise InputError(
                f"{where}: expected `VIDEO [FRAMES] CLASS START END ...` or `VIDEO START END ...` "
                "in frames, or a header with the columns video, start and end for seconds."
            )
        if words == [1]:
            truth.frames = _frame_count(cells[0], where)
        if words and cells[words[0]].casefold() != "normal":
            truth.category = cells[words[0]]
        # UCF-Crime counts from 1 and includes the end. XD-Violence's own code slices from 0.
        truth.spans += _pairs([_whole(cell, where) for cell in numbers], len(words), where)
    return truths


def _pairs(ends: list[int], first_frame: int, where: str) -> list[Span]:
    spans = []
    for start, end in zip(ends[::2], ends[1::2], strict=True):
        if (start, end) == (-1, -1):
            continue
        if start < 0 or end < start:
            raise InputError(f"{where}: the span from frame {start} to {end} is not one. Mend it.")
        spans.append((max(start - first_frame, 0), end))
    return spans


def _split_lines(lines: Iterator[tuple[int, str]], path: Path) -> Iterator[tuple[str, list[str]]]:
    for number, line in lines:
        text = line.strip()
        if not text.strip(",;") or text.startswith("#"):
            continue
        # A comma may be part of a film's title, so it separates only if a number follows it.
        mark = re.search(r'\t|[;,](?=\s*"?-?\d+"?[\s;,]*$)', text[-200:])
        try:
            cells = next(csv.reader([text], delimiter=mark[0] if mark else " "))
        except csv.Error:
            raise InputError(f"{place(path, number)}: the line is too long for a list.") from None
        yield place(path, number), [cell.strip() for cell in cells if cell.strip()] or [""]


def _key(cell: str, where: str) -> str:
    if key := video_key(cell):
        return key
    raise InputError(f"{where}: the row names no video. Fill it in or remove the row.")


def _whole(cell: str, where: str) -> int:
    if (number := as_count(cell)) is None:
        raise InputError(
            f"{where}: {shown(cell)} is not a frame's number. For times in seconds, add a header "
            "with the columns video, start and end."
        )
    return number


def _frame_count(cell: str, where: str) -> int:
    frames = as_count(cell)
    if frames is None or not 1 <= frames <= MAX_FRAMES:
        raise InputError(
            f"{where}: {shown(cell)} is not a count of frames from 1 to {MAX_FRAMES:,}. Write "
            "`VIDEO FRAMES` on each line, or a header with the columns video and frames."
        )
    return frames


def read_frame_counts(path: str | Path, encoding: str = "utf-8") -> dict[str, int]:
    """Read frame counts by video key: a list's second column, or a table's `frames` column."""
    head, lines = look_ahead(read_lines(path, encoding))
    rows: Iterable[Row] | None = table_rows(head, lines, path, _VIDEO | _FRAMES, {})
    if rows is None:
        rows = (
            (where, {"video": cells[0], "frames": "".join(cells[1:2])})
            for where, cells in _split_lines(lines, Path(path))
        )
    counts: dict[str, int] = {}
    for where, row in rows:
        frames = _frame_count(row["frames"], where)
        if counts.setdefault(_key(row["video"], where), frames) != frames:
            raise InputError(f"{where}: {row['video']} is listed above with another frame count.")
    if not counts:
        raise InputError(f"{path} holds no frame counts.")
    return counts
