"""The settings of `predict`."""

from dataclasses import dataclass
from typing import Literal

from .._common.settings import Presets, setting
from ..settings.scoring import GAP
from ..video.settings import VideoSettings


@dataclass(frozen=True)
class PredictSettings(VideoSettings):
    """What counts as an event, and what the report holds. The run decides the rest."""

    threshold: float | None = setting(
        None, "Score above which an event begins, in place of the run's.", low=0, high=1
    )
    gap: float = setting(GAP, "Events at most this many seconds apart are one.", low=0, high=86_400)
    footage: Literal["events", "whole", "none"] = setting(
        "events", "Footage in the report: events (3 s around each), whole videos, or none."
    )
    rgb: str | None = setting(None, "Where the run's RGB backbone is now, if it has moved.")
    flow: str | None = setting(None, "Where the run's flow backbone is now, if it has moved.")
    audio: str | None = setting(None, "Where the run's audio backbone is now, if it has moved.")
    captioner: str | None = setting(None, "A captioning model in place of the run's, or none.")


PREDICT_PRESETS: Presets = {"default": {}}
