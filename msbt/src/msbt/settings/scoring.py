"""The settings of scoring."""

from dataclasses import dataclass

from .._common.settings import setting
from .lengths import HELP, check_length

GAP = 1.0  # seconds; events this close are one, unless a command is told otherwise


@dataclass(frozen=True)
class ScoringSettings:
    """From the detector's logits to scores and thresholds."""

    alpha: float = setting(0.75, "The fused score's share of the blend with text.", low=0, high=1)
    contrast: bool = setting(True, "Score a snippet by how far it stands above the scene's calm.")
    hedge: bool = setting(
        True,
        "Also score without captions, and lean on that where they are unlike the training ones.",
    )
    smoothing: float | str | None = setting(
        None, f"Deviation of a Gaussian over time. {HELP} By default 1s."
    )
    window: float | str | None = setting(
        None,
        f"Score a long video in overlapping windows this long; 0 scores it whole. {HELP} By "
        "default as long as a training sample.",
    )
    false_alarm_rate: float = setting(
        0.01, "The share of normal footage that events may fill.", low=0, high=0.99
    )
    masked_words: int = setting(
        8, "To explain an event, mask so many of its caption's likeliest words; 0 masks all.", low=0
    )

    def __post_init__(self) -> None:
        check_length(self, "smoothing", whole=False, most=1000)
        check_length(self, "window", whole=True)
