"""Captions and ground truth from a user's files, each put on its own video and clock."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from .._common.caption_files import Caption
from .._common.errors import some
from .._common.names import match_keys, match_names, video_key
from .._common.progress import note
from .._common.records import Record
from ..data import Video
from ..data.captions import captions_from_files
from ..data.durations import with_lengths
from ..data.ground_truth import Truth

T = TypeVar("T")


def within(*paths: str | Path | None) -> list[str | Path]:
    """The paths, and all that lies in those that are folders."""
    return [file for path in paths if path is not None for file in [path, *Path(path).rglob("*")]]


def of_index(
    given: Mapping[str, T], videos: Sequence[Video], index: Sequence[Video], file: object
) -> dict[str, T]:
    """What a file says of some videos of an index, by name. The others claim what is theirs."""
    names = [video.name for video in videos]
    return _own(given, match_names(names, given, among=[v.name for v in index]), file)


def of_files(given: Mapping[str, T], found: Mapping[str, Path], file: object) -> dict[str, T]:
    """What a file says of video files, by name. Their folders tell them from absent namesakes."""
    names = {video_key(path): name for name, path in found.items()}
    return _own(given, {names[ours]: key for ours, key in match_keys(names, given).items()}, file)


def _own(given: Mapping[str, T], partners: Mapping[str, str], file: object) -> dict[str, T]:
    used = set(partners.values())
    if others := [key for key in given if key not in used]:
        none = "" if used else "has none of these videos. It "
        note(f"{file} {none}names {len(others):,} videos that are not scored: {some(others, 3)}.")
    return {name: given[key] for name, key in partners.items()}


def timed_by(
    videos: Sequence[Video], captions: Mapping[str, Sequence[Caption]], truths: Mapping[str, Truth]
) -> list[Video]:
    """Give videos the lengths that these files state, and name those that still have none."""
    durations = {name: own[0].duration for name, own in captions.items() if own}
    timed = with_lengths(videos, durations, {name: own.frames for name, own in truths.items()})
    if unknown := [video.name for video in timed if not video.times_known]:
        note(
            f"The times of {some(unknown)} are not known, so events are given in snippets, with no "
            "subtitles. Give `msbt index` --frame-counts or --stride, or captions with a duration."
        )
    return timed


def placed(
    videos: Sequence[Video], captions: Mapping[str, Sequence[Caption]]
) -> dict[str, list[Record]]:
    """Each video's captions in seconds. Say which videos have some past their end."""
    own = captions_from_files(videos, captions)
    late = [
        video.name
        for video in videos
        if video.times_known
        and any(not c["duration"] and (c["start"] or 0) >= video.seconds for c in own[video.name])
    ]
    if late:
        note(f"Left out the captions that start after their video's end, in {some(late)}.")
    return own
