"""The settings of training."""

from dataclasses import dataclass
from typing import Literal

from .._common.settings import setting


@dataclass(frozen=True)
class TrainingSettings:
    """What the detector learns from, and how."""

    modalities: str | None = setting(
        None, "Such as text,rgb. By default all in the index, and text if a dataset is given."
    )
    screen: bool = setting(
        True, "With groups and no --modalities, leave out those that fail on a new group."
    )
    seed: int = setting(0, "Decides all of training.", low=0, high=2**32)
    folds: int = setting(
        3, "Detectors to train and average, each validated on its own fold.", low=1, high=100
    )
    validation: float | None = setting(
        None,
        "Hold out this share of the videos from one detector, in place of folds.",
        low=0,
        high=0.5,
    )
    precision: Literal["mixed", "full"] = setting(
        "mixed", "Mixed trains in bfloat16 where the hardware makes that quicker."
    )
    rows: int = setting(200, "The most snippets that training takes from a video.", low=1)
    stretches: bool = setting(
        True, "Take them from a long video's suspicious stretches. If off, it is averaged down."
    )
    epochs: int | None = setting(None, "By default 2, or enough for --steps.", low=1)
    steps: int | None = setting(
        None, "The fewest steps, if --epochs is not given. By default 100 to 270.", low=1
    )
    batch: int = setting(32, "Videos a step. Each crop counts as a video.", low=2)
    optimizer: Literal["adamw", "adam", "sgd"] = setting("adamw", "The detector's optimizer.")
    rate: float = setting(1e-3, "The detector's learning rate.", low=0)
    weight_decay: float = setting(0.01, "The detector's weight decay.", low=0)
    schedule: Literal["linear", "constant"] = setting(
        "linear", "Linear warms both learning rates up, then lowers them to 0."
    )
    top_k: int | None = setting(
        None, "The highest snippets, whose mean is a video's score. By default 1 in 16.", low=1
    )
    feature_dropout: float = setting(0.3, "Share of a video's columns hidden.", low=0, high=0.99)
    modality_dropout: float = setting(0.1, "Chance of hiding a modality.", low=0, high=0.99)
    text_dropout: float = setting(0.5, "Chance of hiding a video's captions.", low=0, high=0.99)
    teaching: float = setting(1.0, "Weight of caption scores as targets for snippets.", low=0)
