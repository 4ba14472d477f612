"""Scores, events and subtitles as files. Captions and names stay text in each."""

import csv
import html
import io
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from .._common.records import json_line
from .._common.writes import atomic_file
from .timeline import ExplainedEvent, Timeline

# SubRip has no escapes, and players obey <tags>, {\codes} and \N, so these get look-alikes.
_INERT_IN_SRT = str.maketrans("<>{}\\", "\u2039\u203a\uff5b\uff5d\uff3c")


def write_scores(timelines: Sequence[Timeline], path: Path) -> None:
    """A line for each video, as `msbt eval --scores` reads it."""
    with atomic_file(path) as file:
        for timeline in timelines:
            video = timeline.video
            line = {"video": video.name, "fps": video.fps, "stride": video.stride}
            curves = {"scores": timeline.blend, "fused": timeline.fused, "text": timeline.text}
            # Through text, so that a float32 is written with its own few digits.
            numbers = {k: [float(str(x)) for x in v] for k, v in curves.items() if v is not None}
            file.write(json_line(line | numbers))


def write_explanations(events: Sequence[ExplainedEvent], path: Path) -> None:
    """A line for each event, with every word's share and the caption unchanged."""
    with atomic_file(path) as file:
        file.writelines(json_line(asdict(event)) for event in events)


def write_events(events: Sequence[ExplainedEvent], modalities: Sequence[str], path: Path) -> None:
    """A table for a spreadsheet."""
    text = io.StringIO()
    table = csv.writer(text)
    shares = [f"{modality}_share" for modality in modalities]
    table.writerow(["video", "start", "end", "peak", "score", "caption", "top_word", *shares])
    for event in events:
        top = max(event.words, key=lambda word: word.share, default=None)
        table.writerow(
            [
                _cell(event.video),
                *(f"{seconds:.3f}" for seconds in (event.start, event.end, event.peak)),
                f"{event.score:.4f}",
                _cell(event.caption or ""),
                _cell(top.text if top and top.share else ""),
                *(f"{event.modalities[modality]:.3f}" for modality in modalities),
            ]
        )
    with atomic_file(path) as file:
        file.write(text.getvalue().encode(errors="replace"))


def _cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_subtitles(timeline: Timeline, folder: Path) -> None:
    """`<video>.events.vtt` and `.srt`, with a cue for each event."""
    vtt, srt = ["WEBVTT\n\n"], []
    for number, event in enumerate(timeline.events, 1):
        times = f"{_clock(event.start)} --> {_clock(event.end)}"
        text = " ".join(f"Event ({event.score:.2f}) {event.caption or ''}".split())
        vtt.append(f"{times}\n{html.escape(text, quote=False)}\n\n")
        srt.append(f"{number}\n{times.replace('.', ',')}\n{text.translate(_INERT_IN_SRT)}\n\n")
    # A name from somebody's index must not lead out of the folder.
    parts = timeline.video.name.replace("\\", "/").replace(":", "_").split("/")
    name = "/".join(part if part.strip(".") else "_" for part in parts)
    for suffix, cues in ("vtt", vtt), ("srt", srt):
        with atomic_file(folder / f"{name}.events.{suffix}") as file:
            file.write("".join(cues).encode(errors="replace"))


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
