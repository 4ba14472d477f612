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
    *("m2ts", "3gp", "ogv", "asf", "gif", "h264", "h265", "hevc", "mxf", "dav"),
)
_VIDEO = re.compile(rf"(?<=[^/])\.(?:{'|'.join(VIDEO_EXTENSIONS)})$", re.IGNORECASE)
_FEATURES = re.compile(
    r"(.*?[^/])(?:(?:_i3d|_emb|__vggish)?(?:__(\d{1,2}))?\.npy|(?:(?-i:_C))?\.txt)",
    re.IGNORECASE | re.DOTALL,
)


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

    Folders count only among namesakes, so that a list from another machine still fits. Letter
    case counts only among names that differ in nothing else.
    """
    pairs: dict[str, str] = {}
    left, right = dict.fromkeys(ours), dict.fromkeys(theirs)
    others = _namesakes(right, str.casefold)
    for stem, group in _namesakes(left, str.casefold).items():
        if stem in others:
            pairs.update(_match_namesakes(group, others[stem]))
    return pairs


def _match_namesakes(ours: list[str], theirs: list[str]) -> dict[str, str]:
    if len(ours) == len(theirs) == 1:
        return {ours[0]: theirs[0]}
    spelt, spelt_there = _namesakes(ours), _namesakes(theirs)
    pairs: dict[str, str] = {}
    if len(spelt) > 1 or len(spelt_there) > 1:
        for stem in spelt.keys() & spelt_there.keys():
            pairs.update(_match_namesakes(spelt[stem], spelt_there[stem]))
        return pairs
    left, right = set(ours), set(theirs)
    for parts in range(max(key.count("/") for key in ours + theirs) + 2, 1, -1):
        tails: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, keys in enumerate((left, right)):
            for key in keys:
                tails[_tail(key, parts).casefold()][side].append(key)
        for here, there in tails.values():
            if len(here) == len(there) == 1:
                pairs[here[0]] = there[0]
                left.remove(here[0])
                right.remove(there[0])
    if left and right and any("/" not in key for key in left | right):
        raise InputError(
            f"Cannot tell which of {some(sorted(left))} is which of {some(sorted(right))}: they "
            "claim one name. If they are different videos, write each with its folder everywhere; "
            "if not, remove the copies."
        )
    return pairs
