"""The training loop of both the text encoder and the detector."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor, nn

from .._common.errors import InputError
from .._common.progress import note, progress
from .checkpoints import Checkpoint
from .workers import Workers

SAVE_EVERY_SECONDS = 30.0
WARM_UP = 0.1  # share of the steps
MOST_NOTES = 12


@dataclass(frozen=True)
class Lesson:
    """What to train, on what, and for how long."""

    name: str
    model: nn.Module
    optimizer: torch.optim.Optimizer
    loss: Callable[[list[int]], Tensor]  # of a batch of this process's samples
    pools: Sequence[Sequence[int]]  # of such samples; a batch takes equally from each
    batch: int  # over all processes
    steps_an_epoch: int
    epochs: int
    schedule: str
    seed: int
    validate: Callable[[], dict[str, float]] | None = None  # gives a loss, and an AUC if it can
    validation_videos: int = 0


def train(lesson: Lesson, workers: Workers, path: Path) -> Checkpoint:
    """Train from wherever the checkpoint at `path` stopped, and end with the best epoch's weights.

    That is the last epoch whose validation AUC is within a standard error of the highest so far.
    Taking the highest itself would, on few videos, often pick an early epoch that was lucky.
    """
    # Runs that share a cache wait for the first, and then find its work done.
    with FileLock(f"{path}.lock") if workers.leads else nullcontext():
        return _train(lesson, workers, path)


def _train(lesson: Lesson, workers: Workers, path: Path) -> Checkpoint:
    model, optimizer = lesson.model, lesson.optimizer
    total = lesson.epochs * lesson.steps_an_epoch
    state: Checkpoint = workers.from_leader(Checkpoint.read(path) if workers.leads else None)
    if state.step:
        _restore(state, lesson)
        if workers.leads:
            note(f"Resuming the {lesson.name} after step {state.step:,} of {total:,}.")
    rates = [group["lr"] for group in optimizer.param_groups]
    saved, batches = time.monotonic(), None
    title = f"Training the {lesson.name}"
    with progress(title, total - state.step) if workers.leads else nullcontext(int) as advance:
        while state.step < total:
            epoch, place = divmod(state.step, lesson.steps_an_epoch)
            if batches is None or place == 0:
                batches = _batches(lesson, epoch, workers)
                model.train()
            factor = _linear(state.step, total) if lesson.schedule == "linear" else 1.0
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * factor
            _seed(workers.device, lesson.seed, state.step, workers.rank)
            state.loss_sum += _step(lesson, batches[place].tolist(), workers, state.step)
            state.step += 1
            advance(1)
            if place + 1 == lesson.steps_an_epoch:
                _end_epoch(state, lesson, epoch + 1, speak=workers.leads)
            if state.step == total:
                if "best" in state.tensors:
                    model.load_state_dict(state.tensors["best"])
                state.tensors = {}
            if workers.leads and (
                state.step == total or time.monotonic() - saved > SAVE_EVERY_SECONDS
            ):
                _save(state, lesson, path, finished=state.step == total)
                saved = time.monotonic()
    optimizer.zero_grad()
    model.eval()
    state.tensors = {}
    return state


def _step(lesson: Lesson, batch: list[int], workers: Workers, step: int) -> float:
    lesson.optimizer.zero_grad()
    loss = lesson.loss(batch)
    loss.backward()
    value = workers.average(loss.detach(), lesson.model.parameters()).item()
    _check_finite(value, lesson, step + 1)
    lesson.optimizer.step()
    return value


def _check_finite(loss: float, lesson: Lesson, step: int) -> None:
    if not math.isfinite(loss):
        raise InputError(
            f"The {lesson.name}'s loss is {loss} at step {step:,}, so training stopped. "
            "Lower its learning rate, or give --precision full."
        )


def _batches(lesson: Lesson, epoch: int, workers: Workers) -> np.ndarray:
    """One epoch, (steps, size). A pool that runs out begins again, so every batch is full."""
    generator = np.random.default_rng([lesson.seed, epoch, workers.rank])
    size = math.ceil(lesson.batch / workers.count / len(lesson.pools))
    size = min(size, max(map(len, lesson.pools)))
    shape = (lesson.steps_an_epoch, size)
    return np.hstack([np.resize(generator.permutation(pool), shape) for pool in lesson.pools])


def _seed(device: torch.device, *numbers: int) -> None:
    seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":  # `torch.cuda.manual_seed` would seed the current GPU, not this one
        torch.cuda.default_generators[device.index].manual_seed(seed)
    elif device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


def _linear(step: int, total: int) -> float:
    return min((step + 1) / max(WARM_UP * total, 1), (total - step) / ((1 - WARM_UP) * total), 1)


def _end_epoch(state: Checkpoint, lesson: Lesson, epoch: int, *, speak: bool) -> None:
    figures = {"loss": state.loss_sum / lesson.steps_an_epoch}
    state.loss_sum = 0.0
    if lesson.validate is not None:
        lesson.model.eval()
        with torch.no_grad():
            figures |= lesson.validate()
        _check_finite(figures["validation_loss"], lesson, state.step)
    state.curve.append({"model": lesson.name, "epoch": epoch, **figures})
    if "validation_auc" not in figures:
        state.best_epoch = epoch
    elif _holds_up(state.curve, lesson.validation_videos):
        state.best_epoch = epoch
        state.tensors["best"] = {k: v.clone() for k, v in lesson.model.state_dict().items()}
    if speak and epoch % math.ceil(lesson.epochs / MOST_NOTES) == 0:
        listed = ", ".join(f"{k.replace('_', ' ')} {value:.4f}" for k, value in figures.items())
        note(f"{lesson.name.capitalize()}, epoch {epoch} of {lesson.epochs}: {listed}")


def _holds_up(curve: Sequence[dict[str, Any]], videos: int) -> bool:
    highest = max(figures["validation_auc"] for figures in curve)
    # A share's standard error, kept above 0 where a few videos happen to rank perfectly.
    error = math.sqrt((highest * (1 - highest) + 0.25 / videos) / videos)
    return curve[-1]["validation_auc"] >= highest - error


def _save(state: Checkpoint, lesson: Lesson, path: Path, *, finished: bool) -> None:
    # Cloned, because safetensors refuses tied weights.
    state.tensors["weights"] = {k: v.clone() for k, v in lesson.model.state_dict().items()}
    if not finished:
        state.tensors["optimizer"] = {
            f"{index}/{name}": value
            for index, own in lesson.optimizer.state_dict()["state"].items()
            for name, value in own.items()
            if isinstance(value, Tensor)
        }
    state.write(path)
    del state.tensors["weights"]


def _restore(state: Checkpoint, lesson: Lesson) -> None:
    lesson.model.load_state_dict(state.tensors.pop("weights"))
    moments: dict[int, dict[str, Tensor]] = {}
    for key, value in state.tensors.pop("optimizer", {}).items():
        index, name = key.split("/")
        moments.setdefault(int(index), {})[name] = value
    lesson.optimizer.load_state_dict(lesson.optimizer.state_dict() | {"state": moments})
