"""`<video>.json`, which `msbt extract` leaves beside `<video>.npy` for `msbt index`."""

import hashlib
import json
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._common.errors import InputError
from .._common.text_files import parse_json, read_text
from .._common.writes import atomic_file

FORMAT = 1


@dataclass(frozen=True)
class Sidecar:
    """What a feature file's numbers do not say."""

    frames: int
    fps: float
    stride: float
    extractor: dict[str, Any]  # equal for features that one run can use together
    source: Path | None = None  # the video file or folder of frames
    stamp: Any = None  # any JSON, by which `extract` knows that the source is unchanged
    shape: tuple[int, ...] = ()  # of the rows; older sidecars lack this and the digest
    digest: str | None = None  # of the rows' bytes


def write_sidecar(feature_file: Path, sidecar: Sidecar) -> None:
    """Write the sidecar of a feature file. The source is stored relative to it."""
    source = sidecar.source and sidecar.source.resolve()
    folder = feature_file.parent.resolve()
    if source and source.drive == folder.drive:
        source = Path(os.path.relpath(source, folder))
    content = {"format": FORMAT, **vars(sidecar), "source": source and source.as_posix()}
    with atomic_file(feature_file.with_suffix(".json")) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


def read_sidecar(feature_file: Path) -> Sidecar | None:
    """Read the sidecar of a feature file; None if it has none."""
    path = feature_file.with_suffix(".json")
    if not path.is_file():
        return None
    content = parse_json(read_text(path), path)
    if not isinstance(content, dict) or not {"format", "extractor"} <= content.keys():
        return None  # some other program's file
    if content["format"] != FORMAT:
        raise InputError(f"{path} has format {content['format']}. Upgrade msbt to read it.")
    try:
        sidecar = Sidecar(
            int(content["frames"]),
            float(content["fps"]),
            float(content["stride"]),
            dict(content["extractor"]),
            stamp=content.get("stamp"),
            shape=tuple(map(int, content.get("shape") or ())),
            digest=content.get("digest"),
        )
        source = content.get("source") and os.path.normpath(
            path.parent.resolve() / content["source"]
        )
    except (KeyError, TypeError, ValueError, OverflowError):
        raise _damaged(path) from None
    if not all(0 < number < math.inf for number in (sidecar.frames, sidecar.fps, sidecar.stride)):
        raise _damaged(path)
    return replace(sidecar, source=Path(source)) if source else sidecar


def rows_intact(feature_file: Path, sidecar: Sidecar) -> bool:
    """Whether a feature file holds the very rows that its sidecar was written for."""
    try:
        rows = np.load(feature_file, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return False
    if sidecar.digest is None:
        return True
    if not isinstance(rows, np.ndarray) or (rows.shape, rows.dtype) != (sidecar.shape, "<f4"):
        return False
    return hashlib.sha256(np.ascontiguousarray(rows).data).hexdigest() == sidecar.digest


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged. Delete it and its .npy, and run `msbt extract` again.")
