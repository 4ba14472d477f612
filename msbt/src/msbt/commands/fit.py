"""`msbt fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._common.command import Encoding, options_from
from .._common.progress import note
from ..settings import Settings

Dataset = Annotated[
    Path | None, Argument(help="The dataset from msta; - for standard input. Omit it for no text.")
]
Videos = Annotated[Path, Option(help="The index, from `msbt index`.")]
Preset = Annotated[str, Option(help="default, or paper for the published recipe.")]
Device = Annotated[
    str, Option(help="Such as cpu, cuda:1 or mps. auto is a CUDA GPU if one can be used.")
]


@options_from(Settings)
def fit(
    dataset: Dataset = None,
    *,
    videos: Videos,
    out: Annotated[Path, Option("--out", "-o", help="The folder to write the run to.")],
    preset: Preset = "default",
    device: Device = "auto",
    cache: Annotated[
        Path | None, Option(help="A folder in which runs share what they would train alike.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a finished run.")] = False,
    encoding: Encoding = "utf-8",
    **settings: Any,
) -> None:
    """Train a detector from one label a video. If it is stopped, the same command resumes.

    The defaults shown are MSBT's. --detector tevad and --preset paper bring their own.
    """
    from ..training.fit import fit

    fit(
        dataset,
        videos,
        out,
        preset=preset,
        device=device,
        cache=cache,
        overwrite=overwrite,
        encoding=encoding,
        **settings,
    )
    note(f"The run is in {out}.")
