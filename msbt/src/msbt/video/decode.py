"""A video file or a folder of images, as a stream of upright frames at a constant rate."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from .._common.errors import some
from . import tracks
from .frame_folders import image_files, sequences
from .frames import (
    READ_ERRORS,
    Frame,
    ImageFrame,
    Picture,
    Scaler,
    VideoError,
    VideoFrame,
    read_image,
    unreadable,
)
from .levels import SAMPLES, narrow_levels
from .masks import Mask, MaskedFrame
from .settings import SNIPPET
from .timing import MAX_FPS, Grid
from .tracks import open_container

__all__ = [
    "Footage",
    "Frame",
    "Picture",
    "Snippet",
    "VideoError",
    "open_container",
    "snippets",
    "spread",
    "stated_frames",
]

LEAD_SECONDS = 0.25  # sound that starts less before the picture is its encoder warming up


class Footage:
    """One pass over a video. Frame `i` is what a player shows at `i / fps` seconds.

    Through a pause, the same Frame comes again and again. `fps` is for a video that states no
    rate. Iterating raises VideoError if the video is damaged. `count` and `remarks` grow as
    frames come, and the other attributes hold once the first has. A `mask` blanks its parts.
    """

    def __init__(
        self, path: Path, fps: float, mask: Mask | None = None, longest: float = math.inf
    ) -> None:
        self.path, self.mask = path, mask
        self.longest = longest  # seconds that a snippet may last
        self.fps = fps
        self.timed = False  # whether `fps` is the video's own
        self.aspect = 1.0  # width over height, as displayed
        self.shape = 0, 0  # width and height in pixels, upright
        self.origin = 0.0  # the container's time at frame 0, in seconds
        self.longest_pause = 0.0  # seconds; a longer leap in time is a clock being set
        self.count = 0
        self.remarks: list[str] = []  # what was left out or assumed, for the user

    def __iter__(self) -> Iterator[Frame]:
        self.count, self.remarks = 0, []
        before, shown = None, None
        try:
            for frame in self._images() if self.path.is_dir() else self._video():
                if shown is None or frame is not before:
                    shown = MaskedFrame(frame, self.mask, self.shape) if self.mask else frame
                self.count, before = self.count + 1, frame
                yield shown
        except READ_ERRORS as error:
            raise unreadable(error) from None
        if not self.count:
            raise VideoError("It holds no frame that can be decoded.")

    @property
    def stride(self) -> int:
        """The frames of a snippet: 16, or as few as 2 if that many would last too long."""
        return max(int(min(SNIPPET, self.longest * self.fps)), 2)

    @property
    def pixels(self) -> int:
        """How many a frame has."""
        return self.shape[0] * self.shape[1]

    def size(self, pixels: int) -> tuple[int, int]:
        """An even width and height of about this area, in the video's shape."""
        aspect = min(max(self.aspect, 1 / 4), 4)
        height = max(math.sqrt(pixels / aspect), 8)
        return 2 * round(height * aspect / 2), 2 * round(height / 2)

    def _images(self) -> Iterator[Frame]:
        images = image_files(self.path)
        files, *others = sequences(images)
        if others:
            firsts = some(sequence[0].name for sequence in (files, *others))
            raise VideoError(
                f"It holds the frames of several videos, which begin with {firsts}. "
                "Move each video's frames into a folder of its own."
            )
        if strays := sorted(image.name for image in set(images) - set(files)):
            self.remarks.append(f"Skipped {some(strays)}: not named like its frames.")
        first, levels = read_image(files[0]), None
        if isinstance(first, np.ndarray):
            sampled = map(read_image, files[:: len(files) // SAMPLES + 1])
            levels = narrow_levels(image for image in sampled if isinstance(image, np.ndarray))
        height, width = np.asarray(first).shape[:2]
        self.aspect, self.shape = width / height, (width, height)
        yield from (ImageFrame(file, levels) for file in files)

    def _video(self) -> Iterator[Frame]:
        survey, scaler = tracks.survey(self.path), Scaler()
        scaler.levels = tracks.track_levels(self.path, survey.key_frames)
        self.fps, self.timed = survey.rate or self.fps, bool(survey.rate)
        self.longest_pause = survey.longest_pause
        if not self.timed:
            self.remarks.append(f"It states no frame rate, so it is read at --fps {self.fps:g}.")
        with open_container(self.path) as container:
            stream = tracks.picture_track(container)
            stream.thread_type = "AUTO"
            for other in tracks.other_tracks(container, stream):
                self.remarks.append(
                    f"Skipped its other video track, number {other}. To use it, make it a file: "
                    f"ffmpeg -i VIDEO -map 0:{other} -c copy track{other}.mkv"
                )
            yield from self._on_grid(container, stream, survey, scaler)
        seconds, stated = self.count / self.fps, survey.seconds
        if self.count and seconds < stated - 2 / self.fps - 0.5:
            cut = f"It is cut off after {seconds:.1f} of {stated:.1f} seconds."
            if seconds < 0.9 * stated - 2 / self.fps - 0.5:
                raise VideoError(cut)
            self.remarks.append(cut)

    def _decoded(
        self, container: InputContainer, stream: av.VideoStream, stamped: bool
    ) -> Iterator[tuple[av.VideoFrame, float | None]]:
        """Each frame and its time. A rare bad packet is passed over, as a player does."""
        packets = bad = 0
        tick, avi = float(stream.time_base or 0), tracks.is_avi(container)
        for packet in container.demux(stream):
            packets += bool(packet.size)
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:
                bad += 1
                continue
            for frame in frames:
                stamp = frame.dts if avi else frame.best_effort_timestamp
                yield frame, stamp * tick if stamped and stamp is not None else None
        if bad > packets / 10:
            raise VideoError(f"It is damaged: {bad:,} of its {packets:,} frames do not decode.")
        if bad:
            self.remarks.append(f"{bad:,} damaged frames were replaced by the frame before.")

    def _on_grid(
        self,
        container: InputContainer,
        stream: av.VideoStream,
        survey: tracks.Survey,
        scaler: Scaler,
    ) -> Iterator[Frame]:
        """Put each frame at its time, and hold it until the next is due."""
        frames = self._decoded(container, stream, survey.stamped)
        if (first := next(frames, None)) is None:
            return
        self._measure(first[0], stream)
        start = first[1] or 0.0
        if not tracks.is_avi(container):
            # A player's clock starts with the file, even if the picture comes later.
            lead = start - (container.start_time or 0) / av.time_base
            self.origin = start = start - lead * (LEAD_SECONDS < lead < self.longest_pause)
        grid = Grid(self.fps, self.longest_pause, start)
        shown = None
        for decoded, places in grid.fill(chain([first], frames)):
            shown = VideoFrame(decoded, scaler)
            yield from repeat(shown, places)
        if shown and survey.stamped:
            # A still last frame states its stay. Reordered frames may carry each other's.
            stay = float((decoded.duration or 0) * (stream.time_base or 0))
            left = survey.seconds - (self.count - 1) / self.fps if survey.seconds else stay
            yield from repeat(shown, int(min(stay, left, self.longest_pause) * self.fps - 0.5) - 1)
        if grid.lost:
            self.remarks.append(
                f"Skipped {grid.lost:,} frames that came in brief rushes, too close to their "
                f"neighbours for {self.fps:.4g} frames a second."
            )
        if grid.leaps:
            self.remarks.append(
                f"Its clock was reset ({grid.leaps:,} in all). Times run on without a break."
            )

    def _measure(self, frame: av.VideoFrame, stream: av.VideoStream) -> None:
        self.aspect = frame.width / frame.height * (stream.sample_aspect_ratio or 1)
        self.shape = frame.width, frame.height
        if round(frame.rotation / 90) % 2:
            self.aspect, self.shape = 1 / self.aspect, (frame.height, frame.width)


def stated_frames(footage: Footage) -> int:
    """About how many frames a video has, without reading it through; at least 1."""
    try:
        if footage.path.is_dir():
            return max(len(image_files(footage.path)), 1)
        with open_container(footage.path) as container:
            stream = container.streams.video[0]
            rates = stream.guessed_rate, stream.average_rate
            rate = next((rate for rate in rates if rate and rate <= MAX_FPS), footage.fps)
            return max(round((container.duration or 0) / av.time_base * rate), 1)
    except READ_ERRORS:
        return 1


def spread(count: int, length: int) -> list[int]:
    """`count` positions among `length`, each in the middle of an equal share."""
    return [(2 * i + 1) * length // (2 * count) for i in range(count)]


@dataclass(frozen=True)
class Snippet:
    """A stride of consecutive frames from `first` on; fewer only if the whole video is shorter."""

    footage: Footage
    first: int
    frames: list[Frame]

    @property
    def middle(self) -> float:
        """Seconds from the video's start."""
        return (self.first + len(self.frames) / 2) / self.footage.fps


def snippets(footage: Footage) -> Iterator[Snippet]:
    """A snippet for every stride. The last reaches back, since padding would look like calm."""
    recent: deque[Frame] = deque(maxlen=SNIPPET)

    def latest() -> Snippet:
        frames = list(recent)[-footage.stride :]
        return Snippet(footage, footage.count - len(frames), frames)

    for frame in footage:
        recent.append(frame)
        if footage.count % footage.stride == 0:
            yield latest()
    if footage.count % footage.stride:
        yield latest()
