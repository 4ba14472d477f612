"""The model's answers on disk, one row a batch, committed as each arrives."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .._common.errors import InputError

FORMAT_VERSION = 1


class Cache:
    """A folder of SQLite files. A process writes to one and reads them all.

    Each shard of a job array has a file of its own, because locks fail on network drives.
    """

    def __init__(self, folder: Path, name: str = "answers") -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        own = folder / f"{name}.sqlite"
        others = sorted(set(folder.glob("answers*.sqlite")) - {own}) if name == "answers" else []
        with self._explained():
            self._databases = [self._open(path) for path in (own, *others)]

    def _open(self, path: Path) -> sqlite3.Connection:
        database = sqlite3.connect(path, timeout=120, isolation_level=None)
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise InputError(f"{path} is from a later msta. Upgrade, or choose another --cache.")
        if not version:
            database.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, json TEXT)")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        return database

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(
                f"The cache in {self._folder} failed: {error}. Free some space or choose another "
                "--cache, then run the command again; it resumes from the answers that are saved."
            ) from None

    def get(self, key: str) -> Any:
        """Return the stored answer, or None."""
        with self._explained():
            for database in self._databases:
                rows = database.execute("SELECT json FROM answers WHERE key = ?", (key,)).fetchall()
                if rows:
                    return json.loads(rows[0][0])
        return None

    def put(self, key: str, answer: Any) -> Any:
        """Store an answer and return it as `get` would: the first one stored, if two runs race."""
        with self._explained():
            row = (key, json.dumps(answer))
            self._databases[0].execute("INSERT OR IGNORE INTO answers VALUES (?, ?)", row)
        return self.get(key)

    def model_digest(self, files: list[Path]) -> str:
        """Return a model's SHA-256, reading its gigabytes again only if they have been touched."""
        digests = "".join(map(self._file_digest, files))
        return digests if len(files) == 1 else hashlib.sha256(digests.encode()).hexdigest()

    def _file_digest(self, path: Path) -> str:
        status = path.stat()
        key = f"file {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if (digest := self.get(key)) is None:
            with path.open("rb") as file:
                digest = self.put(key, hashlib.file_digest(file, "sha256").hexdigest())
        return str(digest)

    def close(self) -> None:
        """Close the files."""
        for database in self._databases:
            database.close()
