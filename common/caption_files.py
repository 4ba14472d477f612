"""The captions of several files, joined by video, and the records made from them."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from .bad_rows import BadRows, bad_rows
from .caption_forms import Caption, CaptionFile
from .errors import InputError, some
from .labels import Role
from .names import nested_keys
from .progress import note
from .records import Record
from .text_files import file_title, shown
from .times import check_rate

Entries = dict[str, list[list[Caption]]]  # by video key


def read_captions(
    paths: Iterable[str | Path],
    *,
    fps: float | None = 30.0,
    stride: float | None = None,
    encoding: str = "utf-8",
    bad: BadRows | None = None,
) -> dict[str, list[Caption]]:
    """Read caption files, and return each video's captions in time order, by the video's key.

    With `fps` None, frame numbers are left for `in_seconds`. A `stride` of 0 spreads captions that
    have no times over their video. Bad captions go to `bad`, or else are refused together.
    """
    if bad is None:
        with bad_rows() as refused:
            return read_captions(paths, fps=fps, stride=stride, encoding=encoding, bad=refused)
    if fps is not None:
        check_rate("--fps", fps)
    if stride:
        check_rate("--stride", stride)
    entries: Entries = defaultdict(list)
    first_file: dict[str, str | Path] = {}
    for path in paths:
        faults = len(bad.faults)
        found = [entry for entry in CaptionFile(path, stride, bad).read(encoding) if entry[1]]
        if not found and len(bad.faults) == faults:
            bad.add(f"{file_title(path)} holds no captions.")
        for key, captions in found:
            entries[key].append(captions if fps is None else in_seconds(captions, fps))
            first_file.setdefault(key, path)
    videos = _without_repeats(_copies_joined(entries))
    checked = {key: _with_one_duration(key, videos[key], first_file[key], bad) for key in videos}
    return {key: captions for key, captions in checked.items() if captions}


def in_seconds(captions: Iterable[Caption], fps: float) -> list[Caption]:
    """Turn the times that count frames into seconds, at a video's own rate."""
    return [
        c._replace(start=round(c.start / fps, 6), end=round(c.end / fps, 6), in_frames=False)
        if c.in_frames
        else c
        for c in captions
    ]


def _copies_joined(entries: Entries) -> Entries:
    """`site/a` and `data/site/a` with the same captions are one video, under the longer key."""
    nested = [(a, b) for a, b in nested_keys(entries, entries) if len(a) < len(b)]
    for short, long in nested:
        if short in entries and long in entries:
            one, other = ({c[:3] for own in entries[k] for c in own} for k in (short, long))
            if one == other:
                entries[long] += entries.pop(short)
    return entries


def _without_repeats(entries: Entries) -> dict[str, list[Caption]]:
    """Join each video's entries. What one entry says twice is its author's own, and stays."""
    videos: dict[str, list[Caption]] = {}
    repeats = {}
    for key, lists in entries.items():
        first: dict[tuple, int] = {}
        kept = [c for i, own in enumerate(lists) for c in own if first.setdefault(c[:3], i) == i]
        videos[key] = sorted(kept, key=lambda caption: caption[:3])
        if count := sum(map(len, lists)) - len(kept):
            repeats[key] = count
    if repeats:
        note(f"Kept once {sum(repeats.values()):,} captions that are repeated, of {some(repeats)}.")
    return videos


def _with_one_duration(
    key: str, captions: list[Caption], path: str | Path, bad: BadRows
) -> list[Caption]:
    stated = sorted({caption.duration for caption in captions if caption.duration})
    if not stated:
        return captions
    late = [c for c in captions if c.start >= stated[0] and not (c.in_frames or c.segments)]
    # In many tables `duration` is each caption's own length, which would misplace them all.
    if stated[1:] or any(abs(c.end - c.start - stated[0]) < 0.01 for c in late):
        raise InputError(
            f"{file_title(path)}: `duration` must be the whole video's length, but for {key} it is "
            f"{shown(stated)} and a caption starts at {captions[-1].start}. Mend or remove it."
        )
    for caption in late:
        bad.add(
            f"{file_title(path)}, video {key}: a caption starts at {caption.start} s, but "
            f"`duration`, the whole video's length, is {stated[0]} s."
        )
    return [c if c.duration else c._replace(duration=stated[0]) for c in captions if c not in late]


def caption_records(captions: Iterable[Caption], role: Role) -> list[Record]:
    """Make one video's records. A caption's id is the video's name and its place in time order."""
    records = []
    for number, caption in enumerate(captions):
        record: dict[str, Any] = {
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
        if caption.segments:  # its times are not known, so none are written
            part = {"segment": int(caption.start), "segments": caption.segments}
            record |= {"start": None, "end": None, **part}
        if caption.captioner:
            record["captioner"] = caption.captioner
        records.append(cast(Record, record))
    return records
