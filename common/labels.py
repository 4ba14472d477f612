"""Which videos train, and with what label: from a list, a table or a data set's file names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from .bad_rows import BadRows, bad_rows
from .errors import InputError, some, suggest
from .lists import Paths, read_list, several
from .names import match_keys, match_repeats, name_keys, video_key
from .progress import note
from .records import Split
from .splits import SPLITS, other_columns, read_splits
from .tables import VIDEO_COLUMN, column_key, read_table
from .text_files import shown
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
_REQUIRED = {"video": VIDEO_COLUMN, "label": ("video_label", "labels", "abnormal", "anomaly")}
_OPTIONAL = {"group": ("groups",), "category": ("class",)}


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


Table = dict[str, tuple[Role, bool]]  # for each key its role, and whether its split is stated


def _read_labels(path: str | Path, encoding: str, bad: BadRows, has_list: bool) -> Table:
    rows = list(read_table(path, _REQUIRED, _OPTIONAL, encoding, others=True, bad=bad))
    if not rows and not bad.faults:
        raise InputError(f"{path} has a header but no rows.")
    read, splits = read_splits(rows, bad, needed=not has_list)
    if unread := [header for header in other_columns(rows) if header not in read]:
        effect = "" if read or has_list else " No column gives a split, so all its videos train."
        note(f"{path}: left out the columns {some(unread, 20)}.{effect}")
    table: Table = {}
    for (where, row), split in zip(rows, splits, strict=True):
        with bad:
            key = video_key(row["video"])
            if not key:
                raise InputError(f"{where}: the row names no video. Fill it in or remove the row.")
            label, group = _label(row["label"], key, where), row.get("group") or None
            role = Role(key, split or "train", label, group, row.get("category") or None)
            if table.setdefault(key, (role, bool(read)))[0] != role:
                raise InputError(f"{where}: {key} is listed above with other values. Keep one row.")
    return table


def _joined_labels(paths: list[str | Path], encoding: str, has_list: bool) -> Table:
    joined: Table = {}
    with bad_rows() as bad:
        for path in paths:
            table = _read_labels(path, encoding, bad, has_list)
            all_train = not has_list and not all(stated for _, stated in table.values())
            named = {SPLITS.get(word) for word in column_key(Path(path).stem).split("_")}
            if paths[1:] and all_train and named & {"test", "val"}:
                bad.add(f"{path}: it has no split column, so its videos would train. Add one.")
            repeats = match_repeats(table, joined)
            for key, (role, stated) in table.items():
                first = joined.setdefault(repeats.get(key, key), (role, stated))[0]
                if replace(first, name=key) != role:
                    bad.add(f"{path}: {key} has other values in an earlier table. Keep one row.")
    return joined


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
    train_list: Paths = None, labels: Paths = None, encoding: str = "utf-8"
) -> dict[str, Role]:
    """Return the role of each video, by key, that training lists or tables of labels name."""
    lists, tables = several(train_list), several(labels)
    table = _joined_labels(tables, encoding, bool(lists))
    roles = {key: role for key, (role, _) in table.items()}
    training: list[str] = []
    for path in lists:
        keys = read_list(path, encoding, split="train")
        repeats = match_repeats(keys, training)
        training += [key for key in keys if key not in repeats]
    in_table = match_keys(training, table)
    trains = set(in_table.values())
    with bad_rows() as bad:
        for key, (role, split_is_stated) in table.items() if lists else ():
            if not split_is_stated:
                roles[key] = replace(role, split="train" if key in trains else "test")
            elif role.split == ("test" if key in trains else "train"):
                bad.add(
                    f"{some(tables)} puts {key} in {role.split}, but {some(lists)} does not. "
                    "Make them agree, or give only one."
                )
        sides: dict[str, dict[Split, str]] = {}
        for role in roles.values():
            if role.group:
                sides.setdefault(role.group, {}).setdefault(role.split, role.name)
        for group, names in sides.items():
            if len(names) > 1:
                where = " and ".join(f"{name} in {split}" for split, name in names.items())
                bad.add(
                    f"{some(tables)}: group {group} has {where}. Keep a group on one side, or "
                    "remove the group column."
                )
    return roles | {key: Role(key, "train") for key in training if key not in in_table}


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
