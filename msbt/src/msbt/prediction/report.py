"""`report.html`: one page with its data, styles and script inside, and its footage beside it."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from .._common.errors import InputError
from .._common.progress import note, progress
from .._common.writes import atomic_file, atomic_folder
from ..data import row_edges
from ..video.extra import require_video_extra
from ..video.sources import REPORT_MEDIA
from .timeline import Timeline

MAX_POINTS = 1200  # of a curve; about the timeline's width in pixels


def write_report(
    timelines: Sequence[Timeline], out: Path, basis: str, footage: str = "auto"
) -> Path:
    """Write `out/report.html` and the folder beside it. `basis` says how the threshold was set."""
    ranked = sorted(timelines, key=lambda timeline: -float(timeline.blend.max()))
    folder = files(__package__) / "page"
    parts = {kind: (folder / f"report.{kind}").read_text("utf-8") for kind in ("html", "css", "js")}
    template = jinja2.Environment(autoescape=True).from_string(parts.pop("html"))
    with (
        atomic_file(out / "report.html") as file,
        atomic_folder(out / REPORT_MEDIA) as media,
        progress("Report", len(ranked)) as advance,
    ):
        videos = []
        for rank, timeline in enumerate(ranked, 1):
            videos.append(_described(timeline) | _media(timeline, media, str(rank), footage))
            advance(1)
        page = template.render(
            videos=videos,
            events=sum(len(timeline.events) for timeline in ranked),
            basis=basis,
            **parts,
        )
        file.write(page.encode())
    return out / "report.html"


def _media(timeline: Timeline, folder: Path, prefix: str, footage: str) -> dict[str, Any]:
    source = timeline.video.source
    if footage != "none" and source is not None:
        try:
            require_video_extra()
            from .media import write_media

            return write_media(timeline, source, folder, prefix, footage)
        except InputError as error:
            note(f"The report has no footage of {source}. {error}")
    return {"clips": [], "strip": [], "peaks": []}


def _described(timeline: Timeline) -> dict[str, Any]:
    video = timeline.video
    # A point stands for several rows by their highest score, so that no peak is lost.
    firsts = np.arange(0, video.rows, -(-video.rows // MAX_POINTS))
    curves = {"blend": timeline.blend, "fused": timeline.fused, "text": timeline.text}
    return {
        "name": video.name,
        "label": video.label,
        "seconds": video.seconds,
        "score": float(timeline.blend.max()),
        "threshold": timeline.threshold,
        "starts": (row_edges(video)[firsts] / video.fps).round(2).tolist(),
        "curves": {
            name: np.maximum.reduceat(values, firsts).astype(float).round(3).tolist()
            for name, values in curves.items()
            if values is not None
        },
        "truth": video.spans
        and [[start / video.fps, end / video.fps] for start, end in video.spans],
        "captions": [
            [round(start, 2), round(end, 2), text] for start, end, text in timeline.captions
        ],
        "events": [
            {
                "start": event.start,
                "end": event.end,
                "peak": event.peak,
                "score": event.score,
                "words": [[word.text, round(word.share, 3)] for word in event.words],
                "modalities": list(event.modalities.items()),
            }
            for event in timeline.events
        ],
    }
