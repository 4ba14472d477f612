"""SRT and WebVTT cues. A cue that cannot be read is an error, never skipped."""

import html
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from .errors import InputError
from .text_files import place, shown
from .times import parse_seconds

TIMING = re.compile(r"\s*([\d:.,]+)\s*-->\s*([\d:.,]+)(?:\s.*)?", re.DOTALL)
_STYLING = re.compile(r"</?(?:[biucv]|font|lang|ruby|rt)(?:[ .][^<>]{0,200})?>|<[\d:.]{9,12}>")


def read_cues(
    lines: Iterator[tuple[int, str]], path: str | Path
) -> Iterator[tuple[str, float, float, str]]:
    """Yield each cue's place, start, end and text."""
    web = False
    for filled, group in groupby(lines, key=lambda line: bool(line[1].strip())):
        block = [(number, line.rstrip()) for number, line in group]
        if not filled:
            continue
        web = web or block[0][1].startswith("WEBVTT")
        timings = [(i, t) for i, (_, line) in enumerate(block) if (t := TIMING.fullmatch(line))]
        if not timings and not block[0][1].startswith(("WEBVTT", "NOTE", "STYLE", "REGION")):
            raise InputError(
                f"{place(path, block[0][0])}: {shown(block[0][1])} belongs to no cue. A cue has a "
                "line like `00:00:01,200 --> 00:00:08,200`, then its text with no blank line."
            )
        stops = [i - block[i - 1][1].strip().isdigit() for i, _ in timings[1:]] + [len(block)]
        for (i, timing), stop in zip(timings, stops, strict=False):
            where = place(path, block[i][0])
            text = _STYLING.sub("", "\n".join(line for _, line in block[i + 1 : stop]))
            start, end = (parse_seconds(time, where) for time in timing.groups())
            yield where, start, end, html.unescape(text) if web else text
