"""Train detectors on stored samples."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..evaluation.metrics import auc
from ..modalities import TEXT
from ..models.detector import Detector, Output, top_mean
from ..models.precision import mixed_precision
from ..runs import new_detector
from ..scoring.contrast import CEILING_QUANTILE
from ..settings import Settings, TrainingSettings
from .checkpoints import Checkpoint, fingerprint
from .loop import Lesson, train
from .losses import detector_loss
from .samples import Batch, Samples
from .workers import Workers

FEWEST_EPOCHS = 2


@dataclass(frozen=True)
class Trainer:
    """What the detectors of one fit share. Samples are named by their place in `samples`."""

    settings: Settings
    samples: Samples
    scalers: nn.ModuleList
    taught: bool  # whether caption scores are targets for snippets
    workers: Workers
    folder: Path  # for checkpoints
    key: str  # names all that decides the weights

    def train(
        self, name: str, learned: Sequence[int], held: Sequence[int] = ()
    ) -> tuple[Detector, Checkpoint]:
        """Train on this process's `learned` samples, and keep the epoch that validates best."""
        training, workers, listed = self.settings.training, self.workers, self.samples.listed
        seed = int(fingerprint(training.seed, name)[:8], 16)
        torch.manual_seed(seed)
        detector = new_detector(self.samples.widths, self.settings, taught=self.taught)
        detector.scalers.load_state_dict(self.scalers.state_dict())
        detector.to(workers.device)

        def loss(chosen: list[int]) -> Tensor:
            batch = self.samples.batch(chosen, workers.device)
            hide(batch.features, training)
            return self._run(detector, batch)[1]

        pools = [learned]
        if self.settings.network.detector == "tevad":
            pools = [[i for i in learned if listed[i].label == label] for label in (0, 1)]
        steps = math.ceil(sum(workers.gather([len(learned)])) / training.batch)
        held_videos = sum(workers.gather([len({listed[i].video for i in held})]))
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
            validate=(lambda: self._validate(detector, held)) if held_videos else None,
            validation_videos=held_videos,
        )
        path = self.folder / f"detector-{fingerprint(self.key, name)}.safetensors"
        return detector, train(lesson, workers, path)

    @torch.no_grad()
    def calm_leads(self, detector: Detector, chosen: Sequence[int]) -> tuple[float, float]:
        """The calm level of a brief clip, and the ceiling, from normal samples with text or not."""
        normal, leads = [i for i in chosen if not self.samples.listed[i].label], []
        for part in self._batches(normal):
            features, mask, *_ = self.samples.batch(part, self.workers.device)
            bare = [features | {TEXT: torch.zeros_like(features[TEXT])}] if TEXT in features else []
            for shown in [features, *bare]:
                found = detector(shown, mask).leads
                leads.append((found.flatten() if mask is None else found[mask]).cpu().numpy())
        every = np.concatenate(self.workers.gather(leads))
        median, ceiling = np.quantile(every, [0.5, CEILING_QUANTILE]).tolist()
        # A scene's calm is a mean over busy stretches too. With the median alone, clips would score
        # higher than their like in a long video, and their threshold would pass nothing there.
        return (median + ceiling) / 2, ceiling

    def _batches(self, chosen: Sequence[int]) -> list[Sequence[int]]:
        count = math.ceil(len(chosen) / self.settings.training.batch)
        return [chosen[i::count] for i in range(count)]  # so that each has both classes

    def _run(self, detector: Detector, batch: Batch) -> tuple[Output, Tensor]:
        device = self.workers.device
        # On a CPU, these small layers are quicker in float32.
        mixed = self.settings.training.precision == "mixed" and device.type != "cpu"
        with mixed_precision(device, mixed):
            output = detector(batch.features, batch.mask)
        return output, detector_loss(output, batch, self.settings, taught=self.taught)

    def _validate(self, detector: Detector, held: Sequence[int]) -> dict[str, float]:
        found = []
        for chosen in self._batches(held):
            batch = self.samples.batch(chosen, self.workers.device)
            output, mean_loss = self._run(detector, batch)
            top_k = self.settings.training.top_k
            scores = top_mean(output.mean_logits.sigmoid(), batch.mask, top_k)
            for i, score in zip(chosen, scores.tolist(), strict=True):
                found.append((self.samples.listed[i], score, mean_loss.item()))
        found = self.workers.gather(found)
        crops = defaultdict(list)
        for sample, score, _ in found:
            crops[sample.video, sample.label].append(score)
        figures = {"validation_loss": float(np.mean([each for *_, each in found]))}
        if len({label for _, label in crops}) == 2 and math.isfinite(figures["validation_loss"]):
            means = [np.mean(scores) for scores in crops.values()]
            figures["validation_auc"] = auc([label for _, label in crops], means)
        return figures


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
