"""Fine-tune the text encoder on the dataset's soft scores."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.precision import mixed_precision
from ..models.text import TextEncoder
from ..settings import Settings
from .checkpoints import Checkpoint, fingerprint, stamps
from .loop import Lesson, train
from .workers import Workers

FEWEST_STEPS = 30


def fine_tune(
    encoder: TextEncoder,
    texts: Sequence[str],
    scores: Sequence[float],
    settings: Settings,
    workers: Workers,
    cache: Path,
) -> Checkpoint:
    """Train the encoder by cross-entropy. Equal work found in `cache` is not repeated."""
    steps = math.ceil(len(texts) / settings.text.text_batch)
    own = workers.share(range(len(texts))) or range(len(texts))
    tokens = encoder.tokenize([texts[i] for i in own])
    targets = torch.tensor([scores[i] for i in own], dtype=torch.float32, device=workers.device)

    def loss(batch: list[int]) -> Tensor:
        places: dict[tuple[int, ...], int] = {}  # equal texts pass through once
        wanted = [places.setdefault(tuple(tokens[i]), len(places)) for i in batch]
        with mixed_precision(workers.device, settings.training.precision == "mixed"):
            _, logits = encoder(list(places))
        return F.binary_cross_entropy_with_logits(logits[wanted], targets[batch])

    encoder.train_only(settings.text.text_layers)
    groups = [
        {"params": encoder.backbone.parameters(), "lr": settings.text.text_rate},
        {"params": encoder.head.parameters(), "lr": settings.text.text_head_rate},
    ]
    lesson = Lesson(
        "text encoder",
        encoder,
        torch.optim.AdamW(groups, fused=True),
        loss,
        pools=[range(len(own))],
        batch=settings.text.text_batch,
        steps_an_epoch=steps,
        epochs=settings.text.text_epochs or math.ceil(FEWEST_STEPS / steps),
        schedule=settings.training.schedule,
        seed=text_seed(settings),
    )
    key = fingerprint(encoder_identity(settings), texts, scores, workers.count)
    return train(lesson, workers, cache / f"text-{key}.safetensors")


def text_seed(settings: Settings) -> int:
    """The seed of the encoder's head and of its training."""
    return settings.training.seed if settings.text.text_seed is None else settings.text.text_seed


def encoder_identity(settings: Settings) -> list[object]:
    """All that decides the trained encoder, apart from its texts."""
    text, training = settings.text, settings.training
    weights = stamps(*sorted(Path(text.text_encoder).glob("*.safetensors")))
    own = {name: value for name, value in vars(text).items() if name not in ("stages", "text_seed")}
    return [own, text_seed(settings), training.schedule, training.precision, weights]
