"""The defaults that depend on the training videos. Each is one rule for all footage."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._common.errors import InputError
from ..data import Video, crop_count
from ..settings import Settings, fit_settings
from ..settings.lengths import in_snippets, in_whole_snippets

SPAN, SMOOTHING = "1s", "1s"
FEWEST_IN_SPAN = 2
UNTIMED_SNIPPET = 2.0  # seconds, as in a minute's video cut into 32 segments
MOST_SMOOTHED = 0.1  # share of a training video, whose event may be no longer than itself
PASSES, FEWEST_STEPS, MOST_STEPS = 30, 100, 270


class Suited(NamedTuple):
    """Settings with nothing left open, and a line on each one that was chosen."""

    settings: Settings
    snippet_seconds: float  # of a typical training video
    reasons: list[str]


def suit(settings: Settings, videos: Sequence[Video]) -> Suited:
    """Fill in what the settings leave open, from an index's training videos."""
    videos = [video for video in videos if video.split == "train"]
    if not videos:
        raise InputError(
            "The index has no training videos. Give `msbt index` --labels or --train-list."
        )
    given, seconds = settings.flat(), _snippet_seconds(settings, videos)
    long = sorted(video.rows for video in videos)[9 * len(videos) // 10]
    chosen: dict[str, tuple[Any, str]] = {}

    if (span := given["span"]) is None:
        count = max(in_whole_snippets(SPAN, seconds), FEWEST_IN_SPAN)
        chosen["span"] = count, f"{SPAN}, and at least {FEWEST_IN_SPAN} snippets"
    elif isinstance(span, str):  # a network's span cannot change from video to video
        chosen["span"] = in_whole_snippets(span, seconds), f"{span} at {seconds:.2g}s a snippet"
    if given["smoothing"] is None:
        if in_snippets(SMOOTHING, seconds) > MOST_SMOOTHED * long:
            chosen["smoothing"] = round(MOST_SMOOTHED * long, 2), "a tenth of a training video"
        elif not any(video.times_known for video in videos):
            chosen["smoothing"] = 1.0, "the videos' lengths are not known"
        else:
            chosen["smoothing"] = SMOOTHING, "so that short events survive"
    if given["window"] is None:  # inputs longer than in training shift the scores
        chosen["window"] = min(long, given["rows"]), "as long as a training sample"
    if given["steps"] is None and given["epochs"] is None:
        samples = sum(crop_count(video, video.features) for video in videos)
        steps = min(max(PASSES * math.ceil(samples / given["batch"]), FEWEST_STEPS), MOST_STEPS)
        why = f"{PASSES} passes over the videos, within {FEWEST_STEPS} to {MOST_STEPS}"
        chosen["steps"] = steps, why

    suited = fit_settings(**given | {name: value for name, (value, _) in chosen.items()})
    return Suited(suited, seconds, [f"--{k} {value} ({why})" for k, (value, why) in chosen.items()])


def _snippet_seconds(settings: Settings, videos: Sequence[Video]) -> float:
    if timed := [video.snippet_seconds for video in videos if video.snippet_seconds]:
        return statistics.median(timed)
    for name in ("span", "smoothing", "window"):
        if isinstance(settings.flat()[name], str):
            raise InputError(
                f"Setting {name} is in seconds, but the training videos' lengths are not known. "
                "Give a number of snippets, `msbt index` --frame-counts, or captions with a "
                "duration."
            )
    return UNTIMED_SNIPPET
