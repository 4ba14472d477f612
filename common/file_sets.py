"""Files that change together in a folder, which may hold a user's files too.

`.<kind>.files.json` lists them with their digests, so that an edited file is no longer ours. A new
set is drafted in `.<kind>.partial`, and counts once that is renamed `.<kind>.ready`. Then the old
files all go before any new one comes, and whoever next claims the folder ends a swap that a kill
cut short. Callers hold the folder's lock.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .writes import atomic_file

FORMAT = 1


def digest(path: str | Path) -> str:
    """A name for a file's content."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_in(folder: Path) -> list[str]:
    """The files at any depth, relative to the folder."""
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if not p.is_dir())


def lies_in(folder: Path, path: Path) -> bool:
    """Whether `path` is a file that is reached from `folder` without a link or a `..`."""
    if not path.is_file() or not path.is_relative_to(folder):
        return False
    return path.resolve() == folder.resolve() / path.relative_to(folder)


def unchanged(folder: Path, kind: str) -> set[Path] | None:
    """The listed files that are as they were written. None if there is no list to read."""
    if (listed := _read_list(folder, kind)) is None:
        return None
    files = {folder / name: stated for name, stated in listed.items()}
    return {p for p, stated in files.items() if lies_in(folder, p) and digest(p) == stated}


@contextmanager
def drafting(folder: Path, kind: str) -> Iterator[Path]:
    """Yield the empty draft, which is removed unless `swap` takes it."""
    draft = folder / f".{kind}.partial"
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir()
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def swap(folder: Path, kind: str, old: Iterable[Path]) -> None:
    """Put the draft's files in the place of the `old` ones."""
    draft = folder / f".{kind}.partial"
    names = files_in(draft)
    for name in names:
        with (draft / name).open("r+b") as file:
            os.fsync(file.fileno())
    _write_list(draft, kind, names)
    if _read_list(folder, kind) is None and (old := list(old)):
        _write_list(folder, kind, sorted(path.relative_to(folder).as_posix() for path in old))
    try:
        draft.rename(folder / f".{kind}.ready")
        settle(folder, kind)
    except KeyboardInterrupt:
        settle(folder, kind)
        raise


def settle(folder: Path, kind: str) -> None:
    """End a swap that has begun, if there is one. Each step may be repeated."""
    ready = folder / f".{kind}.ready"
    if not ready.is_dir():
        return
    if _list(ready, kind).exists():
        for path in unchanged(folder, kind) or ():
            path.unlink()
            for parent in path.relative_to(folder).parents[:-1]:
                with suppress(OSError):  # it holds something still
                    (folder / parent).rmdir()
        _list(ready, kind).replace(_list(folder, kind))
    for name in files_in(ready):
        if not os.path.lexists(folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (ready / name).rename(folder / name)
    shutil.rmtree(ready)


def _list(folder: Path, kind: str) -> Path:
    return folder / f".{kind}.files.json"


def _read_list(folder: Path, kind: str) -> dict[str, str] | None:
    try:
        return dict(json.loads(_list(folder, kind).read_bytes())["files"])
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None


def _write_list(folder: Path, kind: str, names: list[str]) -> None:
    content = {"format": FORMAT, "files": {name: digest(folder / name) for name in names}}
    with atomic_file(_list(folder, kind)) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")
