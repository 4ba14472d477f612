"""Writes that leave either the old content or the whole new one, never a part."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def naming(path: str | Path) -> Iterator[None]:
    """Let a failed write name the file that the user asked for, and not its draft or nothing."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or ".partial" in str(error.filename)):
            # A new error, because the filename of PyAV's cannot be set.
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a draft path, for a library that opens files itself; it becomes `path` on success."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with naming(path):
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_file(path: str | Path | None) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` on success. None or `-` is standard output."""
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif Path(path).is_char_device() or Path(path).is_fifo():
        # Renaming over /dev/null or a named pipe would destroy it.
        with open(path, "wb") as file:
            yield file
    else:
        with atomic_path(path) as draft, draft.open("wb") as file:
            yield file
