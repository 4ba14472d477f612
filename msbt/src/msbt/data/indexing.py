"""Index: features, lists and annotations, joined by video name and checked before any training."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from .._common.bad_rows import bad_rows
from .._common.errors import InputError, some, suggest
from .._common.labels import Role, assign_roles, read_roles
from .._common.lists import Paths, read_list, several
from .._common.names import match_keys, video_key
from .._common.progress import note, progress
from .._common.times import check_rate
from .annotations import read_annotations, split_mask
from .features import feature_widths
from .ground_truth import Truth, mark_videos
from .layouts import describe
from .lengths import Described, check_axes, choose_strides, length, settle_lengths
from .matching import (
    Files,
    by_video,
    check_no_span_is_lost,
    match_files,
    with_test_roles,
    without_files,
)
from .sidecar import Sidecar, read_sidecar, rows_intact
from .span_files import read_frame_counts
from .videos import Features, Video, same_length

_LISTED = 50  # faults in one message


def build_index(
    features: Mapping[str, Paths],
    *,
    train_list: Paths = None,
    test_list: Paths = None,
    labels: Paths = None,
    naming: str | None = None,
    annotations: Paths = None,
    frame_counts: Paths = None,
    fps: float = 30.0,
    stride: float | Mapping[str, float] | None = None,
    encoding: str = "utf-8",
) -> list[Video]:
    """Describe every video that has features, given a folder, or several, for each modality.

    With `test_list`, videos that no list names are left out, and `annotations` may be one `.npy`
    mask of those videos' frames in that order. Every list and table may be several files.

    `stride` is the frames a row, for all modalities or by modality, with 0 for equal segments.
    Left out, it is worked out from the rows and frame counts. What `msbt extract` recorded beside
    its files comes before `stride`, `fps` and `frame_counts`.
    """
    check_rate("--fps", fps)
    strides = _strides(stride, features)
    tested = read_list(test_list, encoding, split="test")
    listed = with_test_roles(read_roles(train_list, labels, encoding), tested)
    annotations = several(annotations)
    joined = [path for path in annotations if tested and _is_joined_mask(Path(path), tested)]
    truths = [(p, read_annotations(p, encoding)) for p in annotations if p not in joined]
    counts = [(path, read_frame_counts(path, encoding)) for path in several(frame_counts)]
    if features:
        others = [list(table) for _, table in truths] + [list(table) for _, table in counts]
        found = match_files(features, listed, others, tested)
    else:
        found = without_files(listed, counts or truths, tested)
    files = found.files
    roles = assign_roles(files, listed, naming)
    truth = by_video(truths, found)
    all_told = all(key in truth or role.label is not None for key, role in roles.items())
    check_no_span_is_lost(truths, found, naming, may_name_more=bool(tested) and all_told)

    frames = {key: known.frames for key, known in truth.items() if known.frames}
    frames |= by_video(counts, found)
    described, sidecars = _describe(files, frames, strides)
    timed = {*sidecars, *(key for key, known in truth.items() if known.marked)}
    settle_lengths(described, frames, {k for k in files if roles[k].split != "test"} - timed)
    if joined:
        keys = match_keys(tested, files)
        lengths = _mask_lengths([keys[key] for key in tested], described, frames)
        masked = by_video([(path, split_mask(path, lengths)) for path in joined], found)
        if twice := [key for key in masked if key in truth]:
            raise InputError(f"{some(joined)} and another file both mark {some(twice)}. Keep one.")
        truth |= masked
    _check_lengths_known(described, frames, roles, truth)

    videos = [
        _video(roles[key], own, frames.get(key), sidecars.get(key), truth.get(key), fps)
        for key, own in described.items()
    ]
    feature_widths(videos, features)
    if truth:
        videos = _with_spans(videos, {roles[key].name: known for key, known in truth.items()})
    return sorted(videos, key=lambda video: video.name)


def _strides(
    stride: float | Mapping[str, float] | None, features: Mapping[str, object]
) -> dict[str, float | None]:
    for modality in features:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", modality):
            raise InputError(f"A modality's name is a lower-case word like rgb, not {modality!r}.")
    given = stride if isinstance(stride, Mapping) else dict.fromkeys(features, stride)
    for modality, frames in given.items():
        if modality not in features:
            raise InputError(f"--stride names {modality!r}. {suggest(modality, features)}")
        if frames:
            check_rate("--stride", frames)
    return {modality: given.get(modality) for modality in features}


def _is_joined_mask(path: Path, tested: Sequence[str]) -> bool:
    """Whether a file is one mask of all test videos, and not that of a video with its name."""
    return path.suffix.lower() == ".npy" and not match_keys([video_key(path.name)], tested)


def _mask_lengths(
    order: list[str], described: Described, frames: dict[str, int]
) -> list[dict[str, int]]:
    """The frames that a mask may give each video: those of its whole rows, or its frame count."""
    strided = {key for key in order if any(own.stride for own in described[key].values())}
    if unknown := [key for key in order if key not in strided and key not in frames]:
        raise _unknown_length(unknown)
    counted = {key: length(described[key], frames.get(key)) for key in order}
    return [counted | {key: length(described[key], None) for key in strided}, counted]


def _describe(
    files: Files, frames: dict[str, int], strides: Mapping[str, float | None]
) -> tuple[Described, dict[str, Sidecar]]:
    """Read every file once. Frame counts that sidecars state are added to `frames`."""
    described: Described = {key: {} for key in files}
    sidecars: dict[str, Sidecar] = {}
    with bad_rows() as bad, progress("index", len(files)) as advance:
        for key, own in files.items():
            for modality, paths in own.items():
                with bad:
                    described[key][modality], sidecar = _read(paths)
                    if sidecar and _changed_between(sidecars.setdefault(key, sidecar), sidecar):
                        bad.add(
                            f"{paths[0]}: {sidecar.source} changed between the extraction of one "
                            "modality and another. Run `msbt extract` again for all of them."
                        )
            advance(1)
    recounted = [
        k for k, s in sidecars.items() if not same_length(s.frames, frames.get(k, s.frames))
    ]
    if recounted:
        note(f"index: `msbt extract` counted other frames, which hold, in {some(recounted)}")
    frames |= {key: sidecar.frames for key, sidecar in sidecars.items()}
    for modality, stride in strides.items():
        bare = {k: own[modality] for k, own in described.items() if own[modality].extractor is None}
        check_axes(bare, frames, stride)
        for key, chosen in choose_strides(bare, frames, stride).items():
            described[key][modality] = chosen
    return described, sidecars


def _changed_between(one: Sidecar, other: Sidecar) -> bool:
    contents = {s.stamp.get("content") for s in (one, other) if isinstance(s.stamp, dict)}
    return one.source == other.source and len(contents - {None}) > 1


def _read(paths: list[Path]) -> tuple[Features, Sidecar | None]:
    found, sidecar = describe(paths), read_sidecar(paths[0])
    if sidecar is None:
        return found, None
    if not rows_intact(paths[0], sidecar):
        raise InputError(
            f"{paths[0]} has changed since `msbt extract` wrote it. Run `msbt extract` again, or "
            "delete its .json if you changed it on purpose."
        )
    return replace(found, stride=sidecar.stride, extractor=sidecar.extractor), sidecar


def _check_lengths_known(
    described: Described, frames: dict[str, int], roles: dict[str, Role], truth: dict[str, Truth]
) -> None:
    # A test video that the annotations leave out is normal, and its frames are measured too.
    measured = {key for key, known in truth.items() if known.marked}
    measured |= {key for key, role in roles.items() if truth and role.split == "test"}
    if unknown := [
        roles[key].name
        for key, own in described.items()
        if key not in frames and not any(each.stride for each in own.values())
        if key in measured or not own
    ]:
        raise _unknown_length(unknown)


def _unknown_length(names: list[str]) -> InputError:
    return InputError(
        f"The length of {some(names, _LISTED)} is not known, so frames cannot be labelled. Add "
        "each to --frame-counts or, if a row is 16 frames and not one of equal segments, give "
        "--stride 16."
    )


def _video(
    role: Role,
    features: dict[str, Features],
    frames: int | None,
    sidecar: Sidecar | None,
    truth: Truth | None,
    fps: float,
) -> Video:
    return Video(
        name=role.name,
        label=role.label,
        split=role.split,
        frames=length(features, frames),
        fps=sidecar.fps if sidecar else (truth and truth.fps) or fps,
        features=features,
        group=role.group,
        category=role.category,
        source=sidecar.source if sidecar else None,
        frames_known=frames is not None,
    )


def _with_spans(labelled: list[Video], truths: Mapping[str, Truth]) -> list[Video]:
    """Annotations may leave out normal videos, as XD-Violence's do."""
    videos = labelled
    with bad_rows() as bad:
        with bad:
            videos = mark_videos(labelled, truths)
        for old, new in zip(labelled, videos, strict=True):
            if old.label not in (None, new.label):
                bad.add(
                    f"{old.name}: it has the label {old.label} but {'some' if new.label else 'no'} "
                    "abnormal frames in the annotations. Mend one of them."
                )
    unmarked = [v.name for v in videos if v.split == "test" and v.label == 1 and v.spans is None]
    if unmarked and any(video.spans for video in videos if video.split == "test"):
        note(f"index: {len(unmarked):,} abnormal test videos have no spans: {some(unmarked)}")
    if unlabelled := [video.name for video in videos if video.label is None]:
        note(f"index: with no label and no span, these count as normal: {some(unlabelled)}")
    return [replace(video, label=0, spans=()) if not video.label else video for video in videos]
