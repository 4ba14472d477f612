"""The settings of an evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .._common.settings import resolve, setting


@dataclass(frozen=True)
class EvalSettings:
    """Each field is an option of `msbt eval`, and a keyword of `evaluate`."""

    split: Literal["train", "val", "test"] = setting("test", "The index's videos to evaluate.")
    threshold: float | None = setting(
        None,
        "A score above this is an alarm. By default the run's or the file's own, or else 0.5.",
        low=-1e300,
        high=1e300,
    )
    gap: float | None = setting(
        None,
        "Alarms at most this many seconds apart are one. By default as in predict, or else 0.",
        low=0,
        high=86_400,
    )
    bootstrap: int = setting(1000, "Resamples for the intervals; 0 for none.", low=0, high=100_000)
    seed: int = setting(0, "Seed of the resamples.", low=0)
    device: str = setting("auto", "Where a run scores: auto, cpu, cuda, cuda:N or mps.")


def eval_settings(given: Mapping[str, Any]) -> EvalSettings:
    """Check settings, in which None means unset."""
    return resolve(EvalSettings, {"default": {}}, "default", given)
