"""Lengths of time in settings: `2s` is seconds, and a bare number counts snippets."""

import re
from typing import Any

from .._common.errors import InputError

Length = int | float | str  # a string is seconds, spelt as `2.5s`

HELP = "A number counts snippets, and 2s is seconds."


def check_length(settings: Any, name: str, *, whole: bool, most: int = 1_000_000) -> None:
    """Give a frozen dataclass's length its one spelling, or refuse it."""
    if (given := getattr(settings, name)) is None:
        return
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(s|secs?|seconds?)?", str(given).strip().lower())
    number = float(found[1]) if found else -1.0
    if not found or number > most or (whole and not found[2] and not number.is_integer()):
        count = "a whole number of" if whole else "a number of"
        raise InputError(
            f"Setting {name} is {given!r}. Write {count} snippets, as in 2, or seconds, as in 2s; "
            f"at most {most:,}."
        )
    seconds = f"{number:f}".rstrip("0").rstrip(".") + "s"
    plain = int(number) if whole else number
    object.__setattr__(settings, name, seconds if found[2] and number else plain)


def in_snippets(length: Length, seconds: float) -> float:
    """A length as a number of snippets that each last `seconds`. Seconds give at least one."""
    return max(float(length[:-1]) / seconds, 1) if isinstance(length, str) else length


def in_whole_snippets(length: Length, seconds: float) -> int:
    """`in_snippets`, rounded."""
    return round(in_snippets(length, seconds))
