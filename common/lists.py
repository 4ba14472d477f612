"""Lists of videos: one a line, a table's column, or a folder."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from .bad_rows import bad_rows
from .errors import InputError, some
from .folders import visible_files
from .names import VIDEO_EXTENSIONS, video_key
from .progress import note
from .records import Split
from .splits import SPLITS, read_splits
from .tables import VIDEO_COLUMN, look_ahead, table_lines, table_rows
from .times import plain

Paths = str | Path | Iterable[str | Path] | None
Entry = tuple[str, Split | None]  # a video, and its split if the list states one

_UP_TO_EXTENSION = re.compile(
    rf'([^"\t;,][^\t]*?\.(?:npy|txt|{"|".join(VIDEO_EXTENSIONS)}))([\s,;].*)?', re.IGNORECASE
)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def several(paths: Paths) -> list[str | Path]:
    """Return one path, several or none as a list."""
    return [path for path in ([paths] if isinstance(paths, str | Path) else paths or ()) if path]


def read_list(paths: Paths, encoding: str = "utf-8", *, split: Split | None = None) -> list[str]:
    """Read the keys of the videos in lists: one a line, or a table's `video` or `path` column.

    A folder lists the videos whose files or features it holds. If the lists are to be those of
    one `split`, the videos that they themselves put in another are left out.
    """
    keys: dict[str, None] = {}
    for path in several(paths):
        entries = _in_folder(Path(path)) if Path(path).is_dir() else _in_file(path, encoding, split)
        stated = [(key, its) for name, its in entries if (key := video_key(name))]
        others = dict.fromkeys(key for key, its in stated if split and its not in (split, None))
        own = dict.fromkeys(key for key, _ in stated if key not in others)
        if not own:
            raise InputError(
                f"{path} puts none of its videos in {split}. Is this the right file?"
                if others
                else f"{path} names no video. Write one name a line."
            )
        if others:
            note(f"{path}: left out {len(others):,} videos that are not {split}: {some(others)}")
        keys |= own
    return list(keys)


def _in_folder(folder: Path) -> list[Entry]:
    inside = sorted(file.relative_to(folder) for file in visible_files(folder))
    return [(str(f), None) for f in inside if f.suffix[1:].lower() in ("npy", *VIDEO_EXTENSIONS)]


def _in_file(path: str | Path, encoding: str, split: Split | None) -> list[Entry]:
    head, lines = look_ahead(table_lines(path, encoding))
    # A list needs no header, so a word that might be a video's name must not pass for one.
    column = {"video": [name for name in VIDEO_COLUMN if name not in ("clip", "name", "file")]}
    with bad_rows() as bad:
        if table := table_rows(head, lines, path, column, {}, others=True, bad=bad):
            rows = list(table)
            splits = read_splits(rows, bad)[1] if split else [None] * len(rows)
            return [(row["video"], its) for (_, row), its in zip(rows, splits, strict=True)]
    texts = [line.strip() for _, line in lines if line.strip() and not line.startswith("#")]
    listed = [_cells(text) for text in texts]
    if not any(cells[1:] for cells in listed) and _are_columns([text.split() for text in texts]):
        listed = [text.split() for text in texts]
    return [
        (name, next((SPLITS[plain(cell)] for cell in rest if plain(cell) in SPLITS), None))
        for name, *rest in listed
    ]


def _cells(line: str) -> list[str]:
    if found := _UP_TO_EXTENSION.fullmatch(line):
        return [found[1], *re.split(r"[\s,;]+", found[2] or "")]
    delimiter = next((mark for mark in "\t;" if mark in line), ",")
    cells = next(csv.reader([line[:10_000]], delimiter=delimiter), [])
    return list(filter(str.strip, cells)) or [""]


def _are_columns(lines: list[list[str]]) -> bool:
    """Tell `Arson900 0 899 2` from `Camera 2`: the first words are whole names, then come data."""

    def is_row(name: str, *rest: str) -> bool:
        if not rest or plain(rest[-1]) in SPLITS:
            return bool(rest)
        numbers = [bool(_NUMBER.fullmatch(cell)) for cell in rest]
        coded = re.search(r"[\d_][^/\\]*$", name) is not None
        return numbers[-1] and (coded or (all(numbers) and len(numbers) > 1))

    distinct = len({words[0] for words in lines}) == len(set(map(tuple, lines)))
    return distinct and all(is_row(*words) for words in lines)
