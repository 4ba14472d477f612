"""The `tgmvad` command: both packages' commands, and those that span them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import msbt.cli
import msta.cli

from ._common.command import Encoding, new_app, run_app
from .grid import grid

if TYPE_CHECKING:
    from .pipeline import Outcome

app = new_app("Find when something bad happens in a video, from one label per video.")
app.add_typer(msta.cli.app, name="msta")
app.add_typer(msbt.cli.app, name="msbt")
app.command()(grid)


@app.command()
def run(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.toml", help="Inputs and settings.")],
    encoding: Encoding = "utf-8",
) -> None:
    """Do every step from videos or features to a report, skipping those that are up to date."""
    from . import pipeline

    _show(pipeline.run(config, encoding=encoding))


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(help="A new folder to work in.")] = Path("demo"),
) -> None:
    """Run the whole method, with real small models, on a few synthetic videos."""
    from . import sample

    _show(sample.demo(folder), "The sample is synthetic: these figures say nothing of real video.")


def _show(outcome: "Outcome", *remarks: str) -> None:
    from msbt.evaluation.table import as_text

    table = [as_text(outcome.metrics), ""] if outcome.metrics else []
    print(*table, *remarks, f"Report: {outcome.report}", sep="\n")


def main() -> None:
    run_app(app, "tgmvad")
