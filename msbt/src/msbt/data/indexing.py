"""Index: features, lists and annotations, joined by video name and checked before any training."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from .._common.errors import InputError, some, suggest
from .._common.labels import Role, assign_roles, label_from_name, read_list, read_roles
from .._common.names import match_keys
from .._common.progress import note, progress
from .._common.times import check_rate
from .features import feature_widths
from .ground_truth import Truth, read_annotations, read_frame_counts, split_mask
from .layouts import choose_strides, describe, find_files, misfits
from .sidecar import Sidecar, read_sidecar
from .videos import SNIPPET, Features, Video

T = TypeVar("T")
Paths = str | Path | Iterable[str | Path] | None
Files = dict[str, dict[str, list[Path]]]  # by video key, then by modality

_LISTED = 50  # faults in one message


def build_index(
    features: Mapping[str, Paths],
    *,
    train_list: str | Path | None = None,
    test_list: str | Path | None = None,
    labels: str | Path | None = None,
    naming: str | None = None,
    annotations: Paths = None,
    frame_counts: Paths = None,
    fps: float = 30.0,
    stride: float | Mapping[str, float] | None = None,
    encoding: str = "utf-8",
) -> list[Video]:
    """Describe every video that has features, given a folder, or several, for each modality.

    With `test_list`, videos that no list names are left out, and `annotations` may be one `.npy`
    mask of those videos' frames in that order.

    `stride` is the frames a row, for all modalities or by modality, with 0 for equal segments.
    Left out, it is worked out from the rows and frame counts. What `msbt extract` recorded beside
    its files comes before `stride`, `fps` and `frame_counts`.
    """
    check_rate("--fps", fps)
    strides = _strides(stride, features)
    listed = read_roles(train_list, labels, encoding)
    tested = read_list(test_list, encoding) if test_list else []
    listed |= _test_roles(tested, listed)
    joined = [path for path in _several(annotations) if tested and Path(path).suffix == ".npy"]
    truths = [(p, read_annotations(p, encoding)) for p in _several(annotations) if p not in joined]
    counts = [(path, read_frame_counts(path, encoding)) for path in _several(frame_counts)]
    others = [list(table) for _, table in truths] + [list(table) for _, table in counts]
    files = _match_files(features, listed, others, only_listed=bool(tested))
    if not features:  # enough to evaluate scores, or to train on text alone
        files = {key: {} for _, table in counts or truths for key in table}
    if not files:
        raise InputError("Give --features NAME=FOLDER, or --frame-counts for an index without any.")
    roles = assign_roles(files, listed, naming)
    truth = _by_video(truths, files)
    for path, table in () if tested else truths:
        _check_no_span_is_lost(path, table, files, naming)
    frames = {key: known.frames for key, known in truth.items() if known.frames}
    frames |= _by_video(counts, files)
    described, sidecars = _describe(files, frames, strides)
    if faults := misfits(described, frames):
        raise InputError(
            f"Lengths do not agree: {some(faults, _LISTED)}. Replace those files or, if a "
            "modality's rows really span another number of frames, give --stride NAME=FRAMES."
        )
    for path in joined:
        order = match_keys(tested, files)
        truth |= split_mask(path, {order[k]: _length(described[order[k]], None) for k in tested})
    # A test video that the annotations leave out is normal, and its frames are measured too.
    measured = {*truth, *(key for key in files if truth and roles[key].split == "test")}
    for key, own in described.items():
        strided = any(each.stride for each in own.values())
        if key not in frames and not strided and (key in measured or not own):
            raise InputError(
                f"The length of {roles[key].name} is not known, so its frames cannot be labelled. "
                "Add it to --frame-counts or, if a row is 16 frames and not one of equal "
                "segments, give --stride 16."
            )
    videos = [
        _video(roles[key], own, frames.get(key), sidecars.get(key), truth.get(key), fps)
        for key, own in described.items()
    ]
    feature_widths(videos, features)
    return sorted(_complete_spans(videos) if truth else videos, key=lambda video: video.name)


def _several(paths: Paths) -> list[str | Path]:
    return [paths] if isinstance(paths, str | Path) else list(paths or ())


def _test_roles(tested: list[str], listed: Mapping[str, Role]) -> dict[str, Role]:
    known = match_keys(tested, listed)
    if both := [key for key, theirs in known.items() if listed[theirs].split != "test"]:
        raise InputError(f"These videos are listed for testing and for training: {some(both)}.")
    return {key: Role(key) for key in tested if key not in known}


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


def _match_files(
    features: Mapping[str, Paths], listed: Mapping[str, Role], others: list, only_listed: bool
) -> Files:
    """Gather each video's files. Every fault goes into one error, so that one pass mends them."""
    stems = {key.rpartition("/")[2] for keys in (listed, *others) for key in keys}
    files: Files = {}
    faults = []
    for modality, folders in features.items():
        found, clashes = find_files([Path(folder) for folder in _several(folders)], stems)
        if clashes:
            faults.append(f"Files that claim one video: {some(clashes, _LISTED)}.")
        partners = match_keys(found, files)
        for key, paths in found.items():
            files.setdefault(partners.get(key, key), {})[modality] = paths
    in_lists = match_keys(listed, files)
    unfound = [key for key in listed if key not in in_lists]
    if only_listed and not unfound:
        files = {key: files[key] for key in in_lists.values() if key in files}
    for modality in features:
        if lacking := unfound + [key for key, own in files.items() if modality not in own]:
            there = [key for key, own in files.items() if modality in own]
            faults.append(
                f"{len(lacking):,} videos have no {modality} file: {some(lacking, _LISTED)} "
                f"(the files are of {some(there, 3)})."
            )
    if listed:  # a stray copy of a training video must not become a test video
        named = {*in_lists.values(), *(k for keys in others for k in match_keys(files, keys))}
        namesakes = Counter(key.rpartition("/")[2] for key in files)
        doubtful = {key.rpartition("/")[2] for key in files if key not in named}
        doubtful &= {stem for stem, count in namesakes.items() if count > 1}
        twins = [key for key in files if key.rpartition("/")[2] in doubtful]
        if twins := [str(next(iter(files[key].values()))[0]) for key in twins]:
            faults.append(
                f"Files that claim one video: {some(twins, _LISTED)}. If they are different "
                "videos, list each with its folder in --labels."
            )
    if faults:
        raise InputError("\n".join([*faults, "Add or remove those files, or mend the lists."]))
    return files


