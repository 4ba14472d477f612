"""Captions, matched with videos by name and placed on their rows by time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._common.caption_files import Caption, caption_records, in_seconds
from .._common.errors import InputError, some
from .._common.labels import Role
from .._common.names import match_names
from .._common.progress import note
from .._common.records import Record, segment_of
from .timeline import row_edges
from .videos import Video

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LEAST_CAPTIONED = 0.25  # below this share of videos, the names are taken not to match
LEAST_REACH = 0.25  # captions that end before this share of the footage are probably mistimed

Among = Sequence[Video] | None


def _partners(videos: Sequence[Video], keys: Iterable[str], among: Among) -> dict[str, str]:
    everyone = None if among is None else [video.name for video in among]
    return match_names((video.name for video in videos), keys, among=everyone)


def records_by_video(
    videos: Sequence[Video], records: Iterable[Record], *, among: Among = None
) -> dict[str, list[Record]]:
    """Return each video's captions and summary, under its name in the index.

    `videos` may be any part of an index, and `among` the whole. Records of other videos are left
    out. A video that trains in the dataset and is tested in the index, or has another label
    there, is refused.
    """
    grouped = defaultdict(list)
    for record in records:
        if record["video"] is not None:
            grouped[record["video"]].append(record)
    partners = _partners(videos, grouped, among)
    found = {v.name: grouped[partners[v.name]] if v.name in partners else [] for v in videos}
    firsts = [(v, found[v.name][0]) for v in videos if v.name in partners]
    trained = [(video, record) for video, record in firsts if record["split"] == "train"]
    remedy = "Give `msta import` and `msbt index` the same --train-list or --labels."
    # The dataset knows a namesake that the index does not, and it is not the one that trains.
    doubtful = [
        f"{video.name} and {record['video']}"
        for video, record in firsts
        if video.split != "test" == record["split"] and "/" in partners[video.name]
        if "/" not in video.name
    ]
    if doubtful and any(own[0]["split"] == "train" for own in grouped.values()):
        raise InputError(
            f"Cannot tell whether these are one video, trained on in the index and tested in the "
            f"dataset, or two: {some(doubtful)}. List both, with their folders, in --labels."
        )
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
    videos: Sequence[Video], records: Sequence[Record], *, among: Among = None
) -> dict[str, list[Record]]:
    """Return each video's captions in time order, checked as by `records_by_video`.

    If hardly any of the videos has a caption, that is an error.
    """
    captions = {
        name: sorted((r for r in own if r["kind"] == "caption"), key=lambda r: r["start"] or 0.0)
        for name, own in records_by_video(videos, records, among=among).items()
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
    if bare:
        note(f"{len(bare):,} of {len(videos):,} videos have no captions: {some(bare)}")
    _note_early_ends(videos, captions)
    return captions


def _note_early_ends(videos: Sequence[Video], captions: Mapping[str, Sequence[Record]]) -> None:
    timed = [v for v in videos if captions[v.name] and (v.frames_known or v.stride)]
    reach = sum(caption_frames(video, captions[video.name]).max() for video in timed)
    frames = sum(video.frames for video in timed)
    if reach < LEAST_REACH * frames:
        note(
            f"The captions cover only the first {reach:,.0f} of their videos' {frames:,} frames. "
            "If they are meant for all of it, check --fps and --stride in `msta import`; "
            "--stride 0 spreads captions that have no times."
        )


def captions_from_files(
    videos: Sequence[Video], written: Mapping[str, Sequence[Caption]], *, among: Among = None
) -> dict[str, list[Record]]:
    """Do as `captions_by_video` for what `read_captions` returns, given `fps=None`.

    Frame numbers are read at each video's own rate.
    """
    partners = _partners(videos, written, among)
    owners = {partners[video.name]: video for video in videos if video.name in partners}
    if unused := [key for key in written if key not in owners]:
        note(f"Left out the captions of {len(unused):,} other videos: {some(unused)}")
    records = []
    for key, captions in written.items():
        own = in_seconds(captions, owners[key].fps) if key in owners else captions
        records += caption_records(own, Role(key))
    return captions_by_video(videos, records, among=among)


def caption_frames(video: Video, captions: Sequence[Record]) -> NDArray[np.float64]:
    """Return each caption's start and end in frames, (captions, 2), cut at the video's end.

    A caption that states the video's duration, or which of its equal parts it describes, is
    placed by that, whatever the frame rate.
    """
    spans = np.empty((len(captions), 2))
    for span, caption in zip(spans, captions, strict=True):
        if part := segment_of(caption):
            span[:] = np.array([part[0], part[0] + 1]) * video.frames / part[1]
            continue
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
