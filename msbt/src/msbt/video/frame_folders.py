"""Which images in a folder are one video's frames, and which folders hold masks."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
MASK_COLOURS = 16  # a mask has at most so many

_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)", re.DOTALL)
# In a date, a time or a decimal, the last number starts again though the video goes on.
_CLOCK = re.compile(r"\d{10}|\d{6}[\W_T]\d|\d\d\D\d\d\D\d\d(?!\d)|\d\.\d")
_DATE = re.compile(r"(?<!\d)(?:\d{10}|\d{8}\D\d|\d{4}\D\d\d\D\d\d(?!\d))")
_MASK_WORD = re.compile(
    r"(?:^|[\W_])(?:gt|masks?|ground[\W_]?truths?|labels?|annotations?)(?=$|[\W_])", re.IGNORECASE
)


def with_suffix(names: Iterable[str], suffixes: frozenset[str]) -> list[str]:
    """The names that have one of these extensions and are not hidden."""
    return [n for n in names if os.path.splitext(n)[1].lower() in suffixes and n[0] != "."]


def image_files(folder: Path) -> list[Path]:
    """A folder's images in the order of their numbers, so that 2.jpg precedes 10.jpg."""

    def order(name: str) -> list[str | int]:
        parts = re.split(r"(\d+)", name.lower())
        return [int(part) if i % 2 else part for i, part in enumerate(parts)]

    names = sorted(with_suffix(os.listdir(folder), IMAGE_SUFFIXES))
    return [folder / name for name in sorted(names, key=order)]


def sequences(images: list[Path]) -> list[list[Path]]:
    """Sort images into videos by their names. A lone image, such as a cover, is in none."""
    by_title = defaultdict(list)
    for image in images:
        by_title[re.split(r"\d", image.stem.lower())[0]].append(image)
    titled = [group for group in by_title.values() if len(group) > 1]
    cameras = [part for group in titled for part in _by_camera(group)]
    return [part for group in cameras for part in _by_counter(group)] or [images]


def _by_camera(images: list[Path]) -> list[list[Path]]:
    """Part `ch1_20240131_0800` from `ch2_20240131_0801`, by what stands before the date."""
    cameras = defaultdict(list)
    for image in images:
        date = _DATE.search(image.stem)
        cameras[image.stem[: date.start()] if date else None].append(image)
    # What hardly ever repeats is the frame's own number.
    several = None not in cameras and 2 * len(cameras) <= len(images)
    return list(cameras.values()) if several else [images]


def _by_counter(images: list[Path]) -> list[list[Path]]:
    """Part `cam1_007` from `cam2_007`: one video does not count the same frame twice."""
    counters: dict[tuple[str, ...], dict[int, Path]] = defaultdict(dict)
    for image in images:
        parts = _LAST_NUMBER.fullmatch(image.stem)
        if parts and not _CLOCK.search(image.stem):
            counters[parts[1], parts[3], image.suffix][int(parts[2])] = image
    counted = [counter for counter in counters.values() if len(counter) > 1]
    uses = Counter(number for counter in counted for number in counter)
    if max(uses.values(), default=1) == 1:
        return [images]
    return [list(counter.values()) for counter in counted]


def holds_masks(folder: Path, top: Path) -> bool:
    """Whether a folder of images, under `top`, is ground truth and not footage."""
    described = _MASK_WORD.sub("", folder.name)
    if described and described != folder.name and folder.with_name(described).is_dir():
        return True  # Test001_gt beside Test001
    # The name alone is not enough: a robber's mask is footage.
    if not any(map(_MASK_WORD.search, folder.relative_to(top).parts)):
        return False
    images = image_files(folder)
    return all(map(_has_few_colours, images[:: len(images) // 4 + 1]))


def _has_few_colours(path: Path) -> bool:
    from PIL import Image

    try:
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            deep = image.mode.startswith(("I", "F"))  # getcolors cannot count these
            return not deep and image.getcolors(MASK_COLOURS) is not None
    except (OSError, SyntaxError, Image.DecompressionBombError):  # decoding will say why
        return False
