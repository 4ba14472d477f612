"""Fine-tune the text encoder on the dataset's soft scores."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.precision import mixed_precision
from ..models.text import Embed, TextEncoder
from ..settings import Settings
from .checkpoints import Checkpoint, fingerprint, read_tensors, stamps, write_tensors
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
        seed=settings.training.seed,
    )
    key = fingerprint(encoder_identity(settings), texts, scores, workers.count)
    return train(lesson, workers, cache / f"text-{key}.safetensors")


def embedder(encoder: TextEncoder, settings: Settings, cache: Path | None, key: str) -> Embed:
    """Return `encoder.embed`, remembering in `cache` what the encoder named by `key` answered."""

    def embed(texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        path = cache and cache / f"vectors-{fingerprint(key, texts)}.safetensors"
        if path and (found := read_tensors(path)):
            return found[0]["vectors"], found[0]["p"]
        vectors, p = encoder.embed(texts, mixed=settings.training.precision == "mixed")
        if path:
            write_tensors(path, {"vectors": vectors, "p": p})
        return vectors, p

    return embed


def encoder_identity(settings: Settings) -> list[object]:
    """All that decides the trained encoder, apart from its texts."""
    text, training = settings.text, settings.training
    weights = stamps(*sorted(Path(text.text_encoder).glob("*.safetensors")))
    own = {name: value for name, value in vars(text).items() if name != "stages"}
    return [own, training.seed, training.schedule, training.precision, weights]
