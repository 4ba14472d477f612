"""When and where something happens: activity maps against the scene's own calm."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .scorer import Box

Values = NDArray[np.float32]

ROWS, COLUMNS = 12, 16  # of a map
BUSIEST = 4  # cells that count, so that a far event weighs as much as a near one
FAINT = 0.003  # picture sides a second; levels are logarithms above this
PAST = 60.0  # seconds that the calm level remembers
# Before a scene is known, it is taken to have been a little busy for a few seconds. So a video
# may start with an event, and people walking at its start are none.
FIRST_LEVEL, FIRST_SECONDS = 1.0, 5.0
FADING = 0.7  # seconds in which earlier movement loses its weight in a box
EDGE = 0.2  # share of the busiest cell's activity at which a box ends


class CalmLevel:
    """Takes a scene's maps in turn, each of a snippet this many `seconds` long."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.level, self.known = FIRST_LEVEL, FIRST_SECONDS

    def surges(self, maps: Values) -> Values:
        """How far each of the next maps, (snippets, cells), stands above the calm before it."""
        levels = np.log1p(np.sort(maps, axis=1)[:, -BUSIEST:].mean(axis=1) / FAINT)
        surges = []
        for level in levels.tolist():
            surges.append(level - self.level)
            self.known = min(self.known, PAST) + self.seconds
            self.level += surges[-1] * self.seconds / self.known
        return np.array(surges, np.float32)


def where(maps: Values, seconds: float) -> Box:
    """The box around what has lately moved more than usual; the whole picture if nothing has.

    `maps` end at the moment in question. A person who has fallen lies where the movement ended.
    """
    weights = np.exp(-np.arange(len(maps))[::-1] * seconds / FADING)
    excess = (weights @ (maps - np.median(maps, axis=0)).clip(0)).reshape(ROWS, COLUMNS)
    if not excess.any():
        excess = (weights @ maps).reshape(ROWS, COLUMNS)
    if excess.max() < FAINT / 100:
        return 0.0, 0.0, 1.0, 1.0
    patches, _ = ndimage.label(excess >= EDGE * excess.max(), np.ones((3, 3)))
    strongest = np.bincount(patches.ravel(), excess.ravel())[1:].argmax()
    down, across = ndimage.find_objects(patches)[strongest]
    # Half a cell wider, since disorder shows in a part of a thing.
    left, right = max(across.start - 0.5, 0), min(across.stop + 0.5, COLUMNS)
    top, bottom = max(down.start - 0.5, 0), min(down.stop + 0.5, ROWS)
    return left / COLUMNS, top / ROWS, (right - left) / COLUMNS, (bottom - top) / ROWS
