"""Users' text on its way into a prompt, and the two marks that a filled prompt holds."""

import re
from collections.abc import Callable

# Private-use characters, which `one_line` strips from users' text.
REPLY = "\ue000"  # the user's turn ends here, and the model's reply begins
SLOT = "\ue001"  # each text goes here

_BREAKS = re.compile(rf"[\s\x00-\x1f{REPLY}{SLOT}]+")


def one_line(text: str) -> str:
    """Flatten a user's text, so that it cannot start a line, and with it an example, of its own."""
    flat = _BREAKS.sub(" ", text).strip()
    return text if flat == text else flat  # most are flat already: hold no second copy


def halves(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Halve a text, at a space if it has one, until every piece fits. Nothing is dropped."""
    if len(text) < 2 or fits(text):
        return [text]
    middle = len(text) // 2
    cut = max(text.rfind(" ", middle // 2, middle), 0) or middle
    return halves(text[:cut], fits) + halves(text[cut:].lstrip(), fits)
