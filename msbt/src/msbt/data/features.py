"""Feature files: checked, mapped into memory a block at a time, and aligned with their video."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._common.errors import InputError, some, suggest
from .._common.text_files import read_text
from .timeline import row_edges, rows_at
from .videos import Features, Video

MAX_ROWS = 10_000_000
MAX_WIDTH = 65_536
MAX_CROPS = 10
SNIPPETS_AT_ONCE = 4096  # for code that goes through a long video
_BLOCK_BYTES = 32 << 20  # of a file, mapped at once: mapped pages count as the process's memory


def open_array(path: Path) -> NDArray:
    """Map a `.npy` file of numbers into memory. Nothing is ever unpickled."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except FileNotFoundError:
        raise InputError(f"{path} is missing. If files moved, run `msbt index` again.") from None
    except OSError:
        raise
    except Exception as error:  # a damaged header fails in many ways inside numpy's parser
        raise InputError(
            f"{path} is empty, cut off, pickled or not a .npy file ({str(error)[:100]}). "
            "Download it again, or save it as a plain array of numbers."
        ) from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{path} holds {array.dtype}, not numbers. Save it as float32.")
    return np.asarray(array)


def open_features(path: Path) -> NDArray:
    """Open a feature file as (rows, crops, width), without reading a `.npy` file's numbers."""
    array = _read_numbers(path) if path.suffix.lower() == ".txt" else open_array(path)
    if array.ndim not in (2, 3) or not array.size:
        raise InputError(
            f"{path} has the shape {array.shape}. Features are (rows, width) or "
            "(rows, crops, width), with at least one row."
        )
    shaped = array[:, None] if array.ndim == 2 else array
    if any(np.greater(shaped.shape, (MAX_ROWS, MAX_CROPS, MAX_WIDTH))):
        raise InputError(
            f"{path} has the shape {array.shape}, past the limit of {MAX_ROWS:,} rows, {MAX_CROPS} "
            f"crops and a width of {MAX_WIDTH:,}. The axes must be (rows, crops, width)."
        )
    return shaped


def _read_numbers(path: Path) -> NDArray:
    lines = read_text(path).splitlines()
    try:
        with warnings.catch_warnings(action="ignore"):  # an empty file is refused by its shape
            return np.loadtxt(lines, dtype=np.float32, ndmin=2)
    except ValueError as error:
        raise InputError(
            f"{path} is not rows of numbers, all of one length ({str(error)[:100]})."
        ) from None


def _block_rows(array: NDArray) -> int:
    return max(_BLOCK_BYTES // array[0].nbytes, 1)


def _check_finite(values: NDArray, path: Path) -> None:
    if not np.isfinite(values).all():
        raise InputError(f"{path} holds NaN or infinite values. Extract or download it again.")


def inspect_features(path: Path) -> tuple[int, int, int]:
    """Read a whole file to check its numbers, and return its rows, crops and width."""
    array = open_features(path)
    step = _block_rows(array)
    for start in range(0, len(array), step):
        array = open_features(path) if start else array
        with np.errstate(over="ignore"):
            _check_finite(array[start : start + step].astype(np.float32, copy=False), path)
    rows, crops, width = array.shape
    return rows, crops, width


def load_features(
    video: Video, modality: str, crop: int = 0, rows: slice | NDArray[np.integer] | None = None
) -> NDArray[np.float32]:
    """Read one crop of one modality as (video.rows, width), or only the `rows` asked for.

    A modality with fewer crops than `crop` repeats those that it has.
    """
    features = video.features[modality]
    crop %= features.crops
    path, within = (features.files[crop], 0) if features.files[1:] else (features.files[0], crop)
    wanted = _source_rows(video, features)[slice(None) if rows is None else rows]
    array = open_features(path)
    expected = (features.crops // len(features.files), features.width)
    if len(array) not in range(features.rows, features.rows + 2) or array.shape[1:] != expected:
        raise InputError(f"{path} has changed since it was indexed. Run `msbt index` again.")
    step = _block_rows(array)
    if len(array) <= step:
        out = array[wanted, within].astype(np.float32, copy=False)
    else:
        out = np.empty((len(wanted), features.width), dtype=np.float32)
        for start in range(0, len(wanted), step):
            out[start : start + step] = open_features(path)[wanted[start : start + step], within]
    _check_finite(out, path)
    return out


def _source_rows(video: Video, features: Features) -> NDArray[np.intp]:
    """For each aligned row, the file's row that holds its middle."""
    rows = video.rows
    if features.stride == video.stride and (features.stride or features.rows == rows):
        return np.arange(rows)
    borders = row_edges(video)
    return rows_at((borders[:-1] + borders[1:]) / 2, features.rows, video.frames, features.stride)


def crop_count(video: Video, modalities: Iterable[str]) -> int:
    """Return how many crops a video has in these modalities. Those it has no file for count 1."""
    return max((video.features[m].crops for m in modalities if m in video.features), default=1)


def feature_widths(videos: Sequence[Video], modalities: Iterable[str]) -> dict[str, int]:
    """Return each modality's width, having checked that all videos have it, made the same way."""
    widths = {}
    for modality in modalities:
        if lacking := [video.name for video in videos if modality not in video.features]:
            present = {name for video in videos for name in video.features} - {modality}
            nowhere = present and len(lacking) == len(videos)
            advice = suggest(modality, present) if nowhere else "Give them to `msbt index`."
            raise InputError(f"The index has no {modality} features for {some(lacking)}. {advice}")
        first = videos[0].features[modality]
        for video in videos:
            this = video.features[modality]
            if (this.width, this.extractor) != (first.width, first.extractor):
                raise InputError(
                    f"The {modality} features are of two kinds: {_kind(first)}, and {_kind(this)}. "
                    "Make them all with one extractor."
                )
        widths[modality] = first.width
    return widths


def _kind(features: Features) -> str:
    maker = f" from {features.extractor}" if features.extractor else ""
    return f"{features.files[0]} is {features.width:,} wide{maker}"
