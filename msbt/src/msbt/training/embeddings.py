"""The captions' vectors during a fit: each is worked out once, and kept on disk."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import torch
from torch import Tensor

from ..models.text import TextEncoder
from .checkpoints import fingerprint, read_tensors, write_tensors

TEXTS_AT_ONCE = 2048


class Embeddings:
    """Stands in for `encoder.embed`. In `cache`, other fits of the encoder named `key` share it."""

    def __init__(
        self, encoder: TextEncoder, file: IO[bytes], key: str, cache: Path | None, *, mixed: bool
    ) -> None:
        self._encoder, self._file, self._mixed = encoder, file, mixed
        self._key, self._cache = key, cache
        self._places: dict[str, int] = {}

    def __call__(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        self.prepare(texts)
        table = np.empty((len(texts), self._encoder.width + 1), np.float32)
        for row, text in zip(table, texts, strict=True):
            self._file.seek(self._places[text] * row.nbytes)
            row[:] = np.frombuffer(self._file.read(row.nbytes), np.float32)
        return torch.from_numpy(table[:, :-1]), torch.from_numpy(table[:, -1])

    def prepare(self, texts: Iterable[str]) -> None:
        """Embed the texts that are new. Many at once waste less on padding."""
        new = [text for text in dict.fromkeys(texts) if text not in self._places]
        for start in range(0, len(new), TEXTS_AT_ONCE):
            batch = new[start : start + TEXTS_AT_ONCE]
            table = self._table(batch)
            self._file.seek(0, 2)
            self._file.write(table.numpy().tobytes())
            self._places |= {text: place for place, text in enumerate(batch, len(self._places))}

    def _table(self, texts: list[str]) -> Tensor:
        """Each text's vector, and then its probability."""
        path = self._cache and self._cache / f"vectors-{fingerprint(self._key, texts)}.safetensors"
        if path and (found := read_tensors(path)):
            return found[0]["table"]
        vectors, p = self._encoder.embed(texts, mixed=self._mixed)
        table = torch.cat([vectors, p[:, None]], dim=1)
        if path:
            write_tensors(path, {"table": table})
        return table
