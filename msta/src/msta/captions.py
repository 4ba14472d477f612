"""Import: caption files become the records that every stage reads."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ._common.caption_files import caption_records, read_captions
from ._common.errors import InputError, some
from ._common.labels import assign_roles, label_from_name, read_roles
from ._common.names import match_keys
from ._common.records import Record

_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".srt", ".vtt")
_ON_HUB = re.compile(
    r"(?:hf:/+(?:datasets/)?|https:/+huggingface\.co/datasets/)([^@]+?)/?(?:@(.+))?"
)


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

    `hf://OWNER/NAME`, or the folder of a dry run, gives a pushed dataset back, scores included.
    """
    paths = [files] if isinstance(files, str | Path) else list(files)
    if not paths:
        raise InputError("Name at least one file of captions.")
    for path in paths:
        if _ON_HUB.fullmatch(str(path)) or _shards(Path(path)):
            if paths[1:] or train_list or labels:
                raise InputError(
                    f"{path} is a whole dataset, with its own splits. Import it alone."
                )
            return _pushed(path)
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
    # Training videos first: `datasets` types a JSON file's columns by its first rows, and the
    # other splits have no label, score or source.
    order = sorted(roles, key=lambda key: roles[key].split != "train")
    return [record for key in order for record in caption_records(captions.pop(key), roles[key])]


def _shards(path: Path) -> list[Path]:
    return [path] if path.suffix == ".parquet" else list(path.glob("data/*.parquet"))


def _pushed(path: str | Path) -> list[Record]:
    from .hub.shards import read_shards
    from .hub.transfer import pull

    on_hub = _ON_HUB.fullmatch(str(path))
    return pull(on_hub[1], on_hub[2]) if on_hub else read_shards(_shards(Path(path)), str(path))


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
