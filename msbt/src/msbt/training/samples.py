"""Training videos, shortened and scaled once, and then read from disk a batch at a time."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from .._common.progress import progress
from ..data import Video, crop_count, load_features
from ..modalities import TEXT
from ..models.detector import Detector
from ..models.text import Embed
from ..scoring.videos import caption_cover
from .corpus import Corpus

VIDEOS_FOR_STATISTICS = 512
CAPTIONS_AT_ONCE = 2048
ROWS_AT_ONCE = 4096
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

    def __init__(self, widths: dict[str, int], folder: Path) -> None:
        self.widths = widths
        self.listed: list[Sample] = []
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def add(self, video: Video, features: dict[str, Tensor], text_scores: Tensor) -> None:
        columns = [*(features[name] for name in self.widths), text_scores[:, None]]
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


def measure_features(detector: Detector, corpus: Corpus, embed: Embed | None, most: int) -> None:
    """Set the detector's means and deviations from an even spread of the training videos."""
    videos = corpus.train[:: -(-len(corpus.train) // VIDEOS_FOR_STATISTICS)]
    for name in detector.widths:
        scaler = detector.scaler(name)
        blocks: Iterator[Tensor]
        if name in corpus.widths:
            blocks = (_shortened(video, name, 0, most) for video in videos)
        else:
            assert embed is not None
            texts = [r["text"] for video in corpus.train for r in corpus.captions[video.name]]
            spread = texts[:: len(texts) // CAPTIONS_AT_ONCE + 1] or [""]
            blocks = iter([embed(spread)[0]])
        count, total, squares = 0, torch.zeros(()).double(), torch.zeros(()).double()
        for block in blocks:
            x = scaler(block).double()
            count, total, squares = count + len(x), total + x.sum(0), squares + x.square().sum(0)
        variance = (squares / count - (total / count).square()).clamp(min=0)
        scaler.mean.copy_(total / count)
        # A column that hardly varies in training must not be blown up when it does vary.
        scaler.deviation.copy_((variance + 0.01 * (variance.mean() or 100.0)).sqrt())


def store(
    samples: Samples,
    videos: Sequence[Video],
    corpus: Corpus,
    detector: Detector,
    embed: Embed | None,
    most: int,
    *,
    speak: bool,
) -> range:
    """Add every crop of the videos to `samples`, and return where they are."""
    first = len(samples.listed)
    with progress("Reading videos", len(videos)) if speak else nullcontext(int) as advance:
        for video, vectors, p in _embedded(videos, corpus, embed):
            cover = _averaging(video.rows, most) @ caption_cover(
                video, corpus.captions.get(video.name, [])
            )
            features = {}
            if TEXT in detector.widths and TEXT not in corpus.widths:
                features[TEXT] = torch.from_numpy(cover @ detector.scaler(TEXT)(vectors).numpy())
            for crop in range(crop_count(video, corpus.widths)):
                for name in corpus.widths:
                    if crop == 0 or video.features[name].crops > 1:
                        features[name] = detector.scaler(name)(_shortened(video, name, crop, most))
                samples.add(video, features, torch.from_numpy(cover @ p.numpy()))
            advance(1)
    return range(first, len(samples.listed))


def _embedded(
    videos: Sequence[Video], corpus: Corpus, embed: Embed | None
) -> Iterator[tuple[Video, Tensor, Tensor]]:
    """Each video with its captions' vectors and scores. Many videos' captions pass together."""
    waiting: list[Video] = []
    texts: list[str] = []
    for video in videos:
        if embed is None:
            yield video, torch.empty(0, 0), torch.empty(0)
            continue
        waiting.append(video)
        texts += [caption["text"] for caption in corpus.captions[video.name]]
        if len(texts) >= CAPTIONS_AT_ONCE or video is videos[-1]:
            vectors, p = embed(texts)
            counts = [len(corpus.captions[each.name]) for each in waiting]
            yield from zip(waiting, vectors.split(counts), p.split(counts), strict=True)
            waiting, texts = [], []


def _averaging(rows: int, most: int) -> csr_array:
    """The matrix that averages `rows` into at most `most` equal segments."""
    segment = np.arange(rows) * min(rows, most) // rows
    shares = (1 / np.bincount(segment)[segment]).astype(np.float32)
    return csr_array((shares, (segment, np.arange(rows))))


def _shortened(video: Video, modality: str, crop: int, most: int) -> Tensor:
    rows = video.rows
    if rows <= most:
        return torch.from_numpy(load_features(video, modality, crop))
    averaging = _averaging(rows, most).tocsc()
    total: NDArray[np.float32] = np.zeros((most, video.features[modality].width), np.float32)
    for start in range(0, rows, ROWS_AT_ONCE):
        block = slice(start, start + ROWS_AT_ONCE)
        total += averaging[:, block] @ load_features(video, modality, crop, block)
    return torch.from_numpy(total)
