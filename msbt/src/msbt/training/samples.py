"""Training videos, shortened and scaled once, and then read from disk a batch at a time."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from io import BufferedRandom
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from .._common.progress import progress
from ..data import Video, crop_count
from .inputs import Inputs, Part

LARGEST = 60_000.0  # that float16 holds


class Batch(NamedTuple):
    features: dict[str, Tensor]  # (B, T, width), scaled, with zeros for padding
    mask: Tensor | None  # (B, T), True on real rows; None if all are
    labels: Tensor  # (B,)
    text_scores: Tensor  # (B, T); 0 where no caption is


@dataclass(frozen=True, slots=True)
class Sample:
    """One crop of one video."""

    video: str
    label: int
    rows: int
    offset: int  # in the file, in bytes


class Samples:
    """Samples in a nameless file of float16, which the system removes however training ends.

    It is read, not mapped, so memory holds one batch whatever the number of videos.
    """

    def __init__(self, widths: dict[str, int], file: BufferedRandom) -> None:
        self.widths, self.file = widths, file
        self.listed: list[Sample] = []

    def store(
        self,
        videos: Sequence[Video],
        inputs: Inputs,
        mix: Callable[[Video], csr_array],
        *,
        speak: bool,
    ) -> dict[str, range]:
        """Add every crop of the videos, each cut down by its `mix`, and return where they are."""
        places = {}
        with progress("Reading videos", len(videos)) if speak else nullcontext(int) as advance:
            for video in videos:
                first, own = len(self.listed), mix(video)
                for crop in range(crop_count(video, inputs.corpus.stored)):
                    self._add(video, inputs.read(video, crop, own))
                places[video.name] = range(first, len(self.listed))
                advance(1)
        return places

    def _add(self, video: Video, part: Part) -> None:
        columns = [*(part.features[name] for name in self.widths), part.text_scores[:, None]]
        table = torch.cat(columns, dim=1).clamp(-LARGEST, LARGEST).half()
        self.listed.append(Sample(video.name, video.label or 0, len(table), self.file.seek(0, 2)))
        self.file.write(table.numpy().data)

    def batch(self, chosen: Sequence[int], device: torch.device) -> Batch:
        samples = [self.listed[i] for i in chosen]
        rows = torch.tensor([sample.rows for sample in samples])
        shape = (len(samples), int(rows.max()), sum(self.widths.values()) + 1)
        tables = np.zeros(shape, dtype=np.float16)
        for table, sample in zip(tables, samples, strict=True):
            self.file.seek(sample.offset)
            self.file.readinto(table[: sample.rows].data.cast("B"))
        *columns, scores = torch.from_numpy(tables).to(device).split([*self.widths.values(), 1], 2)
        mask = torch.arange(shape[1]) < rows[:, None]
        return Batch(
            {name: x.float() for name, x in zip(self.widths, columns, strict=True)},
            None if mask.all() else mask.to(device),
            torch.tensor([float(sample.label) for sample in samples], device=device),
            scores[..., 0].float(),
        )
