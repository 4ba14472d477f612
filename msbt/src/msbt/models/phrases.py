"""How like the training captions a video's captions are, by their phrases of three tokens.

A detector learns what one way of writing means. Another captioner's sentences, short or wordy,
look just as sure to it, so their weight has to come from outside the network.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

LEAST_TRUST = 0.25
# Trust falls from whole to its least between these quantiles of the training videos' familiarity.
STRANGE, USUAL = 0.1, 0.25
HIGHEST = 0.8, 0.9  # where all captions follow a template, one new phrase must not end the trust

Tokens = Sequence[Sequence[int]]  # one video's distinct captions


@dataclass(frozen=True)
class Phrases:
    """Hashes of the training captions' phrases, and two shares of them to judge a video by."""

    known: NDArray[np.uint32]  # in order
    strange: float
    usual: float

    @classmethod
    def learn(cls, videos: Iterable[Tokens]) -> "Phrases":
        """Each video is measured against the others, as a new one will be."""
        each = [own for own in map(_hashes, videos) if own.size] or [np.zeros(1, np.uint32)]
        known, videos_with = np.unique(np.concatenate([*map(np.unique, each)]), return_counts=True)
        shares = [np.mean(videos_with[np.searchsorted(known, own)] > 1) for own in each]
        return cls(known, *np.minimum(np.quantile(shares, [STRANGE, USUAL]), HIGHEST).tolist())

    def trust(self, captions: Tokens) -> float:
        """The weight of one video's captions, from LEAST_TRUST to 1."""
        own = _hashes(captions)
        nearest = self.known[np.searchsorted(self.known, own).clip(max=len(self.known) - 1)]
        share = float(np.mean(nearest == own)) if own.size else 0.0
        if share >= self.usual:
            return 1.0
        if share <= self.strange:
            return LEAST_TRUST
        return float(np.interp(share, [self.strange, self.usual], [LEAST_TRUST, 1.0]))

    def save(self, path: Path) -> None:
        save_file({"known": self.known, "shares": np.array([self.strange, self.usual])}, path)

    @classmethod
    def load(cls, path: Path) -> "Phrases":
        stored = load_file(path)
        return cls(stored["known"], *stored["shares"].tolist())


def _hashes(captions: Tokens) -> NDArray[np.uint32]:
    found: list[NDArray] = [np.empty(0, np.uint64)]
    for ids in (np.array(tokens, np.uint64) for tokens in captions):
        packed = ids[:-2] << 42 | ids[1:-1] << 21 | ids[2:]
        found.append(packed * np.uint64(0x9E3779B97F4A7C15) >> 32)  # Fibonacci hashing
    return np.concatenate(found).astype(np.uint32)
