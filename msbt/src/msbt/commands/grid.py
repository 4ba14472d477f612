"""`msbt grid`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._common.command import options_from
from .._common.errors import InputError
from ..experiments.variants import as_table
from ..settings import Settings
from .fit import Device, Preset, Videos

Out = Annotated[Path, Option("--out", "-o", help="The folder for the runs and their results.")]
Rows = Annotated[
    list[str] | None,
    Option("--row", help="One variant, such as 'tokens=8 halving=false'; '' changes nothing."),
]
Vary = Annotated[
    list[str] | None,
    Option(help="An axis, such as alpha=0.3,0.5 or modalities=rgb,text+rgb. Axes multiply."),
]
Seeds = Annotated[int, Option(help="Runs of each variant, with seeds from --seed upwards.")]
Jobs = Annotated[int, Option(help="Runs at once.")]
Only = Annotated[Path | None, Option(help="A list of the videos to evaluate.")]
Split = Annotated[str, Option(help="The index's videos to evaluate. Tune on val, not on test.")]
AsJson = Annotated[bool, Option("--json", help="Print every run's results as JSON.")]


@options_from(Settings)
def grid(
    dataset: Annotated[Path | None, Argument(help="The dataset from msta.")] = None,
    *,
    videos: Videos,
    out: Out,
    rows: Rows = None,
    vary: Vary = None,
    seeds: Seeds = 3,
    jobs: Jobs = 1,
    only: Only = None,
    split: Split = "test",
    preset: Preset = "default",
    device: Device = "auto",
    as_json: AsJson = False,
    **settings: Any,
) -> None:
    """Fit and evaluate variants of the settings over seeds, and print the table. It resumes.

    A variant may set any setting below, and preset, dataset=FILE|none, and captions=FILE|none,
    the captions to evaluate with.
    """
    from ..experiments.grid import grid

    lines = grid(
        dataset,
        videos,
        out,
        rows=rows or (),
        vary=vary or (),
        seeds=seeds,
        jobs=jobs,
        only=only,
        split=split,
        preset=preset,
        device=device,
        **settings,
    )
    show(lines, as_json)


def show(lines: Sequence[Mapping[str, Any]], as_json: bool) -> None:
    """Print a grid's results, and then fail if any of its runs did."""
    print(json.dumps(lines) if as_json else as_table(lines))
    if failed := [f"{line['name']}: {line['errors'][0]}" for line in lines if line["errors"]]:
        raise InputError("\n".join(["Some variants failed.", *failed]))
