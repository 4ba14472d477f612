"""Which files of a dataset msta made, judged alike on the Hub and in a dry run's folder."""

from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from pathlib import Path

from .._common.errors import InputError, some
from .._common.outputs import FolderKind
from .card import CARD, is_card
from .shards import SHARD_PATTERNS, is_shard

_PATTERNS = (CARD, *SHARD_PATTERNS.values())
_FROM_THE_HUB = {".gitattributes"}  # every new repository has it


def _is_ours(file: Path) -> bool:
    return file.is_file() and (is_card(file) if file.name == CARD else is_shard(file))


def _in_folder(folder: Path) -> list[Path]:
    return [file for pattern in _PATTERNS for file in folder.glob(pattern) if _is_ours(file)]


PREVIEW = FolderKind("preview", _PATTERNS, _in_folder)


def replaceable(repo: str, names: Collection[str], fetch: Callable[[str], Path]) -> list[str]:
    """Return the files of a repository that a push replaces, or refuse if one is not ours."""
    # The card first: it shows most strangers' datasets for what they are, with no large download.
    taken = [name for pattern in _PATTERNS for name in sorted(names) if fnmatchcase(name, pattern)]
    for name in taken:
        if not _is_ours(fetch(name)):
            raise InputError(
                f"msta did not write {name} in {repo}, or it has been edited since, so nothing "
                "was sent. Name another dataset, or rename that file on the Hub."
            )
    if not taken and (others := sorted(set(names) - _FROM_THE_HUB)):
        raise InputError(
            f"msta did not make {repo}, which holds {some(others)}, so nothing was sent. "
            "Name another dataset."
        )
    return taken
