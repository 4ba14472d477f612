"""The settings of scoring."""

from dataclasses import dataclass

from .._common.settings import setting

GAP = 1.0  # seconds; events this close are one, unless a command is told otherwise


@dataclass(frozen=True)
class ScoringSettings:
    """From the detector's logits to scores and thresholds."""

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
