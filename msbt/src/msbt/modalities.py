"""Lists of modalities, as people write them."""

import re
from collections.abc import Iterable

TEXT = "text"  # the modality that comes from captions
RGB = "rgb"
SENTENCES = "sentences"  # how well the RGB features match each kind of event
ACTIVITY = "activity"  # what `scan` keeps beside its RGB features


def parse_modalities(given: str | Iterable[str]) -> list[str]:
    """Return the names in `text+rgb`, `RGB, flow` or a list of such: in lower case, each once."""
    written = given if isinstance(given, str) else ",".join(map(str, given))
    return list(dict.fromkeys(re.findall(r"[^,;+\s]+", written.lower())))
