"""The `motion` backbone: statistics of optical flow, which need no weights.

They say how fast, how jerky and how disorderly the movement is, and not where it is or what
moves, so they carry over from one camera to another. Speeds are in picture sides a second,
which makes them independent of frame rate and resolution.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .decode import Frame, Snippet
from .flow import Flow, flow_fields

Values = NDArray[Any]

SIDE = 224  # the picture's area is SIDE squared
STEP_SECONDS = 0.1  # between the frames compared: long enough to bridge repeated frames
NOISE_LEVELS = 2.0  # a smaller change of brightness is noise, and its flow is ignored
CUT_LEVELS, CUT_RATIO = 15, 3  # a cut changes the mean pixel this much, and more than other steps
LEVELS = 0.02 * 2.0 ** np.arange(6)  # speeds, from a far stroll to a near blow
WINDOWS = (5, 11, 23)  # about a limb, a person and a group, in half-size pixels
TINY = 1e-4


class Motion:
    """A backbone whose features are computed outright."""

    crops = 1
    exact = True

    def __init__(self) -> None:
        self.identity: dict[str, Any] = {"model": "motion"}

    def prepare(self, snippet: Snippet) -> Values:
        """The snippet's statistics."""
        frames, rate = compared(snippet)
        grays = [frame.picture(*snippet.footage.size(SIDE**2), gray=True) for frame in frames]
        flow = flow_fields(grays)[:, ::2, ::2] * np.float32(rate / SIDE)
        camera = np.median(flow[:, ::4, ::4], axis=(1, 2), keepdims=True)
        change = np.abs(np.diff(np.stack(grays)[:, ::2, ::2].astype(np.float32), axis=0))
        moving = blur(change, WINDOWS[0]) > NOISE_LEVELS
        steps = without_cuts(change.mean(axis=(1, 2)))
        own = describe(((flow - camera) * moving[..., None])[steps])
        return np.append(own, np.log(_length(camera[steps]).mean() + LEVELS[0] / 4)).astype(
            np.float32
        )

    def encode(self, batch: list[Values]) -> Values:
        """Rows for a batch of prepared snippets."""
        return np.stack(batch)


def compared(snippet: Snippet) -> tuple[list[Frame], float]:
    """The frames between which flow is found, at least three, and how many make a second."""
    frames, fps = snippet.frames, snippet.footage.fps
    step = max(1, min(round(STEP_SECONDS * fps), (len(frames) - 1) // 2))
    chosen = frames[::step]
    return chosen + chosen[-1:] * (3 - len(chosen)), fps / step


def without_cuts(changes: Values) -> Values:
    """The steps to keep, at least two. A switch of camera or of light is not movement."""
    usual = np.sort(changes)[(len(changes) - 1) // 2]
    kept = np.flatnonzero(changes <= max(CUT_LEVELS, CUT_RATIO * usual))
    return np.resize(kept, max(len(kept), 2))


def describe(flow: Flow) -> Values:
    """Statistics of (steps, height, width, 2) velocities."""
    speed, jerk = _length(flow), _length(np.diff(flow, axis=0))
    # Speed that cancels out: over the snippet (to and fro), and among neighbours (a tangle).
    to_and_fro = (speed.mean(axis=0) - _length(flow.mean(axis=0)))[None]
    tangles = [tangle(flow, size) for size in WINDOWS]
    total = speed.mean() + TINY
    parts = [_shares_above(speed), _shares_above(jerk), _shares_above(to_and_fro)]
    parts += [_peaks(field) for field in (speed, jerk, to_and_fro, tangles[1])]
    parts.append(np.array([field.mean() / total for field in (jerk, to_and_fro, *tangles)]))
    parts.append(np.array([speed.mean(axis=(1, 2)).std() / total]))
    parts.append(_directions(flow, speed))
    parts.append(_turns(flow, speed))
    return np.concatenate(parts)


def tangle(flow: Flow, size: int) -> Values:
    """The speed that cancels out among neighbours, within a square of this size."""
    return blur(_length(flow), size) - _length(blur(flow, size))


def _length(vectors: Values) -> Values:
    return np.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)


def blur(fields: Values, size: int) -> Values:
    """Each field's means over squares of this size."""
    return np.stack([cv2.blur(field, (size, size)) for field in fields])


def _shares_above(field: Values) -> Values:
    return np.log(
        np.array([np.count_nonzero(field > level) for level in LEVELS]) / field.size + TINY
    )


def _peaks(field: Values) -> Values:
    """The strongest patch of each size, averaged over the steps."""
    peaks = np.array([blur(field, size).max(axis=(1, 2)).mean() for size in WINDOWS])
    return np.log(np.maximum(peaks, 0) + LEVELS[0] / 4)


def _directions(flow: Flow, speed: Values) -> Values:
    """The share of movement in six directions from up to down; left and right count alike."""
    moving = speed > LEVELS[0]
    angle = np.arctan2(flow[moving][:, 1], np.abs(flow[moving][:, 0]))
    return _histogram(angle / np.pi + 0.5, speed[moving])


def _turns(flow: Flow, speed: Values) -> Values:
    """The share of movement that turns by each of six angles, from straight on to right back."""
    moving = (speed[1:] > LEVELS[0]) & (speed[:-1] > LEVELS[0])
    product = speed[1:][moving] * speed[:-1][moving]
    cosine = (flow[1:][moving] * flow[:-1][moving]).sum(axis=-1) / product
    return _histogram(np.arccos(np.clip(cosine, -1, 1)) / np.pi, np.sqrt(product))


def _histogram(fractions: Values, weights: Values) -> Values:
    bins = np.bincount(np.clip(fractions * 6, 0, 5).astype(np.intp), weights, minlength=6)
    return np.sqrt(bins / (bins.sum() + 1))
