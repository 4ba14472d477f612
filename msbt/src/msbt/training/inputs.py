"""The training videos as a detector takes them: scaled, with their captions on their snippets."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor, nn

from ..data import Video
from ..data.features import SNIPPETS_AT_ONCE
from ..modalities import SENTENCES, TEXT
from ..models.detector import Scaler
from ..models.text import Embed
from ..scoring.videos import caption_cover
from .corpus import Corpus
from .sentences import lessons, read_modality

VIDEOS_FOR_STATISTICS, SNIPPETS_FOR_STATISTICS, CAPTIONS_FOR_STATISTICS = 512, 200, 2048


class Part(NamedTuple):
    """Some snippets of one crop of one video."""

    features: dict[str, Tensor]  # (snippets, width), scaled
    text_scores: Tensor  # (snippets,); 0 where no caption is. With none at all, the sentences'


class Inputs:
    """Reads a corpus's videos. The scalers are measured on an even spread of the training ones."""

    def __init__(
        self, corpus: Corpus, widths: dict[str, int], embed: Embed | None, *, standardize: bool
    ) -> None:
        self.corpus, self._embed = corpus, embed
        self._scaler = {name: Scaler(width) for name, width in widths.items()}
        self.scalers = nn.ModuleList(self._scaler.values())
        self._latest: tuple[str, csr_array, NDArray[np.float32], NDArray[np.float32]] | None = None
        for name in widths if standardize else ():
            self._scaler[name].measure(partial(self._spread, name))

    def read(self, video: Video, crop: int, mix: csr_array) -> Part:
        """Read the mixtures of a video's snippets that `mix`, (mixtures, snippets), describes."""
        cover, vectors, p = self._captions(video)
        cover, features, bank = mix @ cover, {}, self.corpus.bank
        widths = self.corpus.widths | ({SENTENCES: bank.kinds} if bank else {})
        mixed = {name: self._mixed(video, name, width, crop, mix) for name, width in widths.items()}
        for name, scaler in self._scaler.items():
            if name in self.corpus.widths:
                features[name] = scaler(torch.from_numpy(mixed[name]))
            else:
                features[name] = torch.from_numpy(cover @ vectors)
        told = (
            lessons(mixed[SENTENCES]) if bank and not (len(p) and self.corpus.texts) else cover @ p
        )
        return Part(features, torch.from_numpy(told))

    def _mixed(
        self, video: Video, modality: str, width: int, crop: int, mix: csr_array
    ) -> NDArray[np.float32]:
        needed, total = np.unique(mix.indices), np.zeros((mix.shape[0], width), np.float32)
        for start in range(0, len(needed), SNIPPETS_AT_ONCE):
            rows = needed[start : start + SNIPPETS_AT_ONCE]
            total += mix[:, rows] @ read_modality(video, modality, crop, rows, self.corpus.bank)
        return total

    def _captions(self, video: Video) -> tuple[csr_array, NDArray, NDArray]:
        if self._latest is None or self._latest[0] != video.name:
            captions = self.corpus.captions.get(video.name, [])
            vectors, p = torch.empty(0, 0), torch.empty(0)
            if self._embed is not None:
                vectors, p = self._embed([caption["text"] for caption in captions])
                if TEXT in self._scaler and TEXT not in self.corpus.widths:
                    vectors = self._scaler[TEXT](vectors)
            self._latest = video.name, caption_cover(video, captions), vectors.numpy(), p.numpy()
        return self._latest[1:]

    def _spread(self, modality: str) -> Iterator[Tensor]:
        videos = self.corpus.train
        if modality not in self.corpus.widths:
            assert self._embed is not None
            texts = [r["text"] for video in videos for r in self.corpus.captions[video.name]]
            yield self._embed(texts[:: len(texts) // CAPTIONS_FOR_STATISTICS + 1] or [""])[0]
            return
        for video in videos[:: -(-len(videos) // VIDEOS_FOR_STATISTICS)]:
            rows = slice(None, None, -(-video.rows // SNIPPETS_FOR_STATISTICS))
            yield torch.from_numpy(read_modality(video, modality, 0, rows, self.corpus.bank))


def picking(chosen: NDArray[np.intp], snippets: int) -> csr_array:
    """The mix that takes the chosen snippets as they are."""
    places = np.arange(len(chosen)), chosen
    return csr_array((np.ones(len(chosen), np.float32), places), (len(chosen), snippets))


def averaging(snippets: int, most: int) -> csr_array:
    """The mix that averages snippets into at most `most` equal segments."""
    segment = np.arange(snippets) * min(snippets, most) // snippets
    shares = (1 / np.bincount(segment)[segment]).astype(np.float32)
    return csr_array((shares, (segment, np.arange(snippets))))
