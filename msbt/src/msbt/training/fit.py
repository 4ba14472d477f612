"""`fit`: the text encoder, then the detector, then the thresholds."""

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
from ..modalities import TEXT
from ..models.text import TextEncoder
from ..runs import ENCODER_FILES, RUN, Run, new_detector, save_run
from ..settings import SCORING_ONLY, fit_settings
from .checkpoints import fingerprint, stamps, unfinished
from .choices import Suited, suit
from .corpus import Corpus, gather
from .detector import train_detector
from .samples import Samples, measure_features, store
from .text import embedder, encoder_identity, fine_tune
from .thresholds import with_thresholds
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
        corpus = gather(index, records, chosen)
        suited = suit(chosen, index)
        if workers.leads and suited.reasons:
            note(f"Chose for these videos: {'; '.join(suited.reasons)}.")
        if min(sum(v.label == label for v in corpus.train) for label in (0, 1)) < workers.count:
            raise InputError(
                f"{workers.count} processes need as many training videos of each class."
            )
        if claim:
            claim.add_inputs(f for v in index for own in v.features.values() for f in own.files)
            if corpus.captions and TEXT in corpus.modalities:
                claim.reserve("text", *ENCODER_FILES)
        workers.wait()  # no process makes a folder before the leader has its claim

        with unfinished(target, leads=workers.leads) as folder, _repeatable(workers.device):
            run, curves = _train(corpus, suited, workers, folder, Path(cache) if cache else None)
            run = with_thresholds(run, corpus, workers)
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


def _train(
    corpus: Corpus, suited: Suited, workers: Workers, folder: Path, cache: Path | None
) -> tuple[Run, list[dict[str, Any]]]:
    settings = suited.settings
    if workers.leads:
        note(
            f"Training on {len(corpus.train):,} videos and validating on {len(corpus.val):,}, "
            f"with {', '.join(corpus.modalities)}, on {workers.device}."
        )
    encoder, embed, curves, widths = None, None, [], dict(corpus.widths)
    texts, scores = [r["text"] for r in corpus.texts], [r["score"] or 0.0 for r in corpus.texts]
    taught_by = fingerprint(encoder_identity(settings), texts, scores, workers.count)
    if corpus.captions:
        torch.manual_seed(settings.training.seed)
        encoder = TextEncoder.pretrained(settings.text.text_encoder, settings.text.text_pooling)
        encoder.to(workers.device)
        widths[TEXT] = encoder.width
        if texts:
            curves += fine_tune(encoder, texts, scores, settings, workers, cache or folder).curve
        embed = embedder(encoder, settings, cache, taught_by)

    torch.manual_seed(settings.training.seed)
    widths = {name: widths[name] for name in corpus.modalities}
    taught, most = bool(texts and settings.training.teaching), settings.training.rows
    detector = new_detector(widths, settings, taught=taught)
    if settings.network.standardize:
        measure_features(detector, corpus, embed, most)
    decisive = {name: value for name, value in settings.flat().items() if name not in SCORING_ONLY}
    key = fingerprint(decisive, taught_by, _identity(corpus))
    samples = Samples(widths, folder)
    with samples.file:
        training, validation = (
            store(samples, own, corpus, detector, embed, most, speak=workers.leads)
            for videos in (corpus.train, corpus.val)
            for own in [workers.share(sorted(videos, key=lambda video: video.label or 0))]
        )
        detector.to(workers.device)
        checkpoint = (cache or folder) / f"detector-{key}.safetensors"
        trained = train_detector(
            detector, settings, samples, training, validation, workers, checkpoint, taught=taught
        )

    facts = {
        "texts": len(texts),
        "best_epoch": trained.best_epoch,
        "validation_auc": trained.curve[trained.best_epoch - 1].get("validation_auc"),
        "training_videos": [video.name for video in corpus.train],
        "validation_videos": [video.name for video in corpus.val],
    }
    kept = encoder if TEXT in widths else None  # a mere teacher is not needed again
    run = Run(
        settings, detector, kept, corpus.extractors, taught, suited.snippet_seconds, training=facts
    )
    return run, curves + trained.curve


def _identity(corpus: Corpus) -> list[Any]:
    """All that the detector learns from in the videos."""
    return [
        [
            [video.name, video.label, video.frames, video.fps, video.stride, video.rows],
            [stamps(*video.features[name].files) for name in corpus.widths],
            corpus.captions.get(video.name),
        ]
        for videos in (corpus.train, corpus.val)
        for video in videos
    ] + [len(corpus.val)]
