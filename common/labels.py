"""Which videos train, and with what label: from a list, a table or a data set's file names."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from .errors import InputError, some, suggest
from .names import VIDEO_EXTENSIONS, match_keys, name_keys, video_key
from .records import Split
from .tables import VIDEO_COLUMN, look_ahead, read_table, table_rows
from .text_files import read_lines, shown
from .times import as_count, plain

_UCF_CLASSES = (
    "Abuse|Arrest|Arson|Assault|Burglary|Explosion|Fighting|RoadAccidents|Robbery|Shooting|"
    "Shoplifting|Stealing|Vandalism"
)
_XD_CLASSES = r"(?:B\d|G)(?:-(?:B\d|G|0))*"
# For each way of naming: the normal videos' pattern, and the abnormal ones' with their class.
NAMINGS = {
    "ucf-crime": (r"Normal_Videos_?\d+(?:_x264)?", rf"({_UCF_CLASSES})\d+(?:_x264)?"),
    "xd-violence": (r".*_label_A(?:-0-0)?", rf".*_label_(?={_XD_CLASSES}$)(B\d|G).*"),
    "shanghaitech": (r"\d\d_\d{3}", r"\d\d_\d{4}()"),
    "ped2": (r"Train\d{3}", r"Test\d{3}()"),
}
# The other two are names that anybody's videos might have, so they must be asked for.
_UNMISTAKABLE = ("ucf-crime", "xd-violence")

_LABELS = dict.fromkeys(("normal", "false", "no", "negative"), 0) | dict.fromkeys(
    ("abnormal", "anomaly", "anomalous", "true", "yes", "positive"), 1
)
_SPLITS: dict[str, Split] = {"train": "train", "training": "train", "test": "test"}
_SPLITS |= {"testing": "test", "val": "val", "valid": "val", "validation": "val", "dev": "val"}
_UP_TO_EXTENSION = re.compile(
    rf'([^"\t;,][^\t]*?\.(?:npy|txt|{"|".join(VIDEO_EXTENSIONS)}))(?:[\s,;].*)?', re.IGNORECASE
)


@dataclass(frozen=True)
class Role:
    """A video's part in the experiment."""

    name: str
    split: Split = "test"
    label: int | None = None
    group: str | None = None
    category: str | None = None


def label_from_name(name: str, naming: str | None = None) -> tuple[int | None, str | None]:
    """Return the label and the class of event that a data set's file name states, if any."""
    stem = name.rpartition("/")[2]
    for normal, abnormal in (NAMINGS[n] for n in ((naming,) if naming else _UNMISTAKABLE)):
        if re.fullmatch(normal, stem, re.IGNORECASE):
            return 0, None
        if found := re.fullmatch(abnormal, stem, re.IGNORECASE):
            return 1, found[1] or None
    return None, None


def read_list(path: str | Path, encoding: str = "utf-8") -> list[str]:
    """Read the keys of the videos in a list: one a line, or a table's `video` or `path` column.

    A folder lists the videos whose files or features it holds.
    """
    if Path(path).is_dir():
        inside = sorted(f.relative_to(path) for f in Path(path).rglob("[!.]*"))
        entries = [str(f) for f in inside if f.suffix[1:].lower() in ("npy", *VIDEO_EXTENSIONS)]
    else:
        entries = _entries(path, encoding)
    keys = list(dict.fromkeys(filter(None, map(video_key, entries))))
    if not keys:
        raise InputError(f"{path} names no video. Write one name a line.")
    return keys


def _entries(path: str | Path, encoding: str) -> list[str]:
    head, lines = look_ahead(read_lines(path, encoding))
    # A list needs no header, so a word that might be a video's name must not pass for one.
    others = [name for name in VIDEO_COLUMN if name not in ("clip", "name", "file")]
    rows = table_rows(head, lines, path, {"video": others}, {})
    if rows is None:
        return [_first_cell(line.strip()) for _, line in lines if not line.startswith("#")]
    return [row["video"] for _, row in rows]


def _first_cell(line: str) -> str:
    if found := _UP_TO_EXTENSION.fullmatch(line):
        return found[1]
    delimiter = next((mark for mark in "\t;" if mark in line), ",")
    cells = next(csv.reader([line[:10_000]], delimiter=delimiter), [])
    return next(filter(str.strip, cells), "")


