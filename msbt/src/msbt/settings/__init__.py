"""The settings of `fit`, each with its default. Importing them loads no library."""

from .network import NetworkSettings
from .presets import CLIP_ROWS, FOR_CLIPS, SCORING_ONLY, Settings, fit_settings
from .scoring import ScoringSettings
from .text import TextSettings
from .training import TrainingSettings

__all__ = [
    "CLIP_ROWS",
    "FOR_CLIPS",
    "SCORING_ONLY",
    "NetworkSettings",
    "ScoringSettings",
    "Settings",
    "TextSettings",
    "TrainingSettings",
    "fit_settings",
]
