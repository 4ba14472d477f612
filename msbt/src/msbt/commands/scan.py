"""`msbt scan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .._common.command import Encoding, options_from
from ..prediction.settings import ScanSettings
from .extract import Videos, fail_if_any
from .predict import Annotations, Ignore, Out

Cache = Annotated[Path | None, typer.Option(help="Folder that keeps the sentences' vectors.")]


@options_from(ScanSettings)
def scan(
    videos: Videos,
    out: Out,
    events: Annotated[
        list[str] | None,
        typer.Option(
            "--for",
            metavar="TEXT",
            help="An event to look for, in place of the built-in ones. May be repeated.",
        ),
    ] = None,
    normal: Annotated[
        list[str] | None,
        typer.Option(
            "--except", metavar="TEXT", help="Something that is normal here. May be repeated."
        ),
    ] = None,
    sentences: Annotated[
        Path | None,
        typer.Option(help="Look for the events of a dataset from msta; - for standard input."),
    ] = None,
    ignore: Ignore = None,
    annotations: Annotations = None,
    cache: Cache = None,
    encoding: Encoding = "utf-8",
    **settings: Any,
) -> None:
    """Find events from sentences alone, with no training. It writes what predict writes.

    By default it looks for violence, robbery, theft, vandalism, fire, explosions, crashes and
    falls.
    """
    from ..prediction.scan import scan

    result = scan(
        videos,
        out=out,
        events=events or (),
        normal=normal or (),
        sentences=sentences,
        ignore=ignore or (),
        annotations=annotations,
        cache=cache,
        encoding=encoding,
        **settings,
    )
    fail_if_any(result.failed)
