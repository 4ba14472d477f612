"""Score videos with a run: the text score `p`, the fused score `s`, and their blend."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array
from torch import Tensor

from ._common.errors import InputError, suggest
from ._common.records import Record
from .data import (
    Video,
    caption_overlap,
    captions_by_video,
    crop_count,
    feature_widths,
    load_features,
)
from .modalities import TEXT
from .models.detector import top_mean
from .models.windows import in_windows
from .runs import Run

SMOOTHING_REACH = 4  # deviations
ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Scores:
    """One value for each row of a video's aligned features."""

    video: str
    text: NDArray[np.float32] | None  # 0 where no caption is; None if no captions were given
    fused: NDArray[np.float32]
    blend: NDArray[np.float32]  # the final score. For a video without captions, it is `fused`
    captioned: NDArray[np.bool_]


@dataclass(frozen=True)
class Inputs:
    """A video, whose features stay on disk until they are scored, and its captions."""

    video: Video
    texts: list[str] | None
    cover: csr_array  # (rows, captions): each caption's share of a row. A row sums to 1 or to 0


def score_videos(
    run: Run,
    videos: Sequence[Video],
    records: Sequence[Record] | None = None,
    *,
    among: Sequence[Video] | None = None,
) -> Iterator[Scores]:
    """Score each video in turn. `records` is a dataset that holds their captions.

    If `videos` are part of an index, `among` is the whole, which tells them from their namesakes.
    """
    check_features(run, videos)
    captions = {}
    if records is not None and run.encoder is not None:
        captions = captions_by_video(videos, records, among=among)
    for video in videos:
        yield score_inputs(run, read_inputs(run, video, captions.get(video.name)))


def check_features(run: Run, videos: Sequence[Video]) -> None:
    """Refuse features that are not of the kind that the run was trained on."""
    for modality, width in feature_widths(videos, _stored(run) if videos else []).items():
        theirs, ours = videos[0].features[modality], run.extractors.get(modality)
        both_known = theirs.extractor is not None and ours is not None
        if width != run.widths[modality] or (both_known and theirs.extractor != ours):
            raise InputError(
                f"The run was trained on {modality} features {run.widths[modality]:,} wide, from "
                f"{ours or 'an unnamed extractor'}, but {theirs.files[0]} is {width:,} wide, from "
                f"{theirs.extractor or 'an unnamed extractor'}. Use the run's extractor, or fit "
                "again."
            )


def read_inputs(run: Run, video: Video, captions: Sequence[Record] | None = None) -> Inputs:
    """Place a video's captions on its rows."""
    check_features(run, [video])
    if run.encoder is None:
        captions = None
    elif captions is None and not _stored(run):
        raise InputError("This run scores text alone. Give it the videos' captions.")
    texts = None if captions is None else [caption["text"] for caption in captions]
    return Inputs(video, texts, caption_cover(video, captions or []))


def caption_cover(video: Video, captions: Sequence[Record]) -> csr_array:
    """The matrix that averages captions into rows, each by how much of the row it covers."""
    overlap = caption_overlap(video, captions)
    total = overlap.sum(axis=1)
    return csr_array(overlap * (1 / np.where(total > 0, total, 1))[:, None], dtype=np.float32)


def score_inputs(
    run: Run, inputs: Inputs, *, drop: Collection[str] = (), rows: slice = slice(None)
) -> Scores:
    """Score some `rows` of a video, as if it lacked the modalities in `drop`."""
    return score_variants(run, inputs, [inputs.texts], drop=drop, rows=rows)[0]


