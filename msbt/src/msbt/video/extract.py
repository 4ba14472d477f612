"""`extract`: RGB, flow and audio features for every 16 frames, from one pass over each video."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._common.errors import InputError
from .._common.progress import note
from .._common.settings import resolve
from .extra import require_video_extra
from .settings import EXTRACT_PRESETS, ExtractSettings
from .sources import Paths, find_videos

if TYPE_CHECKING:
    from .backbones import Backbone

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
    video and extractor, are kept. A damaged video is reported and listed in `failed`; if every
    video is, InputError is raised.
    """
    require_video_extra()
    from .backbones import load_backbone

    chosen = resolve(ExtractSettings, EXTRACT_PRESETS, preset, settings)
    found = find_videos(videos)
    Path(out).mkdir(parents=True, exist_ok=True)
    backbones = {modality: load_backbone(modality, chosen) for modality in chosen.models}
    return extract_with(backbones, found, Path(out), chosen)


def extract_with(
    backbones: "dict[str, Backbone]", found: dict[str, Path], out: Path, settings: ExtractSettings
) -> Extracted:
    """`extract`, for backbones that are already loaded."""
    from .batches import batched, process
    from .decode import Footage, snippets
    from .store import Store, stamp

    store = Store(out, {path: stamp(path, settings.fps) for path in found.values()})
    videos = store.admit()
    size = max(1, settings.batch_size // max(backbone.crops for backbone in backbones.values()))
    due = {
        name: lacking
        for name, path in videos.items()
        if (
            lacking := [m for m in backbones if not store.has(m, name, path, backbones[m].identity)]
        )
    }
    footage = {name: Footage(videos[name], settings.fps) for name in due}
    encoders = {modality: _Rows(backbone) for modality, backbone in backbones.items()}

    def prepare(name: str) -> Iterator[Batch]:
        prepared = (
            {m: backbones[m].prepare(s) for m in due[name]} for s in snippets(footage[name])
        )
        return batched(prepared, size)

    def consume(name: str, batches: Iterator[Batch]) -> None:
        with ExitStack() as files:
            append = {
                m: files.enter_context(store.writing(m, name, footage[name], backbones[m].identity))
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


class _Rows:
    """Encodes a batch, but not an input equal to the one before: silence, or a frozen picture."""

    def __init__(self, backbone: "Backbone") -> None:
        self.backbone = backbone
        self.last_input: NDArray[Any] = np.empty(0)
        self.last_row: list[NDArray[Any]] = []

    @torch.inference_mode()
    def __call__(self, batch: list[NDArray[Any]]) -> NDArray[np.float32]:
        changed = [
            not np.array_equal(a, b) for a, b in zip([self.last_input, *batch], batch, strict=False)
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
