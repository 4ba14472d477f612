"""Unfinished training on disk, under a name made from all that decides its result."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from .._common.progress import note
from .._common.writes import atomic_file

FORMAT = 2

_CHECKPOINT = r"(text|detector)-[0-9a-f]{20}\.safetensors"
_LEFTOVER = rf"{_CHECKPOINT}\.lock|\.{_CHECKPOINT}\.[0-9a-f]{{8}}\.partial"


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
            f"{part}/{name}": tensor.cpu().contiguous()
            for part, tensors in self.tensors.items()
            for name, tensor in tensors.items()
        }
        write_tensors(path, flat, facts)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint. If there is none, or it is damaged, training starts from step 0."""
        flat, facts = read_tensors(path) or ({}, {})
        tensors: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in flat.items():
            part, name = key.split("/", 1)
            tensors[part][name] = tensor
        return cls(**facts, tensors=dict(tensors))


def write_tensors(path: Path, tensors: dict[str, Tensor], facts: Any = None) -> None:
    """Store tensors and a JSON value, with a digest of both."""
    text = json.dumps(facts)
    with atomic_file(path) as file:
        file.write(save(tensors, {"facts": text, "digest": _digest(tensors, text)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Any] | None:
    """What `write_tensors` stored. None if there is no such file, or if it is damaged."""
    if not path.exists():
        return None
    with suppress(SafetensorError), safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
        stated = file.metadata() or {}
        if stated.get("digest") == _digest(tensors, stated.get("facts", "")):
            return tensors, json.loads(stated["facts"])
    note(f"{path} is damaged, so that part of the work is done again.")
    return None


def _digest(tensors: Mapping[str, Tensor], facts: str) -> str:
    found = hashlib.sha256(facts.encode())
    for name, tensor in sorted(tensors.items()):
        found.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        if tensor.numel():
            found.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return found.hexdigest()


def fingerprint(*facts: Any) -> str:
    """A short name for JSON values, which changes whenever they do."""
    return hashlib.sha256(json.dumps([FORMAT, *facts], default=str).encode()).hexdigest()[:20]


def stamps(*files: Path) -> list[tuple[str, int, int]]:
    """What tells, without reading them, that files are unchanged."""
    return [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]


@contextmanager
def unfinished(out: Path, *, leads: bool) -> Iterator[Path]:
    """Yield `<out>.unfinished`, which stays only if it holds work to resume or a user's files.

    The leader must hold the lock of `out`.
    """
    folder = out.with_name(f"{out.name}.unfinished")
    folder.mkdir(parents=True, exist_ok=True)
    ours = _LEFTOVER
    try:
        yield folder
        ours += f"|{_CHECKPOINT}"
    finally:
        if leads:
            for file in folder.glob("*"):
                if re.fullmatch(ours, file.name):
                    file.unlink()
            with suppress(OSError):
                folder.rmdir()
