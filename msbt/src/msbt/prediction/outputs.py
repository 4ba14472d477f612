"""Scores, events and subtitles as files in a draft. Captions and names stay text in each."""

import csv
import html
import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from .._common.records import json_line
from .timeline import ExplainedEvent, Timeline

_COLUMNS = ("video", "start", "end", "peak", "score", "caption", "top_word")
_LAST_COLUMNS = ("path", "start_snippet", "end_snippet", "peak_snippet")
_WHAT_AND_WHERE = ("kind", "box_left", "box_top", "box_width", "box_height")
# SubRip has no escapes, and players obey <tags>, {\codes} and \N, so these get look-alikes.
_INERT_IN_SRT = str.maketrans("<>{}\\", "\u2039\u203a\uff5b\uff5d\uff3c")
# What could lead out of the folder is escaped as in an address. So is what looks like an escape,
# or two videos could share a file.
_UNSAFE = re.compile(r"[:\\]|(?<![^/])(?:/|\.+(?=/))|%(?=[0-9A-F]{2})")

# All that each kind of file may hold, in any version, to know ours where no list names them.
_FORMS = {
    "scores.jsonl": r'(\{"video":".*","fps":[^,]+,"stride":[^,]+,"scores":.*"fused":.*\}\n)++',
    "explanations.jsonl": r'(\{"video":".*"peak":.*"words":.*"modalities":.*\}\n)*+',
    "events.csv": rf"{','.join(_COLUMNS)}(,[^,\n]+_share)*"
    rf"(,{','.join(_LAST_COLUMNS)}(,{','.join(_WHAT_AND_WHERE)})?)?\n(?s:.*)",
    "subtitles/**/*.events.vtt": r"WEBVTT\n\n(\S+ --> \S+\nEvent \(\S+\).*\n\n)*",
    "subtitles/**/*.events.srt": r"(\d+\n\S+ --> \S+\nEvent \(\S+\).*\n\n)*",
}


def write_scores(timelines: Sequence[Timeline], path: Path) -> None:
    """A line for each video, as `msbt eval --scores` reads it."""
    with path.open("wb") as file:
        for timeline in timelines:
            video = timeline.video
            fps = video.fps if video.times_known else None
            line = {"video": video.name, "fps": fps, "stride": video.stride}
            line |= {"threshold": timeline.threshold, "gap": timeline.gap}
            curves = {"scores": timeline.blend} | timeline.curves
            # Through text, so that a float32 is written with its own few digits.
            numbers = {k: [float(str(x)) for x in v] for k, v in curves.items()}
            file.write(json_line(line | numbers))


def write_explanations(events: Sequence[ExplainedEvent], path: Path) -> None:
    """A line for each event, with every word's share and the caption unchanged."""
    with path.open("wb") as file:
        file.writelines(json_line(asdict(event)) for event in events)


def write_events(timelines: Sequence[Timeline], modalities: Sequence[str], path: Path) -> None:
    """A table for a spreadsheet, which takes it for UTF-8 only if a byte-order mark leads."""
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        table = csv.writer(file)
        shares = (f"{name}_share" for name in modalities)
        table.writerow([*_COLUMNS, *shares, *_LAST_COLUMNS, *_WHAT_AND_WHERE])
        for timeline in timelines:
            source = timeline.video.source
            table.writerows(_row(event, modalities, source) for event in timeline.events)


def _row(event: ExplainedEvent, modalities: Sequence[str], source: Path | None) -> list[object]:
    top = max(event.words, key=lambda word: word.share, default=None)
    return [
        _cell(event.video),
        *map(_seconds, (event.start, event.end, event.peak)),
        f"{event.score:.4f}",
        _cell(event.caption or ""),
        _cell(top.text if top and top.share else ""),
        *(f"{event.modalities[modality]:.3f}" for modality in modalities),
        "" if source is None else source.absolute(),  # so it cannot start like a formula
        event.start_snippet,
        event.end_snippet,
        event.peak_snippet,
        _cell(event.kind or ""),
        *([f"{share:.3f}" for share in event.box] if event.box else [""] * 4),
    ]


def _seconds(time: float | None) -> str:
    return "" if time is None else f"{time:.3f}"


def _cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def subtitle_names(video: str) -> list[str]:
    """A video's WebVTT and SubRip files, within the folder of results."""
    name = _UNSAFE.sub(lambda found: "".join(f"%{ord(c):02X}" for c in found[0]), video)
    return [f"subtitles/{name}.events.{suffix}" for suffix in ("vtt", "srt")]


def write_subtitles(timeline: Timeline, draft: Path) -> None:
    """A cue for each event of a video whose times are known."""
    vtt, srt = ["WEBVTT\n\n"], []
    for number, event in enumerate(timeline.events, 1):
        assert event.start is not None and event.end is not None
        times = f"{_clock(event.start)} --> {_clock(event.end)}"
        text = " ".join(f"Event ({event.score:.2f}) {event.caption or ''}".split())
        vtt.append(f"{times}\n{html.escape(text, quote=False)}\n\n")
        srt.append(f"{number}\n{times.replace('.', ',')}\n{text.translate(_INERT_IN_SRT)}\n\n")
    for name, cues in zip(subtitle_names(timeline.video.name), (vtt, srt), strict=True):
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).write_bytes("".join(cues).encode(errors="replace"))


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def written_files(out: Path) -> list[Path]:
    """The files in `out` that have the name and the form of those written here."""
    ours = [
        path
        for pattern, form in _FORMS.items()
        for path in out.glob(pattern)
        if path.is_file() and re.fullmatch(form, path.read_text("utf-8-sig", errors="replace"))
    ]
    table, explanations = out / "events.csv", out / "explanations.jsonl"
    if table in ours and not (explanations in ours and _agree(table, explanations)):
        ours.remove(table)  # people correct it, and it is then their ground truth
    return ours


def _agree(table: Path, explanations: Path) -> bool:
    events = [json.loads(line) for line in explanations.read_bytes().splitlines()]
    with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        listed = [row[1:3] for row in csv.reader(file)][1:]
    return listed == [[_seconds(event["start"]), _seconds(event["end"])] for event in events]
