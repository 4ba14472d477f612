"""Digests that change whenever a step's files, settings or code do."""

import hashlib
import json
import os
from collections.abc import Collection
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from ._common.file_sets import digest
from ._common.folders import visible_files

_READ_WHOLE = 1 << 28  # bytes; a larger file or folder goes by its sizes and times


def fingerprint(facts: Any) -> str:
    """A name for JSON values."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()


def stamp(path: str | Path, apart_from: Collection[Path] = ()) -> str | None:
    """A name for a file, or for a folder's `visible_files`. None if there are none."""
    top = Path(os.path.expanduser(path))
    files = filter(os.path.isfile, [top, *visible_files(top, apart_from, strict=False)])
    return stamp_files(top, list(files))


def stamp_files(top: Path, files: Collection[Path]) -> str | None:
    """A name for these files of the folder `top`."""
    facts = {file: file.stat() for file in files}
    small = sum(own.st_size for own in facts.values()) <= _READ_WHOLE
    stamps = {
        file.relative_to(top).as_posix(): digest(file) if small else [own.st_size, own.st_mtime_ns]
        for file, own in facts.items()
    }
    return fingerprint(stamps) if stamps else None


@cache
def method(package: str) -> str | None:
    """A name for a package's code and prompts, as this process loaded them."""
    (folder,) = import_module(package).__path__
    files = [file for file in visible_files(Path(folder)) if "__pycache__" not in file.parts]
    return stamp_files(Path(folder), files)
