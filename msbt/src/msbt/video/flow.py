"""Optical flow between frames, and crops of pictures or flow fields."""

from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .decode import Picture, Snippet

Flow = NDArray[np.float32]

FLOW_BOUND = 20.0  # pixels a frame; I3D was trained on flow clipped to this


def flow_fields(grays: list[Picture], *, quick: bool = False) -> Flow:
    """Dense inverse search flow from each picture to the next: (n - 1, height, width, 2) pixels."""
    preset = cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST if quick else cv2.DISOPTICAL_FLOW_PRESET_FAST
    search = cv2.DISOpticalFlow.create(preset)
    search.setFinestScale(1)  # the preset stops at quarter size, where a far person vanishes
    none: Any = None
    still = np.zeros((*grays[0].shape, 2), np.float32)  # for a frame that is held
    fields = [still if a is b else search.calc(a, b, none) for a, b in pairwise(grays)]
    return np.stack(fields, dtype=np.float32)


def snippet_flow(snippet: Snippet, positions: list[int], width: int, height: int) -> Flow:
    """Flow from the frame at each position to the next one, clipped and scaled to -1..1."""
    last = len(snippet.frames) - 1
    starts = [max(min(position, last - 1), 0) for position in positions]
    needed = {min(start + step, last) for start in starts for step in (0, 1)}
    grays = {i: snippet.frames[i].picture(width, height, gray=True) for i in needed}
    fields = {i: flow_fields([grays[i], grays[min(i + 1, last)]])[0] for i in set(starts)}
    return np.clip(np.stack([fields[i] for i in starts]) / FLOW_BOUND, -1, 1)


def paint_flow(flow: Flow) -> Picture:
    """Flow in -1..1 as RGB for an image encoder: hue is direction, and brightness speed."""
    x, y = flow[..., 0], flow[..., 1]
    hue = np.arctan2(y, x) % (2 * np.pi) * (90 / np.pi)
    value = 255 * np.sqrt(np.minimum(np.hypot(x, y), 1))
    hsv = np.stack([hue, np.full_like(hue, 255), value], axis=-1).astype(np.uint8)
    painted = cv2.cvtColor(hsv.reshape(-1, *hsv.shape[-2:]), cv2.COLOR_HSV2RGB)
    return np.asarray(painted, np.uint8).reshape(hsv.shape)


def crop(clip: NDArray[Any], width: int, height: int, crops: int) -> NDArray[Any]:
    """Cut (frames, H, W, channels) into (crops, frames, height, width, channels).

    The order is the four corners, the centre, then the same five of the mirrored clip.
    One crop is the centre. Two channels are flow, whose x changes sign in a mirror.
    """
    down, right = clip.shape[1] - height, clip.shape[2] - width
    places = [(0, 0), (0, right), (down, 0), (down, right), (down // 2, right // 2)][-crops:]
    views = [clip]
    if crops == 10:
        mirrored = clip[:, :, ::-1]
        views.append(mirrored * np.array([-1, 1], clip.dtype) if clip.shape[-1] == 2 else mirrored)
    return np.stack([view[:, y : y + height, x : x + width] for view in views for y, x in places])
