"""Between rows, frames and seconds."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._common.errors import InputError
from .videos import Video


def edges(rows: int, frames: int, stride: float | None) -> NDArray[np.float64]:
    """Return the `rows + 1` borders of the rows, in frames. The last reaches the video's end."""
    if stride is None:
        return np.linspace(0, frames, rows + 1)
    borders = np.minimum(np.arange(rows + 1, dtype=np.float64) * stride, frames)
    borders[-1] = frames
    return borders


def row_edges(video: Video) -> NDArray[np.float64]:
    """Return the borders of a video's aligned rows, in frames. Divide by `fps` for seconds."""
    return edges(video.rows, video.frames, video.stride)


def rows_at(positions: NDArray, rows: int, frames: int, stride: float | None) -> NDArray[np.intp]:
    """Return the row that holds each position, given in frames."""
    found = positions * rows // frames if stride is None else positions // stride
    return np.minimum(found.astype(np.intp), rows - 1)


def rows_to_frames(values: ArrayLike, frames: int, stride: float | None = None) -> NDArray:
    """Give each frame its row's value. With no stride the rows are spread evenly."""
    array = np.asarray(values)
    return array[rows_at(np.arange(frames), len(array), frames, stride)]


def frame_labels(video: Video) -> NDArray[np.bool_]:
    """Return whether each frame is abnormal. The video's spans must be known."""
    if video.spans is None:
        raise InputError(
            f"The index has no abnormal spans for {video.name}. Give `msbt index` --annotations."
        )
    labels = np.zeros(video.frames, dtype=bool)
    for start, end in video.spans:
        labels[start:end] = True
    return labels
