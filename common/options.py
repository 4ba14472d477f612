"""The options that `msta import` and `msbt index` share, so that they read alike."""

from pathlib import Path
from typing import Annotated

import typer

TrainList = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        help="The training videos, as a list or a folder. Others are test. May be repeated.",
    ),
]
Labels = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="TABLE",
        help="A table with the columns video and label, and optionally split and group. "
        "May be repeated.",
    ),
]
Naming = Annotated[
    str | None,
    typer.Option(
        help="Read labels from file names as in shanghaitech or ped2. "
        "The names of ucf-crime and xd-violence are known without it."
    ),
]
Fps = Annotated[float, typer.Option(help="Frames a second, where the files do not say.")]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
]
