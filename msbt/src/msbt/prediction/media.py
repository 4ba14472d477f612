"""The footage and key frames that lie beside the report."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from ..evaluation.events import stretches
from ..video.decode import Footage, Frame, open_container, spread
from ..video.sound import Sound
from ..video.sources import REPORT_MEDIA
from ..video.writer import SOUND_RATE, Writer
from .timeline import Timeline

WHOLE_SECONDS = 60  # a video this short is converted whole
MARGIN_SECONDS = 3  # kept on each side of an event
STRIP = 8  # key frames along the timeline
STILL_PIXELS, CLIP_PIXELS = 320 * 180, 854 * 480

_PLAYABLE = {".mp4": {"h264"}, ".m4v": {"h264"}, ".webm": {"vp8", "vp9"}}
_PLAYABLE_SOUND = {"aac", "mp3", "opus", "vorbis"}


def write_media(
    timeline: Timeline, source: Path, folder: Path, prefix: str, footage_wanted: str
) -> dict[str, Any]:
    """Write a video's files into `folder`, and return the page's description of them.

    Files are named by `prefix` and numbers, so that no video's name has to fit in an address.
    """
    video, footage = timeline.video, Footage(source, timeline.video.fps)
    strip = spread(STRIP, video.frames)
    peaks = [min(int(event.peak * video.fps), video.frames - 1) for event in timeline.events]
    stills = {position: f"{prefix}-{position}.jpg" for position in strip + peaks}

    clips, spans = [], []
    if footage_wanted == "auto" and browser_plays(source):
        clips.append((0, video.frames, f"{prefix}{source.suffix.lower()}"))
        _link_or_copy(source, folder / clips[0][2])
    elif footage_wanted == "auto" and video.seconds <= WHOLE_SECONDS:
        spans = [(0, video.frames)]
    else:
        spans = _around_events(timeline)
    converted = [(start, end, f"{prefix}-{start}.mp4") for start, end in spans]

    def frames() -> Iterator[tuple[int, Frame]]:
        last = max([*stills, *(end - 1 for _, end in spans)])
        for position, frame in enumerate(islice(footage, last + 1)):
            if position in stills:
                picture = frame.picture(*footage.size(STILL_PIXELS))
                Image.fromarray(picture).save(folder / stills[position], quality=80)
            yield position, frame

    _convert(frames(), footage, converted, folder)
    return {
        "clips": [
            {"start": start / video.fps, "end": end / video.fps, "src": f"{REPORT_MEDIA}/{name}"}
            for start, end, name in clips + converted
        ],
        "strip": [f"{REPORT_MEDIA}/{stills[position]}" for position in strip],
        "peaks": [f"{REPORT_MEDIA}/{stills[position]}" for position in peaks],
    }


def browser_plays(source: Path) -> bool:
    """Whether every current browser plays this file as it is, on the same clock as our frames."""
    if source.is_dir() or source.suffix.lower() not in _PLAYABLE:
        return False
    try:
        container = open_container(source)
    except av.FFmpegError:  # decoding will say why
        return False
    with container:
        if len(container.streams.video) != 1:
            return False
        video = container.streams.video[0]
        codecs = [stream.codec_context for stream in (video, *container.streams.audio)]
        names = [codec.codec.canonical_name if codec else None for codec in codecs]
        return (
            ("webm" if source.suffix.lower() == ".webm" else "mp4") in container.format.name
            and names[0] in _PLAYABLE[source.suffix.lower()]
            and set(names[1:]) <= _PLAYABLE_SOUND
            and video.pix_fmt in ("yuv420p", "yuvj420p")
            and abs((video.start_time or 0) * float(video.time_base or 0)) < 0.1
        )


def _link_or_copy(source: Path, target: Path) -> None:
    """A hard link takes no space, and unlike a symbolic one it survives a move of the folder."""
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copyfile(source, target)


def _around_events(timeline: Timeline) -> list[tuple[int, int]]:
    video = timeline.video
    wanted = np.zeros(video.frames, dtype=bool)
    for event in timeline.events:
        first = max(int((event.start - MARGIN_SECONDS) * video.fps), 0)
        wanted[first : math.ceil((event.end + MARGIN_SECONDS) * video.fps)] = True
    return [(start, end) for start, end in stretches(wanted).tolist()]


def _convert(
    frames: Iterator[tuple[int, Frame]],
    footage: Footage,
    clips: list[tuple[int, int, str]],
    folder: Path,
) -> None:
    """Go through all of `frames`, and write those within each clip's span to its file."""
    sound, starts = Sound(footage, SOUND_RATE), np.array([start for start, _, _ in clips])

    def clip_name(item: tuple[int, Frame]) -> str | None:
        latest = int(np.searchsorted(starts, item[0], side="right")) - 1
        return clips[latest][2] if latest >= 0 and item[0] < clips[latest][1] else None

    for name, run in groupby(frames, clip_name):
        if name is None:
            continue
        size = footage.size(min(footage.pixels, CLIP_PIXELS))
        with closing(Writer(folder / name, footage.fps, size, sound=True)) as writer:
            for position, frame in run:
                first, end = (
                    round(at / footage.fps * SOUND_RATE) for at in (position, position + 1)
                )
                writer.add(frame.picture(*size), sound.read(first, end - first))
