"""The index: what is known of each video, and `videos.jsonl`, the file that holds it."""

import difflib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._common.bad_rows import bad_rows
from .._common.errors import InputError, some
from .._common.lists import read_list
from .._common.names import match_names
from .._common.outputs import claim_file
from .._common.records import Split, json_line
from .._common.text_files import file_title, is_stdin, parse_json, place, read_lines, shown
from .._common.times import check_rate
from .._common.writes import atomic_file

FORMAT = 1
SNIPPET = 16  # frames
MAX_FRAMES = 100_000_000  # 38 days at 30 frames a second


@dataclass(frozen=True)
class Features:
    """One modality of one video."""

    files: tuple[Path, ...]  # one file, or one for each crop
    rows: int
    width: int
    crops: int = 1
    stride: float | None = SNIPPET  # frames a row; None if the rows are equal segments
    extractor: dict[str, Any] | None = None  # what `msbt extract` says made them

    def __post_init__(self) -> None:
        if not self.files or min(self.rows, self.width, self.crops) < 1 or self.rows > MAX_FRAMES:
            raise InputError("features need a file, and at least one row, column and crop")
        if self.stride is not None:
            check_rate("stride", self.stride)


@dataclass(frozen=True)
class Video:
    """One line of the index."""

    name: str
    label: int | None  # None only for a test video
    split: Split
    frames: int
    fps: float = 30.0
    features: dict[str, Features] = field(default_factory=dict)
    # Abnormal frames, counted from 0, end excluded. Empty if there are none; None if unknown.
    spans: tuple[tuple[int, int], ...] | None = None
    group: str | None = None
    category: str | None = None  # the class of event, for tables only
    source: Path | None = None  # the video file, where `msbt extract` recorded it
    frames_known: bool = True  # False if `frames` was worked out from the rows

    def __post_init__(self) -> None:
        check_rate("fps", self.fps)
        if not 1 <= self.frames <= MAX_FRAMES:
            raise InputError(f"{self.name} has {self.frames:,} frames, not 1 to {MAX_FRAMES:,}")
        if self.label not in (0, 1) and (self.label is not None or self.split != "test"):
            raise InputError(f"{self.name} has the label {self.label}, not 0 or 1")
        if any(not 0 <= start < end for start, end in self.spans or ()):
            raise InputError(f"{self.name} has a span that does not end after it starts")

    @property
    def stride(self) -> float | None:
        """Frames a row in the finest modality, or None if its rows are equal segments."""
        if not self.features:
            return SNIPPET
        return min(self.features.values(), key=lambda f: f.stride or self.frames / f.rows).stride

    @property
    def rows(self) -> int:
        """How many rows every modality has once aligned."""
        stride = self.stride
        counts = [f.rows for f in self.features.values() if f.stride == stride]
        if not counts:
            return max(self.frames // SNIPPET, 1)
        return min(counts) if stride else max(counts)

    @property
    def times_known(self) -> bool:
        """False for equal segments with no frame count: `frames` is then only a scale for rows."""
        return self.frames_known or any(f.stride for f in self.features.values())

    @property
    def seconds(self) -> float:
        """The video's length, which means nothing unless `times_known`."""
        return self.frames / self.fps

    @property
    def snippet_seconds(self) -> float | None:
        """How long a snippet lasts, if that is known."""
        return (self.stride or self.frames / self.rows) / self.fps if self.times_known else None


def same_length(frames: float, other: float, step: float = 1) -> bool:
    """Whether two counts of frames may be one video's, allowing for the ends that tools drop."""
    return abs(frames - other) <= max(2 * step, 4 * SNIPPET, 0.02 * other)


def is_index(path: Path) -> bool:
    """Say whether every line of a file is a video, as `write_index` writes them."""
    keys = {"format", "name", "split", "frames", "features"}
    return all(isinstance(line, dict) and keys <= line.keys() for _, line in _json_lines(path))


def write_index(videos: Iterable[Video], path: str | Path | None = None) -> None:
    """Write an index, with paths relative to its folder. None or `-` is standard output.

    A file that is there already is replaced only if it is an index.
    """
    folder = None if is_stdin(path) else Path(str(path)).resolve().parent

    def spelt(file: Path) -> str:
        # Standard output may be saved anywhere, so it gets absolute paths.
        real = file.parent.resolve() / file.name
        if folder is None or folder.drive != real.drive:
            return real.as_posix()
        return Path(os.path.relpath(real, folder)).as_posix()

    with claim_file(path, is_index), atomic_file(path) as out:
        for video in videos:
            line = {"format": FORMAT, **vars(video), "source": video.source and spelt(video.source)}
            line["features"] = {
                modality: {**vars(features), "files": [spelt(file) for file in features.files]}
                for modality, features in video.features.items()
            }
            out.write(json_line(line))


def read_index(path: str | Path, encoding: str = "utf-8") -> list[Video]:
    """Read and check an index. No feature file is opened."""
    from pydantic import TypeAdapter, ValidationError

    folder = Path.cwd() if is_stdin(path) else Path(path).resolve().parent
    adapter = TypeAdapter(Video)
    videos: dict[str, Video] = {}
    with bad_rows() as bad:
        for number, line in _json_lines(path, encoding):
            where = place(path, number)
            _check_format(line, where)
            try:
                video = _anchored(adapter.validate_python(line), folder)
                cause = _contradiction(video, line)
            except ValidationError as error:
                fault = error.errors()[0]
                cause = "".join(f"{part}: " for part in fault["loc"])
                cause += fault["msg"].removeprefix("Value error, ").rstrip(".")
            if cause:
                bad.add(f"{where}: {cause}. Run `msbt index` again.")
            elif videos.setdefault(video.name, video) is not video:
                bad.add(f"{where}: video {shown(video.name)} is in the index twice.")
    if not videos:
        raise InputError(f"{file_title(path)} is empty. Make an index with `msbt index`.")
    return list(videos.values())


def _check_format(line: Any, where: str) -> None:
    version = line.get("format") if isinstance(line, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{where}: this is not an index. Make one with `msbt index`.")
    if version > FORMAT:
        raise InputError(f"{where}: the index has format {version}. Upgrade msbt to read it.")


def _contradiction(video: Video, line: dict[str, Any]) -> str | None:
    """What `msbt index` never writes, so that damage or a slip in editing gives no wrong figure."""
    absent = vars(video).keys() - line.keys()
    for key in line.keys() - vars(video).keys():
        if meant := difflib.get_close_matches(key, absent, n=1, cutoff=0.8):
            return f"there is no key {key!r}, and {meant[0]!r} is missing"
    if not video.name.strip():
        return "the video has no name"
    if late := [span for span in video.spans or () if span[0] >= video.frames]:
        return f"{video.name} has {video.frames:,} frames, and a span from frame {late[0][0]:,}"
    if video.spans is not None and video.label not in (None, bool(video.spans)):
        return f"{video.name} has the label {video.label} and {len(video.spans)} abnormal spans"
    for modality, own in video.features.items():
        if len(own.files) not in (1, own.crops):
            return f"{video.name} has {len(own.files)} files for {own.crops} crops of {modality}"
    return None


def _json_lines(path: str | Path | None, encoding: str = "utf-8") -> Iterator[tuple[int, Any]]:
    """Yield the number and the value of each line that is not blank."""
    for number, line in read_lines(path, encoding):
        if not line.isspace() and line:
            yield number, parse_json(line, path, number)


def _anchored(video: Video, folder: Path) -> Video:
    def anchor(file: Path) -> Path:
        return Path(os.path.normpath(folder / file))

    features = {
        modality: Features(**{**vars(f), "files": tuple(map(anchor, f.files))})
        for modality, f in video.features.items()
    }
    source = video.source and anchor(video.source)
    return Video(**{**vars(video), "features": features, "source": source})


def select_videos(
    videos: Sequence[Video], listing: str | Path, encoding: str = "utf-8"
) -> list[Video]:
    """Keep the videos that a list file names. A name that is not among them is an error."""
    keys = read_list(listing, encoding)
    names = [video.name for video in videos]
    found = match_names(names, keys, among=names)
    matched = set(found.values())
    if missing := [key for key in keys if key not in matched]:
        raise InputError(
            f"{listing} names {len(missing):,} videos that are not among those at hand: "
            f"{some(missing)}. Those have names such as {some((v.name for v in videos), 3)}."
        )
    return [video for video in videos if video.name in found]
