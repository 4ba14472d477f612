"""The error that a user can mend, and the words to explain it."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A fault in a user's files or settings. The message names the place and the remedy."""


def suggest(word: str, valid: Iterable[str]) -> str:
    """Return a sentence that offers the nearest valid value, or else lists them all."""
    choices = sorted(valid)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."


def some(names: Iterable[object], most: int = 5) -> str:
    """List the first few names and count the rest."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
