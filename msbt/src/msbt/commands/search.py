"""`msbt search`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from .._common.records import json_line
from .fit import Device
from .scan import Cache


def search(
    text: Annotated[str, typer.Argument(help="What to find, in a plain phrase.")],
    results: Annotated[
        Path, typer.Argument(metavar="DIR", help="A folder from `msbt scan` or `msbt predict`.")
    ],
    top: Annotated[int, typer.Option(help="How many moments to give.")] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line for each.")] = False,
    encoder: Annotated[
        str | None, typer.Option(help="Where the results' encoder is now, if it has moved.")
    ] = None,
    device: Device = "auto",
    cache: Cache = None,
) -> None:
    """Rank the moments of results already made by how well they match a text."""
    from ..prediction.search import search

    moments = search(text, results, top=top, encoder=encoder, device=device, cache=cache)
    if as_json:
        for moment in moments:
            print(
                json_line(asdict(moment) | {"path": moment.path and str(moment.path)}).decode(),
                end="",
            )
        return
    print(f"{'score':>6}  {'at':>10}  {'from':>10}  {'to':>10}  video")
    for moment in moments:
        times = "  ".join(f"{_clock(at):>10}" for at in (moment.peak, moment.start, moment.end))
        name = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in moment.video)
        print(f"{moment.score:6.3f}  {times}  {name}")


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
