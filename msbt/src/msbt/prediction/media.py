"""The footage and key frames that lie beside the report.

All of it is made anew from pixels and samples. So no tag of the recording, such as its place or
camera, comes along, and nothing done to a report's file can reach the recording.
"""

import math
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..data import row_edges
from ..scoring.events import stretches
from ..video.decode import Footage, Frame, VideoError, spread
from ..video.masks import Mask
from ..video.sound import Sound
from ..video.sources import REPORT_MEDIA
from ..video.writer import SOUND_RATE, Writer
from .timeline import Timeline

MARGIN_SECONDS = 3  # kept on each side of an event
STRIP = 8  # key frames along the timeline of a whole video
STILL_PIXELS, CLIP_PIXELS = 320 * 180, 854 * 480

_CHANGED = "It is not the video that the features describe. Extract it again."


def write_media(
    timeline: Timeline,
    source: Path,
    folder: Path,
    prefix: str,
    *,
    whole: bool,
    mask: Mask | None = None,
) -> dict[str, Any]:
    """Write the footage around a video's events, or the `whole` of it, and describe the files.

    They are named by `prefix` and a frame's number, so that no name has to fit in an address.
    """
    video, footage = timeline.video, Footage(source, timeline.video.fps, mask)
    at = row_edges(video)
    middles = [at[event.peak_snippet :][:2].mean() for event in timeline.events]
    peaks = [min(int(middle), video.frames - 1) for middle in middles]
    strip = spread(STRIP, video.frames) if whole else []
    stills = {position: f"{prefix}-{position}.jpg" for position in strip + peaks}
    spans = [(0, video.frames)] if whole else _around_events(timeline)
    clips = [(start, end, f"{prefix}-{start}.mp4") for start, end in spans]

    def frames() -> Iterator[tuple[int, Frame]]:
        for position, frame in enumerate(islice(footage, spans[-1][1])):
            if not math.isclose(footage.fps, video.fps, rel_tol=1e-4):
                raise VideoError(_CHANGED)  # the clips would show other moments than the events
            if position in stills:
                picture = frame.picture(*footage.size(STILL_PIXELS))
                Image.fromarray(picture).save(folder / stills[position], quality=80)
            yield position, frame
        if footage.count <= max(stills):
            raise VideoError(_CHANGED)

    try:
        _convert(frames(), footage, clips, folder)
    except OSError as error:  # such as a full disk; PyAV's own kind cannot be given a file name
        raise OSError(*error.args[:2]) from None
    return {
        "clips": [
            {"start": start / video.fps, "end": end / video.fps, "src": f"{REPORT_MEDIA}/{name}"}
            for start, end, name in clips
        ],
        "strip": [f"{REPORT_MEDIA}/{stills[position]}" for position in strip],
        "peaks": [f"{REPORT_MEDIA}/{stills[position]}" for position in peaks],
    }


def _around_events(timeline: Timeline) -> list[tuple[int, int]]:
    video = timeline.video
    at, margin = row_edges(video), MARGIN_SECONDS * video.fps
    wanted = np.zeros(video.frames, dtype=bool)
    for event in timeline.events:
        first = max(int(at[event.start_snippet] - margin), 0)
        wanted[first : math.ceil(at[event.end_snippet] + margin)] = True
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
