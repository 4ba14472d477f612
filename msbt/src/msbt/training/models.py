"""Train a run's models: the text encoder, and then a detector for each fold."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .._common.progress import note
from ..data import Video
from ..modalities import SENTENCES, TEXT
from ..models.detector import Detector
from ..models.phrases import Phrases
from ..models.text import TextEncoder
from ..runs import Run
from ..settings import SCORING_ONLY, Settings
from .checkpoints import Checkpoint, fingerprint, stamps
from .choices import Suited
from .corpus import Corpus
from .detector import Trainer
from .embeddings import Embeddings
from .inputs import Inputs
from .samples import Samples
from .stretches import sampler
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
    key = fingerprint(decisive, corpus.modalities, taught_by, _identity(corpus))
    taught = bool((texts or corpus.bank) and training.teaching)
    own = corpus.share(workers.rank, workers.count)

    with ExitStack() as files:
        encoder, embed, curves, widths = None, None, [], dict(corpus.widths)
        if corpus.captions:
            torch.manual_seed(text_seed(settings))
            encoder = TextEncoder.pretrained(settings.text.text_encoder, settings.text.text_pooling)
            widths[TEXT] = encoder.to(workers.device).width
            if texts:
                curves = fine_tune(encoder, texts, scores, settings, workers, cache or folder).curve
            file = files.enter_context(tempfile.TemporaryFile(dir=folder))
            embed = Embeddings(encoder, file, taught_by, cache, mixed=training.precision == "mixed")
            embed.prepare(r["text"] for video in own for r in corpus.captions[video.name])

        widths = {name: widths[name] for name in corpus.modalities}
        inputs = Inputs(corpus, widths, embed, standardize=settings.network.standardize)
        samples = Samples(widths, files.enter_context(tempfile.TemporaryFile(dir=folder)))
        trainer = Trainer(settings, samples, inputs.scalers, taught, workers, cache or folder, key)
        detectors, calms, states = _train_folds(trainer, corpus, _store(trainer, inputs, own))
        run = Run(
            settings,
            detectors,
            encoder if TEXT in widths else None,  # a mere teacher is not needed again
            corpus.extractors,
            taught,
            suited.snippet_seconds,
            tuple(ceiling for _, ceiling in calms),
            _phrases(corpus, encoder, settings),
            bank=corpus.bank if SENTENCES in widths else None,
            usual=tuple(usual for usual, _ in calms),
            training=_facts(corpus, states) | {"chosen": suited.reasons},
        )
        curves += [epoch for state in states for epoch in state.curve]
        return with_thresholds(run, corpus, embed, workers), curves


def _store(trainer: Trainer, inputs: Inputs, own: Sequence[Video]) -> dict[str, range]:
    """Store this process's videos. Long ones are read again once a scout has learned."""
    settings, samples, speak = trainer.settings, trainer.samples, trainer.workers.leads
    training, learning = settings.training, inputs.corpus.train
    places = samples.store(own, inputs, sampler(inputs, training), speak=speak)
    if not training.stretches or all(video.rows <= training.rows for video in learning):
        return places
    if speak:
        note(f"Videos of over {training.rows} snippets give their most suspicious stretches.")
    # It reads every snippet, so it has none of the costly layers.
    plain = replace(settings.network, detector="msbt", fusion="concat", head_layers=0, direct=False)
    learned = [i for video in learning for i in places.get(video.name, ())]
    scout, _ = replace(trainer, settings=replace(settings, network=plain)).train("scout", learned)
    long = [video for video in own if video.rows > training.rows]
    return places | samples.store(long, inputs, sampler(inputs, training, scout), speak=speak)


def _train_folds(
    trainer: Trainer, corpus: Corpus, places: Mapping[str, range]
) -> tuple[tuple[Detector, ...], list[tuple[float, float]], list[Checkpoint]]:
    detectors, calms, states = [], [], []
    for number, fold in enumerate(corpus.folds, 1):
        names = {video.name for video in fold}
        learned, held = (
            [i for name, own in places.items() if (name in names) == is_held for i in own]
            for is_held in (False, True)
        )
        name = f"detector {number}" if corpus.folds[1:] else "detector"
        detector, state = trainer.train(name, learned, held)
        detectors.append(detector)
        states.append(state)
        if trainer.settings.scoring.contrast:
            has_calm = not all(video.label for video in fold)
            calms.append(trainer.calm_leads(detector, held if has_calm else learned))
    return tuple(detectors), calms, states


def _phrases(corpus: Corpus, encoder: TextEncoder | None, settings: Settings) -> Phrases | None:
    """There is nothing to hedge with unless the detectors have learned to do without captions."""
    can_do_without = corpus.widths and settings.training.text_dropout
    if encoder is None or not (
        TEXT in corpus.modalities and can_do_without and settings.scoring.hedge
    ):
        return None
    texts = ({caption["text"] for caption in corpus.captions[v.name]} for v in corpus.train)
    return Phrases.learn(encoder.tokenize(list(own)) for own in texts)


def _plan(corpus: Corpus) -> str:
    if corpus.folds[1:]:
        return (
            f"{len(corpus.folds)} detectors on {len(corpus.videos):,} videos, each of them "
            "validated on a fold that it does not learn from"
        )
    return f"on {len(corpus.train):,} videos and validating on {len(corpus.folds[0]):,}"


def _facts(corpus: Corpus, states: Sequence[Checkpoint]) -> dict[str, Any]:
    best = [state.curve[state.best_epoch - 1] for state in states]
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
            [(stamps(*f.files), f.stride) for f in map(video.features.__getitem__, corpus.stored)],
            corpus.captions.get(video.name),
        ]

    folds = [[video.name for video in fold] for fold in corpus.folds]
    bank = corpus.bank and [corpus.bank.vectors.round(3).tolist(), corpus.bank.sizes]
    return [list(map(facts, corpus.videos)), folds, bank]
