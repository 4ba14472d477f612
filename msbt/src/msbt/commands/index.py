"""`msbt index`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from .._common.command import Encoding
from .._common.errors import InputError
from .._common.options import Fps, Labels, Naming, Output, TrainList
from .._common.progress import note


def index(
    features: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=DIR", help="A modality and its folder. Repeat for each."),
    ] = None,
    output: Output = None,
    train_list: TrainList = None,
    labels: Labels = None,
    naming: Naming = None,
    annotations: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Abnormal spans, or a folder of frame masks."),
    ] = None,
    frame_counts: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Videos with their frame counts. May be repeated."),
    ] = None,
    fps: Fps = 30.0,
    stride: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]FRAMES",
            help="Frames a row, or 0 for equal segments. Worked out when not given.",
        ),
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Check feature files, and list each video's files, label, split and abnormal spans."""
    from ..data.indexing import build_index
    from ..data.videos import write_index

    folders = _named(features or [], "--features")
    if "" in folders:
        raise InputError(f"--features needs a modality's name, as in rgb={folders['']}.")
    try:
        strides = {name: float(value) for name, value in _named(stride or [], "--stride").items()}
    except ValueError:
        raise InputError("--stride takes a number of frames, once for each modality.") from None
    if "" in strides:
        strides = dict.fromkeys(folders, strides.pop("")) | strides
    videos = build_index(
        {name: Path(folder).expanduser() for name, folder in folders.items()},
        train_list=train_list,
        labels=labels,
        naming=naming,
        annotations=annotations,
        frame_counts=frame_counts,
        fps=fps,
        stride=strides,
        encoding=encoding,
    )
    write_index(videos, output)
    for split, count in Counter(video.split for video in videos).items():
        abnormal = sum(video.label == 1 for video in videos if video.split == split)
        note(f"index: {count:,} {split} videos, {abnormal:,} labelled abnormal")
    for modality in folders:
        own = [video.features[modality] for video in videos]
        rows = {f"{f.stride:g} frames a row" if f.stride else "equal segments" for f in own}
        note(f"index: {modality} is {own[0].width:,} wide, {' or '.join(sorted(rows))}")


def _named(values: list[str], option: str) -> dict[str, str]:
    named = {}
    for value in values:
        name, rest = value.split("=", 1) if "=" in value else ("", value)
        if name.strip().lower() in named:
            raise InputError(f"{option} is given twice for {name or 'all modalities'}.")
        named[name.strip().lower()] = rest
    return named
