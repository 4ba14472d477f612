"""`grid`: fit and evaluate many variants of the settings, each with several seeds."""

import json
import multiprocessing
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from .._common.errors import InputError
from .._common.file_sets import digest
from .._common.outputs import claim_store
from .._common.progress import note
from .._common.records import read_records
from .._common.writes import atomic_file
from ..data import Video, read_index
from ..evaluation.evaluate import evaluate
from ..evaluation.settings import eval_settings
from ..runs import is_run, load_run
from ..settings import fit_settings
from ..training.checkpoints import fingerprint, stamps
from ..training.choices import suit
from ..training.corpus import with_stated_lengths
from ..training.fit import fit
from ..training.text import encoder_identity
from .variants import COUNTED_ROWS, Variant, variants


@dataclass(frozen=True)
class _Index:
    """The videos, and a name that changes whenever they or their features do."""

    videos: Sequence[Video]
    key: str


@dataclass(frozen=True)
class _Cell:
    """One variant with one seed."""

    name: str
    run: Path
    result: Path
    fitting: dict[str, Any]
    evaluating: dict[str, Any]


def grid(
    dataset: str | Path | None = None,
    videos: str | Path = "videos.jsonl",
    out: str | Path = "grid",
    *,
    rows: Iterable[str | Variant] = (),
    vary: Iterable[str] = (),
    seeds: int = 3,
    jobs: int = 1,
    only: str | Path | None = None,
    split: str = "test",
    device: str | None = None,
    **settings: Any,
) -> list[dict[str, Any]]:
    """Return each variant's `name`, `runs`, their `results` from `evaluate`, and `errors`.

    `rows` and `vary` are as `variants` takes them, and change `settings`, which are `fit`'s. They
    may also set `preset`, `dataset`, and `captions`, which are those to evaluate with; `none`
    stands for no file. What an earlier call finished in `out` is not done again.
    """
    if seeds < 1 or jobs < 1:
        raise InputError("--seeds and --jobs must each be at least 1.")
    if "-" in (str(dataset), str(videos)):
        raise InputError("A grid reads its inputs many times. Give files, not standard input.")
    common = {"videos": videos, "device": device}
    scope = {"only": only, "split": eval_settings({"split": split}).split}
    out, listed = Path(out), read_index(videos)
    features = [f for v in listed for m in v.features.values() for f in m.files]
    index = _Index(listed, fingerprint(digest(videos), stamps(*features)))
    base = {"dataset": dataset, **{k: v for k, v in settings.items() if v is not None}}
    planned = [
        [_cell(name, {**base, **changes}, n, out, index, common, scope) for n in range(seeds)]
        for name, changes in variants(rows, vary)
    ]
    every = {cell.result: cell for cells in planned for cell in cells}
    inputs = [videos, only, *(cell.fitting["dataset"] for cell in every.values())]
    inputs += [cell.evaluating["captions"] for cell in every.values()]

    with claim_store(out, inputs=inputs), claim_store(out / "results"), claim_store(out / "cache"):
        # Variants that differ only in how they are evaluated share a run, and so a process.
        waiting: dict[Path, list[_Cell]] = {}
        for cell in (cell for cell in every.values() if _stored(cell.result) is None):
            waiting.setdefault(cell.run, []).append(cell)
        errors: dict[Path, str] = {}
        with _pool(min(jobs, len(waiting))) as spread:
            for done, found in enumerate(spread(_complete, waiting.values()), 1):
                errors |= found
                note(f"Grid: {done:,} of {len(waiting):,} runs done.")
        return [
            {
                "name": cells[0].name,
                "runs": [str(cell.run) for cell in cells],
                "results": [_stored(cell.result) for cell in cells if cell.result not in errors],
                "errors": [errors[cell.result] for cell in cells if cell.result in errors],
            }
            for cells in planned
        ]


def _stored(path: Path) -> dict[str, Any] | None:
    """A cell's result. None if there is none yet, or if it is damaged."""
    if not path.exists():
        return None
    with suppress(ValueError, TypeError, KeyError):
        result = dict(json.loads(path.read_bytes()))
        if result.pop("digest") == fingerprint(result):
            return result
    note(f"{path} is damaged, so that run is evaluated again.")
    return None


def _cell(
    name: str,
    given: Mapping[str, Any],
    repeat: int,
    out: Path,
    index: _Index,
    common: Mapping[str, Any],
    scope: Mapping[str, Any],
) -> _Cell:
    """Check one variant's settings and files, and name its run after all that decides it."""
    given = dict(given)
    dataset = given.pop("dataset")
    files = [dataset, given.pop("captions", dataset)]
    dataset, captions = (None if str(file).lower() == "none" else file for file in files)
    preset = given.pop("preset", "default")
    plain = fit_settings(preset, **given)
    given["seed"] = plain.training.seed + repeat
    # Resolved as `fit` will, so that two ways to ask for one run share it.
    videos = index.videos
    if dataset is not None and not all(video.times_known for video in videos):
        videos = with_stated_lengths(videos, read_records(dataset))
    settings = suit(fit_settings(preset, **given), videos).settings
    learned = fingerprint(settings.flat(), encoder_identity(settings), _content(dataset), index.key)
    run = out / f"run-{learned}"
    measured = fingerprint(_content(captions), _content(scope["only"]), scope["split"])
    return _Cell(
        name,
        run,
        out / "results" / f"{run.name}-{measured}.json",
        {"dataset": dataset, "cache": out / "cache", "preset": preset, **common, **given},
        {"captions": captions, **common, **scope},
    )


def _content(file: str | Path | None) -> str | None:
    return None if file is None else digest(file)


@contextmanager
def _pool(jobs: int) -> Iterator[Any]:
    """Yield a `map`, over `jobs` processes that divide the cores between them."""
    if jobs <= 1:
        yield map
        return
    threads = max(min(torch.get_num_threads(), (os.cpu_count() or 1) // jobs), 1)
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    pool = ProcessPoolExecutor(jobs, context, torch.set_num_threads, (threads,))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def _complete(cells: Sequence[_Cell]) -> dict[Path, str]:
    """Fit and evaluate. One variant's bad settings or loss must not cost the others."""
    errors = {}
    for cell in cells:
        try:
            if not is_run(cell.run):
                note(f"Grid: {cell.name}, seed {cell.fitting['seed']}.")
                fit(out=cell.run, overwrite=True, **cell.fitting)
            result = evaluate(cell.run, bootstrap=0, **cell.evaluating) | cost(cell.run)
        except InputError as error:
            errors[cell.result] = str(error)
            continue
        with atomic_file(cell.result) as file:
            file.write(json.dumps(result | {"digest": fingerprint(result)}).encode())
    return errors


def cost(folder: Path) -> dict[str, int]:
    """One detector's parameters, and its FLOPs on one crop of `COUNTED_ROWS`; not the encoder's."""
    detector = load_run(folder, "cpu").detectors[0]
    features = {name: torch.zeros(1, COUNTED_ROWS, w) for name, w in detector.widths.items()}
    # The counter does not know the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        detector(features)
    parameters = sum(parameter.numel() for parameter in detector.parameters())
    return {"parameters": parameters, "flops": counter.get_total_flops()}
