"""What a video file says of its picture track, and the times of its frames, without decoding."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from .frames import MAX_PIXELS, Scaler, VideoError, check_size
from .levels import SAMPLES, Levels, narrow_levels
from .timing import MAX_FPS, choose_rate

# A leap in the timestamps is a pause up to an hour, and up to a week if the file's stated length
# bears it out. A longer one is a clock being set.
PAUSE_SECONDS, STATED_PAUSE_SECONDS = 3600, 7 * 24 * 3600

_CLOCK_MAY_JUMP: Any = av.format.Flags.ts_discont.value
_NO_TIMESTAMPS: Any = av.format.Flags.no_timestamps.value
_INTERLACED = range(2, 6)  # of FFmpeg's AVFieldOrder
_COVER = Disposition.attached_pic | Disposition.timed_thumbnails


@dataclass(frozen=True)
class Survey:
    """What must be known of a track before its first frame."""

    rate: float | None  # None if the file has no times of its own
    stamped: bool  # whether its timestamps are real times
    seconds: float  # as stated; 0 if it is not
    key_frames: int

    @property
    def longest_pause(self) -> float:
        """In seconds."""
        return min(max(self.seconds, PAUSE_SECONDS), STATED_PAUSE_SECONDS)


def open_container(path: Path) -> InputContainer:
    """Open a local file. A playlist posing as a video cannot reach the network."""
    return av.open(
        str(path.resolve()), options={"protocol_whitelist": "file"}, metadata_errors="ignore"
    )


def picture_track(container: InputContainer) -> av.VideoStream:
    """The track that a player would show, ready to decode."""
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise VideoError("It has no video track that can be decoded.")
    check_size(stream.width, stream.height)
    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    return stream


def other_tracks(container: InputContainer, stream: av.VideoStream) -> list[int]:
    """The numbers of the video tracks besides `stream`. Cover art is none."""
    others = (track for track in container.streams.video if track.index != stream.index)
    return [track.index for track in others if not track.disposition & _COVER]


def is_avi(container: InputContainer) -> bool:
    """AVI has no display times, only guesses; its decoding times are the true ones."""
    return container.format.name == "avi"


def survey(path: Path) -> Survey:
    """Go through a file's packets."""
    with open_container(path) as container:
        stream = picture_track(container)
        rates = [stream.average_rate, stream.guessed_rate]
        # For a bare stream, FFmpeg makes up 25 frames a second. Only the codec's word counts.
        if container.format.flags & _NO_TIMESTAMPS or container.format.name.endswith("_pipe"):
            rates = [stream.codec_context.framerate]
        stated = [float(rate) for rate in rates if rate and rate <= MAX_FPS]
        times, key_frames = _recorded_times(container, stream)
        if rates == [None]:
            times = []
        tick = float(stream.time_base or 0)
        rate = choose_rate(times, stated, tick)
        interlaced = stream.codec_context.field_order in _INTERLACED
        if rate and stated and interlaced and abs(rate / stated[0] - 2) < 0.01:
            rate = stated[0]  # each packet is a field, which is half a frame
        # Where only some packets have a time, the decoder's still tell of pauses.
        stamped = bool(rate or (stated and len(times) < 2))
        rate = rate or next(iter(stated), None)
        return Survey(rate, stamped, _stated_seconds(container, stream), key_frames)


def _recorded_times(container: InputContainer, stream: av.VideoStream) -> tuple[list[float], int]:
    """Every frame's time in the order of showing, or none if some lack it; and the key frames."""
    runs: list[list[int]] = [[]]  # between the times that the clock goes back
    latest, whole, key_frames, avi = None, True, 0, is_avi(container)
    for packet in _packets(container, stream):
        key_frames += packet.is_keyframe
        if packet.dts is not None:
            if latest is not None and packet.dts < latest:
                runs.append([])
            latest = packet.dts
        if (stamp := packet.dts if avi else packet.pts) is None:
            whole = False
        elif not packet.is_discard:
            runs[-1].append(stamp)
    tick = float(stream.time_base or 0)
    return [stamp * tick for run in runs for stamp in sorted(run) if whole], key_frames


def _packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    return (packet for packet in container.demux(stream) if packet.size)


def _stated_seconds(container: InputContainer, stream: av.VideoStream) -> float:
    if stream.frames and stream.average_rate and is_avi(container):
        return float(stream.frames / stream.average_rate)  # its duration shrinks with the file
    if stream.duration and stream.time_base and not container.format.flags & _CLOCK_MAY_JUMP:
        return float(stream.duration * stream.time_base)
    hours, _, rest = stream.metadata.get("DURATION", "").partition(":")  # Matroska
    try:
        minutes, seconds = rest.split(":")
        end = 3600 * float(hours) + 60 * float(minutes) + float(seconds)
    except ValueError:
        return 0.0
    return end - float((stream.start_time or 0) * (stream.time_base or 0))


def track_levels(path: Path, key_frames: int) -> Levels | None:
    """The stretch for a track of over 8 bits, from key frames spread through it."""
    with open_container(path) as container:
        stream = picture_track(container)
        bits = stream.format.components[0].bits if stream.format else 8
        if bits <= 8:
            return None
        scaler = Scaler()
        pictures = (
            scaler.scaled(frame, frame.width, frame.height, "gray16le")[::2, ::2]
            for frame in _key_frames(container, stream, key_frames // SAMPLES + 1)
        )
        return narrow_levels(pictures, min(bits, 16))


def _key_frames(
    container: InputContainer, stream: av.VideoStream, step: int
) -> Iterator[av.VideoFrame]:
    keys = (packet for packet in _packets(container, stream) if packet.is_keyframe)
    for packet in islice(keys, 0, None, step):
        with suppress(av.InvalidDataError):  # decoding will count it
            yield from stream.decode(packet) + stream.decode(None)
        stream.codec_context.flush_buffers()
