"""The settings of `fit`, each with its default. Importing them loads no library."""

from .network import NetworkSettings
from .presets import SCORING_ONLY, Settings, fit_settings
from .scoring import ScoringSettings
from .text import TextSettings
from .training import TrainingSettings

__all__ = [
    "SCORING_ONLY",
    "NetworkSettings",
    "ScoringSettings",
    "Settings",
    "TextSettings",
    "TrainingSettings",
    "fit_settings",
]
