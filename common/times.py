"""Times and counts, as people and spreadsheets spell them."""

import math
import re

from .errors import InputError
from .text_files import shown

MAX_SECONDS = 10_000_000  # 115 days: anything later is a date or a count of milliseconds

_CLOCK = re.compile(r"(?:(\d{1,6}):)?(\d{1,6}):([0-5]?\d(?:\.\d+)?)")
_NUMBER = re.compile(r"(\+?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) ?(?:s|secs?|seconds?)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([,.' ])\d{3})(?:\1\d{3})*")
_GROUPED_DECIMAL = re.compile(_GROUPED.pattern + r"(?!\1)[.,]\d+")
_WHOLE = re.compile(r"([-+]?\d{1,18})(?:[.,]0{1,2})?")
# Full-width ASCII and no-break spaces only. NFKC would also read a superscript as one more digit.
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0xA0: 0x20, 0x202F: 0x20}


def plain(cell: str) -> str:
    """Return a keyword or a number in lower case, and in ASCII if it was typed full-width."""
    return cell.translate(_NARROW).strip().casefold()


def parse_seconds(value: object, where: str) -> float:
    """Read `30.3`, `30,3`, `0:30.3` or `01:00:23.6` as seconds, to the microsecond."""
    seconds = math.nan
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, str):
        text = plain(value)
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise InputError(
                f"{where}: the time {text!r} may mean {text.replace(',', '.')} or "
                f"{text.replace(',', '')} seconds. Write one of those."
            )
        if grouped := _GROUPED_DECIMAL.fullmatch(text):
            text = text.replace(grouped[1], "")
        text = text.replace(",", ".")
        if clock := _CLOCK.fullmatch(text):
            seconds = int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3])
        elif number := _NUMBER.fullmatch(text):
            seconds = float(number[1])
    if not 0 <= seconds <= MAX_SECONDS:
        raise InputError(
            f"{where}: {shown(value)} is not a time in a video. Write seconds from its start "
            f"(30.3, at most {MAX_SECONDS:,}) or a clock time (0:30.3, 01:00:23.6)."
        )
    return round(float(seconds), 6)


def as_count(text: str) -> int | None:
    """Read `7183`, `7,183` or `7183.0` as a whole number; None if it is not one."""
    text = plain(text).replace("\u2212", "-")
    if len(text) < 24 and (grouped := _GROUPED.fullmatch(text)):
        return int(text.replace(grouped[1], ""))
    if re.fullmatch(r"\d(\.\d{1,15})?[eE]\+?0?\d", text) and float(text).is_integer():
        return int(float(text))
    whole = _WHOLE.fullmatch(text)
    return int(whole[1]) if whole else None


def check_rate(name: str, value: float) -> None:
    """Refuse a frame rate or a stride that is not a sensible positive number."""
    if not 0.001 <= value <= 1_000_000:
        raise InputError(f"{name} is {value}; it must be above 0 and at most 1,000,000.")
