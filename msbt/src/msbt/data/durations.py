"""A video's length and rate, from what its captions or annotations state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._common.errors import some
from .._common.progress import note
from .._common.records import Record
from .videos import Video

# Lengths that differ by less are one length: extractors drop a video's last frames.
_SLACK_SHARE, _SLACK_SECONDS = 0.01, 2.0


def timed_by_captions(
    videos: Sequence[Video], captions: Mapping[str, Sequence[Record]]
) -> list[Video]:
    """`with_lengths`, from each video's records."""
    return with_lengths(videos, {n: own[0]["duration"] for n, own in captions.items() if own}, {})


def with_lengths(
    videos: Sequence[Video], durations: Mapping[str, float | None], counts: Mapping[str, int | None]
) -> list[Video]:
    """Take each video's length from stated seconds or frames, where it was not measured."""
    timed = []
    refitted: list[str] = []
    stretched: list[str] = []
    for video in videos:
        duration, frames = durations.get(video.name), counts.get(video.name)
        if not video.times_known:
            video = _lengthened(video, frames or (duration and max(round(duration * video.fps), 1)))
        if duration and abs(duration - video.seconds) > _SLACK_SECONDS + _SLACK_SHARE * duration:
            if video.source is None:  # its rate was only assumed
                video = replace(video, fps=video.frames / duration)
            (stretched if video.source else refitted).append(video.name)
        timed.append(video)
    if refitted:
        note(f"Times follow the captions' duration, not the index's rate, in {some(refitted)}.")
    if stretched:
        note(f"The captions' duration is not the video's, and is fitted to it: {some(stretched)}.")
    return timed


def _lengthened(video: Video, frames: float | None) -> Video:
    if video.spans:  # they were cut to a length that was made up
        note(f"The index's spans of {video.name} are left out, since it has no frame count.")
        video = replace(video, spans=None)
    return replace(video, frames=int(frames), frames_known=True) if frames else video
