"""Run batches on a Ray cluster. The driver plans them and keeps the cache; workers only decode."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from .._common.errors import InputError
from ..settings import MachineSettings
from .backend import Backend, Vocabulary
from .cache import Cache
from .files import cache_home, find_model

try:
    import ray
    import ray.data
except ImportError:
    raise InputError(
        "--ray needs the `ray` extra. In the checkout, run: pip install './msta[ray]'"
    ) from None


class Cluster:
    """A connection to Ray, closed afterwards unless the caller had opened it."""

    def __init__(self, model: str | Path, settings: MachineSettings) -> None:
        self._model = str(Path(model).resolve()) if Path(model).is_file() else str(model)
        self._own = not ray.is_initialized()
        if self._own:
            try:
                with redirect_stdout(sys.stderr):  # standard output carries the dataset
                    ray.init(settings.ray, log_to_driver=False, logging_level=logging.ERROR)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"No Ray cluster answers at {settings.ray}: {error}") from None
        self.on_gpu = bool(settings.gpu_layers and ray.cluster_resources().get("GPU"))
        places = ray.cluster_resources().get("GPU" if self.on_gpu else "CPU", 1)
        self.workers = int(places if self.on_gpu else places // (settings.threads or 1))
        if self.workers < 1:
            self.close()
            raise InputError(f"The cluster has only {places:.0f} CPUs. Lower --threads.")
        self._settings = replace(
            settings,
            ray=None,
            threads=settings.threads or 1,
            gpu_layers=settings.gpu_layers if self.on_gpu else 0,
        )

    def run(self, batches: dict[str, Any], digest: str) -> Iterator[tuple[str, list[Any]]]:
        """Yield each key with its batch's answer as it arrives. Ray repeats a lost worker's."""
        work = ray.data.from_items(
            [{"key": key, "batch": batch} for key, batch in batches.items()],
            override_num_blocks=len(batches),
        )
        work.context.enable_progress_bars = work.context.print_on_execution_start = False
        answers = work.map(
            partial(_answer, model=self._model, digest=digest, settings=self._settings),
            num_cpus=self._settings.threads,
            num_gpus=int(self.on_gpu),
        )
        for row in answers.iter_rows():
            if row["fault"]:
                raise InputError(f"On a Ray worker: {row['fault']}")
            yield row["key"], json.loads(row["answer"])

    def close(self) -> None:
        """Disconnect."""
        if self._own:
            ray.shutdown()


def _answer(
    row: dict[str, Any], model: str, digest: str, settings: MachineSettings
) -> dict[str, str]:
    try:
        answer = row["batch"].run(*_loaded(model, digest, settings))
    except InputError as error:
        return {"key": row["key"], "answer": "", "fault": str(error)}
    return {"key": row["key"], "answer": json.dumps(answer), "fault": ""}


@lru_cache(maxsize=1)
def _loaded(model: str, digest: str, settings: MachineSettings) -> tuple[Backend, Vocabulary]:
    """Ray keeps a worker's process between tasks, and with it this model."""
    files = find_model(model)
    with closing(Cache(cache_home() / "answers")) as cache:
        if cache.model_digest(files) != digest:
            raise InputError(f"{model} is another file here. Give every node the same model.")
    backend = Backend(files[0], settings.threads, settings.gpu_layers, settings.widen)
    return backend, Vocabulary(files[0])
