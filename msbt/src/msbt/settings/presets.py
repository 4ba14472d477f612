"""All of `fit`'s settings together, and the presets that follow the two papers."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from .._common.settings import resolve
from ..modalities import parse_modalities
from .network import NetworkSettings
from .scoring import ScoringSettings
from .text import TextSettings
from .training import TrainingSettings


@dataclass(frozen=True)
class Settings:
    """Users give the parts' fields by name alone, as options, keywords and keys in `run.json`."""

    text: TextSettings = field(default_factory=TextSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    scoring: ScoringSettings = field(default_factory=ScoringSettings)

    def flat(self) -> dict[str, Any]:
        """Every setting by its name, as `fit_settings` takes them."""
        return {name: value for part in asdict(self).values() for name, value in part.items()}


# They change no weight.
SCORING_ONLY = ("alpha", "hedge", "smoothing", "window", "false_alarm_rate", "masked_words")

_AS_PUBLISHED = {
    "text_pooling": "first",
    "sentences": False,
    "screen": False,
    "folds": 1,
    "stretches": False,
    "direct": False,
    "standardize": False,
    "schedule": "constant",
    "feature_dropout": 0.0,
    "modality_dropout": 0.0,
    "text_dropout": 0.0,
    "teaching": 0.0,
    "alpha": 0.5,
    "contrast": False,
    "hedge": False,
    "smoothing": 0.0,
    "window": 0,
    "span": 0,
    "masked_words": 0,
}
_MSBT_PAPER = _AS_PUBLISHED | {
    "text_encoder": "google-bert/bert-base-uncased",
    "text_epochs": 5,
    "text_layers": 99,
    "text_batch": 256,
    "text_rate": 5e-5,
    "text_head_rate": 5e-5,
    "dim": 128,
    "tokens": 16,
    "head_layers": 3,
    "head_width": 512,
    "inner_dropout": 0.1,
    "head_dropout": 0.6,
    "epochs": 50,
    "optimizer": "sgd",
    "rate": 4e-4,
    "weight_decay": 5e-4,
    "top_k": 9,
}
_TEVAD_PAPER = _AS_PUBLISHED | {
    "text_encoder": "princeton-nlp/sup-simcse-bert-base-uncased",
    "stages": "none",
    "fusion": "concat",
    "head_dropout": 0.7,
    "rows": 32,
    "steps": 1000,
    "batch": 64,
    "optimizer": "adam",
    "weight_decay": 0.005,
    "top_k": 3,
}
_SMALL_ENCODER = {
    "text_encoder": TextSettings.text_encoder,
    "text_pooling": TextSettings.text_pooling,
}

PRESETS: dict[str, dict[str, Mapping[str, Any]]] = {
    "msbt": {"default": {}, "paper": _MSBT_PAPER},
    "tevad": {"default": _TEVAD_PAPER | _SMALL_ENCODER, "paper": _TEVAD_PAPER},
}


def fit_settings(preset: str = "default", **given: Any) -> Settings:
    """Return the chosen detector's preset, changed by what is `given`. None means unset."""
    if isinstance(given.get("modalities"), str | list | tuple):  # one spelling, for fingerprints
        given["modalities"] = ",".join(sorted(parse_modalities(given["modalities"])))
    presets = PRESETS.get(str(given.get("detector")), PRESETS["msbt"])
    return resolve(Settings, presets, preset, given)
