"""Digests that change whenever a step's files, settings or code do."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from ._common.file_sets import digest

_READ_WHOLE = 1 << 28  # bytes; a larger file or folder goes by its sizes and times


def fingerprint(facts: Any) -> str:
    """A name for JSON values."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()


def stamp(path: str | Path, apart_from: Collection[Path] = ()) -> str | None:
    """A name for a file, or for a folder's visible files. None if there are none.

    `apart_from` are resolved paths that do not count where they lie within the folder.
    """
    top = Path(os.path.expanduser(path))
    return stamp_files(top, [top] if os.path.isfile(top) else list(_files(top, apart_from)))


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
    files = [file for file in _files(Path(folder)) if "__pycache__" not in file.parts]
    return stamp_files(Path(folder), files)


def _files(top: Path, apart_from: Collection[Path] = ()) -> Iterator[Path]:
    visited = set()
    for parent, folders, names in os.walk(top, followlinks=True):
        real = Path(parent).resolve()
        if real in visited:  # by a link
            folders.clear()
            continue
        visited.add(real)
        counted = {n for n in folders + names if n[0] != "." and real / n not in apart_from}
        folders[:] = sorted(counted.intersection(folders))
        yield from filter(Path.is_file, (Path(parent, n) for n in counted.intersection(names)))
