"""Finding the videos that a user means, and telling whether one has changed."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._common.errors import InputError, some
from .._common.names import VIDEO_EXTENSIONS, video_names

Paths = str | Path | Iterable[str | Path]

VIDEO_SUFFIXES = frozenset(f".{extension}" for extension in VIDEO_EXTENSIONS)
IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
REPORT_MEDIA = "report_files"  # a report's copies and key frames are not footage

_SAMPLES, _SAMPLE_BYTES = 16, 1 << 16


def find_videos(paths: Paths) -> dict[str, Path]:
    """Each video's name and absolute path.

    A path is a video file, a folder of frames, or a folder that holds either at any depth.
    """
    given = [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
    if absent := [path for path in given if not path.exists()]:
        raise InputError(f"There is no such video or folder: {some(absent)}.")
    found: dict[Path, Path] = {}
    for path in given:
        videos = list(_walk(path)) if path.is_dir() else [path]
        if not videos:
            raise InputError(
                f"{path} holds no video files and no folder of frames. "
                "If your videos have an unusual extension, name the files themselves."
            )
        for video in videos:
            found.setdefault(video.resolve(), Path(os.path.abspath(video)))
    if not found:
        raise InputError("Name at least one video, or a folder of videos.")
    return name_videos(found.values())


def name_videos(paths: Iterable[Path]) -> dict[str, Path]:
    """Name each video by its stem, with as many folders as it takes to tell it from the others."""
    listed = list(paths)
    return dict(zip(video_names(listed), listed, strict=True))


def _walk(top: Path) -> Iterator[Path]:
    seen = set()
    for folder, folders, files in os.walk(top, followlinks=True):
        here = Path(folder)
        if here.resolve() in seen:
            folders.clear()
            continue
        seen.add(here.resolve())
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != REPORT_MEDIA)
        videos = _with_suffix(sorted(files), VIDEO_SUFFIXES)
        yield from (here / name for name in videos)
        # Images beside videos or above other folders are thumbnails and notes.
        if not videos and not folders and _with_suffix(files, IMAGE_SUFFIXES):
            yield here


def _with_suffix(names: Iterable[str], suffixes: frozenset[str]) -> list[str]:
    return [n for n in names if os.path.splitext(n)[1].lower() in suffixes and n[0] != "."]


def frame_files(folder: Path) -> list[Path]:
    """A folder's images in the order of their numbers, so that 2.jpg precedes 10.jpg."""

    def order(name: str) -> list[str | int]:
        parts = re.split(r"(\d+)", name.lower())
        return [int(part) if i % 2 else part for i, part in enumerate(parts)]

    names = sorted(_with_suffix(os.listdir(folder), IMAGE_SUFFIXES))
    return [folder / name for name in sorted(names, key=order)]


def fingerprint(*paths: Path) -> str:
    """A digest of files' sizes and of a megabyte spread through each. A copy has the same one."""
    digest = hashlib.sha256()
    for path in paths:
        if path.is_dir():
            frames = frame_files(path)
            digest.update(repr([frame.stat().st_size for frame in frames]).encode())
            digest.update(fingerprint(*frames[:: len(frames) // _SAMPLES + 1]).encode())
            continue
        size = path.stat().st_size
        digest.update(f"{size}:".encode())
        with path.open("rb") as file:
            for i in range(_SAMPLES):
                file.seek(max(size - _SAMPLE_BYTES, 0) * i // (_SAMPLES - 1))
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]
