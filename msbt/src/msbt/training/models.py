"""Train a run's models: the text encoder, and then a detector for each fold."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .._common.progress import note
from ..data import Video
from ..modalities import TEXT
from ..models.text import TextEncoder
from ..runs import Run, new_detector
from ..settings import SCORING_ONLY, Settings
from .checkpoints import fingerprint, stamps
from .choices import Suited
from .corpus import Corpus
from .detector import calm_ceiling, train_detector
from .embeddings import Embeddings
from .inputs import Inputs, averaging
from .samples import Samples
from .text import encoder_identity, fine_tune, text_seed
from .thresholds import with_thresholds
from .workers import Workers

Curves = list[dict[str, Any]]


def train_run(
    corpus: Corpus, suited: Suited, workers: Workers, folder: Path, cache: Path | None
) -> tuple[Run, Curves]:
    """Return the run and its learning curves. Work is kept in `cache`, or else in `folder`."""
    settings, training = suited.settings, suited.settings.training
    if workers.leads:
        note(f"Training {_plan(corpus)}, with {', '.join(corpus.modalities)}, on {workers.device}.")
    texts, scores = [r["text"] for r in corpus.texts], [r["score"] or 0.0 for r in corpus.texts]
    taught_by = fingerprint(encoder_identity(settings), texts, scores, workers.count)
    decisive = {name: value for name, value in settings.flat().items() if name not in SCORING_ONLY}
    key, taught = (
        fingerprint(decisive, taught_by, _identity(corpus)),
        bool(texts and training.teaching),
    )
    own = corpus.share(workers.rank, workers.count)

    with ExitStack() as files:
        encoder, embed, curves, widths = None, None, [], dict(corpus.widths)
        if corpus.captions:
            torch.manual_seed(text_seed(settings))
            encoder = TextEncoder.pretrained(settings.text.text_encoder, settings.text.text_pooling)
            widths[TEXT] = encoder.to(workers.device).width
            if texts:
                curves += fine_tune(
                    encoder, texts, scores, settings, workers, cache or folder
                ).curve
            file = files.enter_context(tempfile.TemporaryFile(dir=folder))
            embed = Embeddings(encoder, file, taught_by, cache, mixed=training.precision == "mixed")
            embed.prepare(r["text"] for video in own for r in corpus.captions[video.name])

        widths = {name: widths[name] for name in corpus.modalities}
        inputs = Inputs(corpus, widths, embed, standardize=settings.network.standardize)
        samples = Samples(widths, files.enter_context(tempfile.TemporaryFile(dir=folder)))
        places = samples.store(
            own, inputs, lambda v: averaging(v.rows, training.rows), speak=workers.leads
        )

        detectors, ceilings, best = [], [], []
        for number, fold in enumerate(corpus.folds):
            seed = _seed(settings, number)
            torch.manual_seed(seed)
            detector = new_detector(widths, settings, taught=taught)
            detector.scalers.load_state_dict(inputs.scalers.state_dict())
            held = {video.name for video in fold}
            parts = [
                [i for v in own if (v.name in held) == side for i in places[v.name]]
                for side in (False, True)
            ]
            name = f"detector {number + 1}" if corpus.folds[1:] else "detector"
            checkpoint = (cache or folder) / f"detector-{fingerprint(key, number)}.safetensors"
            trained = train_detector(
                detector.to(workers.device),
                name,
                seed,
                settings,
                samples,
                *parts,
                workers,
                checkpoint,
                taught=taught,
            )
            detectors.append(detector)
            if settings.scoring.contrast:
                calm = parts[0] if all(video.label for video in fold) else parts[1]
                ceilings.append(calm_ceiling(detector, samples, calm, training.batch, workers))
            curves += trained.curve
            best.append(trained.curve[trained.best_epoch - 1])

        facts = _facts(corpus, best) | {"chosen": suited.reasons}
        kept = encoder if TEXT in widths else None  # a mere teacher is not needed again
        run = Run(
            settings,
            tuple(detectors),
            kept,
            corpus.extractors,
            taught,
            suited.snippet_seconds,
            tuple(ceilings),
            training=facts,
        )
        return with_thresholds(run, corpus, embed, workers), curves


def _seed(settings: Settings, number: int) -> int:
    return int(np.random.SeedSequence([settings.training.seed, number]).generate_state(1)[0])


def _plan(corpus: Corpus) -> str:
    if corpus.folds[1:]:
        return (
            f"{len(corpus.folds)} detectors on {len(corpus.videos):,} videos, each of them "
            "validated on a fold that it does not learn from"
        )
    return f"on {len(corpus.train):,} videos and validating on {len(corpus.folds[0]):,}"


def _facts(corpus: Corpus, best: Sequence[dict[str, Any]]) -> dict[str, Any]:
    aucs = [epoch["validation_auc"] for epoch in best if "validation_auc" in epoch]
    return {
        "texts": len(corpus.texts),
        "best_epochs": [epoch["epoch"] for epoch in best],
        "validation_auc": float(np.mean(aucs)) if aucs else None,
        "training_videos": [video.name for video in corpus.train],
        "validation_videos": [video.name for fold in corpus.folds for video in fold],
    }


def _identity(corpus: Corpus) -> list[Any]:
    """All that the detectors learn from in the videos."""

    def facts(video: Video) -> list[Any]:
        return [
            [video.name, video.label, video.frames, video.fps, video.stride, video.rows],
            [stamps(*video.features[name].files) for name in corpus.widths],
            corpus.captions.get(video.name),
        ]

    return [list(map(facts, corpus.videos)), [[v.name for v in fold] for fold in corpus.folds]]
