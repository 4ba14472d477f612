"""What a folder of inputs holds."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path


def visible_files(
    top: Path, apart_from: Collection[Path] = (), *, strict: bool = True
) -> Iterator[Path]:
    """Yield the files at any depth, through links too, but for hidden files and folders.

    `apart_from` are resolved paths that do not count where they lie within the folder. If
    `strict`, a folder that cannot be read is an error.
    """

    def refuse(error: OSError) -> None:
        if strict:
            raise error

    visited = set()
    for parent, folders, names in os.walk(top, onerror=refuse, followlinks=True):
        real = Path(parent).resolve()
        if real in visited:  # by a link
            folders.clear()
            continue
        visited.add(real)
        counted = {n for n in folders + names if n[0] != "." and real / n not in apart_from}
        folders[:] = sorted(counted.intersection(folders))
        yield from (Path(parent, name) for name in counted.intersection(names))
