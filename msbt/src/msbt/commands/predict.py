"""`msbt predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .._common.command import Encoding, options_from
from ..prediction.settings import PredictSettings
from .caption import Cache
from .extract import fail_if_any

Out = Annotated[Path, typer.Option("--out", "-o", help="Folder for the results.")]
Annotations = Annotated[Path | None, typer.Option(help="Abnormal spans, to show in the report.")]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MASK.png|X,Y,W,H",
        help="A part of the picture to ignore: white in a mask, or a rectangle in pixels. "
        "May be repeated.",
    ),
]


@options_from(PredictSettings)
def predict(
    run: Annotated[Path, typer.Argument(help="A folder from `msbt fit`.")],
    out: Out,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[VIDEO]...", help="Video files, or folders of videos or frames."),
    ] = None,
    videos: Annotated[
        Path | None, typer.Option(help="An index of ready features, in place of video files.")
    ] = None,
    only: Annotated[
        Path | None, typer.Option(help="A list of the index's videos, in place of its test ones.")
    ] = None,
    captions: Annotated[
        Path | None, typer.Option(help="Ready captions: a dataset, or what `msta import` reads.")
    ] = None,
    annotations: Annotations = None,
    ignore: Ignore = None,
    cache: Cache = None,
    encoding: Encoding = "utf-8",
    **settings: Any,
) -> None:
    """Find and explain events: scores, a table, subtitles and report.html."""
    from ..prediction.predict import predict

    result = predict(
        run,
        files or (),
        out=out,
        index=videos,
        captions=captions,
        annotations=annotations,
        only=only,
        ignore=ignore or (),
        cache=cache,
        encoding=encoding,
        **settings,
    )
    fail_if_any(result.failed)
