"""One frame of a video file or of a folder of images, and its pixels at any size."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray
from PIL import Image, ImageOps

from .._common.errors import InputError, is_out_of_memory
from .frame_folders import IMAGE_FORMATS
from .levels import Levels

Picture = NDArray[np.uint8]

MAX_PIXELS = 8192 * 8192

# Colour matrices, by their numbers in ITU-T H.273. FFmpeg's scaler refuses all but the first set.
_SCALABLE, _YCGCO = {0, 1, 2, 4, 5, 6, 7, 9}, 8
_YCGCO_TO_RGB = np.array([[1, 1, 1], [-1, 1, -1], [1, 0, -1]], np.float32)


class VideoError(InputError):
    """One video cannot be read. Work on the others goes on."""


# PyAV raises IndexError when damage makes a new track appear in mid-file.
READ_ERRORS = (av.FFmpegError, OSError, IndexError)


def unreadable(error: Exception) -> Exception:
    """One of READ_ERRORS, for the user. A lack of memory is not the video's fault."""
    if is_out_of_memory(error):
        return error
    return VideoError(f"It cannot be read: {getattr(error, 'strerror', None) or 'it is damaged'}.")


def check_size(width: int, height: int) -> None:
    """Refuse frames that would fill the memory."""
    if width * height > MAX_PIXELS:
        raise VideoError(
            f"Its frames are {width} by {height}; the limit is {MAX_PIXELS:,} pixels. "
            "Scale it down."
        )


class Frame(ABC):
    """A frame whose pixels are converted only if somebody asks for them, and then once."""

    def __init__(self) -> None:
        self._pictures: dict[tuple[int, int, bool], Picture] = {}

    def picture(self, width: int, height: int, *, gray: bool = False) -> Picture:
        """The upright picture at this size: (height, width, 3) RGB, or (height, width).

        The array is shared among callers, and must not be changed.
        """
        key = width, height, gray
        if key not in self._pictures:
            try:
                self._pictures[key] = self._convert(*key)
            except READ_ERRORS as error:
                raise unreadable(error) from None
        return self._pictures[key]

    @abstractmethod
    def _convert(self, width: int, height: int, gray: bool) -> Picture: ...


class Scaler:
    """Converts one video's frames. It keeps FFmpeg's scalers, which cost more to make than use."""

    def __init__(self) -> None:
        self.levels: Levels | None = None
        self._scalers: dict[tuple[int, int, str], VideoReformatter] = {}

    def picture(self, frame: av.VideoFrame, width: int, height: int, gray: bool) -> NDArray[Any]:
        """The frame in 8 bits, not yet upright."""
        if frame.colorspace == _YCGCO and not gray:
            planes = self.scaled(frame, width, height, "yuv444p16le")
            rgb = (planes - [0, 1 << 15, 1 << 15]) @ _YCGCO_TO_RGB
            return (self.levels or Levels(0, 65535)).apply(rgb)
        if self.levels:
            deep = self.scaled(frame, width, height, "gray16le" if gray else "rgb48le")
            return self.levels.apply(deep)
        return self.scaled(frame, width, height, "gray" if gray else "rgb24")

    def scaled(self, frame: av.VideoFrame, width: int, height: int, form: str) -> NDArray[Any]:
        """The frame in one of FFmpeg's pixel formats."""
        options: dict[str, Any] = {}
        if frame.colorspace not in _SCALABLE:  # the matrix of gray, so that brightness is kept
            options = {
                "src_colorspace": Colorspace.ITU601,
                "dst_colorspace": Colorspace.ITU601,
                "src_color_range": frame.color_range,
                "dst_color_range": ColorRange.JPEG,
            }
        scaler = self._scalers.setdefault((width, height, form), VideoReformatter())
        return scaler.reformat(
            frame, width, height, form, interpolation="AREA", threads=1, **options
        ).to_ndarray()


class VideoFrame(Frame):
    """A decoded frame of a file."""

    def __init__(self, frame: av.VideoFrame, scaler: Scaler) -> None:
        super().__init__()
        self.frame, self.scaler = frame, scaler

    def _convert(self, width: int, height: int, gray: bool) -> Picture:
        turns = round(self.frame.rotation / 90) % 4
        if turns % 2:
            width, height = height, width
        picture = self.scaler.picture(self.frame, width, height, gray)
        return np.ascontiguousarray(np.rot90(picture, turns), dtype=np.uint8)


class ImageFrame(Frame):
    """An image file, which is not read until its picture is wanted."""

    def __init__(self, path: Path, levels: Levels | None) -> None:
        super().__init__()
        self.path, self.levels = path, levels

    def _convert(self, width: int, height: int, gray: bool) -> Picture:
        image = read_image(self.path)
        if isinstance(image, np.ndarray):
            eight = self.levels.apply(image) if self.levels else (image // 256).astype(np.uint8)
            image = Image.fromarray(eight)
        pixels = np.asarray(image.convert("L" if gray else "RGB"))
        return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))


def read_image(path: Path) -> Image.Image | NDArray[Any]:
    """The upright image. One of over 8 bits comes as an array, since Pillow would clip it."""
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            check_size(*image.size)
            if image.format == "TIFF" and (pages := getattr(image, "n_frames", 1)) > 2:
                raise VideoError(  # a second page is often a thumbnail
                    f"Its image {path.name} has {pages:,} pages. Save each frame as a file."
                )
            deep_colour = image.mode.startswith("RGB") and ";16" in str(image.tile)
            upright = ImageOps.exif_transpose(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        if isinstance(error, VideoError):
            raise
        raise VideoError(f"Its frame {path.name} cannot be read: {error}.") from None
    if deep_colour:
        deep = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
        if deep is not None and deep.dtype == np.uint16:
            return deep[..., ::-1]
    return np.asarray(upright) if upright.mode.startswith(("I", "F")) else upright
