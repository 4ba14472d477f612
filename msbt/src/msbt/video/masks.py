"""`--ignore`: parts of the picture that no model sees, such as a clock, a screen or a road."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from .._common.errors import InputError
from .frame_folders import IMAGE_FORMATS
from .frames import Frame, Picture, VideoError, check_size

Ignored = str | Path | Sequence[int]  # an image, or a rectangle as "X,Y,W,H" or as numbers
Size = tuple[int, int]  # width and height
Flags = NDArray[np.bool_]

BLANK = 128  # what the models see instead
_NUMBER = r"[+-]?\d*\.?\d+%?"
_PAINT = "Paint what to ignore white, and all the rest black."
_FORMS = "Give a mask image, or X,Y,W,H in whole pixels from the top left corner."


class Mask:
    """Rectangles in a video's own pixels, and images that are stretched over its picture."""

    def __init__(self, parts: Sequence[Ignored]) -> None:
        self.files = [Path(part) for part in parts if isinstance(part, str | Path) and _names(part)]
        rest = (part for part in parts if not (isinstance(part, str | Path) and _names(part)))
        self._rectangles = sorted(set(map(_rectangle, rest)))
        self._images = [_marked(file) for file in self.files]
        digests = (hashlib.sha256(f"{m.shape}".encode() + m.tobytes()) for m in self._images)
        facts = self._rectangles, sorted(digest.hexdigest() for digest in digests)
        self.key = hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
        self._hidden: dict[tuple[Size, Size], Flags] = {}

    def hidden(self, shape: Size, size: Size) -> Flags:
        """Which pixels to blank, in a video of this `shape` that is scaled to this `size`."""
        if (shape, size) not in self._hidden:
            shares = [_scaled(marked, size) for marked in [self._drawn(shape), *self._images]]
            hidden = np.any(shares, axis=0)
            if hidden.all():
                raise VideoError("--ignore covers its whole picture. Leave a part to look at.")
            # Scaling smears each pixel into its neighbours.
            self._hidden[shape, size] = cv2.dilate(hidden.astype(np.uint8), np.ones((3, 3))) > 0
        return self._hidden[shape, size]

    def _drawn(self, shape: Size) -> Flags:
        drawn = np.zeros(shape[::-1], bool)
        for x, y, width, height in self._rectangles:
            if x >= shape[0] or y >= shape[1]:
                raise VideoError(
                    f"--ignore {x},{y},{width},{height} lies outside its picture, which is "
                    f"{shape[0]} by {shape[1]} pixels. A mask image fits videos of any size."
                )
            drawn[y : y + height, x : x + width] = True
        return drawn


def read_mask(ignore: Ignored | Iterable[Ignored]) -> Mask | None:
    """The mask of one part or several; None if there is none."""
    parts: list[Any] = [ignore] if isinstance(ignore, str | Path) else list(ignore)
    if any(isinstance(part, Real) for part in parts):
        parts = [parts]
    return Mask(parts) if parts else None


class MaskedFrame(Frame):
    """A frame of a video of this `shape`, with its ignored parts blank."""

    def __init__(self, frame: Frame, mask: Mask, shape: Size) -> None:
        super().__init__()
        self.frame, self.mask, self.shape = frame, mask, shape

    def _convert(self, width: int, height: int, gray: bool) -> Picture:
        picture = self.frame.picture(width, height, gray=gray).copy()
        picture[self.mask.hidden(self.shape, (width, height))] = BLANK
        return picture


def _names(part: str | Path) -> bool:
    """Whether it is meant as a file's name, and not as numbers."""
    return isinstance(part, Path) or not re.fullmatch(rf"[\s(\[]*({_NUMBER}[\s,;)\]]*)++", part)


def _rectangle(part: Ignored) -> tuple[int, int, int, int]:
    words = re.findall(_NUMBER, str(part) if isinstance(part, str | Path) else _spelt(part))
    if len(words) != 4 or not all(re.fullmatch(r"\d{1,9}(\.0+)?", word) for word in words):
        raise InputError(f"--ignore {part} is no rectangle. {_FORMS}")
    x, y, width, height = (int(float(word)) for word in words)
    if not width or not height:
        raise InputError(f"--ignore {part} has no width or no height. {_FORMS}")
    return x, y, width, height


def _spelt(numbers: Sequence[int]) -> str:
    return " ".join(map(str, numbers))


def _marked(path: Path) -> Flags:
    """What is white on black, or else what is painted on a transparent image."""
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            check_size(*image.size)
            pixels = np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "it is no image that can be used"
        raise InputError(f"--ignore {path}: {cause}. {_FORMS}") from None
    marked, light = pixels[..., 3] >= 128, pixels[..., :3].max(axis=-1)
    if marked.all() or ((light[marked] >= 128).any() and (light[marked] <= 32).any()):
        if np.mean((light[marked] > 32) & (light[marked] < 224)) > 0.1:
            raise InputError(f"--ignore {path} is a picture, not a mask. {_PAINT}")
        marked &= light >= 128
    if marked.all() or not marked.any():
        share = "all" if marked.any() else "none"
        raise InputError(f"--ignore {path} marks {share} of the picture. {_PAINT}")
    return marked


def _scaled(marked: Flags, size: Size) -> Flags:
    return cv2.resize(marked.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0
