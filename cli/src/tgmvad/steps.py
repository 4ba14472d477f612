"""Which steps are done: a digest of what each was given, kept in `steps.json`."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ._common.errors import InputError
from ._common.progress import note
from ._common.writes import atomic_file

FORMAT = 1
STATE = "steps.json"
_READ_WHOLE = 1 << 28  # bytes; a larger file, like one in a folder, goes by its size and time


class Steps:
    """Runs steps in one folder, and skips one whose inputs and settings are as they were."""

    def __init__(self, folder: Path, outputs: Iterable[Path]) -> None:
        self._file = folder / STATE
        self.ran: list[str] = []
        self._done: dict[str, str] = {}
        if self._file.exists():
            try:
                state = json.loads(self._file.read_bytes())
                self._done = dict(state["steps"]) if state["format"] == FORMAT else {}
            except (ValueError, KeyError, TypeError):
                note(f"{self._file} is damaged, so every step runs again.")
        elif taken := [str(path) for path in outputs if path.exists()]:
            raise InputError(
                f"`tgmvad run` did not make {', '.join(taken)}, and will not replace it. "
                "Set `out` to another folder."
            )
        self._save()

    def run(
        self, name: str, work: Callable[[], object], output: Path, inputs: Iterable[Any], given: Any
    ) -> None:
        """Call `work`, which writes `output`, unless it was done with these inputs and settings.

        Any of `inputs` that is the path of a file or folder counts by its content.
        """
        facts = [version("tgmvad"), given, [list(_stamps(path)) for path in inputs]]
        key = hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()
        if self._done.get(name) == key and output.exists():
            note(f"== {name}: unchanged, skipped")
            return
        note(f"== {name}")
        # Forgotten first, so that a kill cannot leave a new output under the old key.
        self._done.pop(name, None)
        self._save()
        work()
        self._done[name] = key
        self._save()
        self.ran.append(name)

    def _save(self) -> None:
        with atomic_file(self._file) as file:
            file.write(json.dumps({"format": FORMAT, "steps": self._done}, indent=2).encode())


def _stamps(value: Any) -> Iterator[Any]:
    if not isinstance(value, str | Path) or not value:
        return
    path = os.path.expanduser(value)
    if os.path.isfile(path) and os.path.getsize(path) <= _READ_WHOLE:
        with open(path, "rb") as file:
            yield hashlib.file_digest(file, "sha256").hexdigest()
    elif os.path.isfile(path):
        yield os.path.getsize(path), os.stat(path).st_mtime_ns
    elif os.path.isdir(path):
        visited = set()
        for parent, folders, names in os.walk(path, followlinks=True):
            fresh = os.path.realpath(parent) not in visited and STATE not in names
            visited.add(os.path.realpath(parent))
            folders[:] = sorted(f for f in folders if fresh and not f.startswith("."))
            for name in sorted(names) if fresh else ():
                if not name.startswith(".") and os.path.exists(at := os.path.join(parent, name)):
                    facts = os.stat(at)
                    yield at[len(path) :], facts.st_size, facts.st_mtime_ns
