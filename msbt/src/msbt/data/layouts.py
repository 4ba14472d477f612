"""Folders of features as people download them: which file is whose, and what a row spans."""

import os
import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from .._common.errors import InputError, some
from .._common.names import split_crop
from .features import inspect_features
from .videos import SNIPPET, Features

SEGMENTS = 32  # rows a video, in features that are published as equal segments


def find_files(
    folders: Sequence[Path], listed: Collection[str]
) -> tuple[dict[str, list[Path]], list[str]]:
    """Return each video's files by key, in crop order, and the files that claim the same place.

    `listed` holds the names that lists give: a video really named `gate__1` is not a crop.
    """
    claims: dict[str, dict[int | None, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for folder in folders:
        for file, has_sidecar in _feature_files(folder):
            relative = Path(folder.name if folders[1:] else "", file.relative_to(folder))
            key, crop = split_crop(relative)
            literal = split_crop(relative.with_suffix(""))[0]
            if has_sidecar or literal.rpartition("/")[2] in listed:
                key, crop = literal, None
            claims[key][crop].append(file)
    found, clashes = {}, []
    for key, crops in claims.items():
        found[key] = [file for crop in sorted(crops, key=lambda c: c or 0) for file in crops[crop]]
        if len(found[key]) > (1 if None in crops else len(crops)):
            clashes.append(" and ".join(map(str, found[key])))
    return found, clashes


def _feature_files(folder: Path) -> list[tuple[Path, bool]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give --features NAME=FOLDER.")
    files = _walk(folder)
    # Beside arrays, a text file is a list or a read-me.
    chosen = [f for f in files if f.suffix.lower() == ".npy"]
    chosen = chosen or [f for f in files if f.suffix.lower() == ".txt"]
    if not chosen:
        raise InputError(f"{folder} holds no .npy or .txt features. Unpack them there first.")
    described = {file.with_suffix("") for file in files if file.suffix == ".json"}
    return [(file, file.with_suffix("") in described) for file in chosen]


def _walk(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise error

    files, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files += [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
    return files


def describe(files: list[Path]) -> Features:
    """Check one video's files, and measure them. The stride is left to `choose_strides`."""
    rows, crops, widths = zip(*map(inspect_features, files), strict=True)
    if files[1:] and (max(crops) > 1 or len(set(widths)) > 1 or max(rows) - min(rows) > 1):
        shapes = (f"{file} is {r} x {w}" for file, r, w in zip(files, rows, widths, strict=True))
        raise InputError(f"One video's crops must have one shape, but {some(shapes, 10)}.")
    return Features(tuple(file.absolute() for file in files), min(rows), widths[0], sum(crops))


def slack(rows: float) -> float:
    """Rows by which extractors may differ on one video: they treat its end differently."""
    return max(1.0, min(4.0, rows / 8), rows / 50)


def _fits(rows: int, frames: int, stride: float) -> bool:
    return abs(rows - frames / stride) < slack(rows) + 1


def choose_strides(
    features: Mapping[str, Features], frames: Mapping[str, int], stride: float | None
) -> dict[str, Features]:
    """Say for one modality's videos how rows map to frames. A `stride` of 0 is equal segments."""
    rows = {name: own.rows for name, own in features.items()}
    guessed = stride is None
    if stride is None:
        stride = _likely_stride(rows, {name: frames[name] for name in rows if name in frames})
    chosen = {name: replace(own, stride=stride or None) for name, own in features.items()}
    # Some downloads hold training videos as segments and test videos as snippets.
    suspects = [name for name in rows if rows[name] == SEGMENTS]
    if stride and guessed and 2 * len(suspects) > len(rows):
        for name in suspects:
            if name not in frames or not _fits(SEGMENTS, frames[name], stride):
                chosen[name] = replace(features[name], stride=None)
    return chosen


def _likely_stride(rows: Mapping[str, int], frames: Mapping[str, int]) -> float:
    if not frames:
        return 0 if set(rows.values()) == {SEGMENTS} else SNIPPET
    if len(set(rows.values())) == 1:
        return SNIPPET if all(_fits(rows[n], frames[n], SNIPPET) for n in frames) else 0
    telling = [name for name in frames if rows[name] != SEGMENTS] or list(frames)
    measured = max(round(statistics.median(frames[name] / rows[name] for name in telling)), 1)
    for stride in (SNIPPET, measured):
        if 2 * sum(_fits(rows[n], frames[n], stride) for n in telling) >= len(telling):
            return stride
    return 0


def misfits(videos: Mapping[str, Mapping[str, Features]], frames: Mapping[str, int]) -> list[str]:
    """List the videos whose modalities disagree with each other, or with their frame count."""
    faults: dict[str, str] = {}
    modalities = list(dict.fromkeys(modality for own in videos.values() for modality in own))
    for a, b in combinations(modalities, 2):
        pairs = {name: (own[a], own[b]) for name, own in videos.items() if a in own and b in own}
        alike = {n for n, (x, y) in pairs.items() if abs(x.rows - y.rows) <= slack(x.rows)}
        for name, (x, y) in pairs.items():
            if x.stride and y.stride:
                step = max(x.stride, y.stride)
                gap = abs(x.rows * x.stride - y.rows * y.stride) / step
                wrong = gap > slack(x.rows * x.stride / step)
            else:
                wrong = name not in alike and 2 * len(alike) >= len(pairs)
            if wrong:
                faults.setdefault(name, f"{name} has {x.rows:,} rows of {a} and {y.rows:,} of {b}")
            elif min(x.crops, y.crops) > 1 and x.crops != y.crops and x.crops * y.crops != 50:
                faults.setdefault(name, f"{name} has {x.crops} crops of {a} and {y.crops} of {b}")
    for name, own in videos.items():
        for modality, f in own.items():
            if f.stride and name in frames and not _fits(f.rows, frames[name], f.stride):
                fault = f"{frames[name]:,} frames and {f.rows:,} rows of {modality}"
                faults.setdefault(name, f"{name} has {fault} at {f.stride:g} frames a row")
    return list(faults.values())
