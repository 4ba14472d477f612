"""Finding the videos that a user means, and saying what is passed over."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from .._common.errors import InputError, some
from .._common.names import VIDEO_EXTENSIONS, video_names
from .._common.progress import note
from .frame_folders import IMAGE_SUFFIXES, holds_masks, image_files, sequences, with_suffix
from .settings import SNIPPET

Paths = str | Path | Iterable[str | Path]

VIDEO_SUFFIXES = frozenset(f".{extension}" for extension in VIDEO_EXTENSIONS)
REPORT_MEDIA = "report_files"  # a report's copies and key frames are not footage

# Nobody takes these for footage, so they are passed over without a word.
_DOCUMENTS = frozenset(
    {".csv", ".db", ".html", ".ini", ".json", ".jsonl", ".log", ".m", ".mat", ".md", ".npy"}
    | {".npz", ".pdf", ".py", ".safetensors", ".sh", ".sqlite", ".srt", ".toml", ".tsv", ".txt"}
    | {".vtt", ".xlsx", ".xml", ".yaml", ".yml"}
)
_UNKNOWN = "no known video extension. To read such a file, name the file itself"
_STILLS = "still images, not a video's frames. Frames are numbered, in a folder of their own"
_MASKS = "masks, not footage. To read such a folder, name it alone"
_CLOSED = "the folder cannot be opened"
_SAMPLES, _SAMPLE_BYTES = 16, 1 << 16


def find_videos(paths: Paths, *, quiet: bool = False) -> dict[str, Path]:
    """Each video's name and absolute path. What is skipped is named, unless `quiet` is set.

    A path is a video file, a folder of frames, or a folder that holds either at any depth.
    """
    given = [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
    if absent := [path for path in given if not path.exists()]:
        raise InputError(f"There is no such video or folder: {some(absent)}.")
    if not given:
        raise InputError("Name at least one video, or a folder of videos.")
    search = _Search(alone=len(given) == 1)
    within = {path: search.videos(path, path) if path.is_dir() else [path] for path in given}
    found: dict[Path, Path] = {}
    for videos in within.values():
        for video in videos:
            found.setdefault(video.resolve(), Path(os.path.abspath(video)))
    for reason, skipped in search.skipped.items():
        if not quiet and (left := [p for p in skipped if Path(os.path.realpath(p)) not in found]):
            note(f"Skipped {some(left, 20)}: {reason}.")
    masks = search.skipped[_MASKS]
    empty = [path for path, videos in within.items() if not videos and path not in masks]
    if empty or not found:
        raise InputError(
            f"{some(empty or given)} holds no video files and no folder of frames. "
            "If your videos have an unusual extension, name the files themselves."
        )
    return name_videos(found.values())


def name_videos(paths: Iterable[Path]) -> dict[str, Path]:
    """Name each video by its stem, with as many folders as it takes to tell it from the others."""
    listed = list(paths)
    return dict(zip(video_names(listed), listed, strict=True))


class _Search:
    """Goes through folders, and keeps what it passes over under the reason why."""

    def __init__(self, *, alone: bool) -> None:
        self.alone = alone  # only one path was given, so it is meant whatever it looks like
        self.skipped: dict[str, list[Path]] = {r: [] for r in (_UNKNOWN, _STILLS, _MASKS, _CLOSED)}
        self._seen: set[tuple[Path, Path]] = set()

    def videos(self, folder: Path, top: Path) -> list[Path]:
        """The videos in `folder`, which is the given path `top` or lies under it."""
        if (top, folder.resolve()) in self._seen:  # links may go in a circle
            return []
        self._seen.add((top, folder.resolve()))
        try:
            names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
        except OSError:
            self.skipped[_CLOSED].append(folder)
            return []
        files = [name for name in names if not os.path.isdir(folder / name)]
        inner = sorted(set(names) - {*files, REPORT_MEDIA})
        known = set(with_suffix(files, VIDEO_SUFFIXES | IMAGE_SUFFIXES | _DOCUMENTS))
        self.skipped[_UNKNOWN] += [folder / name for name in files if name not in known]
        videos = [folder / name for name in with_suffix(files, VIDEO_SUFFIXES)]
        below = [video for name in inner for video in self.videos(folder / name, top)]
        if images := [folder / name for name in with_suffix(files, IMAGE_SUFFIXES)]:
            # Images beside videos, or named after the folders below, are thumbnails.
            own = [image for image in images if image.stem not in inner] if below else images
            if videos or not _are_frames(own, SNIPPET if below else 1, named=folder == top):
                self.skipped[_STILLS] += images
            elif self._holds_masks(folder, top):
                self.skipped[_MASKS].append(folder)
            else:
                videos = [folder]
        return videos + below

    def _holds_masks(self, folder: Path, top: Path) -> bool:
        if self.alone:
            return folder != top and holds_masks(folder, top)
        return holds_masks(folder, top.parent)  # as when a shell expands `videos/*`


def _are_frames(images: list[Path], fewest: int, *, named: bool) -> bool:
    numbered = [image for image in images if named or any(map(str.isdigit, image.stem))]
    return max(map(len, sequences(numbered))) >= fewest


def fingerprint(*paths: Path) -> str:
    """A digest of files' sizes and of a megabyte spread through each. A copy has the same one.

    Stored runs know their models by it, so it must not change. It can miss an edit.
    """
    digest = hashlib.sha256()
    for path in paths:
        if path.is_dir():
            frames = image_files(path)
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
