"""The demo: the whole method, with real small models, on videos that are drawn on the spot."""

from pathlib import Path

from ._common.errors import InputError
from ._common.outputs import FolderKind, claim_folder
from ._common.progress import note
from .pipeline import Outcome, run
from .sample_videos import draw_sample

CONFIG = """\
# The demo. Its videos are synthetic drawings and its captions are fixed sentences, so its
# figures say nothing about real footage. For your own videos, copy this file, change [data],
# and remove the settings below it, which are chosen for speed, apart from the model.
out = "out"

[data]
videos = "videos"
labels = "labels.csv"
captions = "captions.jsonl"
annotations = "spans.csv"

[msta]
model = "smollm2-360m"

[extract]
modalities = "rgb,flow"
rgb = "facebook/dinov2-small"

[generate]
count = 8
verify = false

[fit]
steps = 100
"""
_SAMPLE = FolderKind("demo", (), lambda _: ())


def demo(folder: str | Path = "demo") -> Outcome:
    """Draw a synthetic sample into a new folder, unless it is there, and run the method on it."""
    config = Path(folder, "demo.toml")
    with claim_folder(folder, _SAMPLE) as claim:
        if not _is_demos(config):
            if any(config.parent.glob("[!.]*")):
                raise InputError(f"{folder} holds other files. Name a new folder for the demo.")
            note(f"== drawing synthetic videos in {folder}")
            with claim.replacing() as draft:
                draw_sample(draft)
                (draft / config.name).write_text(CONFIG, encoding="utf-8")
        return run(config)


def _is_demos(config: Path) -> bool:
    """Whether the demo's file is there, perhaps edited, beside the sample that it is for."""
    return config.is_file() and any(config.parent.glob("videos/synthetic_*.mp4"))
