"""`msbt caption`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .._common.command import options_from
from ..video.settings import CaptionSettings
from .extract import Videos, fail_if_any

Cache = Annotated[Path | None, typer.Option(help="Folder that keeps the captioner's answers.")]


@options_from(CaptionSettings)
def caption(
    videos: Videos,
    out: Annotated[
        str, typer.Option("--out", "-o", help="A file, or - for standard output.")
    ] = "-",
    cache: Cache = None,
    preset: Annotated[
        str, typer.Option(help="default, or paper: BLIP-2 on every snippet.")
    ] = "default",
    **settings: Any,
) -> None:
    """Write timed captions for `msta import`."""
    from ..video.caption import caption

    fail_if_any(caption(videos, out, cache=cache, preset=preset, **settings).failed)
