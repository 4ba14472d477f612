"""`msta push`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from .._common.command import Encoding
from .._common.progress import note


def push(
    repo: Annotated[str, typer.Option(metavar="OWNER/NAME", help="The dataset on the Hub.")],
    dataset: Annotated[
        str, typer.Argument(metavar="[IN]", help="A dataset, or - for standard input.")
    ] = "-",
    public: Annotated[bool, typer.Option("--public", help="Let everyone read it.")] = False,
    credit: Annotated[str | None, typer.Option(help="Who made the captions, for the card.")] = None,
    license: Annotated[
        str | None, typer.Option(help="The captions' licence, such as apache-2.0.")
    ] = None,
    dry_run: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the files here, and send nothing.")
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Publish a dataset on the Hugging Face Hub with a card. It is private unless --public."""
    from .._common.records import Record, read_records
    from ..hub import transfer

    count = 0

    def records() -> Iterator[Record]:
        # Read only once the destination is checked: in a pipe, the input may be hours away.
        nonlocal count
        count = len(read := read_records(dataset, encoding))
        yield from read

    address = transfer.push(
        records(),
        repo,
        public=public,
        credit=credit,
        license=license,
        dry_run=dry_run,
        inputs=[dataset],
    )
    note(f"push: {count:,} records are in {address}")
