"""The activity map: how disorderly the movement is in each cell of the picture.

A car that passes or a person who walks moves as one piece. In a struggle, a crash or a blast,
neighbouring parts go different ways. Values are picture sides a second.
"""

from typing import Any

import cv2
import numpy as np

from ..scoring.activity import COLUMNS, ROWS
from .decode import Snippet
from .flow import flow_fields
from .motion import NOISE_LEVELS, Values, blur, compared, tangle, without_cuts

SIZE = 160, 120  # at which flow is found; it is measured at half of that
SIDE = 138  # of a square of the same area
NEIGHBOURS = 7  # half-size pixels; about a person
STIR_LEVELS = 3 * NOISE_LEVELS  # noise passes its usual level somewhere in every picture


class Activity:
    """A backbone whose features are computed outright."""

    crops = 1
    exact = True

    def __init__(self) -> None:
        self.identity: dict[str, Any] = {"model": "activity", "recipe": 1}
        self._latest: tuple[Snippet, Values] | None = None

    def prepare(self, snippet: Snippet) -> Values:
        """The snippet's cells, row by row. Asking again for the latest one costs nothing."""
        if self._latest is None or self._latest[0] is not snippet:
            self._latest = snippet, self._cells(snippet)
        return self._latest[1]

    def _cells(self, snippet: Snippet) -> Values:
        frames, rate = compared(snippet)
        grays = [frame.picture(*SIZE, gray=True) for frame in frames]
        change = np.abs(np.diff(_halved(grays), axis=0))
        nearby = blur(change, 3)
        if nearby.max() <= STIR_LEVELS:  # as in most footage, and flow is the dear part
            return np.zeros(ROWS * COLUMNS, np.float32)
        flow = _halved(flow_fields(grays, quick=True)) * np.float32(rate / SIDE)
        flow -= np.median(flow[:, ::4, ::4], axis=(1, 2), keepdims=True)  # the camera's own
        kept = (flow * (nearby > NOISE_LEVELS)[..., None])[without_cuts(change.mean(axis=(1, 2)))]
        disorder = np.maximum(tangle(kept, NEIGHBOURS).mean(axis=0), 0)
        return cv2.resize(disorder, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA).ravel()

    def encode(self, batch: list[Values]) -> Values:
        """Rows for a batch of prepared snippets."""
        return np.stack(batch)


def _halved(pictures: Values | list[Values]) -> Values:
    half = SIZE[0] // 2, SIZE[1] // 2
    return np.stack(
        [cv2.resize(own.astype(np.float32), half, interpolation=cv2.INTER_AREA) for own in pictures]
    )
