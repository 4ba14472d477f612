"""A grid's variants, as they are written on a command line, and the table of their results."""

import shlex
import statistics
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from .._common.errors import InputError

COUNTED_ROWS = 32
METRICS = {
    "auc": "AUC",
    "auc_abnormal": "Abnormal",
    "auc_captioned": "Captioned",
    "ap": "AP",
    "video_auc": "Video AUC",
}


class Variant(NamedTuple):
    """A line of the table, and the settings in which it differs."""

    name: str
    changes: Mapping[str, Any]


def variants(rows: Iterable[str | Variant] = (), vary: Iterable[str] = ()) -> list[Variant]:
    """Cross each of the `rows` with every combination of the axes in `vary`.

    A row is such as `tokens=8 halving=false`, or empty to change nothing. An axis is such as
    `alpha=0.3,0.5` or `modalities=rgb,text+rgb`.
    """
    listed = [_row(row) if isinstance(row, str) else row for row in rows] or [Variant("", {})]
    axes = []
    for axis in vary:
        key, values = _pair(axis)
        axes.append([_row(shlex.quote(f"{key}={value.strip()}")) for value in values.split(",")])
    found = []
    for parts in product(listed, *axes):
        name = " ".join(part.name for part in parts if part.name) or "default"
        changes = {key: value for part in parts for key, value in part.changes.items()}
        if len(changes) < sum(len(part.changes) for part in parts):
            raise InputError(f"The variant {name!r} sets one setting twice. Vary it in one place.")
        found.append(Variant(name, changes))
    return found


def _row(text: str) -> Variant:
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""  # as in C:\set#1
    try:
        pairs = [_pair(word) for word in words]
    except ValueError as error:
        raise InputError(f"In {text!r}: {error}") from None
    return Variant(" ".join(f"{key}={value}" for key, value in pairs), dict(pairs))


def _pair(text: str) -> tuple[str, str]:
    key, _, value = (part.strip() for part in text.partition("="))
    if not key or not value:
        raise InputError(f"{text!r} is not NAME=VALUE, such as alpha=0.3 or cross=false.")
    return key.lstrip("-").replace("-", "_").lower(), value


def as_table(lines: Sequence[Mapping[str, Any]]) -> str:
    """What `grid` returns, in Markdown: percentages, as the mean and deviation over seeds."""
    every = [result for line in lines for result in line["results"]]
    keys = [key for key in METRICS if any(result.get(key) is not None for result in every)]
    table = [["Variant", "Seeds", *(METRICS[key] for key in keys), "Parameters", "FLOPs"]]
    for line in lines:
        results = line["results"]
        figures = [_spread([result.get(key) for result in results]) for key in keys]
        costs = [f"{results[0][k] / 1e6:,.2f}M" if results else "" for k in ("parameters", "flops")]
        table.append([line["name"].replace("|", "\\|"), str(len(results)), *figures, *costs])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in table)


def _spread(values: Sequence[float | None]) -> str:
    known = [100 * value for value in values if value is not None]
    if len(known) < 2:
        return "".join(f"{value:.1f}" for value in known)
    return f"{statistics.mean(known):.1f} ± {statistics.stdev(known):.1f}"