@torch.no_grad()
def score_variants(
    run: Run,
    inputs: Inputs,
    variants: Sequence[Sequence[str] | None],
    *,
    drop: Collection[str] = (),
    rows: slice = slice(None),
) -> list[Scores]:
    """Score some `rows` once for each list of texts that stands in for `inputs.texts`.

    The scores are those that the rows have in the whole video. If the run scores in windows,
    only their surroundings are read.
    """
    for modality in set(drop) - set(run.modalities):
        raise InputError(f"The run has no {modality}. {suggest(modality, run.modalities)}")
    start, end, _ = rows.indices(inputs.video.rows)
    context = _context(run, start, end, inputs.video.rows)
    wanted = slice(start - context.start, end - context.start)
    cover = inputs.cover[context]
    used = np.unique(cover.indices) if TEXT not in drop else np.empty(0, dtype=int)
    cover = cover[:, used]
    captioned = cover.sum(axis=1) > 0
    alpha = run.settings.scoring.alpha if inputs.cover.nnz and TEXT not in drop else 1.0

    # Variants differ in a caption or two, so each distinct text gets one place.
    places: dict[str, int] = {}
    chosen = [[places.setdefault(texts[i], len(places)) for i in used] if texts else []
              for texts in variants]  # fmt: skip
    vectors, p = np.empty((0, 0), np.float32), np.empty(0, np.float32)
    if run.encoder is not None:
        embedded, probabilities = run.encoder.embed(list(places))
        vectors = run.detector.scaler(TEXT)(embedded.to(run.device)).cpu().numpy()
        p = probabilities.numpy()

    results = []
    step = max(ROWS_AT_ONCE // cover.shape[0], 1)
    for first in range(0, len(chosen), step):
        batch = chosen[first : first + step]
        text_rows = None
        if run.encoder is not None:
            text_rows = torch.from_numpy(np.stack([cover @ vectors[own] for own in batch]))
        fused = _smooth(run, _fuse(run, inputs.video, context, text_rows, drop))
        for own, s in zip(batch, np.broadcast_to(fused, (len(batch), cover.shape[0])), strict=True):
            text, blend = None, s[wanted].copy()
            if run.scores_text and inputs.texts is not None:
                text = _smooth(run, cover @ p[own])[wanted]
                blend = alpha * blend + (1 - alpha) * text
            if not np.isfinite(blend).all():
                raise InputError(
                    f"The scores of {inputs.video.name} are not finite. Its features may be far "
                    "larger than those that the run learned from; if not, fit again with a lower "
                    "learning rate."
                )
            results.append(
                Scores(inputs.video.name, text, s[wanted].copy(), blend, captioned[wanted])
            )
    return results


def _stored(run: Run) -> list[str]:
    """The modalities that are read from files. Ready-made text features are among them."""
    return [name for name in run.modalities if name != TEXT or run.encoder is None]


def _context(run: Run, start: int, end: int, rows: int) -> slice:
    """The rows that bear on the scores from `start` to `end`, from where a window begins."""
    settings = run.settings
    if not settings.scoring.window:
        return slice(0, rows)
    reach = settings.scoring.window + int(SMOOTHING_REACH * settings.scoring.smoothing) + 1
    hop = max(settings.scoring.window // 2, 1)
    return slice(max(start - reach, 0) // hop * hop, min(end + reach, rows))


def _fuse(
    run: Run, video: Video, rows: slice, text_rows: Tensor | None, drop: Collection[str]
) -> NDArray[np.float32]:
    """The mean over crops of `s`, (variants, rows). One crop is in memory at a time."""
    detector, stored = run.detector, _stored(run)

    def score(features: dict[str, Tensor]) -> Tensor:
        for name in stored:
            x = features[name]
            features[name] = torch.zeros_like(x) if name in drop else detector.scaler(name)(x)
        output = detector(features)
        if not run.settings.scoring.contrast:
            return output.mean_logits.sigmoid()
        top_k, leads = run.settings.training.top_k, output.leads
        whether = top_mean(output.mean_logits, None, top_k).sigmoid()
        level = (leads.mean(dim=-1) + top_mean(leads, None, top_k)) / 2
        return whether[:, None] * (leads - level[:, None]).sigmoid()

    def score_crop(crop: int) -> Tensor:
        features = {} if text_rows is None else {TEXT: text_rows.to(run.device)}
        for name in stored:
            x = torch.from_numpy(load_features(video, name, crop, rows)).to(run.device)
            features[name] = x.expand(1 if text_rows is None else len(text_rows), -1, -1)
        if run.settings.scoring.window:
            return in_windows(score, features, run.settings.scoring.window)
        return score(features)

    crops = [score_crop(crop) for crop in range(crop_count(video, stored))]
    return torch.stack(crops).mean(dim=0).cpu().numpy()


def _smooth(run: Run, scores: NDArray[np.float32]) -> NDArray[np.float32]:
    deviation = run.settings.scoring.smoothing
    if not deviation:
        return scores
    return gaussian_filter1d(scores, deviation, mode="nearest", truncate=SMOOTHING_REACH)
