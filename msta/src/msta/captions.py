"""Import: caption files become the records that every stage reads."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ._common.bad_rows import BadRows
from ._common.caption_files import Caption, caption_records, read_captions
from ._common.errors import InputError, some
from ._common.folders import visible_files
from ._common.labels import Role, assign_roles, label_from_name, read_roles
from ._common.lists import Paths, several
from ._common.names import VIDEO_EXTENSIONS, match_keys, nested_keys
from ._common.progress import note
from ._common.records import Record

_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".xlsx", ".srt", ".vtt")
_ON_HUB = re.compile(
    r"(?:hf:/+(?:datasets/)?|https:/+huggingface\.co/datasets/)([^@]+?)/?(?:@(.+))?"
)


def import_captions(
    files: str | Path | Iterable[str | Path],
    *,
    train_list: Paths = None,
    labels: Paths = None,
    naming: str | None = None,
    fps: float = 30.0,
    stride: float | None = None,
    encoding: str = "utf-8",
    skip_bad: bool = False,
) -> list[Record]:
    """Read caption files, or folders of them, as unscored records.

    `train_list` names the training videos; `labels` is a table of videos and labels. Each may be
    several files. With neither, every video is a test video. `fps` and `stride` time the captions
    that have no times; a `stride` of 0 spreads them over their video. Bad captions are refused
    together or, with `skip_bad`, named and left out.

    `hf://OWNER/NAME`, or the folder of a dry run, gives a pushed dataset back, scores included.
    """
    paths, lists = several(files), [*several(labels), *several(train_list)]
    if not paths:
        raise InputError("Name at least one file of captions.")
    for path in paths:
        if _ON_HUB.fullmatch(str(path)) or _shards(Path(path)):
            if paths[1:] or lists:
                raise InputError(
                    f"{path} is a whole dataset, with its own splits. Import it alone."
                )
            return _pushed(path)
    listed = read_roles(train_list, labels, encoding)
    found, unread = caption_paths(paths, lists)
    if unread:
        note(f"import: left out {len(unread):,} files of other kinds: {some(unread)}")
    bad = BadRows()
    try:
        captions = read_captions(found, fps=fps, stride=stride, encoding=encoding, bad=bad)
    except InputError as error:
        raise InputError(f"{bad}\n{error}".lstrip()) from None
    if bad.faults and not (skip_bad and captions):
        advice = "\nMend these, or import the other captions with --skip-bad." if captions else ""
        raise InputError(f"{bad}{advice}")
    if bad.faults:
        note(f"{bad}\nimport: left out those {len(bad.faults):,}.")
    if listed:
        _check_names(captions, listed, lists, naming, bool(several(labels)))
    roles = assign_roles(captions, listed, naming)
    _check_stated_splits(captions, roles)
    # Training videos first: `datasets` types a JSON file's columns by its first rows, and the
    # other splits have no label, score or source.
    order = sorted(roles, key=lambda key: roles[key].split != "train")
    return [record for key in order for record in caption_records(captions.pop(key), roles[key])]


def _check_names(
    captions: Mapping[str, object],
    listed: Mapping[str, Role],
    lists: list[str | Path],
    naming: str | None,
    has_labels: bool,
) -> None:
    partners = match_keys(captions, listed)
    unlisted = [key for key in captions if key not in partners]
    # A published data set's test captions rightly share no name with its training list.
    known = not has_labels and all(label_from_name(key, naming)[0] is not None for key in captions)
    if not partners and not known:
        raise InputError(
            f"No captioned video is in {some(lists)}. The captions name "
            f"{some(captions, 3)}; that file names {some(listed, 3)}. Make the names agree."
        )
    if copies := [f"{one} and {other}" for one, other in nested_keys(unlisted, listed)]:
        raise InputError(
            f"These may be one video under two paths, with different captions: {some(copies, 20)}. "
            f"If so, write one path throughout; if not, list both in --labels."
        )
    if bare := sorted(listed.keys() - partners.values()):
        note(f"import: {len(bare):,} videos in {some(lists)} have no captions: {some(bare)}")
    if unlisted and has_labels:
        note(f"import: {len(unlisted):,} videos are in no list, so they are test: {some(unlisted)}")


def _check_stated_splits(captions: Mapping[str, list[Caption]], roles: Mapping[str, Role]) -> None:
    """The lists decide, as they do for the index. A caption file's own word is not passed over."""
    stated = {key: {caption.split for caption in own} for key, own in captions.items()}
    if leaked := [key for key in stated if "test" in stated[key] and roles[key].split != "test"]:
        raise InputError(
            f"The captions' split column puts these videos in test, but the lists do not: "
            f"{some(leaked, 20)}. Make them agree, or remove the column."
        )
    if other := [key for key in stated if stated[key] - {None, roles[key].split}]:
        note(
            f"import: splits come from --train-list or --labels, so the captions' split column "
            f"does not hold for {len(other):,} videos: {some(other)}"
        )


def _shards(path: Path) -> list[Path]:
    return [path] if path.suffix == ".parquet" else list(path.glob("data/*.parquet"))


def _pushed(path: str | Path) -> list[Record]:
    from .hub.shards import read_shards
    from .hub.transfer import pull

    on_hub = _ON_HUB.fullmatch(str(path))
    return pull(on_hub[1], on_hub[2]) if on_hub else read_shards(_shards(Path(path)), str(path))


def caption_paths(
    paths: Iterable[str | Path], lists: Iterable[str | Path] = ()
) -> tuple[list[str | Path], list[Path]]:
    """Return the files that paths stand for, and the files in their folders that are not read.

    Videos, and the `lists` of them, are neither.
    """
    found: list[str | Path] = []
    unread: list[Path] = []
    spared = {Path(path).resolve() for path in lists}
    for path in paths:
        if not Path(path).is_dir() or _shards(Path(path)):
            found += _shards(Path(path)) or [path]
            continue
        inside = [
            file
            for file in sorted(visible_files(Path(path)))
            if not file.name.startswith("~$")  # Excel's, while it has a file open
            if file.suffix[1:].lower() not in VIDEO_EXTENSIONS
            if file.resolve() not in spared
        ]
        readable = [file for file in inside if file.suffix.lower() in _SUFFIXES]
        if not readable:
            raise InputError(f"The folder {path} holds no {', '.join(_SUFFIXES)} file.")
        found += readable
        unread += [file for file in inside if file.suffix.lower() not in _SUFFIXES]
    return found, unread
