"""Files of ground truth: which kind each is, and those that hold masks or come from MATLAB."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._common.bad_rows import bad_rows
from .._common.errors import InputError, some
from .._common.names import video_key
from .._common.progress import note
from .._common.text_files import place, read_lines
from .features import open_array
from .ground_truth import Truth
from .layouts import files_under
from .span_files import read_spans
from .videos import MAX_FRAMES

_ONE_VIDEO = (".npy", ".mat")  # such a file is named for its video
_RANGE = r"(\d{1,18})\s*:\s*(\d{1,18})"


def read_annotations(path: str | Path, encoding: str = "utf-8") -> dict[str, Truth]:
    """Read spans by video key: from a list, a table, JSON, or `.npy`, `.mat` and `.m` files."""
    path = Path(path)
    if path.is_dir():
        truths = _one_each(files_under(path), path)
    elif path.suffix.lower() in _ONE_VIDEO:
        truths = _one_each([path], path.parent)
    elif path.suffix.lower() == ".m":
        truths = _ucsd(path, encoding)
    else:
        truths = read_spans(path, encoding)
    if not truths:
        raise InputError(f"{path} holds no annotations.")
    return truths


def split_mask(path: str | Path, lengths: Sequence[Mapping[str, int]]) -> dict[str, Truth]:
    """Cut one mask of many videos, such as RTFM's `gt-ucf.npy`, by the first `lengths` that fit."""
    mask = _read_mask(Path(path))
    for frames in lengths:
        ends = np.cumsum(list(frames.values()))
        if len(mask) == ends[-1]:
            parts = np.split(mask, ends[:-1])
            return dict(zip(frames, map(_masked, parts), strict=True))
    raise InputError(
        f"{path} has {len(mask):,} frames, but the features of the videos in --test-list span "
        f"{sum(lengths[0].values()):,}. Use the list and the features that were published with it."
    )


def _one_each(files: list[Path], folder: Path) -> dict[str, Truth]:
    truths: dict[str, Truth] = {}
    sources: dict[str, Path] = {}
    with bad_rows() as bad:
        for file in (file for file in files if file.suffix.lower() in _ONE_VIDEO):
            is_mask = file.suffix.lower() == ".npy"
            key = video_key((file if is_mask else file.with_suffix("")).relative_to(folder))
            with bad:
                if sources.setdefault(key, file) != file:
                    raise InputError(f"{file}: {sources[key]} claims the same video. Keep one.")
                truths[key] = _masked(_read_mask(file)) if is_mask else _mat(file)
    if others := [file for file in files if file.suffix.lower() not in _ONE_VIDEO]:
        if not truths:
            raise InputError(
                f"{folder} holds no .npy or .mat annotations, only {some(others, 3)}. Give each "
                "list or table as a file."
            )
        note(f"{len(others):,} files are not .npy or .mat, and are left out: {some(others)}")
    return truths


def _read_mask(path: Path) -> NDArray:
    array = open_array(path)
    mask = array.ravel() if array.ndim == 2 and 1 in array.shape else array
    if mask.ndim != 1 or not 0 < len(mask) <= MAX_FRAMES or not np.isin(mask, (0, 1)).all():
        raise InputError(
            f"{path} has the shape {array.shape}, and is not a frame mask: one 0 or 1 for each "
            "frame of one video. Of ShanghaiTech's folders, give test_frame_mask."
        )
    return mask


def _masked(mask: NDArray) -> Truth:
    changes = np.flatnonzero(np.diff(mask.astype(np.int8), prepend=0, append=0)).tolist()
    return Truth(list(zip(changes[::2], changes[1::2], strict=True)), frames=len(mask))


def _mat(path: Path) -> Truth:
    """UCF-Crime's `Annotation_file.Anno`, or a file's only variable: spans, or a frame mask."""
    variables = _load_mat(path)
    found: Any = variables
    while isinstance(found, dict) and ("Anno" in found or len(found) == 1):
        found = found.get("Anno", next(iter(found.values())))
    if isinstance(found, np.ndarray) and found.dtype.kind in "fiub":
        if found.ndim == 1 and len(found) > 2 and np.isin(found, (0, 1)).all():
            return _masked(found)
        pairs = found.size == 0 or found.shape[1:] in ((), (2,))
        if pairs and np.isfinite(found).all() and (found == np.trunc(found)).all():
            truth = Truth()
            truth.add_frames([int(end) for end in found.ravel()], 1, str(path))
            return truth
    raise InputError(
        f"{path} holds {some(variables) or 'nothing'}, not one video's spans. Save them as the "
        "variable Anno, with a row of whole frames [START END] for each."
    )


def _load_mat(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    with path.open("rb") as file:
        try:
            variables = loadmat(file, simplify_cells=True)
        except NotImplementedError:
            raise InputError(f"{path} is in MATLAB's format 7.3. Save it with -v7.") from None
        except Exception as error:  # a damaged file fails in many ways inside scipy's parser
            raise InputError(
                f"{path} is cut off or not a MATLAB file ({str(error)[:100]}). Download it again."
            ) from None
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _ucsd(path: Path, encoding: str) -> dict[str, Truth]:
    """`TestVideoFile{end+1}.gt_frame = [61:180];`, a line a video. The file is never run."""
    truths: dict[str, Truth] = {}
    with bad_rows() as bad:
        for number, line in read_lines(path, encoding):
            code, where = line.partition("%")[0], place(path, number)
            if "gt_frame" not in code:
                continue
            truth = truths[f"Test{len(truths) + 1:03}"] = Truth()
            found = re.search(r"\{end *\+ *1\}\.gt_frame\s*=\s*\[([^\]]*)\]", code)
            with bad:
                if not found or re.sub(_RANGE, "", found[1]).strip(" \t,;"):
                    raise InputError(f"{where}: expected `{{end+1}}.gt_frame = [START:END, ...]`.")
                ends = [int(end) for pair in re.findall(_RANGE, found[1]) for end in pair]
                truth.add_frames(ends, 1, where)
    return truths
