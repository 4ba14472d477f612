"""A folder of features: `<modality>/<video>.npy`, each with the sidecar that describes it."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._common.errors import InputError, some
from .._common.names import video_key, video_name
from .._common.outputs import check_files
from .._common.progress import Once, note
from .._common.writes import atomic_file
from ..data.sidecar import Sidecar, rows_intact, write_sidecar
from .backbones import Backbone
from .decode import Footage
from .masks import Mask
from .owned import is_own_feature, own_sidecar
from .settings import STORED, VideoSettings
from .sources import name_videos
from .stamps import DECODER, Stamp


@dataclass(frozen=True)
class _Earlier:
    """Features that are already there, under the name of a video at hand."""

    modality: str
    name: str
    sidecar: Sidecar
    owner: Path  # a video at hand, or what stands for another


class Store:
    """The features of some videos in a folder, whose lock the caller holds.

    Making one changes nothing, and refuses if a file that is not ours is in the way. A `.npy`
    never lies there without its sidecar, so a kill leaves nothing that looks like a stranger's.
    """

    def __init__(self, folder: Path, videos: Iterable[Path], modalities: Iterable[str]) -> None:
        self.folder = folder
        self.stamps = {path: Stamp(path) for path in videos}
        self._once = Once()
        self._earlier = list(self._namesakes())
        everything = dict.fromkeys([*self.stamps, *(earlier.owner for earlier in self._earlier)])
        self._names = {path: name for name, path in name_videos(everything).items()}
        self.videos = {self._names[path]: path for path in self.stamps}

        moved = [new for _, old, new in self._places() if new != old]
        if twice := sorted({new for new in moved if new.exists() or moved.count(new) > 1}):
            raise InputError(
                f"Features must be renamed to tell them from a namesake's, but {some(twice)} is "
                "taken. Move it away, or choose another output."
            )
        leaving = {old for _, old, new in self._places() if new != old}
        written = {self.path(m, name) for m in modalities for name in self.videos} - leaving
        files = [file for path in sorted({*written, *moved}) for file in (path, _json(path))]
        check_files(files, is_own_feature, self.stamps)
        parents = {parent for file in files for parent in file.parents}
        if blocking := sorted(parent for parent in parents if parent.is_file()):
            raise InputError(
                f"{some(blocking)} is a file, where features need a folder. "
                "Move it away, or choose another output."
            )

    def path(self, modality: str, name: str) -> Path:
        """Where a video's rows lie."""
        return self.folder / modality / f"{name}.npy"

    def admit(self) -> None:
        """Make room for the videos at hand, so that none takes the place of an earlier one.

        If `cam2/0001.mp4` follows `cam1/0001.mp4`, the earlier features are renamed, and the
        folder ends as if both had come at once.
        """
        for earlier, old, new in self._places():
            sidecar = earlier.sidecar
            source = earlier.owner.resolve() if earlier.owner in self.stamps else sidecar.source
            if new != old or source != sidecar.source:
                write_sidecar(new, replace(sidecar, source=source))
            if new != old:
                note(f"{old} is now {new}, to tell it from a namesake.")
                old.rename(new)
                _json(old).unlink()
                with suppress(OSError):  # it holds something still
                    old.parent.rmdir()
        for modality in STORED:
            for path in list((self.folder / modality).rglob("*")):
                if _left_by_a_kill(path):
                    path.unlink()

    def has(
        self,
        modality: str,
        name: str,
        backbone: Backbone,
        settings: VideoSettings,
        mask: Mask | None,
    ) -> bool:
        """Whether whole features are there, from this very video, settings, mask and method."""
        path, stamp = self.path(modality, name), self.stamps[self.videos[name]]
        sidecar = own_sidecar(path)
        if not sidecar:
            return False
        if not isinstance(made := sidecar.stamp, dict) or made.get("decoder") != DECODER:
            self._once.note("decoder", "Features from another version's decoder are made again.")
            return False
        if not (
            sidecar.extractor == backbone.identity
            and made.get("mask") == (mask and mask.key)
            and made.get("fps") in (None, settings.fps)
            # auto allows either arithmetic, so features outlive a move to other hardware.
            and (settings.precision == "auto" or made.get("exact"))
            and stamp.matches(made)
            and path.exists()
        ):
            return False
        if not rows_intact(path, sidecar):
            note(f"{path} is damaged, and is made again.")
            return False
        if made.get("files") != stamp.files:  # so that the next run need not read the video
            write_sidecar(path, replace(sidecar, stamp=made | {"files": stamp.files}))
        return True

    @contextmanager
    def writing(
        self, modality: str, name: str, footage: Footage, backbone: Backbone
    ) -> Iterator[Callable[[NDArray[np.float32]], None]]:
        """Yield `append(rows)`. Rows go straight to disk, and count only if the block succeeds."""
        path, shape, digest = self.path(modality, name), [0], hashlib.sha256()

        def header() -> None:  # NumPy pads it so that the row count can grow in place
            fields = {"descr": "<f4", "fortran_order": False, "shape": tuple(shape)}
            np.lib.format.write_array_header_1_0(file, fields)

        def append(rows: NDArray[np.float32]) -> None:
            if not shape[0]:
                shape.extend(rows.shape[1:])
                header()
            shape[0] += len(rows)
            data = rows.astype("<f4").tobytes()
            digest.update(data)
            file.write(data)

        with atomic_file(path) as file:
            yield append
            file.seek(0)
            header()
            file.flush()
            check_files([path, _json(path)], is_own_feature)  # hours may have passed
            sidecar = Sidecar(
                footage.count,
                footage.fps,
                footage.stride,
                backbone.identity,
                footage.path,
                self._stamp(footage, backbone),
                tuple(shape),
                digest.hexdigest(),
            )
            path.resolve().unlink(missing_ok=True)
            write_sidecar(path, sidecar)

    def _stamp(self, footage: Footage, backbone: Backbone) -> dict[str, Any]:
        stamp = self.stamps[footage.path]
        return {
            "files": stamp.files,
            "content": stamp.content,
            "decoder": DECODER,
            "fps": None if footage.timed else footage.fps,
            "exact": backbone.exact,
            "mask": footage.mask and footage.mask.key,
        }

    def _places(self) -> Iterator[tuple[_Earlier, Path, Path]]:
        for earlier in self._earlier:
            names = earlier.name, self._names[earlier.owner]
            old, new = (self.path(earlier.modality, name) for name in names)
            yield earlier, old, new

    def _namesakes(self) -> Iterator[_Earlier]:
        named, stems = name_videos(self.stamps), {video_name(path) for path in self.stamps}
        by_place = {video_key(path.resolve()): path for path in self.stamps}
        for modality in STORED:
            for path in sorted((self.folder / modality).rglob("*.npy")):
                if path.stem not in stems or not (sidecar := own_sidecar(path)):
                    continue
                if not is_own_feature(path):
                    continue
                name = path.relative_to(self.folder / modality).as_posix().removesuffix(".npy")
                place = sidecar.source or Path(name)
                if owner := by_place.get(video_key(place)):
                    if sidecar.source and place.exists() and not os.path.samefile(place, owner):
                        raise InputError(
                            f"{owner} would share a name with {place}, whose features are {path}. "
                            "Rename one of the videos, or delete those features."
                        )
                elif name in named and self.stamps[named[name]].resembles(sidecar.stamp):
                    owner = named[name]  # the same video, moved or copied
                else:
                    owner = place.with_name(f"{path.stem}.mp4")
                yield _Earlier(modality, name, sidecar, owner)


def _left_by_a_kill(path: Path) -> bool:
    """A draft, or a sidecar whose rows never came."""
    if path.suffix == ".json":
        return not os.path.lexists(path.with_suffix(".npy")) and own_sidecar(path) is not None
    return any(path.match(f".*.{suffix}.????????.partial") for suffix in ("npy", "json"))


def _json(path: Path) -> Path:
    return path.with_suffix(".json")
