"""`msta stats`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from .._common.command import Encoding
from ..settings import GenerateSettings
from .stages import Dataset

BAR = 40  # characters


def stats(
    dataset: Dataset = "-",
    threshold: Annotated[
        float, typer.Option(help="A text above this score is abnormal.")
    ] = GenerateSettings.threshold,
    show: Annotated[int, typer.Option(min=0, help="Captions in each list.")] = 5,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Show class balance, scores, variety, and the highest, lowest and least certain captions."""
    from .. import report
    from .._common.records import read_records

    found = report.stats(read_records(dataset, encoding), threshold=threshold, show=show)
    typer.echo(json.dumps(found) if as_json else "\n".join(_lines(found)))


def _lines(found: dict[str, Any]) -> Iterator[str]:
    yield "Records: " + ", ".join(f"{n:,} {split}" for split, n in found["records"].items())
    if scored := found["abnormal"] + found["normal"]:
        yield (
            f"Balance: {found['abnormal']:,} abnormal (above {found['threshold']}) and "
            f"{found['normal']:,} normal training texts, {found['abnormal'] / scored:.1%} abnormal"
        )
    counts = ("texts", "abnormal", "normal", "unscored", "distinct")
    yield f"\n{'training':<10}" + "".join(f"{c:>11}" for c in counts) + "  words  distinct pairs"
    for name, kind in found["kinds"].items():
        if kind["texts"]:
            row = "".join(f"{kind[c]:>11,}" for c in counts)
            variety = kind["distinct_word_pairs"] or 0
            yield f"{name:<10}{row}{kind['mean_words']:>7.1f}{variety:>16.0%}"
    bins = found["histogram"]
    if not any(bins):
        return
    yield "\nScores that the model gave to captions"
    for i, count in enumerate(bins):
        bar = "#" * round(BAR * count / max(bins))
        yield f"  {i / len(bins):.1f} to {(i + 1) / len(bins):.1f} {count:>9,} {bar}"
    for key in ("highest", "lowest", "least_certain"):
        if found[key]:
            yield "\n" + key.replace("_", " ").capitalize()
        for caption in found[key]:
            line = f"  {caption['score']:.2f}  {caption['id']}  {caption['text']}"
            yield "".join(c if c.isprintable() else " " for c in line)  # no terminal commands
