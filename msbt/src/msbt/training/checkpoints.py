"""Unfinished training on disk, under a name made from all that decides its result."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from .._common.errors import InputError
from .._common.progress import note
from .._common.writes import atomic_file

FORMAT = 1


@dataclass
class Checkpoint:
    """Training after `step` steps. Random numbers follow from the step, so none are kept."""

    step: int = 0
    loss_sum: float = 0.0  # in the epoch under way
    curve: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    tensors: dict[str, dict[str, Tensor]] = field(default_factory=dict)  # weights, best, optimizer

    def write(self, path: Path) -> None:
        facts = {name: value for name, value in vars(self).items() if name != "tensors"}
        flat = {
            f"{part}/{name}": tensor.contiguous()
            for part, tensors in self.tensors.items()
            for name, tensor in tensors.items()
        }
        with atomic_file(path) as file:
            file.write(save(flat, {"facts": json.dumps(facts)}))

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint. If there is none, or it is damaged, training starts from step 0."""
        if not path.exists():
            return cls()
        try:
            with safe_open(path, "pt") as file:
                tensors: dict[str, dict[str, Tensor]] = defaultdict(dict)
                for key in list(file.keys()):
                    part, name = key.split("/", 1)
                    tensors[part][name] = file.get_tensor(key).clone()
                return cls(**json.loads(file.metadata()["facts"]), tensors=dict(tensors))
        except (SafetensorError, KeyError, TypeError, ValueError):
            note(f"{path} is damaged, so that part of training starts again.")
            return cls()


def fingerprint(*facts: Any) -> str:
    """A short name for JSON values, which changes whenever they do."""
    return hashlib.sha256(json.dumps([FORMAT, *facts], default=str).encode()).hexdigest()[:20]


def digest(path: str | Path | None) -> str | None:
    """A name for a file's content."""
    if path is None:
        return None
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamps(*files: Path) -> list[tuple[str, int, int]]:
    """What tells, without reading them, that files are unchanged."""
    return [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]


@contextmanager
def unfinished(out: Path, *, leads: bool) -> Iterator[Path]:
    """Yield `<out>.unfinished`, for one `fit` alone. It stays only if there is work to resume."""
    folder = out.with_name(f"{out.name}.unfinished")
    folder.mkdir(parents=True, exist_ok=True)
    if not leads:
        yield folder
        return
    lock = FileLock(folder / "fit.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another fit is writing {out}. Wait, or choose another --out.") from None
    ours = ["fit.lock", "*.safetensors.lock", ".*.partial"]
    try:
        yield folder
        ours += ["text-*.safetensors", "detector-*.safetensors"]
    finally:
        lock.release()
        for file in [file for pattern in ours for file in folder.glob(pattern)]:
            file.unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()
