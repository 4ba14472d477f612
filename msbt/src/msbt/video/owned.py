"""Telling what `extract` and `caption` wrote from other people's files. It needs no video extra."""

import json
import math
from pathlib import Path

import numpy as np

from .._common.errors import InputError
from ..data.sidecar import Sidecar, read_sidecar
from .settings import STORED

_SIDECAR_START = b'{\n  "format": 1,\n  "frames": '
_CAPTION_KEYS = {"video", "start", "end", "duration", "text", "captioner"}


def own_features(folder: Path) -> list[Path]:
    """Every `.npy` and sidecar that `extract` made in a folder of features."""
    files = (path for modality in STORED for path in sorted((folder / modality).rglob("*")))
    return [path for path in files if path.suffix in (".npy", ".json") and is_own_feature(path)]


def is_own_feature(path: Path) -> bool:
    """Whether `extract` made this `.npy` or sidecar, even if the rows have been damaged since."""
    sidecar = own_sidecar(path)
    if sidecar is None:
        return _was_a_sidecar(path.with_suffix(".json"))
    if path.suffix == ".json":
        return True
    try:
        rows = np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return True
    # Damage does not give an array another shape. Somebody has put theirs beside our sidecar.
    shape = tuple(getattr(rows, "shape", ()))
    if sidecar.shape:
        return shape == sidecar.shape and rows.dtype == "<f4"
    return shape[:1] == (math.ceil(sidecar.frames / sidecar.stride),) and rows.dtype == "<f4"


def _was_a_sidecar(path: Path) -> bool:
    """A damaged sidecar is known by how it begins."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SIDECAR_START)) == _SIDECAR_START


def own_sidecar(path: Path) -> Sidecar | None:
    """The sidecar of a feature file; None if it has none that can be read."""
    try:
        return read_sidecar(path)
    except InputError:
        return None


def is_own_captions(path: Path) -> bool:
    """Whether every line of a file is one that `caption` writes."""
    try:
        with path.open("rb") as lines:
            records = (json.loads(line) for line in lines if line.strip())
            return all(isinstance(r, dict) and r.keys() == _CAPTION_KEYS for r in records)
    except ValueError:
        return False
