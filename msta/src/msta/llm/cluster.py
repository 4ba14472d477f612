"""Run batches on a Ray cluster. The driver plans them and keeps the cache; workers only decode.

The workers are a pool of actors that lasts as long as the stage. Ray ends a GPU task's process
after one call, and Ray Data ends its pool with each dataset, of which a stage would need dozens:
either would load the model again and again.
"""

import logging
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._common.errors import InputError
from ..settings import MachineSettings
from .backend import Backend
from .cache import Cache
from .files import cache_home, find_model
from .vocabulary import Vocabulary

try:
    import ray
    from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError
except ImportError:
    raise InputError(
        "--ray needs the `ray` extra. In the checkout, run: pip install './msta[ray]'"
    ) from None

LIVES = 3  # give up when each worker has died this often, with no answer in between

_Job = tuple[str, Any]  # a key and its batch


class Cluster:
    """Workers that each hold the model. The connection is closed unless the caller opened it."""

    def __init__(self, model: str | Path, digest: str, settings: MachineSettings) -> None:
        self._idle: list[Any] = []
        self._busy: dict[Any, tuple[Any, _Job | None]] = {}  # by call; one that loads has no job
        self._own = not ray.is_initialized()
        if self._own:
            try:
                with redirect_stdout(sys.stderr):  # standard output carries the dataset
                    ray.init(settings.ray, log_to_driver=False, logging_level=logging.ERROR)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"No Ray cluster answers at {settings.ray}: {error}") from None
        threads, resources = settings.threads or 1, ray.cluster_resources()
        self.on_gpu = bool(settings.offloaded and resources.get("GPU"))
        self.workers = int(resources.get("CPU", 0) // threads)
        if self.on_gpu:
            self.workers = min(self.workers, int(resources["GPU"]))
        if settings.gpu is not None and not self.on_gpu:
            self.close()
            raise InputError("The cluster has no GPU. Use --device cpu.")
        if self.workers < 1:
            self.close()
            raise InputError(f"The cluster has fewer than {threads} CPUs. Lower --threads.")
        name = str(Path(model).resolve()) if Path(model).is_file() else str(model)
        device = settings.device if self.on_gpu else "cpu"
        self._setup = (name, digest, replace(settings, ray=None, threads=threads, device=device))
        self._kind: Any = ray.remote(num_cpus=threads, num_gpus=int(self.on_gpu))(_Worker)

    def run(self, batches: dict[str, Any]) -> Iterator[tuple[str, list[Any]]]:
        """Yield each key with its batch's answer as it arrives. A lost worker's is run again."""
        waiting, deaths = deque(batches.items()), 0
        while waiting or any(job for _, job in self._busy.values()):
            self._deal(waiting)
            (call,), _ = ray.wait(list(self._busy))
            worker, job = self._busy.pop(call)
            try:
                answer = ray.get(call)
            except RayTaskError as error:
                ray.kill(worker)
                if isinstance(error.cause, InputError | OSError):
                    raise InputError(f"On a Ray worker: {error.cause}") from None
                raise
            except (RayActorError, OutOfMemoryError):
                ray.kill(worker)
                waiting.extendleft([job] if job else [])
                if (deaths := deaths + 1) >= LIVES * self.workers:
                    raise InputError(
                        "The Ray workers keep dying. Check that every node has msta, and memory "
                        "for the model; a higher --threads puts fewer workers on a node."
                    ) from None
                continue
            self._idle.append(worker)
            if job:
                deaths = 0
                yield job[0], answer

    def _deal(self, waiting: deque[_Job]) -> None:
        """Give batches only to workers that have loaded: Ray may never find room for the rest."""
        while waiting and self._idle:
            worker, job = self._idle.pop(), waiting.popleft()
            self._busy[worker.answer.remote(job[1])] = worker, job
        loading = sum(job is None for _, job in self._busy.values())
        for _ in range(min(len(waiting) - loading, self.workers - len(self._busy))):
            worker = self._kind.remote()
            self._busy[worker.load.remote(*self._setup)] = worker, None

    def close(self) -> None:
        """Stop the workers, and disconnect."""
        for worker in [*self._idle, *(worker for worker, _ in self._busy.values())]:
            ray.kill(worker)
        self._idle, self._busy = [], {}
        if self._own:
            ray.shutdown()


class _Worker:
    def load(self, model: str, digest: str, settings: MachineSettings) -> None:
        files = find_model(model)
        with closing(Cache(cache_home() / "answers")) as cache:
            if cache.model_digest(files) != digest:
                raise InputError(f"{model} is another file here. Give every node the same model.")
        self._vocabulary = Vocabulary(files[0])
        self._backend = Backend(
            files[0], settings.threads, settings.offloaded, settings.widen, settings.gpu
        )

    def answer(self, batch: Any) -> list[Any]:
        return batch.run(self._backend, self._vocabulary)
