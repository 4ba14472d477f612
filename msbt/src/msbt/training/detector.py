"""Train the detector on stored samples."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..evaluation.metrics import auc
from ..modalities import TEXT
from ..models.detector import Detector, Output, top_mean
from ..models.precision import mixed_precision
from ..scoring.contrast import CEILING_QUANTILE
from ..settings import Settings, TrainingSettings
from .checkpoints import Checkpoint
from .loop import Lesson, train
from .losses import detector_loss
from .samples import Batch, Samples
from .workers import Workers

FEWEST_EPOCHS = 2


def train_detector(
    detector: Detector,
    name: str,
    seed: int,
    settings: Settings,
    samples: Samples,
    learned: Sequence[int],
    validation: Sequence[int],
    workers: Workers,
    checkpoint: Path,
    *,
    taught: bool,
) -> Checkpoint:
    """Train on this process's `learned` samples, and keep the epoch that validates best."""
    training, device = settings.training, workers.device
    # On a CPU, these small layers are quicker in float32.
    mixed = training.precision == "mixed" and device.type != "cpu"

    def run(batch: Batch) -> tuple[Output, Tensor]:
        with mixed_precision(device, mixed):
            output = detector(batch.features, batch.mask)
        return output, detector_loss(output, batch, settings, taught=taught)

    def loss(chosen: list[int]) -> Tensor:
        batch = samples.batch(chosen, device)
        hide(batch.features, training)
        return run(batch)[1]

    def validate() -> dict[str, float]:
        found = []
        batches = math.ceil(len(validation) / training.batch)
        for chosen in (validation[i::batches] for i in range(batches)):  # each has both classes
            batch = samples.batch(chosen, device)
            output, mean_loss = run(batch)
            scores = top_mean(output.mean_logits.sigmoid(), batch.mask, training.top_k)
            for i, score in zip(chosen, scores.tolist(), strict=True):
                found.append((samples.listed[i], score, mean_loss.item()))
        found = workers.gather(found)
        crops = defaultdict(list)
        for sample, score, _ in found:
            crops[sample.video, sample.label].append(score)
        figures = {"validation_loss": float(np.mean([each for *_, each in found]))}
        if len({label for _, label in crops}) == 2 and math.isfinite(figures["validation_loss"]):
            means = [np.mean(scores) for scores in crops.values()]
            figures["validation_auc"] = auc([label for _, label in crops], means)
        return figures

    pools = [learned]
    if settings.network.detector == "tevad":
        pools = [[i for i in learned if samples.listed[i].label == label] for label in (0, 1)]
    steps = math.ceil(sum(workers.gather([len(learned)])) / training.batch)
    held_out = sum(workers.gather([len({samples.listed[i].video for i in validation})]))
    lesson = Lesson(
        name,
        detector,
        _optimizer(detector, training),
        loss,
        pools=pools,
        batch=training.batch,
        steps_an_epoch=steps,
        epochs=training.epochs or max(math.ceil((training.steps or 0) / steps), FEWEST_EPOCHS),
        schedule=training.schedule,
        seed=seed,
        validate=validate if held_out else None,
        validation_videos=held_out,
    )
    return train(lesson, workers, checkpoint)


@torch.no_grad()
def calm_ceiling(
    detector: Detector, samples: Samples, chosen: Sequence[int], batch: int, workers: Workers
) -> float:
    """The lead that the normal ones of these samples hardly ever pass, with text or without."""
    normal, leads = [i for i in chosen if not samples.listed[i].label], []
    for start in range(0, len(normal), batch):
        features, mask, *_ = samples.batch(normal[start : start + batch], workers.device)
        bare = [features | {TEXT: torch.zeros_like(features[TEXT])}] if TEXT in features else []
        for shown in [features, *bare]:
            found = detector(shown, mask).leads
            leads.append((found.flatten() if mask is None else found[mask]).cpu().numpy())
    return float(np.quantile(np.concatenate(workers.gather(leads)), CEILING_QUANTILE))


def hide(features: dict[str, Tensor], training: TrainingSettings) -> None:
    """Zero some of each video's columns and modalities, in place, but never all its modalities.

    The same columns go from every row, so that the differences between rows stay true.
    """
    first = next(iter(features.values()))
    chances = [training.text_dropout if n == TEXT else training.modality_dropout for n in features]
    if not any(chances) and not training.feature_dropout:
        return
    shown = torch.rand(len(first), len(features)) >= torch.tensor(chances)
    shown |= ~shown.any(dim=1, keepdim=True)
    for x, own in zip(features.values(), shown.T, strict=True):
        columns = torch.rand(len(x), x.shape[2]) >= training.feature_dropout
        scale = (columns & own[:, None]) / (1 - training.feature_dropout)
        x.mul_(scale[:, None].to(x.device))


def _optimizer(detector: Detector, training: TrainingSettings) -> torch.optim.Optimizer:
    kind = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "sgd": torch.optim.SGD}
    return kind[training.optimizer](
        detector.parameters(),
        lr=training.rate,
        weight_decay=training.weight_decay,
        fused=True,
    )
