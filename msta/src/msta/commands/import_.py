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
        typer.Option(
            metavar="FRAMES",
            help="Frames between captions that have no times; 0 spreads them over their video.",
        ),
    ] = None,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Name bad captions and leave them out.")
    ] = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Turn caption files into a dataset, or fetch a dataset from the Hub.

    Reads UCA's JSON and text, TEVAD's, LAVAD's and Whisper's JSON, SRT, VTT, and CSV, TSV, XLSX
    or JSONL with the columns video, start, end and text.
    """
    from .._common.outputs import claim_file
    from .._common.records import is_dataset, write_records
    from ..captions import caption_paths, import_captions

    lists = [*(train_list or ()), *(labels or ())]
    with claim_file(output, is_dataset, inputs=[*caption_paths(files, lists)[0], *lists]):
        records = import_captions(
            files,
            train_list=train_list,
            labels=labels,
            naming=naming,
            fps=fps,
            stride=stride,
            encoding=encoding,
            skip_bad=skip_bad,
        )
        write_records(records, output)
    videos = len({record["video"] for record in records} - {None})
    training = sum(record["split"] == "train" for record in records)
    note(f"import: {len(records):,} records of {videos:,} videos, {training:,} for training")
