"""`msta import`."""

from typing import Annotated

import typer

from .._common.command import Encoding
from .._common.options import Fps, Labels, Naming, Output, TrainList
from .._common.progress import note


def import_(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="Caption files or folders of them, - for standard input, or hf://OWNER/NAME.",
        ),
    ],
    output: Output = None,
    train_list: TrainList = None,
    labels: Labels = None,
    naming: Naming = None,
    fps: Fps = 30.0,
    stride: Annotated[
        float | None,
        typer.Option(metavar="FRAMES", help="Frames between captions that have no times."),
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Turn caption files into a dataset, or fetch a dataset from the Hub.

    Reads UCA's JSON and text, TEVAD's and LAVAD's JSON, SRT, VTT, and CSV, TSV or JSONL with the
    columns video, start, end and text.
    """
    from .._common.records import write_records
    from ..captions import import_captions

    records = import_captions(
        files,
        train_list=train_list,
        labels=labels,
        naming=naming,
        fps=fps,
        stride=stride,
        encoding=encoding,
    )
    write_records(records, output)
    videos = len({record["video"] for record in records} - {None})
    training = sum(record["split"] == "train" for record in records)
    note(f"import: {len(records):,} records of {videos:,} videos, {training:,} for training")
