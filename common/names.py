"""Videos' names: what is left of a path, and which path on one side is which on the other.

A *key* is a path without its extension and feature suffix, such as `cam1/0001`. A *name* is the
key's last part, with only as many folders as it takes to tell it from its namesakes.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from .errors import InputError, some

VIDEO_EXTENSIONS = (
    *("mp4", "avi", "mkv", "mov", "webm", "m4v", "mpg", "mpeg", "wmv", "flv", "ts", "mts"),
    *("m2ts", "3gp", "ogv", "asf", "gif", "h264", "h265", "hevc", "mxf", "dav", "264", "265"),
    *("mjpeg", "mjpg", "m2v", "vob", "3g2", "f4v", "y4m", "ivf"),
)
_VIDEO = re.compile(rf"(?<=[^/]) *(?:\.(?:{'|'.join(VIDEO_EXTENSIONS)}))+$", re.IGNORECASE)
_SUFFIXES = "_i3d|_emb|__?vggish|_rgb|_flow|_audio"
_CROP = r"(?:__|(?:(?<=\b\d\d_\d{3})|(?<=\b\d\d_\d{4}))_(?=\d\.))(\d{1,2})"  # or `01_0015_3`
_FEATURES = re.compile(
    rf"(.*?[^/])(?:(?:{_SUFFIXES})?(?:{_CROP})?\.npy|(?:(?-i:_C))?\.txt)",
    re.IGNORECASE | re.DOTALL,
)
_SIDES = {"train": "train", "training": "train", "test": "test", "testing": "test"}

# Of two keys that end alike: whether they are one video, or None if there is no telling.
Judge = Callable[[str, str], bool | None]


def split_crop(path: str | Path) -> tuple[str, int | None]:
    """Return a path's key, and its crop if it is a feature file named `<video>__<crop>.npy`."""
    text = unicodedata.normalize("NFC", str(path).strip()).replace("\\", "/").replace("\xa0", " ")
    text = "/".join(part for part in text.split("/") if part not in ("", "."))
    crop = None
    if features := _FEATURES.fullmatch(text):
        text, crop = features[1], features[2] and int(features[2])
    return _VIDEO.sub("", text), crop  # type: ignore[return-value]


def video_key(path: str | Path) -> str:
    """Return a path without its extension and feature suffix, with forward slashes."""
    return split_crop(path)[0]


def video_name(path: str | Path) -> str:
    """Return a video's name without folder or extension. See `video_names` for namesakes."""
    return _tail(video_key(path), 1)


def _tail(key: str, parts: int) -> str:
    return "/".join(key.split("/")[-parts:])


def _namesakes(keys: Iterable[str], fold: Callable[[str], str] = str) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key in keys:
        groups[fold(key.rpartition("/")[2])].append(key)
    return groups


def name_keys(keys: Iterable[str]) -> dict[str, str]:
    """Give each distinct key its name."""
    names = {}
    for group in _namesakes(dict.fromkeys(keys)).values():
        parts = 1
        while len({_tail(key, parts) for key in group}) < len(group):
            parts += 1
        names.update({key: _tail(key, parts) for key in group})
    return names


def video_names(paths: Sequence[str | Path]) -> list[str]:
    """Name video files, in order. `cam1/0001.mp4` and `cam2/0001.mp4` keep their folders."""
    keys = [video_key(path) for path in paths]
    counts = Counter(keys)
    if clashes := [path for path, key in zip(paths, keys, strict=True) if counts[key] > 1]:
        raise InputError(f"These files would share a video's name: {some(clashes)}. Rename them.")
    names = name_keys(keys)
    return [names[key] for key in keys]


