"""Folders of features as people download them: which file is whose."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from .._common.errors import InputError, some
from .._common.folders import visible_files
from .._common.names import split_crop, video_key
from .._common.progress import note
from .features import inspect_features
from .videos import Features

CROP_SETS = (5, 10)  # four corners and the centre, and their mirror images

Crops = dict[int | None, list[Path]]  # the files that claim each crop; None is the whole video


def find_files(
    modality: str, folders: Sequence[Path], listed: Collection[str]
) -> tuple[dict[str, list[Path]], list[str]]:
    """Return each video's files by key, in crop order, and the files that claim the same place.

    `listed` holds the names that lists give: a video really named `gate__1` is not a crop.
    """
    folders = list({folder.resolve(): folder for folder in folders}.values())
    claims: dict[str, Crops] = defaultdict(lambda: defaultdict(list))
    for folder in folders:
        for file, has_sidecar in _feature_files(folder):
            relative = Path(folder.name if folders[1:] else "", file.relative_to(folder))
            key, crop = split_crop(relative)
            literal = video_key(relative.with_suffix(""))
            if has_sidecar or literal.rpartition("/")[2] in listed:
                key, crop = literal, None
            claims[key][crop].append(file)
    _gather_numbered(claims, listed)
    found, clashes = {}, []
    for key, crops in claims.items():
        crops = {crop: _of_modality(files, modality) for crop, files in crops.items()}
        found[key] = [file for crop in sorted(crops, key=lambda c: c or 0) for file in crops[crop]]
        # PEL4VAD leaves the number off the first crop's name.
        whole = None in crops and not _is_crop_set([crop or 0 for crop in crops])
        if len(found[key]) > (1 if whole else len(crops)):
            clashes.append(" and ".join(map(str, found[key])))
    claimed = {file for crops in claims.values() for files in crops.values() for file in files}
    if others := sorted(claimed.difference(*found.values())):
        note(
            f"index: {len(others):,} files are named for other features than {modality}, and are "
            f"left out of it: {some(others, 3)}"
        )
    return found, clashes


def _is_crop_set(numbers: Collection[int]) -> bool:
    return len(numbers) in CROP_SETS and sorted(numbers) == list(range(len(numbers)))


def _gather_numbered(claims: dict[str, Crops], listed: Collection[str]) -> None:
    """`gate_0` to `gate_9` are ten videos, unless the lists name `gate` and none of them."""
    numbered: dict[str, dict[int, str]] = defaultdict(dict)
    for key, crops in claims.items():
        if list(crops) == [None] and (found := re.fullmatch(r"(.+)_([0-9]+)", key)):
            numbered[found[1]][int(found[2])] = key
    for video, keys in numbered.items():
        apart = video in claims or any(key.rpartition("/")[2] in listed for key in keys.values())
        if video.rpartition("/")[2] in listed and not apart and _is_crop_set(keys):
            claims[video] = {crop: claims.pop(key)[None] for crop, key in keys.items()}


def _of_modality(files: list[Path], modality: str) -> list[Path]:
    """Choose between `gate_rgb.npy` and `gate_flow.npy`, which one folder may hold."""
    if not files[1:]:
        return files
    own = [file for file in files if re.search(rf"_{modality}(__\d+)?$", file.stem, re.IGNORECASE)]
    return own or files


def _feature_files(folder: Path) -> list[tuple[Path, bool]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give --features NAME=FOLDER.")
    files = files_under(folder)
    # Beside arrays, a text file is a list or a read-me.
    chosen = [f for f in files if f.suffix.lower() == ".npy"]
    chosen = chosen or [f for f in files if f.suffix.lower() == ".txt"]
    if not chosen:
        held = f", only {some((file.name for file in files), 3)}" if files else ""
        raise InputError(
            f"{folder} holds no .npy or .txt features{held}. Unpack them there, or save each "
            "video's array with numpy.save."
        )
    sidecars = {file for file in files if file.suffix == ".json"}
    if others := sorted(set(files).difference(chosen, sidecars)):
        note(f"index: {len(others):,} files are not features, and are left out: {some(others)}")
    return [(file, file.with_suffix(".json") in sidecars) for file in chosen]


def files_under(folder: Path) -> list[Path]:
    """List the files in a folder and below it, through links, but for hidden ones."""
    return sorted(file for file in visible_files(folder) if "__MACOSX" not in file.parts)


def describe(files: list[Path]) -> Features:
    """Check one video's files, and measure them. The stride is left to `choose_strides`."""
    rows, crops, widths = zip(*map(inspect_features, files), strict=True)
    if files[1:] and (max(crops) > 1 or len(set(widths)) > 1 or max(rows) - min(rows) > 1):
        shapes = (f"{file} is {r} x {w}" for file, r, w in zip(files, rows, widths, strict=True))
        raise InputError(f"One video's crops must have one shape, but {some(shapes, 10)}.")
    return Features(tuple(file.absolute() for file in files), min(rows), widths[0], sum(crops))
