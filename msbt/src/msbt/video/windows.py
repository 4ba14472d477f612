"""The pictures to caption: a sliding window, left out while the scene stays the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .decode import Footage, Frame, Picture, spread
from .settings import CaptionSettings

PIXELS = 512 * 384  # the area of a picture given to the captioner
GLANCE = 96, 72  # the size at which pictures are compared: noise averages out, a person remains
NOISE_LEVELS = 16  # of 255


@dataclass(frozen=True)
class Window:
    """The frames from `first` on. With no pictures, the caption before it still holds."""

    first: int
    pictures: list[Picture]


def windows(footage: Footage, settings: CaptionSettings) -> Iterator[Window]:
    """A window for every `stride` frames."""
    captioned, before = None, None
    for first, frames in _sampled(footage, settings):
        if frames == before:  # a pause
            yield Window(first, [])
            continue
        before = frames
        pictures = [frame.picture(*footage.size(PIXELS)) for frame in frames]
        glance = np.stack([cv2.resize(p, GLANCE, interpolation=cv2.INTER_AREA) for p in pictures])
        # Against the last picture captioned, not the last seen, so that a slow change adds up.
        if captioned is not None and changed_share(glance, captioned) < settings.min_change:
            yield Window(first, [])
        else:
            captioned = glance
            yield Window(first, pictures)


def changed_share(a: NDArray[Any], b: NDArray[Any]) -> float:
    """The share of an RGB picture that differs by more than noise; of several, the largest."""
    differs = np.abs(a.astype(np.int16) - b).max(axis=-1) > NOISE_LEVELS
    return float(differs.mean(axis=(-2, -1)).max())


def _sampled(footage: Footage, settings: CaptionSettings) -> Iterator[tuple[int, list[Frame]]]:
    offsets = spread(settings.frames, settings.window)
    unfinished: dict[int, list[Frame]] = {}
    for position, frame in enumerate(footage):
        if position % settings.stride == 0:
            unfinished[position] = []
        for first, frames in list(unfinished.items()):
            frames += [frame] * offsets.count(position - first)
            if len(frames) == len(offsets):
                yield first, unfinished.pop(first)
    for first, frames in unfinished.items():  # these run past the end, and see the last frame
        yield first, frames + [frame] * (len(offsets) - len(frames))
