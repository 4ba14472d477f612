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
    """Train all of the encoder by cross-entropy. Equal work found in `cache` is not repeated."""
    steps = math.ceil(len(texts) / settings.text_batch)
    own = workers.share(range(len(texts))) or range(len(texts))
    tokens = encoder.tokenize([texts[i] for i in own])
    targets = torch.tensor([scores[i] for i in own], dtype=torch.float32, device=workers.device)

    def loss(batch: list[int]) -> Tensor:
        places: dict[tuple[int, ...], int] = {}  # equal texts pass through once
        wanted = [places.setdefault(tuple(tokens[i]), len(places)) for i in batch]
        with mixed_precision(workers.device, settings.precision == "mixed"):
            _, logits = encoder(list(places))
        return F.binary_cross_entropy_with_logits(logits[wanted], targets[batch])

    lesson = Lesson(
        "text encoder",
        encoder,
        torch.optim.AdamW(encoder.parameters(), settings.text_rate, fused=True),
        loss,
        pools=[range(len(own))],
        batch=settings.text_batch,
        steps_an_epoch=steps,
        epochs=settings.text_epochs or math.ceil(FEWEST_STEPS / steps),
        schedule=settings.schedule,
        seed=settings.seed,
    )
    key = fingerprint(encoder_identity(settings), texts, scores, workers.count)
    return train(lesson, workers, cache / f"text-{key}.safetensors")


def encoder_identity(settings: Settings) -> list[object]:
    """All that decides the trained encoder, apart from its texts."""
    shared = ("seed", "schedule", "precision")
    chosen = {k: v for k, v in vars(settings).items() if k.startswith("text_") or k in shared}
    del chosen["text_dropout"], chosen["text_temporal"]  # these two are the detector's
    return [chosen, stamps(*sorted(Path(settings.text_encoder).glob("*.safetensors")))]
