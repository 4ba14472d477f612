"""A folder of features: `<modality>/<video>.npy`, each with the sidecar that describes it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._common.errors import InputError
from .._common.names import video_key, video_name
from .._common.progress import note
from .._common.writes import atomic_file
from ..data import SNIPPET, Sidecar, read_sidecar, write_sidecar
from .decode import Footage
from .settings import MODALITIES
from .sources import fingerprint, name_videos


class Store:
    """The features in one folder. The sidecar is written last, and marks a video as done."""

    def __init__(self, folder: Path, stamps: dict[Path, Any]) -> None:
        self.folder = folder.resolve()
        self.stamps = stamps  # of the videos at hand

    def path(self, modality: str, name: str) -> Path:
        """Where a video's rows lie."""
        return self.folder / modality / f"{name}.npy"

    def admit(self) -> dict[str, Path]:
        """Name the videos at hand so that none takes the place of one extracted before.

        If `cam2/0001.mp4` follows `cam1/0001.mp4`, the earlier features are renamed, and the
        folder ends as if both had come at once.
        """
        named = name_videos(self.stamps)
        by_place = {video_key(path.resolve()): path for path in self.stamps}
        earlier = []
        for modality, name, sidecar in self._namesakes({video_name(path) for path in self.stamps}):
            place = sidecar.source or Path(name)
            if video_key(place) in by_place:
                owner = by_place[video_key(place)]
            elif name in named and self.stamps[named[name]] == sidecar.stamp:
                owner = named[name]  # the same video, moved or copied
            else:
                owner = place.with_name(f"{name.rpartition('/')[2]}.mp4")
            earlier.append((modality, name, sidecar, owner))
        everything = dict.fromkeys([*self.stamps, *(owner for *_, owner in earlier)])
        names = {path: name for name, path in name_videos(everything).items()}
        for modality, name, sidecar, owner in earlier:
            old, new = self.path(modality, name), self.path(modality, names[owner])
            source = owner.resolve() if owner in self.stamps else sidecar.source
            if new != old:
                note(f"{old} is now {new}, to tell it from a namesake.")
                old.with_suffix(".json").unlink()
                os.renames(old, new)
            if new != old or source != sidecar.source:
                write_sidecar(new, replace(sidecar, source=source))
        return {names[path]: path for path in self.stamps}

    def has(self, modality: str, name: str, source: Path, extractor: dict[str, Any]) -> bool:
        """Whether whole features are there, from this very video and extractor."""
        sidecar = _sidecar(self.path(modality, name))
        if not sidecar or (sidecar.stamp, sidecar.extractor) != (self.stamps[source], extractor):
            return False
        try:
            np.load(self.path(modality, name), mmap_mode="r")
        except (OSError, ValueError, EOFError):
            return False
        return True

    @contextmanager
    def writing(
        self, modality: str, name: str, footage: Footage, extractor: dict[str, Any]
    ) -> Iterator[Callable[[NDArray[np.float32]], None]]:
        """Yield `append(rows)`. Rows go straight to disk, and count only if the block succeeds."""
        path, shape = self.path(modality, name), [0]

        def header() -> None:  # NumPy pads it so that the row count can grow in place
            fields = {"descr": "<f4", "fortran_order": False, "shape": tuple(shape)}
            np.lib.format.write_array_header_1_0(file, fields)

        def append(rows: NDArray[np.float32]) -> None:
            if not shape[0]:
                shape.extend(rows.shape[1:])
                header()
            shape[0] += len(rows)
            file.write(rows.astype("<f4").tobytes())

        with atomic_file(path) as file:
            yield append
            file.seek(0)
            header()
            path.with_suffix(".json").unlink(missing_ok=True)
        source, stamp = footage.path, self.stamps[footage.path]
        write_sidecar(path, Sidecar(footage.count, footage.fps, SNIPPET, extractor, source, stamp))

    def _namesakes(self, stems: set[str]) -> Iterator[tuple[str, str, Sidecar]]:
        for modality in MODALITIES:
            for path in sorted((self.folder / modality).rglob("*.npy")):
                if path.stem in stems and (sidecar := _sidecar(path)):
                    name = path.relative_to(self.folder / modality).as_posix()
                    yield modality, name.removesuffix(".npy"), sidecar


def stamp(video: Path, folder_fps: float) -> str | None:
    """What changes when a video does. None if it cannot be read; decoding will say why."""
    try:
        return fingerprint(video) + (f"@{folder_fps}" if video.is_dir() else "")
    except OSError:
        return None


def _sidecar(path: Path) -> Sidecar | None:
    try:
        return read_sidecar(path)
    except InputError:  # a damaged one: its video is extracted again
        return None
