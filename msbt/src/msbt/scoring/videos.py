"""An index's videos as snippets, whose features stay on disk until they are scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .._common.errors import InputError
from .._common.records import Record
from ..data import Video, caption_overlap, captions_by_video, feature_widths, load_features
from ..data.durations import timed_by_captions
from ..runs import Run
from .run_scorer import RunScorer
from .scorer import Scores, Snippets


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
    scorer, captions = scorer_for(run, videos), {}
    if records is not None and run.encoder is not None:
        captions = captions_by_video(videos, records, among=among)
        videos = timed_by_captions(videos, captions)
        scorer.expect(caption["text"] for own in captions.values() for caption in own)
    for video in videos:
        yield scorer.score(snippets_of(video, captions.get(video.name)))


def scorer_for(run: Run, videos: Sequence[Video]) -> RunScorer:
    """Return the run's scorer, or refuse features of another kind than it was trained on."""
    for modality, width in feature_widths(videos, run.stored if videos else []).items():
        theirs, ours = videos[0].features[modality], run.extractors.get(modality)
        both_known = theirs.extractor is not None and ours is not None
        if width != run.widths[modality] or (both_known and theirs.extractor != ours):
            raise InputError(
                f"The run was trained on {modality} features {run.widths[modality]:,} wide, from "
                f"{ours or 'an unnamed extractor'}, but {theirs.files[0]} is {width:,} wide, from "
                f"{theirs.extractor or 'an unnamed extractor'}. Use the run's extractor, or fit "
                "again."
            )
    return RunScorer(run)


def snippets_of(video: Video, captions: Sequence[Record] | None = None) -> Snippets:
    """Place a video's captions on its snippets."""
    return Snippets(
        {modality: _OnDisk(video, modality) for modality in video.features},
        video.snippet_seconds,
        None if captions is None else [caption["text"] for caption in captions],
        caption_cover(video, captions or []),
        video.name,
    )


def caption_cover(video: Video, captions: Sequence[Record]) -> csr_array:
    """The matrix that averages captions into snippets, each by how much of a snippet it covers."""
    overlap = caption_overlap(video, captions)
    total = overlap.sum(axis=1)
    return csr_array(overlap * (1 / np.where(total > 0, total, 1))[:, None], dtype=np.float32)


@dataclass(frozen=True)
class _OnDisk:
    video: Video
    modality: str

    @property
    def shape(self) -> tuple[int, int, int]:
        features = self.video.features[self.modality]
        return self.video.rows, features.crops, features.width

    def __getitem__(self, place: tuple[slice, int]) -> NDArray[np.float32]:
        rows, crop = place
        return load_features(self.video, self.modality, crop, rows)
