"""Telling whether stored features are those that a video would give now."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any

from .._common.file_sets import digest
from .frame_folders import image_files
from .sources import fingerprint

# Raise it when decoding gives other frames or times. Features are then made again, but unlike
# with the backbones' RECIPE, runs that were trained on the older ones go on working.
DECODER = 2


class Stamp:
    """What changes when a video does. Each part is None if the video cannot be read."""

    def __init__(self, video: Path) -> None:
        self.video = video

    @cached_property
    def files(self) -> str | None:
        """A digest of what the file system says. While it stays, the content need not be read."""
        try:
            facts = [(file.name, file.stat()) for file in self._files()]
        except OSError:
            return None
        # A copy can keep the time of the last write, but nothing can keep st_ctime.
        return _digest([(n, f.st_size, f.st_mtime_ns, f.st_ctime_ns, f.st_ino) for n, f in facts])

    @cached_property
    def content(self) -> str | None:
        """A digest of every byte. A copy has the same one."""
        if self.files is None:  # taken first, so that an edit from now on is seen next time
            return None
        try:
            named = self.video.is_dir()  # names decide which images are frames
            return _digest([(named and file.name, digest(file)) for file in self._files()])
        except OSError:
            return None

    def take(self) -> None:
        """Read the video now, before it is decoded: one that is still growing is then redone."""
        _ = self.content

    def matches(self, stored: Any) -> bool:
        """Whether a sidecar's stamp is of this very content."""
        if not isinstance(stored, dict) or self.files is None:
            return False
        if stored.get("files") == self.files:
            return True
        return self.content is not None and stored.get("content") == self.content

    def resembles(self, stored: Any) -> bool:
        """Like `matches`, but it also takes an older stamp, which only sampled the video."""
        if not isinstance(stored, str):
            return self.matches(stored)
        try:
            return stored.partition("@")[0] == fingerprint(self.video)
        except OSError:
            return False

    def _files(self) -> list[Path]:
        return image_files(self.video) if self.video.is_dir() else [self.video]


def _digest(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
