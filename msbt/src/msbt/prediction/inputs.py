"""Features and captions for new videos, made as the run's were."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._common.caption_files import Caption
from .._common.errors import InputError
from .._common.progress import note
from .._common.settings import resolve
from ..data import Video, read_sidecar
from ..data.layouts import describe
from ..modalities import TEXT
from ..runs import Run
from ..video.caption import caption_with, write_captions
from ..video.extract import extract_with
from ..video.settings import (
    CAPTION_PRESETS,
    MODALITIES,
    CaptionSettings,
    ExtractSettings,
    VideoSettings,
)
from .settings import PredictSettings

if TYPE_CHECKING:
    from ..video.backbones import Backbone
    from ..video.masks import Mask

Failed = dict[Path, str]


def extract_as_trained(
    run: Run, found: dict[str, Path], folder: Path, settings: PredictSettings, mask: "Mask | None"
) -> tuple[list[Video], Failed]:
    """Extract the run's modalities into `folder`, and describe the videos that could be read."""
    stored = run.stored
    if not stored:
        return _measured(found, settings)
    if unknown := [m for m in stored if m not in MODALITIES or not run.extractors.get(m)]:
        raise InputError(
            f"The run's {' and '.join(unknown)} features did not come from `msbt extract`, so they "
            "cannot be made for new videos. Make them as for training, index them, and give "
            "--videos; or fit a run on features from `msbt extract`."
        )
    backbones = {m: _backbone(m, run.extractors[m], settings) for m in stored}
    return extracted(backbones, found, folder, ExtractSettings(**shared(settings)), mask)


def extracted(
    backbones: "dict[str, Backbone]",
    found: dict[str, Path],
    folder: Path,
    settings: ExtractSettings,
    mask: "Mask | None",
) -> tuple[list[Video], Failed]:
    """Extract with these backbones into `folder`, and describe the videos that could be read."""
    done = extract_with(backbones, found, folder, settings, mask)
    videos = []
    for name, source in done.videos.items():
        features = {}
        for modality, place in done.features.items():
            sidecar = read_sidecar(place / f"{name}.npy")
            assert sidecar is not None
            shape = describe([place / f"{name}.npy"])
            features[modality] = replace(shape, stride=sidecar.stride, extractor=sidecar.extractor)
            video = Video(name, None, "test", sidecar.frames, sidecar.fps, features, source=source)
        videos.append(video)
    return videos, done.failed


def shared(settings: VideoSettings) -> dict[str, Any]:
    """The settings that every model over videos takes."""
    return {name: getattr(settings, name) for name in ("fps", "batch_size", "precision", "device")}


def _backbone(modality: str, trained: dict[str, Any], settings: PredictSettings) -> "Backbone":
    from ..video.backbones import load_backbone

    given: dict[str, Any] = {key: trained[key] for key in ("crops", "frames") if key in trained}
    given[modality] = getattr(settings, modality) or trained["model"]
    remedy = f"Point --{modality} at the weights that the run was trained with."
    try:
        chosen = ExtractSettings(modalities=modality, **shared(settings), **given)
        backbone = load_backbone(modality, chosen)
    except InputError as error:
        raise InputError(f"{error} {remedy}") from None
    if backbone.identity | {"model": trained["model"]} != trained:  # it may have moved
        raise InputError(
            f"The run's {modality} features came from {trained}, but this is "
            f"{backbone.identity}. {remedy}"
        )
    backbone.identity = trained
    return backbone


def _measured(found: dict[str, Path], settings: PredictSettings) -> tuple[list[Video], Failed]:
    """The videos' lengths, which is all that a run on text alone needs of them."""
    from ..video.batches import process
    from ..video.decode import Footage

    footage = {name: Footage(path, settings.fps) for name, path in found.items()}
    videos = []

    def consume(name: str, counts: Any) -> None:
        frames = sum(counts)
        videos.append(Video(name, None, "test", frames, footage[name].fps, source=found[name]))

    failed = process("Counting", footage, lambda name: [sum(1 for _ in footage[name])], consume)
    if not videos:
        raise InputError("No video could be read.")
    return videos, failed


def caption_settings(run: Run, settings: PredictSettings) -> CaptionSettings:
    """The settings that made the run's captions, or the defaults if `msbt caption` did not."""
    trained = _captioner(run)
    if "folder" in trained and not settings.captioner:
        raise InputError(
            f"The run's captions came from a model in a folder named {trained['folder']!r}. "
            "Give --captioner FOLDER, or ready --captions."
        )
    if not trained:
        note("The run learned from other captions than a model writes here; expect less of text.")
    given = {f.name: trained[f.name] for f in fields(CaptionSettings) if f.name in trained}
    given |= {"model": settings.captioner} if settings.captioner else {}
    return resolve(CaptionSettings, CAPTION_PRESETS, "default", given | shared(settings))


def _captioner(run: Run) -> dict[str, Any]:
    try:
        trained = json.loads(run.extractors.get(TEXT) or "{}")
    except ValueError:  # a column of that name in somebody's own table
        return {}
    return trained if isinstance(trained, dict) else {}


def caption_videos(
    videos: list[Video],
    settings: CaptionSettings,
    out: Path,
    cache: str | Path | None,
    mask: "Mask | None",
) -> dict[str, list[Caption]]:
    """Caption the videos, and keep the captions in `out`."""
    from ..video.captioner import Captioner

    sources = {video.name: video.source for video in videos if video.source}
    lines = caption_with(Captioner(settings), sources, cache, mask).captions
    write_captions(lines, out)
    captions: dict[str, list[Caption]] = {}
    for line in lines:
        caption = Caption(line["start"], line["end"], line["text"], line["duration"])
        captions.setdefault(line["video"], []).append(caption)
    return captions
