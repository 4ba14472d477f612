"""`fit`: the text encoder, then the detectors, then the thresholds."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from .._common.errors import InputError
from .._common.outputs import claim_folder
from .._common.progress import note
from .._common.records import Record, check_records, read_records
from ..data import Video, read_index
from ..modalities import SENTENCES, TEXT
from ..runs import BANK, ENCODER_FILES, PHRASES, RUN, Run, save_run
from ..settings import fit_settings
from .checkpoints import unfinished
from .choices import suit
from .corpus import gather, with_stated_lengths
from .models import train_run
from .sentences import sentence_bank
from .workers import Workers


def fit(
    dataset: str | Path | Iterable[Record] | None = None,
    videos: str | Path | Sequence[Video] = "videos.jsonl",
    out: str | Path = "run",
    *,
    preset: str = "default",
    device: str | None = None,
    cache: str | Path | None = None,
    overwrite: bool = False,
    encoding: str = "utf-8",
    **settings: Any,
) -> Run:
    """Train a detector, write it to the folder `out`, and return it.

    `dataset` is msta's records, their file, `-` for standard input, or None to do without text.
    `settings` are the fields of `Settings`. If it is stopped, the same call resumes. Trained
    encoders and detectors stay in `cache`, if one is given, for runs that would train the same.
    """
    chosen, target = fit_settings(preset, **settings), Path(out).resolve()
    workers = Workers(device)
    inputs = [given for given in (dataset, videos) if isinstance(given, str | Path)]
    inputs += [chosen.text.text_encoder, *Path(chosen.text.text_encoder).glob("*")]
    with claim_folder(out, RUN, inputs=inputs) if workers.leads else nullcontext() as claim:
        if claim and claim.ours and not overwrite:
            raise InputError(f"{out} holds a finished run. Give --overwrite, or another --out.")
        records = _records(dataset, encoding, workers)
        # Read second: in a pipe, the index may be written while the dataset is being made.
        index = read_index(videos, encoding) if isinstance(videos, str | Path) else videos
        index = with_stated_lengths(index, records)
        corpus = gather(
            index,
            records,
            chosen,
            sentence_bank(index, records, chosen, str(workers.device), cache),
        )
        suited = suit(chosen, index)
        if workers.leads and suited.reasons:
            note(f"Chose for these videos: {'; '.join(suited.reasons)}.")
        corpus.check_shares(workers.count)
        if claim:
            claim.add_inputs(f for v in index for own in v.features.values() for f in own.files)
            if corpus.captions and TEXT in corpus.modalities:
                claim.reserve("text", PHRASES, *ENCODER_FILES)
            if SENTENCES in corpus.modalities:
                claim.reserve(BANK)
        workers.wait()  # no process makes a folder before the leader has its claim

        with unfinished(target, leads=workers.leads) as folder, _repeatable(workers.device):
            run, curves = train_run(corpus, suited, workers, folder, Path(cache) if cache else None)
            if claim:
                save_run(run, claim, curves)
    workers.wait()
    return run


def _records(
    dataset: str | Path | Iterable[Record] | None, encoding: str, workers: Workers
) -> list[Record] | None:
    if not isinstance(dataset, str | Path):
        return None if dataset is None else list(check_records(dataset))
    if str(dataset) == "-" and workers.count > 1:
        raise InputError("Several processes cannot share standard input. Give a file.")
    return read_records(dataset, encoding)


@contextmanager
def _repeatable(device: torch.device) -> Iterator[None]:
    """Let a seed decide the result on a GPU too, and leave the caller's torch as it was."""
    was = torch.are_deterministic_algorithms_enabled()
    warned = torch.is_deterministic_algorithms_warn_only_enabled()
    on_gpu = device.type == "cuda"
    if on_gpu:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    try:
        with torch.random.fork_rng([device] if on_gpu else []), torch.enable_grad():
            yield
    finally:
        if on_gpu:
            torch.use_deterministic_algorithms(was, warn_only=warned)
