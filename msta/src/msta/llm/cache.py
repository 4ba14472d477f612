"""The model's answers on disk, one row a batch, committed as each arrives."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from .._common.errors import InputError
from ..settings import MachineSettings
from .files import cache_home

FORMAT_VERSION = 1
_TABLE = "answers (key TEXT PRIMARY KEY, json TEXT)"
_OF_A_SHARD = re.compile(r"answers-\d+-of-\d+\.sqlite")
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class Cache:
    """A folder of SQLite files. A process writes to one and reads them all.

    Each shard of a job array has a file of its own, because locks fail on network drives.
    """

    def __init__(self, folder: Path, name: str = "answers") -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._own = folder / f"{name}.sqlite"
        paths = [self._own]
        if name == "answers":
            paths += sorted(path for path in folder.iterdir() if _OF_A_SHARD.fullmatch(path.name))
        with ExitStack() as opened:
            self._databases = {path: opened.enter_context(closing(_open(path))) for path in paths}
            self._opened = opened.pop_all()

    def get(self, key: str, valid: Callable[[Any], bool] = lambda _: True) -> Any:
        """Return the stored answer, or None. One that is not `valid` is an error."""
        for path, database in self._databases.items():
            with _explained(path):
                rows = database.execute("SELECT json FROM answers WHERE key = ?", (key,)).fetchall()
            if rows:
                try:
                    answer = json.loads(rows[0][0])
                except (ValueError, TypeError):
                    answer = None
                if answer is None or not valid(answer):
                    raise _unusable(path, "an answer in it is not one that a model gives")
                return answer
        return None

    def put(self, key: str, answer: Any) -> Any:
        """Store an answer and return it as `get` would: the first one stored, if two runs race."""
        with _explained(self._own):
            row = (key, json.dumps(answer))
            self._databases[self._own].execute("INSERT OR IGNORE INTO answers VALUES (?, ?)", row)
        return self.get(key)

    def model_digest(self, files: list[Path]) -> str:
        """Return a model's SHA-256, reading its gigabytes again only if they have been touched."""
        digests = "".join(map(self._file_digest, files))
        return digests if len(files) == 1 else hashlib.sha256(digests.encode()).hexdigest()

    def _file_digest(self, path: Path) -> str:
        status = path.stat()
        key = f"file {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if (digest := self.get(key, _is_digest)) is None:
            with path.open("rb") as file:
                digest = self.put(key, hashlib.file_digest(file, "sha256").hexdigest())
        return str(digest)

    def close(self) -> None:
        """Close the files."""
        self._opened.close()


def open_cache(folder: str | Path | None, settings: MachineSettings) -> Cache:
    """Open the user's cache, or the default one, as the shard that `settings` name."""
    name = "answers-{}-of-{}".format(*settings.part()) if settings.shard else "answers"
    return Cache(Path(folder).expanduser() if folder else cache_home() / "answers", name)


def _is_digest(value: Any) -> bool:
    return bool(re.fullmatch("[0-9a-f]{64}", str(value)))


def _open(path: Path) -> sqlite3.Connection:
    with _explained(path), ExitStack() as on_failure:
        database = sqlite3.connect(path, timeout=120, isolation_level=None)
        database.text_factory = bytes  # so that broken UTF-8 shows as a damaged answer
        on_failure.callback(database.close)
        version = database.execute("PRAGMA user_version").fetchone()[0]
        schema = database.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
        if version > FORMAT_VERSION:
            raise InputError(f"{path} is from a later msta. Upgrade, or choose another --cache.")
        if schema and schema != [(f"CREATE TABLE {_TABLE}".encode(),)]:
            raise _unusable(path, "it holds other tables")
        if not version:
            database.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        on_failure.pop_all()
    return database


def _unusable(path: Path, cause: object) -> InputError:
    return InputError(
        f"{path} is damaged, or is not msta's cache ({cause}). Move it away, or choose another "
        "--cache."
    )


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(_DAMAGE):
            raise _unusable(path, error) from None
        raise InputError(
            f"The cache {path} failed: {error}. Free some space or choose another --cache, then "
            "run the command again; it resumes from the answers that are saved."
        ) from None
