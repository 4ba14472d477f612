"""`extract`: RGB, flow and audio features for every 16 frames, from one pass over each video."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._common.errors import InputError
from .._common.outputs import claim_store
from .._common.progress import note, progress
from .._common.settings import resolve
from .extra import require_video_extra
from .settings import EXTRACT_PRESETS, LONGEST, ExtractSettings
from .sources import Paths, find_videos

if TYPE_CHECKING:
    from .backbones import Backbone
    from .decode import Footage
    from .masks import Mask
    from .store import Store

Batch = list[dict[str, NDArray[Any]]]  # for each snippet, each modality's prepared input


@dataclass(frozen=True)
class Extracted:
    """Each modality's folder, the videos whose features it holds, and why any others failed."""

    features: dict[str, Path]
    videos: dict[str, Path]
    failed: dict[Path, str]

    @property
    def names(self) -> list[str]:
        """The names of the videos that were extracted, now or earlier."""
        return list(self.videos)


def extract(
    videos: Paths, out: str | Path, *, preset: str = "default", **settings: Any
) -> Extracted:
    """Write `out/<modality>/<video>.npy` for video files, folders of frames, or folders of either.

    `settings` are the fields of ExtractSettings. Features that are already there, from the same
    video and extractor, are kept, and a file that `extract` did not make is never replaced. A
    damaged video is reported and listed in `failed`; if every video is, InputError is raised.
    """
    require_video_extra()
    from .backbones import load_backbone
    from .store import Store

    chosen = resolve(ExtractSettings, EXTRACT_PRESETS, preset, settings)
    found = find_videos(videos)
    with claim_store(out):
        store = Store(Path(out), found.values(), chosen.models)
        backbones = {modality: load_backbone(modality, chosen) for modality in chosen.models}
        return _fill(store, backbones, chosen)


def extract_with(
    backbones: "dict[str, Backbone]",
    found: dict[str, Path],
    out: Path,
    settings: ExtractSettings,
    mask: "Mask | None" = None,
) -> Extracted:
    """`extract`, for backbones that are already loaded."""
    from .store import Store

    with claim_store(out):
        return _fill(Store(out, found.values(), backbones), backbones, settings, mask)


def _fill(
    store: "Store",
    backbones: "dict[str, Backbone]",
    settings: ExtractSettings,
    mask: "Mask | None" = None,
) -> Extracted:
    from .batches import batched, process
    from .decode import Footage

    store.admit()
    videos, out = store.videos, store.folder
    size = max(1, settings.batch_size // max(backbone.crops for backbone in backbones.values()))
    due = {}
    with progress("Checking stored features", len(videos)) as advance:
        for name in videos:
            if lacking := {
                m: b for m, b in backbones.items() if not store.has(m, name, b, settings, mask)
            }:
                due[name] = lacking
            advance(1)
    longest = min(backbone.identity.get(LONGEST, math.inf) for backbone in backbones.values())
    footage = {name: Footage(videos[name], settings.fps, mask, longest) for name in due}
    encoders = {modality: _Rows(backbone) for modality, backbone in backbones.items()}

    def prepare(name: str) -> Iterator[Batch]:
        store.stamps[videos[name]].take()
        return batched(_prepared(footage[name], due[name]), size)

    def consume(name: str, batches: Iterator[Batch]) -> None:
        with ExitStack() as files:
            append = {
                m: files.enter_context(store.writing(m, name, footage[name], backbones[m]))
                for m in due[name]
            }
            for batch in batches:
                for modality in append:
                    append[modality](encoders[modality]([inputs[modality] for inputs in batch]))

    failed = process("Extracting", footage, prepare, consume)
    if len(failed) == len(videos):
        raise InputError("No video could be read.")
    kept = len(videos) - len(due)
    note(f"Videos extracted to {out}: {len(due) - len(failed):,} now, {kept:,} before.")
    done = {name: path for name, path in videos.items() if path not in failed}
    return Extracted({modality: out / modality for modality in backbones}, done, failed)


def _prepared(
    footage: "Footage", backbones: "dict[str, Backbone]"
) -> Iterator[dict[str, NDArray[Any]]]:
    """Each snippet's inputs. Through a pause the pictures are prepared once; sound may go on."""
    from .decode import snippets

    before = None
    inputs: dict[str, NDArray[Any]] = {}
    for snippet in snippets(footage):
        held = snippet.frames == before
        inputs = {
            modality: inputs[modality]
            if held and modality != "audio"
            else backbone.prepare(snippet)
            for modality, backbone in backbones.items()
        }
        before = snippet.frames
        yield inputs


class _Rows:
    """Encodes a batch, but not an input equal to the one before: silence, or a frozen picture."""

    def __init__(self, backbone: "Backbone") -> None:
        self.backbone = backbone
        self.last_input: NDArray[Any] = np.empty(0)
        self.last_row: list[NDArray[Any]] = []

    @torch.inference_mode()
    def __call__(self, batch: list[NDArray[Any]]) -> NDArray[np.float32]:
        changed = [
            a is not b and not np.array_equal(a, b)
            for a, b in zip([self.last_input, *batch], batch, strict=False)
        ]
        rows = list(self.last_row)
        if fresh := [inputs for inputs, new in zip(batch, changed, strict=True) if new]:
            encoded, crops = self.backbone.encode(fresh), self.backbone.crops
            if not np.isfinite(encoded).all():
                raise InputError(
                    f"{self.backbone.identity['model']} gave a value that is not finite. "
                    "Check its weights, or try --precision float32."
                )
            rows.extend(encoded.reshape(len(fresh), crops, -1) if crops > 1 else encoded)
        result = np.stack([rows[len(self.last_row) - 1 + i] for i in np.cumsum(changed)])
        self.last_input, self.last_row = batch[-1], rows[-1:]
        return result
