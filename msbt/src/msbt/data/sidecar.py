"""`<video>.json`, which `msbt extract` leaves beside `<video>.npy` for `msbt index`."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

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
        )
        source = content.get("source") and os.path.normpath(
            path.parent.resolve() / content["source"]
        )
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is damaged. Delete it and run `msbt extract` again.") from None
    return replace(sidecar, source=Path(source)) if source else sidecar
