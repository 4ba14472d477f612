"""SRT and WebVTT cues, read by pysubs2. A cue that it cannot read is named, never skipped."""

import html
import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from .bad_rows import BadRows
from .errors import InputError
from .text_files import place, shown

TIMING = re.compile(r"\s*[\d:.,]+\s*-->\s*[\d:.,]+(?:\s.*)?", re.DOTALL)
_TIME = re.compile(r"(?<![\w:.,])(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[.,](\d+))?")
_NO_CUE = ("WEBVTT", "NOTE", "STYLE", "REGION")
_WORD_TIME = re.compile(r"<[\d:.]{9,13}>")
# What pysubs2 would take out of a sentence: as a tag, a line break, a time or a cue's number.
_MISTAKEN = re.compile(r"\{(?!\\)|<(?!/?[a-zA-Z][^<>]*>)|\\(?=n)|:(?=\d)|^ *\d", re.MULTILINE)
_ROLLS_WITHIN = 0.1  # seconds between two cues

Line = tuple[int, str]


class Cue(NamedTuple):
    """Text without tags, and its times in seconds."""

    where: str
    start: float
    end: float
    text: str


def read_cues(lines: Iterator[Line], path: str | Path, bad: BadRows) -> list[Cue]:
    """Return the cues that hold text. A line that rolls up through several is there once."""
    numbered = [(number, line.rstrip("\r\n")) for number, line in lines]
    web = numbered[0][1].lstrip().startswith("WEBVTT")
    cues = []
    for (number, timing), *text in _cue_lines(numbered, web):
        with bad:
            cues.append(_cue(place(path, number), timing, [line for _, line in text], web))
    return _unrolled([cue for cue in cues if cue.text])


def _cue_lines(lines: list[Line], web: bool) -> Iterator[list[Line]]:
    """Yield each cue from its times on, and whatever else is not a header or a comment.

    pysubs2 would add all that lies between two cues to the text of the first.
    """
    # In WebVTT only an empty line ends a cue: automatic captions begin with a line of one space.
    for filled, group in groupby(lines, key=lambda row: bool(row[1] if web else row[1].strip())):
        block = [row for row in group if row[1].strip()]
        starts = [i for i, (_, line) in enumerate(block) if TIMING.fullmatch(line)]
        above = block[: starts[0]] if starts else block
        if starts and above and (web or above[-1][1].strip().isdigit()):
            above.pop()  # the cue's identifier
        if filled and above and not above[0][1].startswith(_NO_CUE):
            yield above
        for start, stop in pairwise([*starts, len(block)]):
            next_is_numbered = stop < len(block) and block[stop - 1][1].strip().isdigit()
            yield block[start : stop - next_is_numbered]


def _cue(where: str, timing: str, lines: list[str], web: bool) -> Cue:
    from pysubs2 import SSAFile

    text = _WORD_TIME.sub("", "\n".join(lines))
    text = text if web else text.replace("&", "&amp;")
    text = _MISTAKEN.sub(lambda found: f"&#{ord(found[0][-1])};", text)
    # As WebVTT in either case: pysubs2's SRT reader would take 100 hours for none.
    events = SSAFile.from_string(f"{_TIME.sub(_in_full, timing)}\n{text}", "vtt")
    if len(events) != 1 or not TIMING.fullmatch(timing):
        example = f"00:00:01{'.' if web else ','}200"
        raise InputError(
            f"{where}: {shown(timing)} belongs to no cue. A cue has a line like "
            f"`{example} --> {example.replace('01', '08')}`, then its text with no blank line."
        )
    plain = (line.strip() for line in html.unescape(events[0].plaintext).split("\n"))
    return Cue(where, events[0].start / 1000, events[0].end / 1000, "\n".join(filter(None, plain)))


def _in_full(time: re.Match[str]) -> str:
    """pysubs2 reads `.50` as 50 ms, and skips a cue whose time has a comma or no fraction."""
    hours, minutes, seconds, fraction = time.groups("0")
    return f"{hours:0>2}:{minutes:0>2}:{seconds:0>2}.{fraction:0<3.3}"


def _unrolled(cues: list[Cue]) -> list[Cue]:
    fresh = [cue.text for cue in cues[:1]] + [_new_lines(*pair) for pair in pairwise(cues)]
    # Where whole cues repeat but none rolls, the same thing was really said again.
    if all(text in ("", cue.text) for cue, text in zip(cues, fresh, strict=True)):
        return cues
    kept: list[Cue] = []
    for cue, text in zip(cues, fresh, strict=True):
        if text:
            kept.append(cue._replace(text=text))
        else:
            kept[-1] = kept[-1]._replace(end=max(cue.end, kept[-1].end))
    return kept


def _new_lines(before: Cue, cue: Cue) -> str:
    old, new = before.text.split("\n"), cue.text.split("\n")
    if abs(cue.start - before.end) > _ROLLS_WITHIN:
        return cue.text
    carried = max(n for n in range(min(len(old), len(new)) + 1) if old[len(old) - n :] == new[:n])
    return "\n".join(new[carried:])
