"""`caption`: timed captions for videos, from an image-text-to-text model."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from .._common.errors import InputError, some
from .._common.outputs import claim_file
from .._common.progress import note
from .._common.settings import resolve
from .._common.writes import atomic_file
from ..caches import open_cache
from .extra import require_video_extra
from .owned import is_own_captions
from .settings import CAPTION_PRESETS, CaptionSettings
from .sources import Paths, find_videos

if TYPE_CHECKING:
    from .captioner import Captioner
    from .decode import Footage, Picture
    from .masks import Mask

_DECIDING = ("question", "stride", "window", "frames", "max_tokens", "min_change")


class TimedCaption(TypedDict):
    """One line of the output. Times are seconds; `captioner` is the settings as JSON."""

    video: str
    start: float
    end: float
    duration: float
    text: str
    captioner: str


@dataclass(frozen=True)
class Captioned:
    """The captions, and why any video has none."""

    captions: list[TimedCaption]
    failed: dict[Path, str]


def caption(
    videos: Paths,
    out: str | Path | None = None,
    *,
    cache: str | Path | None = None,
    preset: str = "default",
    **settings: Any,
) -> Captioned:
    """Caption videos, and write JSON lines for `msta import` to `out` if given (`-` is stdout).

    `settings` are the fields of CaptionSettings. Answers are cached as they arrive, so a rerun
    resumes. A damaged video is reported and listed in `failed`; if every video is, InputError
    is raised.
    """
    require_video_extra()
    from .captioner import Captioner

    chosen = resolve(CaptionSettings, CAPTION_PRESETS, preset, settings)
    found = find_videos(videos)
    if out is None:
        return caption_with(Captioner(chosen), found, cache)
    with claim_file(out, is_own_captions, inputs=found.values()):
        result = caption_with(Captioner(chosen), found, cache)
        write_captions(result.captions, out)
    return result


def write_captions(captions: list[TimedCaption], out: str | Path) -> None:
    """Write JSON lines, whole or not at all, and over no other file than such captions."""
    with claim_file(out, is_own_captions), atomic_file(out) as file:
        file.writelines(json.dumps(line).encode() + b"\n" for line in captions)


def caption_with(
    captioner: "Captioner",
    videos: dict[str, Path],
    cache: str | Path | None,
    mask: "Mask | None" = None,
) -> Captioned:
    """`caption`, for a model that is already loaded."""
    from .batches import process
    from .decode import Footage
    from .windows import Window, windows

    settings, identity = captioner.settings, _identity(captioner)
    footage = {name: Footage(path, settings.fps, mask) for name, path in videos.items()}
    starts: dict[str, list[tuple[int, str]]] = {}  # video -> (first frame, key of the answer)

    def consume(name: str, stream: Iterator[Window]) -> None:
        starts[name] = [(w.first, answers.request(w.pictures)) for w in stream if w.pictures]

    with open_cache(cache, "captions") as database:
        answers = _Answers(captioner, identity, database)
        failed = process("Captioning", footage, lambda n: windows(footage[n], settings), consume)
        answers.flush()
    if not starts:
        raise InputError("No video could be read.")
    captions = [
        line
        for name, keys in starts.items()
        for line in _timed(
            name, footage[name], [(at, answers.texts[k]) for at, k in keys], identity
        )
    ]
    if silent := sorted(starts.keys() - {line["video"] for line in captions}):
        note(f"The model said nothing about {some(silent)}. Try another --question or --model.")
    note(
        f"{len(captions):,} captions for {len(starts):,} videos; the model wrote {answers.made:,}."
    )
    return Captioned(captions, failed)


def _identity(captioner: "Captioner") -> str:
    identity = dict(captioner.identity)
    if Path(identity["model"]).is_absolute():  # captions get published, and a path must not
        identity["folder"] = Path(identity.pop("model")).name
    return json.dumps(identity | {key: getattr(captioner.settings, key) for key in _DECIDING})


def _timed(
    name: str, footage: "Footage", texts: list[tuple[int, str]], identity: str
) -> Iterator[TimedCaption]:
    """Each text lasts until a different one begins."""
    changes = [pair for i, pair in enumerate(texts) if not i or pair[1] != texts[i - 1][1]]
    ends = [first for first, _ in changes[1:]] + [footage.count]
    for (first, text), last in zip(changes, ends, strict=True):
        if text:
            start, end, whole = (round(at / footage.fps, 6) for at in (first, last, footage.count))
            yield TimedCaption(
                video=name, start=start, end=end, duration=whole, text=text, captioner=identity
            )


class _Answers:
    """Gathers pictures into full batches, across videos, and keeps what the model says."""

    def __init__(self, captioner: "Captioner", identity: str, database: sqlite3.Connection) -> None:
        self.captioner, self.identity, self.database = captioner, identity, database
        self.texts: dict[str, str] = {}
        self.waiting: dict[str, list[Picture]] = {}
        self.made = 0
        database.execute("CREATE TABLE IF NOT EXISTS captions_1 (key TEXT PRIMARY KEY, text TEXT)")

    def request(self, pictures: "list[Picture]") -> str:
        """The key under which `texts` holds the caption, at the latest after `flush`."""
        digest = hashlib.sha256(
            f"{self.identity}{self.captioner.dtype}{pictures[0].shape}".encode()
        )
        for picture in pictures:
            digest.update(picture.tobytes())
        key = digest.hexdigest()
        known = self.database.execute(
            "SELECT text FROM captions_1 WHERE key = ?", (key,)
        ).fetchall()
        if known:
            self.texts[key] = known[0][0]
        else:
            self.waiting[key] = pictures
            if len(self.waiting) * len(pictures) >= self.captioner.settings.batch_size:
                self.flush()
        return key

    def flush(self) -> None:
        """Caption whatever waits."""
        if not self.waiting:
            return
        texts = self.captioner.describe(list(self.waiting.values()))
        pairs = list(zip(self.waiting, texts, strict=True))
        with self.database:
            self.database.executemany("INSERT OR REPLACE INTO captions_1 VALUES (?, ?)", pairs)
        self.texts.update(pairs)
        self.made += len(pairs)
        self.waiting.clear()
