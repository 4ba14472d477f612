"""A video file or a folder of images, as a stream of upright frames at a constant rate."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Protocol

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image, ImageOps

from .._common.errors import InputError
from .._common.progress import note
from .settings import SNIPPET
from .sources import frame_files

Picture = NDArray[np.uint8]

MAX_PIXELS = 8192 * 8192
MAX_FPS = 480  # above this, a container has stated its clock and not its frame rate
MAX_PAUSE_SECONDS = 600  # a longer leap in the timestamps is a reset clock
_END: tuple[Any, None] = None, None
_CLOCK_MAY_JUMP = av.format.Flags.ts_discont.value


class VideoError(InputError):
    """One video cannot be read. Work on the others goes on."""


# PyAV raises IndexError when damage makes a new track appear in mid-file.
READ_ERRORS = (av.FFmpegError, OSError, IndexError)


def unreadable(error: Exception) -> VideoError:
    """One of READ_ERRORS, for the user."""
    return VideoError(f"It cannot be read: {getattr(error, 'strerror', None) or 'it is damaged'}.")


class Frame(Protocol):
    """A frame whose pixels are converted only if somebody asks for them."""

    def picture(self, width: int, height: int, *, gray: bool = False) -> Picture:
        """The upright picture at this size: (height, width, 3) RGB, or (height, width)."""
        ...


def open_container(path: Path) -> av.container.InputContainer:
    """Open a local file. A playlist posing as a video cannot reach the network."""
    return av.open(
        str(path.resolve()), options={"protocol_whitelist": "file"}, metadata_errors="ignore"
    )


class Footage:
    """One pass over a video. Frame `i` is what a player shows at `i / fps` seconds.

    Iterating raises VideoError if the video is damaged. `count` is the number of frames so
    far, and the other attributes hold once the first frame has arrived.
    """

    def __init__(self, path: Path, folder_fps: float) -> None:
        self.path = path
        self.fps = folder_fps
        self.aspect = 1.0  # width over height, as displayed
        self.pixels = 0
        self.origin = 0.0  # the container's time at frame 0, in seconds
        self.count = 0

    def __iter__(self) -> Iterator[Frame]:
        self.count = 0
        try:
            for frame in self._images() if self.path.is_dir() else self._video():
                self.count += 1
                yield frame
        except READ_ERRORS as error:
            raise unreadable(error) from None
        if not self.count:
            raise VideoError("It holds no frame that can be decoded.")

    def size(self, pixels: int) -> tuple[int, int]:
        """An even width and height of about this area, in the video's shape."""
        aspect = min(max(self.aspect, 1 / 4), 4)
        height = max(math.sqrt(pixels / aspect), 8)
        return 2 * round(height * aspect / 2), 2 * round(height / 2)

    def _images(self) -> Iterator[Frame]:
        files = frame_files(self.path)
        width, height = _read_image(files[0]).size
        self.aspect, self.pixels = width / height, width * height
        yield from map(_ImageFrame, files)

    def _video(self) -> Iterator[Frame]:
        with open_container(self.path) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise VideoError("It has no video track that can be decoded.")
            _check_size(stream.width, stream.height)
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            stream.thread_type = "AUTO"
            self.fps = _rate(stream, self.fps)
            yield from self._on_grid(self._decoded(container, stream), stream)
            seconds, stated = self.count / self.fps, _stated_seconds(container, stream)
            if self.count and seconds < 0.9 * stated - 2 / self.fps - 0.5:
                raise VideoError(f"It is cut off after {seconds:.1f} of {stated:.1f} seconds.")

    def _decoded(self, container: Any, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        """Decode, passing over a rare bad packet as a player does."""
        packets = bad = 0
        for packet in container.demux(stream):
            packets += bool(packet.size)
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                bad += 1
        if bad > packets / 10:
            raise VideoError(f"It is damaged: {bad:,} of its {packets:,} frames do not decode.")
        if bad:
            note(f"{self.path}: {bad:,} damaged frames were replaced by the frame before.")

    def _on_grid(self, frames: Iterator[av.VideoFrame], stream: av.VideoStream) -> Iterator[Frame]:
        """Repeat or drop frames whose timestamps stray a whole frame from the constant rate."""
        scalers: dict[tuple[int, int, bool], VideoReformatter] = {}
        tick = float(stream.time_base or 0)
        shown: Frame | None = None
        offset = 0.0
        avi = stream.container.format.name == "avi"  # it has no display times, only guesses
        stamped = ((f, f.dts if avi else f.best_effort_timestamp) for f in frames)
        for (decoded, stamp), (_, following) in pairwise(chain(stamped, [_END])):
            if shown is None:
                offset = (stamp or 0) * tick
                self.origin = 0.0 if avi else offset
                self.aspect = decoded.width / decoded.height * (stream.sample_aspect_ratio or 1)
                self.pixels = decoded.width * decoded.height
                if round(decoded.rotation / 90) % 2:
                    self.aspect = 1 / self.aspect
            late = 0.0 if stamp is None else (stamp * tick - offset) * self.fps - self.count
            if stamp and following and following < stamp:  # a stray stamp, not a pause
                late = min(late, 0.0)
            if late > MAX_PAUSE_SECONDS * self.fps or late < -self.fps - 2:
                offset, late = offset + late / self.fps, 0.0
            if shown is not None:
                yield from [shown] * int(late + 0.1)
            shown = _VideoFrame(decoded, scalers)
            if late > -0.9:
                # A frame that states a long stay, as a still last frame does, gets it.
                stay = min((decoded.duration or 0) * tick, MAX_PAUSE_SECONDS) * self.fps
                yield from [shown] * max(1, int(stay - 0.5))


def stated_frames(footage: Footage) -> int:
    """About how many frames a video has, without decoding it; at least 1."""
    try:
        if footage.path.is_dir():
            return len(frame_files(footage.path))
        with open_container(footage.path) as container:
            stream = container.streams.video[0]
            seconds = (container.duration or 0) / av.time_base
            return max(round(seconds * _rate(stream, footage.fps)), 1)
    except READ_ERRORS:
        return 1


def _rate(stream: av.VideoStream, otherwise: float) -> float:
    rates = stream.average_rate, stream.guessed_rate
    return float(next((rate for rate in rates if rate and rate <= MAX_FPS), otherwise))


def _stated_seconds(container: Any, stream: av.VideoStream) -> float:
    if stream.frames and stream.average_rate and container.format.name == "avi":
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


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise VideoError(
            f"Its frames are {width} by {height}; the limit is {MAX_PIXELS:,} pixels. "
            "Scale it down."
        )


@dataclass(frozen=True)
class _VideoFrame:
    frame: av.VideoFrame
    scalers: dict[tuple[int, int, bool], VideoReformatter]  # setting one up costs more than a use

    def picture(self, width: int, height: int, *, gray: bool = False) -> Picture:
        turns = round(self.frame.rotation / 90) % 4
        if turns % 2:
            width, height = height, width
        scaler = self.scalers.setdefault((width, height, gray), VideoReformatter())
        scaled = scaler.reformat(
            self.frame, width, height, "gray" if gray else "rgb24", interpolation="AREA", threads=1
        )
        return np.ascontiguousarray(np.rot90(scaled.to_ndarray(), turns), dtype=np.uint8)


@dataclass(frozen=True)
class _ImageFrame:
    path: Path

    def picture(self, width: int, height: int, *, gray: bool = False) -> Picture:
        pixels = np.asarray(_read_image(self.path).convert("L" if gray else "RGB"))
        return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))