def _by_video(tables: list[tuple[str | Path, dict[str, T]]], files: Files) -> dict[str, T]:
    found: dict[str, T] = {}
    for path, table in tables:
        partners = match_keys(files, table)
        if not partners:
            raise InputError(
                f"No video in {path} has features. It names {some(table, 3)}; the features are "
                f"of {some(files, 3)}. Make the names agree. For one mask of all the test videos, "
                "give their order with --test-list."
            )
        if unused := sorted(table.keys() - partners.values()):
            note(f"index: {len(unused):,} videos in {path} have no features: {some(unused)}")
        for key, theirs in partners.items():
            if found.setdefault(key, table[theirs]) != table[theirs]:
                raise InputError(f"{path} and an earlier file disagree about {key}. Keep one.")
    return found


def _check_no_span_is_lost(
    path: str | Path, table: dict[str, Truth], files: Files, naming: str | None
) -> None:
    """A misspelt name would pass its event off as normal. A published list may name more videos."""
    found = match_keys(table, files)
    lost = [key for key, own in table.items() if key not in found and (own.spans or own.seconds)]
    if lost := [key for key in lost if label_from_name(key, naming)[0] is None]:
        raise InputError(
            f"{path} has spans for videos with no features: {some(lost, _LISTED)}. Mend or remove "
            "those rows, or say with --test-list which videos to test."
        )


def _describe(
    files: Files, frames: dict[str, int], strides: Mapping[str, float | None]
) -> tuple[dict[str, dict[str, Features]], dict[str, Sidecar]]:
    """Read every file once. Frame counts that sidecars state are added to `frames`."""
    described: dict[str, dict[str, Features]] = {key: {} for key in files}
    sidecars: dict[str, Sidecar] = {}
    unreadable = []
    with progress("index", len(files)) as advance:
        for key, own in files.items():
            for modality, paths in own.items():
                try:
                    found, sidecar = describe(paths), read_sidecar(paths[0])
                except InputError as error:
                    unreadable.append(str(error))
                    continue
                if sidecar:
                    found = replace(found, stride=sidecar.stride, extractor=sidecar.extractor)
                    frames[key] = sidecars.setdefault(key, sidecar).frames
                described[key][modality] = found
            advance(1)
    if unreadable:
        rest = [f"And {len(unreadable) - _LISTED:,} more."] if unreadable[_LISTED:] else []
        raise InputError("\n".join(unreadable[:_LISTED] + rest))
    for modality, stride in strides.items():
        bare = {k: own[modality] for k, own in described.items() if own[modality].extractor is None}
        for key, chosen in choose_strides(bare, frames, stride).items():
            described[key][modality] = chosen
    return described, sidecars


def _length(features: Mapping[str, Features], frames: int | None) -> int:
    strided = [round(f.rows * f.stride) for f in features.values() if f.stride]
    return frames or min(strided or [f.rows * SNIPPET for f in features.values()], default=1)


def _video(
    role: Role,
    features: dict[str, Features],
    frames: int | None,
    sidecar: Sidecar | None,
    truth: Truth | None,
    fps: float,
) -> Video:
    fps = sidecar.fps if sidecar else fps
    length = _length(features, frames)
    label, spans = role.label, truth.in_frames(fps, length) if truth else None
    if truth:
        marked = bool(truth.spans or truth.seconds)
        if marked and not spans:
            raise InputError(
                f"Every span of {role.name} starts after its {length:,} frames. Check --fps, and "
                "that start and end hold seconds (else name the columns start_frame, end_frame)."
            )
        if label is not None and label != marked:
            raise InputError(
                f"{role.name} has the label {label} but {'some' if marked else 'no'} abnormal "
                "frames in the annotations. Mend one of them."
            )
        label = int(marked)
    return Video(
        name=role.name,
        label=label,
        split=role.split,
        frames=length,
        fps=fps,
        features=features,
        spans=spans,
        group=role.group,
        category=role.category or (truth.category if truth else None),
        source=sidecar.source if sidecar else None,
        frames_known=frames is not None,
    )


def _complete_spans(videos: list[Video]) -> list[Video]:
    """Annotations may leave out normal videos, as XD-Violence's do."""
    unmarked = [v.name for v in videos if v.split == "test" and v.label == 1 and v.spans is None]
    if unmarked and any(video.spans for video in videos if video.split == "test"):
        note(f"index: {len(unmarked):,} abnormal test videos have no spans: {some(unmarked)}")
    if unlabelled := [video.name for video in videos if video.label is None]:
        note(f"index: with no label and no span, these count as normal: {some(unlabelled)}")
    return [replace(video, label=0, spans=()) if not video.label else video for video in videos]
