"""`search`: the moments of stored results that match a text. No video is opened."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._common.errors import InputError, some
from ..data.features import open_features
from ..data.sidecar import Sidecar, read_sidecar
from ..scoring.moments import best_moments
from ..scoring.sentences import clean
from .results import FEATURES

BLOCK = 512  # snippets; few enough to stay in the processor's cache for the second pass
_REMEDY = "Make them with `msbt scan VIDEO... --out DIR`, and search that folder."


@dataclass(frozen=True)
class Moment:
    """Neighbouring snippets that match. Times are seconds, and `score` is the peak's cosine."""

    video: str
    start: float
    end: float
    peak: float
    score: float
    path: Path | None


class _Stored(NamedTuple):
    name: str
    file: Path
    sidecar: Sidecar


def search(
    text: str,
    results: str | Path,
    *,
    top: int = 10,
    encoder: str | None = None,
    device: str | None = None,
    cache: str | Path | None = None,
) -> list[Moment]:
    """The `top` moments for a text, best first, in a folder from `scan`, `predict` or `extract`.

    `encoder` is where the model that encoded the pictures is now, if it has moved.
    """
    if top < 1:
        raise InputError(f"--top is {top}; it must be at least 1.")
    (text,), stored = clean([text], "The text to search for"), _stored(Path(results))
    from ..video.sentence_encoder import embed_sentences, matches_sentences

    extractor = _extractor(stored, results) | ({"model": encoder} if encoder else {})
    if not matches_sentences(extractor):
        raise InputError(
            f"The vectors in {results} came from {extractor.get('model')}, which cannot read "
            f"sentences. Others are needed. {_REMEDY}"
        )
    (query,) = embed_sentences([text], extractor, device=device, cache=cache)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        curves = list(pool.map(lambda own: _cosines(own, query), stored))
    moments = []
    for place, found in best_moments(curves, top):
        name, _, sidecar = stored[place]
        start, end, *around = (
            min(at * sidecar.stride, sidecar.frames) / sidecar.fps
            for at in (found.start, found.end, found.peak, found.peak + 1)
        )
        moments.append(Moment(name, start, end, sum(around) / 2, found.score, sidecar.source))
    return moments


def _stored(results: Path) -> list[_Stored]:
    if not results.is_dir():
        raise InputError(f"There is no folder {results}. Give one with results. {_REMEDY}")
    folder = results / FEATURES / "rgb" if (results / FEATURES).is_dir() else results / "rgb"
    files = sorted(folder.rglob("*.npy"))
    stored = [
        _Stored(file.relative_to(folder).as_posix().removesuffix(".npy"), file, sidecar)
        for file in files
        if (sidecar := read_sidecar(file))
    ]
    if not stored:
        raise InputError(f"{results} holds no vectors from an image-text encoder. {_REMEDY}")
    if lacking := sorted(set(files) - {own.file for own in stored}):
        raise InputError(f"Nothing says what made {some(lacking)}: there is no .json. {_REMEDY}")
    return stored


def _extractor(stored: Sequence[_Stored], results: str | Path) -> dict[str, Any]:
    makers = {own.sidecar.extractor.get("weights"): own for own in stored}
    if len(makers) > 1:
        raise InputError(
            f"The vectors in {results} came from several encoders, as in "
            f"{some(own.file for own in makers.values())}. {_REMEDY}"
        )
    return stored[0].sidecar.extractor


def _cosines(stored: _Stored, query: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each snippet's cosine with the query, in its best crop."""
    rows = np.asarray(open_features(stored.file))
    cosines = np.full(len(rows), np.nan, np.float32)
    if rows.shape[-1] == len(query):
        for start in range(0, len(rows), BLOCK):
            block = rows[start : start + BLOCK]
            with np.errstate(all="ignore"):
                each = np.vecdot(block, query) / np.sqrt(np.vecdot(block, block))
            cosines[start : start + BLOCK] = each.max(axis=1)
    if not np.isfinite(cosines).all():
        raise InputError(f"{stored.file} is damaged. Run the command that made it again.")
    return cosines
