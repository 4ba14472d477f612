"""Bringing pictures of more than 8 bits down to 8, where they use little of their range.

A thermal camera fills a few hundred of 65,536 levels. One stretch serves a whole video, since a
stretch for each frame would make a still scene flicker.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

SAMPLES = 32  # frames that are measured
FULL = 65536
NARROW = FULL / 4  # a wider picture keeps 64 grey levels as it is
OUTLIERS = 0.5  # percent at each end: dead pixels, a lamp


@dataclass(frozen=True)
class Levels:
    """The values that become black and white."""

    black: float
    white: float

    def apply(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """The picture in 8 bits."""
        scaled = (values.astype(np.float32) - self.black) * (255 / (self.white - self.black))
        return np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8)


def narrow_levels(pictures: Iterable[NDArray[Any]], bits: int = 16) -> Levels | None:
    """The stretch for a video with these sample pictures; None if it needs none.

    16-bit pictures hold `bits` real ones. Other types have no range of their own.
    """
    ranges, bounded, flat = [], True, True
    for picture in pictures:
        bounded &= picture.dtype.itemsize == 2
        if (values := picture[np.isfinite(picture)]).size:
            low, high = np.percentile(values, [OUTLIERS, 100 - OUTLIERS])
            ranges.append((low, high) if low < high else (values.min(), values.max()))
            flat &= values.min() == values.max()
    ends = np.array(ranges, float).reshape(-1, 2)
    if bounded:
        # A fire in a few frames may burn out; the rest must not go black for it.
        ends = ends[ends[:, 1] - ends[:, 0] <= NARROW]
    if 2 * len(ends) <= len(ranges) or (bounded and (flat or np.ptp(ends) > NARROW)):
        return None
    middle, span = (ends.min() + ends.max()) / 2, 1.2 * np.ptp(ends)
    if bounded:  # more than a grey level for each of the camera's would only show its noise
        span = max(span, 255 * 2.0 ** (16 - bits))
    return Levels(float(middle - (span or 1) / 2), float(middle + (span or 1) / 2))
