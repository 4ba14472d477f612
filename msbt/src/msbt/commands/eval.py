"""`msbt eval`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from .._common.command import Encoding, options_from
from ..evaluation.settings import EvalSettings


@options_from(EvalSettings)
def evaluate(
    run: Annotated[Path | None, typer.Argument(help="The folder that `msbt fit` wrote.")] = None,
    *,
    videos: Annotated[Path, Option(help="The index, with the ground truth.")],
    scores: Annotated[Path | None, Option(help="Anybody's scores, in place of a run.")] = None,
    captions: Annotated[Path | None, Option(help="A dataset with the videos' captions.")] = None,
    only: Annotated[Path | None, Option(help="A list of the videos to evaluate.")] = None,
    against: Annotated[
        Path | None, Option(help="A second run or scores file, for a paired difference.")
    ] = None,
    plots: Annotated[
        Path | None, Option(help="A folder for the ROC and precision-recall plots.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print JSON, with shares as fractions.")
    ] = False,
    encoding: Encoding = "utf-8",
    **settings: Any,
) -> None:
    """Measure a run, or anybody's scores, against the ground truth."""
    from ..evaluation.evaluate import evaluate
    from ..evaluation.table import as_text

    result = evaluate(
        run,
        videos,
        scores=scores,
        captions=captions,
        only=only,
        against=against,
        plots=plots,
        encoding=encoding,
        **settings,
    )
    print(json.dumps(result, allow_nan=False) if as_json else as_text(result))
