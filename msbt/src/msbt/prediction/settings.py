"""The settings of `predict` and `scan`."""

from dataclasses import dataclass
from typing import Literal

from .._common.settings import Presets, setting
from ..settings.scoring import GAP
from ..video.settings import ENCODER, VideoSettings


@dataclass(frozen=True)
class EventSettings(VideoSettings):
    """What counts as an event, and what the report holds."""

    threshold: float | None = setting(
        None, "Score above which an event begins, in place of the scorer's own.", low=0, high=1
    )
    gap: float = setting(GAP, "Events at most this many seconds apart are one.", low=0, high=86_400)
    footage: Literal["events", "whole", "none"] = setting(
        "events", "Footage in the report: events (3 s around each), whole videos, or none."
    )


@dataclass(frozen=True)
class PredictSettings(EventSettings):
    """Where the run's models are. The run decides the rest."""

    rgb: str | None = setting(None, "Where the run's RGB backbone is now, if it has moved.")
    flow: str | None = setting(None, "Where the run's flow backbone is now, if it has moved.")
    audio: str | None = setting(None, "Where the run's audio backbone is now, if it has moved.")
    captioner: str | None = setting(None, "A captioning model in place of the run's, or none.")


@dataclass(frozen=True)
class ScanSettings(EventSettings):
    """What looks at the pictures, and at how many."""

    encoder: str = setting(ENCODER, "An image-text encoder: a Hub name or a folder.")
    spare: bool = setting(
        True, "Encode a picture only once the scene has changed. If off, every 16th frame is."
    )


PREDICT_PRESETS: Presets = {"default": {}}
