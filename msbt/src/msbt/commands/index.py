"""`msbt index`."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._common.command import Encoding
from .._common.errors import InputError, some
from .._common.options import Fps, Labels, Naming, Output, TrainList
from .._common.outputs import claim_file
from .._common.progress import note

if TYPE_CHECKING:
    from ..data.videos import Video


def index(
    features: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=DIR", help="A modality and its folder. Repeat for each folder."),
    ] = None,
    output: Output = None,
    train_list: TrainList = None,
    test_list: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="The test videos. Those in no list are then left out. May be repeated.",
        ),
    ] = None,
    labels: Labels = None,
    naming: Naming = None,
    annotations: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Abnormal spans, or a folder of .npy masks or .mat files. May be repeated.",
        ),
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
    from ..data.videos import is_index, write_index

    folders: dict[str, list[Path]] = {}
    for name, folder in map(_named, features or ()):
        if not name:
            raise InputError(f"--features needs a modality's name, as in rgb={folder}.")
        folders.setdefault(name, []).append(Path(folder).expanduser())
    strides = _strides(stride or [], folders)
    given = [train_list, test_list, labels, annotations, frame_counts, *folders.values()]
    with claim_file(output, is_index, inputs=[path for paths in given for path in paths or ()]):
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
    _summarize(videos)


def _strides(values: list[str], modalities: Iterable[str]) -> dict[str, float]:
    strides: dict[str, float] = {}
    for name, value in map(_named, values):
        try:
            frames = float(value)
        except ValueError:
            raise InputError("--stride takes a number of frames, as in 16 or audio=24.") from None
        if name in strides and strides[name] != frames:
            raise InputError(
                f"--stride is given twice for {name or 'all modalities'}: {strides[name]:g} and "
                f"{frames:g}. Give it once, or once for each modality, as in audio=24."
            )
        strides[name] = frames
    return dict.fromkeys(modalities, strides.pop("")) | strides if "" in strides else strides


def _summarize(videos: list["Video"]) -> None:
    for split, count in Counter(video.split for video in videos).items():
        abnormal = sum(video.label == 1 for video in videos if video.split == split)
        note(f"index: {count:,} {split} videos, {abnormal:,} labelled abnormal")
    for modality in videos[0].features:
        own = [video.features[modality] for video in videos]
        rows = {f"{f.stride:g} frames a row" if f.stride else "equal segments" for f in own}
        counts = sorted({f.crops for f in own})
        crops = "" if counts == [1] else f" in {' or '.join(map(str, counts))} crops"
        note(f"index: {modality} is {own[0].width:,} wide{crops}, {' or '.join(sorted(rows))}")
    if untimed := [video.name for video in videos if not video.times_known]:
        note(
            f"index: {len(untimed):,} videos have no known length, and so no times: "
            f"{some(untimed, 3)}. --frame-counts gives them."
        )


def _named(value: str) -> tuple[str, str]:
    name, rest = value.split("=", 1) if "=" in value else ("", value)
    return name.strip().lower(), rest
