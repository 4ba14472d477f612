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
        typer.Option(metavar="NAME=DIR", help="A modality and its folder. Repeat for each folder."),
    ] = None,
    output: Output = None,
    train_list: TrainList = None,
    test_list: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The test videos. Those in no list are then left out."),
    ] = None,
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

    folders: dict[str, list[Path]] = {}
    for name, folder in map(_named, features or ()):
        if not name:
            raise InputError(f"--features needs a modality's name, as in rgb={folder}.")
        folders.setdefault(name, []).append(Path(folder).expanduser())
    try:
        strides = {name: float(value) for name, value in map(_named, stride or ())}
    except ValueError:
        raise InputError("--stride takes a number of frames, as in 16 or audio=24.") from None
    if "" in strides:
        strides = dict.fromkeys(folders, strides.pop("")) | strides
    videos = build_index(
        folders,
        train_list=train_list,
        test_list=test_list,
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


def _named(value: str) -> tuple[str, str]:
    name, rest = value.split("=", 1) if "=" in value else ("", value)
    return name.strip().lower(), rest
