"""Captions, matched with videos by name and placed on their rows by time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._common.errors import InputError, some
from .._common.names import match_keys
from .._common.records import Record
from .timeline import row_edges
from .videos import Video

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LEAST_CAPTIONED = 0.25  # below this share of videos, the names are taken not to match


def records_by_video(videos: Sequence[Video], records: Iterable[Record]) -> dict[str, list[Record]]:
    """Return each video's captions and summary, under its name in the index.

    Records of other videos are left out. A video that trains in the dataset and is tested in the
    index, or has another label there, is refused.
    """
    grouped = defaultdict(list)
    for record in records:
        if record["video"] is not None:
            grouped[record["video"]].append(record)
    partners = match_keys((video.name for video in videos), grouped)
    found = {v.name: grouped[partners[v.name]] if v.name in partners else [] for v in videos}
    trained = [(v, found[v.name][0]) for v in videos if v.name in partners]
    trained = [(video, record) for video, record in trained if record["split"] == "train"]
    remedy = "Give `msta import` and `msbt index` the same --train-list or --labels."
    if leaked := [video.name for video, _ in trained if video.split == "test"]:
        raise InputError(
            f"These videos are test in the index but train in the dataset: {some(leaked)}. {remedy}"
        )
    if differing := [v.name for v, record in trained if record["video_label"] != v.label]:
        raise InputError(
            f"The index and the dataset give these videos other labels: {some(differing)}. {remedy}"
        )
    return found


def captions_by_video(
    videos: Sequence[Video], records: Sequence[Record]
) -> dict[str, list[Record]]:
    """Return each video's captions in time order, checked as by `records_by_video`.

    If hardly any of the videos has a caption, that is an error.
    """
    captions = {
        name: sorted((r for r in own if r["kind"] == "caption"), key=lambda r: r["start"] or 0.0)
        for name, own in records_by_video(videos, records).items()
    }
    bare = [name for name, own in captions.items() if not own]
    if len(videos) - len(bare) < LEAST_CAPTIONED * len(videos):
        theirs = dict.fromkeys(r["video"] for r in records if r["kind"] == "caption")
        raise InputError(
            f"Only {len(videos) - len(bare):,} of {len(videos):,} videos have captions. Videos "
            f"without: {some(bare, 3)}. The captions name: {some(theirs, 3) or 'no video'}. "
            "Make the names agree, or leave out text."
        )
    late = [
        video.name
        for video in videos
        for caption in captions[video.name]
        if not caption["duration"] and (caption["start"] or 0.0) > video.seconds
        if video.frames_known or video.stride
    ]
    if 2 * len(late) > sum(map(len, captions.values())):
        raise InputError(
            f"Most captions start after their video ends, as in {some(dict.fromkeys(late), 3)}. "
            "Their times must be in seconds; check --fps and --stride too."
        )
    return captions


def caption_frames(video: Video, captions: Sequence[Record]) -> NDArray[np.float64]:
    """Return each caption's start and end in frames, (captions, 2), cut at the video's end.

    A caption that states the video's duration is placed by that, whatever the frame rate.
    """
    spans = np.empty((len(captions), 2))
    for span, caption in zip(spans, captions, strict=True):
        if not caption["duration"] and not video.frames_known and video.stride is None:
            raise InputError(
                f"Captions cannot be placed on {video.name}, whose length is not known. Give "
                "`msbt index` --frame-counts, or --stride if a row is a fixed number of frames."
            )
        rate = video.frames / caption["duration"] if caption["duration"] else video.fps
        span[:] = (caption["start"] or 0.0) * rate, (caption["end"] or 0.0) * rate
    spans = spans.round(2)  # times are rounded, and must not spill a sliver into the next row
    instant = spans[:, 1] <= spans[:, 0]
    spans[instant, 1] = spans[instant, 0] + 1
    return np.minimum(spans, video.frames)


def caption_overlap(video: Video, captions: Sequence[Record]) -> "csr_array":
    """Return the share of each row that each caption covers: sparse, (video.rows, captions)."""
    from scipy.sparse import csr_array

    borders = row_edges(video)
    start, end = caption_frames(video, captions).T
    first = np.searchsorted(borders, start, side="right") - 1
    counts = np.where(end > start, np.searchsorted(borders, end, side="left") - first, 0)
    caption = np.repeat(np.arange(len(captions)), counts)
    row = np.arange(counts.sum()) + np.repeat(first - (counts.cumsum() - counts), counts)
    low, high = borders[row], borders[row + 1]
    share = (np.minimum(end[caption], high) - np.maximum(start[caption], low)) / (high - low)
    return csr_array((share.astype(np.float32), (row, caption)), (video.rows, len(captions)))


def captioned_frames(video: Video, captions: Sequence[Record]) -> NDArray[np.bool_]:
    """Return whether some caption covers each frame's middle."""
    covered = np.zeros(video.frames, dtype=bool)
    for start, end in np.ceil(caption_frames(video, captions) - 0.5).astype(int):
        covered[start:end] = True
    return covered