def _read_image(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=("JPEG", "PNG", "BMP", "TIFF", "WEBP")) as image:
            _check_size(*image.size)
            upright = ImageOps.exif_transpose(image)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise VideoError(f"Its frame {path.name} cannot be read: {error}.") from None
    if upright.mode.startswith("I;16"):  # Pillow would clip these to white
        return Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return upright


def spread(count: int, length: int) -> list[int]:
    """`count` positions among `length`, each in the middle of an equal share."""
    return [(2 * i + 1) * length // (2 * count) for i in range(count)]


@dataclass(frozen=True)
class Snippet:
    """16 consecutive frames from `first` on; fewer only if the whole video is shorter."""

    footage: Footage
    first: int
    frames: list[Frame]

    @property
    def middle(self) -> float:
        """Seconds from the video's start."""
        return (self.first + len(self.frames) / 2) / self.footage.fps


def snippets(footage: Footage) -> Iterator[Snippet]:
    """A snippet for every 16 frames. The last reaches back, since padding would look like calm."""
    recent: deque[Frame] = deque(maxlen=SNIPPET)
    for frame in footage:
        recent.append(frame)
        if footage.count % SNIPPET == 0:
            yield Snippet(footage, footage.count - SNIPPET, list(recent))
    if footage.count % SNIPPET:
        yield Snippet(footage, footage.count - len(recent), list(recent))
