"""`report.html`: one page with its data, styles and script inside, and its footage beside it."""

import json
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from .._common.errors import InputError
from .._common.progress import note, progress
from ..video.extra import require_video_extra
from ..video.sources import REPORT_MEDIA
from .timeline import Timeline, borders

if TYPE_CHECKING:
    from ..video.masks import Mask

REPORT = "report.html"
MAX_POINTS = 1200  # of a curve; about the timeline's width in pixels

_MEDIA_NAME = r"([1-9][0-9]*)-[0-9]+\.(?:mp4|jpg)"  # a video's rank, and a frame
_DATA = re.compile(
    r'<title>Anomaly report</title>.*?<script id="data" type="application/json">(.*?)</script>',
    re.DOTALL,
)


def write_report(
    timelines: Sequence[Timeline],
    draft: Path,
    basis: str,
    footage: str = "events",
    mask: "Mask | None" = None,
) -> None:
    """Write the page and its footage into a new folder. `basis` says how the threshold was set."""
    ranked = sorted(timelines, key=lambda timeline: -float(timeline.blend.max()))
    folder = files(__package__) / "page"
    parts = {kind: (folder / f"report.{kind}").read_text("utf-8") for kind in ("html", "css", "js")}
    template = jinja2.Environment(autoescape=True).from_string(parts.pop("html"))
    media, videos = draft / REPORT_MEDIA, []
    media.mkdir()
    with progress("Report", len(ranked)) as advance:
        for rank, timeline in enumerate(ranked, 1):
            videos.append(_described(timeline) | _media(timeline, media, str(rank), footage, mask))
            advance(1)
    events = sum(len(timeline.events) for timeline in ranked)
    page = template.render(videos=videos, events=events, basis=basis, **parts)
    (draft / REPORT).write_bytes(page.encode())


def report_files(out: Path) -> list[Path]:
    """The page in `out` and the files that it shows; nothing if it is somebody else's page."""
    found = _DATA.search((out / REPORT).read_text("utf-8", errors="replace"))
    if not found:
        return []
    shown = [
        source
        for video in json.loads(found[1])
        for source in [*(clip["src"] for clip in video["clips"]), *video["strip"], *video["peaks"]]
    ]
    return [out / REPORT, *(out / REPORT_MEDIA / Path(source).name for source in shown)]


def media_at_stake(out: Path, videos: int) -> list[str]:
    """The files in `out` whose names a report on this many videos may need."""
    there = (re.fullmatch(_MEDIA_NAME, path.name) for path in out.glob(f"{REPORT_MEDIA}/*"))
    return [f"{REPORT_MEDIA}/{name[0]}" for name in there if name and int(name[1]) <= videos]


def _media(
    timeline: Timeline, folder: Path, prefix: str, footage: str, mask: "Mask | None"
) -> dict[str, Any]:
    source, whole = timeline.video.source, footage == "whole"
    if source is not None and (whole or (footage == "events" and timeline.events)):
        try:
            require_video_extra()
            from .media import write_media

            return write_media(timeline, source, folder, prefix, whole=whole, mask=mask)
        except InputError as error:
            note(f"The report has no footage of {source}. {error}")
            for begun in folder.glob(f"{prefix}-*"):
                begun.unlink()
    return {"clips": [], "strip": [], "peaks": []}


def _described(timeline: Timeline) -> dict[str, Any]:
    video, at = timeline.video, borders(timeline.video)
    spans = video.spans if video.times_known else None
    # A point stands for several rows by their highest score, so that no peak is lost.
    firsts = np.arange(0, video.rows, -(-video.rows // MAX_POINTS))
    parts = {name: own for name, own in timeline.curves.items() if own is not timeline.blend}
    return {
        "name": video.name,
        "label": video.label,
        "timed": video.times_known,
        "length": float(at[-1]),
        "score": float(timeline.blend.max()),
        "threshold": timeline.threshold,
        "starts": at[firsts].round(2).tolist(),
        "curves": {
            name: np.maximum.reduceat(values, firsts).astype(float).round(3).tolist()
            for name, values in ({"blend": timeline.blend} | parts).items()
        },
        "truth": spans and [[start / video.fps, end / video.fps] for start, end in spans],
        "captions": [
            [round(start, 2), round(end, 2), text] for start, end, text in timeline.captions
        ],
        "events": [
            {
                "start": float(at[event.start_snippet]),
                "end": float(at[event.end_snippet]),
                "peak": float(at[event.peak_snippet :][:2].mean()),
                "score": event.score,
                "kind": event.kind,
                "box": event.box,
                "caption": event.caption,
                "words": [[word.text, round(word.share, 3)] for word in event.words],
                "modalities": list(event.modalities.items()),
            }
            for event in timeline.events
        ],
    }
