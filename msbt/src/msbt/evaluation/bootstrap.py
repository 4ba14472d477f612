"""Intervals from resampling whole videos, since a video's frames are far from independent."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..data import Video

CONFIDENCE = 0.95
FEWEST_GROUPS = 10  # fewer give too few distinct resamples for an interval to mean anything


def resampling_unit(videos: Sequence[Video]) -> str:
    """`groups` if the videos come from enough shared cameras or scenes; else `videos`."""
    return "groups" if FEWEST_GROUPS <= len(set(_groups(videos))) < len(videos) else "videos"


def _groups(videos: Sequence[Video]) -> list[str]:
    return [f"group {v.group}" if v.group else f"video {v.name}" for v in videos]


def resamples(videos: Sequence[Video], count: int, seed: int) -> Iterator[NDArray[np.float64]]:
    """Yield how often each video is drawn, with replacement, in each of `count` resamples.

    Groups are drawn whole. Videos are drawn within their label, which keeps both classes' sizes.
    """
    random = np.random.default_rng(seed)
    if resampling_unit(videos) == "groups":
        unit = np.unique(_groups(videos), return_inverse=True)[1]
        strata = [np.unique(unit)]
    else:
        unit = np.unique([video.name for video in videos], return_inverse=True)[1]
        labels = np.array([video.label for video in videos])
        strata = [np.sort(unit[labels == label]) for label in np.unique(labels)]
    for _ in range(count):
        drawn = np.concatenate([random.choice(stratum, len(stratum)) for stratum in strata])
        yield np.bincount(drawn, minlength=len(videos))[unit].astype(np.float64)


def interval(draws: NDArray[np.float64]) -> list[float] | None:
    """The percentile interval of the resamples in which a metric exists; None if it never does."""
    defined = draws[~np.isnan(draws)]
    tail = (1 - CONFIDENCE) / 2
    return np.quantile(defined, [tail, 1 - tail]).tolist() if defined.size else None