def match_keys(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """Pair our keys with theirs, one to one, and leave out those with no partner.

    Folders that mean nothing to the other side are passed over, so that a list from another
    machine still fits. Those that tell namesakes apart anywhere, or a training video from a test
    video, must agree. Letter case counts only among names that differ in nothing else. A key that
    may or may not be another's video is an error.
    """
    ours, theirs = list(dict.fromkeys(ours)), list(dict.fromkeys(theirs))
    telling = _telling_folders(ours) | _telling_folders(theirs)
    here, there = ({f for key in keys for f in _folders(key)} for keys in (ours, theirs))
    known = telling | (here & there)

    def judge(one: str, other: str) -> bool | None:
        fork = _fork(one, other)
        if not fork:
            return True
        a, b = set(_folders(one)), set(_folders(other))
        if any(
            {_SIDES.get(x), _SIDES.get(y)} == {"train", "test"} for x, y in _upwards(one, other)
        ):
            return False
        if (a - b) & telling and (b - a) & telling:
            return False
        return None if fork & (a ^ b) & known else True

    return _match(ours, theirs, judge)


def match_names(
    names: Iterable[str], theirs: Iterable[str], *, among: Iterable[str] | None = None
) -> dict[str, str]:
    """Pair any of the names in an index with their keys, as `match_keys` does.

    A name has a folder only because it has a namesake, so its partner must have that folder too,
    whether or not the namesake is in `names`. Give all the names of the index as `among`, if they
    are at hand.
    """
    names = list(dict.fromkeys(names))
    stems = _namesakes(names, str.casefold)
    rivals = [name for name in among or () if _tail(name, 1).casefold() in stems]

    def judge(name: str, key: str) -> bool | None:
        if _fork(name, key):
            return False
        enough = name.count("/") if among is None else min(name.count("/"), 1)
        return True if key.count("/") >= enough else None

    pairs = _match(dict.fromkeys([*names, *rivals]), dict.fromkeys(theirs), judge)
    return {name: pairs[name] for name in names if name in pairs}


def match_repeats(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """Pair the keys that two lists of different videos share: one key is the other's end."""
    return _match(dict.fromkeys(ours), dict.fromkeys(theirs), lambda a, b: not _fork(a, b))


def nested_keys(ours: Iterable[str], theirs: Iterable[str]) -> list[tuple[str, str]]:
    """Return every pair in which one key is the other's end, as `site/a` and `data/site/a`."""

    def ends(keys: Iterable[str], others: Iterable[str]) -> list[tuple[str, str]]:
        whole = {key.casefold(): key for key in others}
        tails = ((key, _tail(key, n + 1)) for key in keys for n in range(key.count("/") + 1))
        return [(key, whole[tail.casefold()]) for key, tail in tails if tail.casefold() in whole]

    ours, theirs = list(ours), list(theirs)
    return sorted({*ends(ours, theirs), *((one, other) for other, one in ends(theirs, ours))})


def _folders(key: str) -> list[str]:
    return key.casefold().split("/")[:-1]


def _upwards(one: str, other: str) -> Iterable[tuple[str, str]]:
    return zip(reversed(_folders(one)), reversed(_folders(other)), strict=False)


def _fork(one: str, other: str) -> set[str]:
    """The two folders at which keys part, going up from the video; none if one key ends first."""
    return next(({a, b} for a, b in _upwards(one, other) if a != b), set())


def _telling_folders(keys: list[str]) -> set[str]:
    telling: set[str] = set()
    for group in _namesakes(keys).values():
        if group[1:]:
            folders = [set(_folders(name)) for name in name_keys(group).values()]
            telling |= set.union(*folders) - set.intersection(*folders)
    return telling


def _match(ours: Iterable[str], theirs: Iterable[str], judge: Judge) -> dict[str, str]:
    pairs: dict[str, str] = {}
    doubts: list[tuple[str, str]] = []
    others = _namesakes(theirs, str.casefold)
    for stem, group in _namesakes(ours, str.casefold).items():
        for left, right in _by_spelling(group, others.get(stem, [])):
            likely = _nearest(left, right)
            for one, other in likely.items():
                if same := judge(one, other):
                    pairs[one] = other
                elif same is None:
                    doubts.append((one, other))
            if len(likely) < min(len(left), len(right)):
                doubts += nested_keys(set(left) - set(likely), set(right) - set(likely.values()))
    if doubts:
        here, there = (some(sorted(set(side)), 20) for side in zip(*doubts, strict=True))
        raise InputError(
            f"Cannot tell which of {here} is which of {there}: they claim one name. If they are "
            "different videos, list them all, and write each with its folder everywhere; if not, "
            "remove the copies, or write the same folder everywhere."
        )
    return pairs


def _by_spelling(ours: list[str], theirs: list[str]) -> list[tuple[list[str], list[str]]]:
    spelt, spelt_there = _namesakes(ours), _namesakes(theirs)
    if len(spelt) == len(spelt_there) == 1:
        return [(ours, theirs)]
    return [(keys, spelt_there[stem]) for stem, keys in spelt.items() if stem in spelt_there]


def _nearest(ours: list[str], theirs: list[str]) -> dict[str, str]:
    """Pair the namesakes that share an end with each other and with nobody else."""
    if len(ours) == len(theirs) == 1:
        return {ours[0]: theirs[0]}
    pairs = {key: key for key in set(ours) & set(theirs)}
    for parts in range(2, max(key.count("/") for key in ours + theirs) + 3):
        tails: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, keys in enumerate((ours, theirs)):
            for key in keys:
                tails[_tail(key, parts).casefold()][side].append(key)
        taken = set(pairs.values())
        for here, there in tails.values():
            if len(here) == len(there) == 1 and there[0] not in taken:
                pairs.setdefault(here[0], there[0])
    return {key: pairs[key] for key in ours if key in pairs}
