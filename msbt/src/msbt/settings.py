"""Every setting of `fit`, with its default, and the presets that follow the two papers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ._common.errors import InputError
from ._common.settings import resolve, setting
from .modalities import TEXT as TEXT
from .modalities import parse_modalities


@dataclass(frozen=True)
class Settings:
    """The defaults are those of the default preset with the MSBT detector."""

    detector: Literal["msbt", "tevad"] = setting("msbt", "The network and its loss.")
    modalities: str | None = setting(
        None, "Such as text,rgb. By default all in the index, and text if a dataset is given."
    )
    screen: bool = setting(
        True, "With few groups and no --modalities, leave out those that fail on a new group."
    )
    seed: int = setting(0, "Decides the validation videos and all of training.", low=0, high=2**32)
    validation: float = setting(
        0.1, "Share of training videos held out, if the index has no val videos.", low=0, high=0.5
    )
    precision: Literal["mixed", "full"] = setting(
        "mixed", "Mixed trains in bfloat16 where the hardware makes that quicker."
    )

    # The text encoder
    text_encoder: str = setting(
        "sentence-transformers/all-MiniLM-L6-v2", "A model on the Hub, or a folder."
    )
    text_pooling: Literal["mean", "first"] = setting("mean", "Which tokens make a text's vector.")
    stages: Literal["none", "summarize", "label", "generate"] = setting(
        "generate", "The last msta stage whose records train the encoder; none leaves it frozen."
    )
    text_epochs: int | None = setting(
        None, "Passes over the texts. By default 1, or enough for 30 steps.", low=1
    )
    text_layers: int = setting(
        2, "Top layers to fine-tune. As many as it has, or more, is the whole encoder.", low=0
    )
    text_batch: int = setting(64, "Texts a step.", low=1)
    text_rate: float = setting(2e-4, "The encoder's learning rate.", low=0)
    text_head_rate: float = setting(1e-3, "The learning rate of the encoder's MLP.", low=0)

    # The network
    fusion: Literal["msbt", "concat", "add", "product"] = setting(
        "msbt", "How modalities join: msbt or concat; for TEVAD, concat, add or product."
    )
    dim: int = setting(64, "MSBT's width.", low=1, high=4096)
    heads: int = setting(4, "MSBT's attention heads.", low=1)
    tokens: int = setting(4, "Bottleneck tokens at the first level.", low=1, high=1024)
    levels: int | None = setting(None, "By default log2(tokens) + 1.", low=1, high=64)
    halving: bool = setting(True, "Halve the tokens at each level.")
    cross: bool = setting(True, "Condense each level's tokens into the next.")
    weighting: bool = setting(True, "Learn a weight for each pair of modalities.")
    weighting_layer: bool = setting(True, "Let the pairs attend to each other before weighting.")
    span: int = setting(2, "How many rows away a row attends; 0 for no limit.", low=0)
    head_layers: int = setting(0, "Transformer layers between fusion and scores.", low=0, high=64)
    head_width: int = setting(128, "Width of the scoring MLP.", low=1, high=16_384)
    direct: bool = setting(True, "Also score each row from its own features, past the fusion.")
    text_temporal: bool = setting(True, "Give text its temporal network, in TEVAD.")
    dropout: float = setting(0.2, "On MSBT's residual branches.", low=0, high=0.99)
    inner_dropout: float = setting(0.0, "Inside MSBT's layers.", low=0, high=0.99)
    head_dropout: float = setting(0.5, "In the scoring MLP, and all of TEVAD.", low=0, high=0.99)

    # Training the detector
    rows: int = setting(200, "Longer training videos are averaged down to this many rows.", low=1)
    standardize: bool = setting(True, "Take features' roots, then centre and scale each column.")
    epochs: int | None = setting(None, "By default 2, or enough for --steps.", low=1)
    steps: int = setting(270, "The fewest steps, if --epochs is not given.", low=1)
    batch: int = setting(32, "Videos a step. Each crop counts as a video.", low=2)
    optimizer: Literal["adamw", "adam", "sgd"] = setting("adamw", "The detector's optimizer.")
    rate: float = setting(1e-3, "The detector's learning rate.", low=0)
    weight_decay: float = setting(0.01, "The detector's weight decay.", low=0)
    schedule: Literal["linear", "constant"] = setting(
        "linear", "Linear warms both learning rates up, then lowers them to 0."
    )
    top_k: int | None = setting(
        None, "The highest rows, whose mean is a video's score. By default 1 + rows/16.", low=1
    )
    feature_dropout: float = setting(0.3, "Share of a video's columns hidden.", low=0, high=0.99)
    modality_dropout: float = setting(0.1, "Chance of hiding a modality.", low=0, high=0.99)
    text_dropout: float = setting(0.5, "Chance of hiding a video's captions.", low=0, high=0.99)
    teaching: float = setting(1.0, "Weight of caption scores as targets for rows.", low=0)

    # Scoring
    alpha: float = setting(0.75, "The fused score's share of the blend with text.", low=0, high=1)
    contrast: bool = setting(True, "Score a row by how far it stands out from those around it.")
    smoothing: float = setting(1.5, "Deviation of a Gaussian over time, in rows.", low=0, high=1e3)
    window: int | None = setting(
        None,
        "Score a long video in overlapping windows of so many rows; 0 scores it whole. By default "
        "the length of a long training video.",
        low=0,
    )
    false_alarm_rate: float = setting(
        0.01, "The most of normal validation frames above the threshold.", low=0, high=0.99
    )

    def __post_init__(self) -> None:
        fusions = ("msbt", "concat") if self.detector == "msbt" else ("concat", "add", "product")
        if self.fusion not in fusions:
            raise InputError(
                f"The {self.detector} detector has no fusion {self.fusion!r}. "
                f"Choose from: {', '.join(fusions)}."
            )
        if self.dim % self.heads:
            raise InputError(f"Setting dim, {self.dim}, must be a multiple of heads, {self.heads}.")


SCORING_ONLY = ("alpha", "smoothing", "window", "false_alarm_rate")  # they change no weight

# Clips this short are mostly their event: there is no calm row to contrast it with, and smoothing
# would spread it thin in a longer video.
CLIP_ROWS = 8
FOR_CLIPS = {"top_k": 2, "steps": 120, "contrast": False, "smoothing": 0.0}

_AS_PUBLISHED = {
    "text_pooling": "first",
    "screen": False,
    "direct": False,
    "standardize": False,
    "schedule": "constant",
    "feature_dropout": 0.0,
    "modality_dropout": 0.0,
    "text_dropout": 0.0,
    "teaching": 0.0,
    "alpha": 0.5,
    "contrast": False,
    "smoothing": 0.0,
    "window": 0,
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
    "span": 0,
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
_SMALL_ENCODER = {"text_encoder": Settings.text_encoder, "text_pooling": Settings.text_pooling}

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
