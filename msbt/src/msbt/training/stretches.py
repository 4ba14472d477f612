"""Which snippets of a long video a detector learns from.

Averaging a video down would erase a short event. So a sample is a few stretches at the video's own
rate: those that look suspicious, and some at random, which show the scene's calm.
"""

import zlib
from collections.abc import Callable, Iterator
from itertools import cycle

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.sparse import csr_array

from ..data import Video
from ..data.features import SNIPPETS_AT_ONCE
from ..models.detector import Detector
from ..settings import TrainingSettings
from .inputs import Inputs, Part, averaging, picking

STRETCHES = 8  # in a sample
BLUR = 4  # snippets; one alone is mostly noise

Suspicion = NDArray[np.floating]  # a value for each snippet


def sampler(
    inputs: Inputs, settings: TrainingSettings, scout: Detector | None = None
) -> Callable[[Video], csr_array]:
    """Return what gives each video's mix. A `scout` has learned from samples that had none."""

    def mix(video: Video) -> csr_array:
        if video.rows <= settings.rows or not settings.stretches:
            return averaging(video.rows, settings.rows)
        novelty, told, seen = _suspicions(video, inputs, scout)
        chance = np.random.default_rng([settings.seed, zlib.crc32(video.name.encode())])
        told *= bool(
            inputs.corpus.texts or inputs.corpus.bank
        )  # a frozen encoder's scores mean nothing
        turns = [seen, told, novelty, seen, chance.random(video.rows)]
        return picking(choose([own for own in turns if own.any()], settings.rows), video.rows)

    return mix


def choose(suspicions: list[Suspicion], most: int) -> NDArray[np.intp]:
    """Take, by each suspicion in turn, the stretch around its highest snippet not yet taken."""
    count, length = len(suspicions[0]), max(most // STRETCHES, 1)
    taken = np.zeros(count, dtype=bool)
    for suspicion in cycle(suspicions):
        if taken.sum() + length > min(most, count):
            break
        peak = int(np.where(taken, -np.inf, suspicion).argmax())
        start = min(max(peak - length // 2, 0), count - length)
        taken[start : start + length] = True
    return np.flatnonzero(taken)


@torch.no_grad()
def _suspicions(video: Video, inputs: Inputs, scout: Detector | None) -> Iterator[Suspicion]:
    """How unlike its scene each snippet is, its captions' score, and the scout's. 0 if unknown."""
    blocks = []
    for rows in np.array_split(np.arange(video.rows), -(-video.rows // SNIPPETS_AT_ONCE)):
        part = inputs.read(video, 0, picking(rows, video.rows))
        seen = np.zeros(len(rows))
        if scout is not None:
            device = next(scout.parameters()).device
            output = scout({name: x[None].to(device) for name, x in part.features.items()})
            seen = uniform_filter1d(output.mean_logits[0].cpu().numpy(), BLUR)
        blocks.append((_novelty(part), part.text_scores.numpy(), seen))
    return (np.concatenate(each) for each in zip(*blocks, strict=True))


def _novelty(part: Part) -> Suspicion:
    total = np.zeros(len(part.text_scores))
    for x in part.features.values():
        blurred = torch.nn.functional.avg_pool1d((x - x.mean(dim=0)).T, BLUR + 1, 1, BLUR // 2)
        distance = blurred.square().mean(dim=0).numpy()
        total += distance / max(distance.mean(), 1e-9)  # so that each modality has a like say
    return total
