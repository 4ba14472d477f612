"""Import: caption files become the records that every stage reads."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ._common.caption_files import caption_records, read_captions
from ._common.errors import InputError, some
from ._common.labels import assign_roles, label_from_name, read_roles
from ._common.names import match_keys
from ._common.records import Record

_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".srt", ".vtt")


def import_captions(
    files: str | Path | Iterable[str | Path],
    *,
    train_list: str | Path | None = None,
    labels: str | Path | None = None,
    naming: str | None = None,
    fps: float = 30.0,
    stride: float | None = None,
    encoding: str = "utf-8",
) -> list[Record]:
    """Read caption files, or folders of them, as unscored records.

    `train_list` names the training videos; `labels` is a table of videos and labels. With
    neither, every video is a test video. `fps` and `stride` time the captions that have no times.
    """
    paths = [files] if isinstance(files, str | Path) else list(files)
    if not paths:
        raise InputError("Name at least one file of captions.")
    listed = read_roles(train_list, labels, encoding)
    captions = read_captions(_unfolded(paths), fps=fps, stride=stride, encoding=encoding)
    # A published data set's test captions rightly share no name with its training list.
    known = not labels and all(label_from_name(key, naming)[0] is not None for key in captions)
    if listed and not known and not match_keys(captions, listed):
        raise InputError(
            f"No captioned video is in {labels or train_list}. The captions name "
            f"{some(captions, 3)}; that file names {some(listed, 3)}. Make the names agree."
        )
    roles = assign_roles(captions, listed, naming)
    return [
        record for key, role in roles.items() for record in caption_records(captions[key], role)
    ]


def _unfolded(paths: Iterable[str | Path]) -> Iterator[str | Path]:
    for path in paths:
        if not Path(path).is_dir():
            yield path
            continue
        inside = [
            file
            for file in sorted(Path(path).rglob("*"))
            if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".")
        ]
        if not inside:
            raise InputError(f"The folder {path} holds no {', '.join(_SUFFIXES)} file.")
        yield from inside