def read_labels(path: str | Path, encoding: str = "utf-8") -> dict[str, tuple[Role, bool]]:
    """Read a table of labels: for each key its role, and whether the table states the split."""
    required = {"video": VIDEO_COLUMN, "label": ("video_label", "labels", "abnormal", "anomaly")}
    optional = {"split": ("subset", "set", "splits"), "group": ("groups",), "category": ("class",)}
    table: dict[str, tuple[Role, bool]] = {}
    for where, row in read_table(path, required, optional, encoding):
        key = video_key(row["video"])
        if not key:
            raise InputError(f"{where}: the row names no video. Fill it in or remove the row.")
        split = _SPLITS.get(plain(row.get("split", "train")))
        if split is None:
            advice = suggest(row["split"], ("train", "val", "test"))
            raise InputError(f"{where}: the split is {shown(row['split'])}. {advice}")
        label = _label(row["label"], key, where)
        role = Role(key, split, label, row.get("group") or None, row.get("category") or None)
        if table.setdefault(key, (role, "split" in row))[0] != role:
            raise InputError(f"{where}: {key} is listed above with other values. Keep one row.")
    if not table:
        raise InputError(f"{path} has a header but no rows.")
    return table


def _label(cell: str, key: str, where: str) -> int | None:
    if not cell:
        return None
    label = _LABELS.get(plain(cell), as_count(cell))
    if label is None and re.fullmatch(f"A|{_XD_CLASSES}|{_UCF_CLASSES}", cell, re.IGNORECASE):
        # VadCLIP's lists give the class. It counts only where the file name says the same.
        stated = int(cell.upper() != "A")
        label = stated if label_from_name(key)[0] == stated else None
    if label not in (0, 1):
        raise InputError(f"{where}: the label is {shown(cell)}. Write 0 (normal) or 1 (abnormal).")
    return label


def read_roles(
    train_list: str | Path | None = None,
    labels: str | Path | None = None,
    encoding: str = "utf-8",
) -> dict[str, Role]:
    """Return the role of each video, by key, that a training list or a table of labels names."""
    table = read_labels(labels, encoding) if labels else {}
    roles = {key: role for key, (role, _) in table.items()}
    if train_list:
        training = read_list(train_list, encoding)
        in_table = match_keys(training, table)
        trains = set(in_table.values())
        for key, (role, split_is_stated) in table.items():
            if not split_is_stated:
                roles[key] = replace(role, split="train" if key in trains else "test")
            elif role.split == ("test" if key in trains else "train"):
                raise InputError(
                    f"{labels} puts {key} in {role.split}, but {train_list} does not. "
                    "Make them agree, or give only one."
                )
        roles |= {key: Role(key, "train") for key in training if key not in in_table}
    sides: dict[str, Role] = {}
    for role in roles.values():
        if role.group and (first := sides.setdefault(role.group, role)).split != role.split:
            raise InputError(
                f"{labels}: group {role.group} has {first.name} in {first.split} and {role.name} "
                f"in {role.split}. Keep a group on one side, or remove the group column."
            )
    return roles


def assign_roles(
    keys: Iterable[str], listed: dict[str, Role], naming: str | None = None
) -> dict[str, Role]:
    """Give each key its name and role. A video that is not listed is a test video."""
    if naming is not None and naming not in NAMINGS:
        raise InputError(f"There is no naming {naming!r}. {suggest(naming, NAMINGS)}")
    keys = list(keys)
    partners = match_keys(keys, listed)
    # Named among all listed videos, so that captions and features of a few get the same names.
    names = name_keys([*listed, *(key for key in keys if key not in partners)])
    roles = {}
    for key in keys:
        name = names[partners.get(key, key)]
        role = listed[partners[key]] if key in partners else Role(name)
        label, category = label_from_name(name, naming)
        if role.label is not None and role.label != label:
            label, category = role.label, None
        roles[key] = replace(role, name=name, label=label, category=role.category or category)
    if unknown := [r.name for r in roles.values() if r.label is None and r.split != "test"]:
        raise InputError(
            f"{len(unknown):,} training or validation videos have no label: {some(unknown)}. Give "
            "--labels a table with the columns video and label, or, if the file names follow a "
            f"published data set, --naming ({', '.join(NAMINGS)})."
        )
    return roles
