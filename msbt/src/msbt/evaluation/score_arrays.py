"""Scores as arrays: a `.npy` file, an `.npz` file or a folder of them. Nothing is unpickled."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._common.bad_rows import BadRows
from .._common.errors import InputError, some
from .._common.names import match_names, video_key
from .._common.progress import note
from ..data import Video
from ..data.features import open_array
from ..data.layouts import files_under

SUFFIXES = (".npy", ".npz")
_UNNAMED = ("arr_0", "scores", "score")  # such an array is the video's that its file is named for

Named = tuple[str, str, NDArray, float | None]  # its place, its video, the scores and their stride


def holds_arrays(path: str | Path) -> bool:
    """Say whether a path is for `named_arrays`."""
    return Path(path).is_dir() or Path(path).suffix.lower() in SUFFIXES


def named_arrays(
    path: Path, videos: Sequence[Video], order: Sequence[str] | None, bad: BadRows
) -> Iterator[Named]:
    """Yield each video's scores. One array that names no video is cut in the `order` of keys."""
    if path.is_dir():
        for file in _array_files(path):
            with bad:
                yield from _arrays(file, file.relative_to(path))
        return
    found = list(_arrays(path, Path(path.name)))
    keys = [video_key(name) for _, name, _, _ in found]
    if len(found) == 1 and not match_names((video.name for video in videos), keys):
        found = list(_cut(path, found[0][2], videos, order))
    yield from found


def _array_files(folder: Path) -> list[Path]:
    files = files_under(folder)
    others = [file for file in files if file.suffix.lower() not in SUFFIXES]
    if len(others) == len(files):
        raise InputError(
            f"{folder} is neither a run, which has a run.json, nor a folder of .npy or .npz "
            f"scores. It holds {some(file.name for file in files) or 'nothing'}. Name a run, or "
            "the file of scores itself."
        )
    if others:
        note(f"{len(others):,} files are not .npy or .npz, and are left out: {some(others)}")
    return [file for file in files if file.suffix.lower() in SUFFIXES]


def _arrays(file: Path, name: Path) -> Iterator[Named]:
    own = str(name.with_suffix(".npy"))
    if file.suffix.lower() == ".npy":
        yield str(file), own, np.array(open_array(file)), None
        return
    arrays = _read_archive(file)
    main = next((key for key in _UNNAMED if key in arrays), None)
    if main is None or "arr_1" in arrays:
        yield from ((f"{file}, array {key}", key, array, None) for key, array in arrays.items())
        return
    if others := sorted(arrays.keys() - {main}):
        note(f"{file}: read the array {main}, and left out {some(others)}.")
    yield str(file), own, arrays[main], None


def _read_archive(file: Path) -> dict[str, NDArray]:
    with file.open("rb") as stream:
        try:
            with np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
                return {key: np.asarray(array) for key, array in archive.items()}
        except MemoryError:
            raise
        except Exception as error:  # zipfile, zlib and numpy's parser each fail in their own ways
            raise InputError(
                f"{file} is cut off, pickled or not an .npz file ({str(error)[:100]}). Save it "
                "with numpy.savez, as a plain array of numbers for each video."
            ) from None


def _cut(
    path: Path, scores: NDArray, videos: Sequence[Video], order: Sequence[str] | None
) -> Iterator[Named]:
    """Share out the scores of all videos, which follow one another by frame or by snippet."""
    if videos[1:]:
        if order is None:
            raise InputError(
                f"{path} is one array, named for none of the {len(videos):,} videos. If it holds "
                "the scores of them all, give their order with --only LIST. Otherwise save a file "
                "<video>.npy for each, in one folder."
            )
        keys = match_names((video.name for video in videos), order)
        rank = {key: n for n, key in enumerate(order)}
        videos = sorted(videos, key=lambda video: rank[keys[video.name]])
    scores = np.atleast_1d(scores.squeeze())
    frames, rows = [v.frames for v in videos], [v.rows for v in videos]
    whole = [round(v.rows * v.stride) if v.stride else v.frames for v in videos]
    for counts in (frames, whole, rows):
        if scores.ndim == 1 and len(scores) == sum(counts):
            for video, part in zip(videos, np.split(scores, np.cumsum(counts)[:-1]), strict=True):
                yield str(path), video.name, part, video.stride if counts is rows else 1
            return
    raise InputError(
        f"{path} is named for no video, and its shape {scores.shape} fits neither the "
        f"{sum(frames):,} frames nor the {sum(rows):,} snippets of {some(v.name for v in videos)}. "
        "Save a file <video>.npy for each video, in one folder."
    )
