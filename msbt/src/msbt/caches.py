"""Where slow answers of models are kept between commands."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ._common.errors import InputError


@contextmanager
def open_cache(folder: str | Path | None, name: str) -> Iterator[sqlite3.Connection]:
    """Open the database of this name in `folder`, or else in the user's cache."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path(folder or home / "msbt") / f"{name}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            yield database
    except sqlite3.Error as error:
        raise InputError(
            f"{path}: {error}. Free some space, delete it, or name another --cache."
        ) from None
