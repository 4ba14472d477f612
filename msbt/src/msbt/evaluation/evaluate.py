"""`evaluate`: a run or a scores file against the ground truth in an index."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from .._common.errors import InputError, some, suggest
from .._common.outputs import FolderClaim, claim_folder
from .._common.progress import note, progress
from .._common.records import Record, read_records
from ..data import Video, caption_frames, captions_by_video, read_index, select_videos
from ..data.durations import timed_by_captions
from ..scoring.events import gap_in_snippets
from ..settings.scoring import GAP
from .measure import Measured, describe, with_ground_truth
from .scores_file import MAIN, Series, read_scores
from .settings import EvalSettings, eval_settings
from .spans import Spans, joined

Streams = dict[str, dict[str, Series]]  # by kind of score, then by video


def evaluate(
    run: str | Path | None = None,
    videos: str | Path | Sequence[Video] = "videos.jsonl",
    *,
    scores: str | Path | None = None,
    captions: str | Path | Sequence[Record] | None = None,
    only: str | Path | None = None,
    against: str | Path | None = None,
    plots: str | Path | None = None,
    encoding: str = "utf-8",
    **settings: Any,
) -> dict[str, Any]:
    """Measure a run's folder or a file of `scores`, and return what `msbt eval --json` prints.

    `captions` is a dataset, `only` a list of videos, `against` a second run or scores file to be
    subtracted, and `plots` a folder to write to. `settings` are the fields of `EvalSettings`.
    """
    options = eval_settings(settings)
    if (run is None) == (scores is None):
        raise InputError("Give either a run's folder or --scores FILE.")
    if against is not None:
        os.stat(against)  # fail before a run spends minutes on scoring
    with _claim(plots, [run, videos, scores, captions, only, against]) as claim:
        every = read_index(videos, encoding) if isinstance(videos, str | Path) else list(videos)
        chosen = with_ground_truth(_choose(every, options.split, only, encoding))
        records = read_records(captions, encoding) if isinstance(captions, str | Path) else captions
        own = captioned = None
        if records is not None:
            own = captions_by_video(chosen, records, among=every)
            chosen = timed_by_captions(chosen, own)
            captioned = {video.name: _covered(video, own[video.name]) for video in chosen}

        def measured(
            source: Any, is_run: bool, beside: Measured | None = None
        ) -> dict[str, Measured]:
            if is_run:
                streams = _score(source, chosen, own, options)
            else:
                streams = read_scores(source, chosen, encoding, only, [v.name for v in every])
            rest = options.threshold, captioned, options.bootstrap, options.seed
            return {
                name: Measured(
                    chosen, _with_gap(streams[name], chosen, options.gap), *rest, beside=beside
                )
                for name in ([MAIN] if beside else streams)
            }

        parts = measured(scores if run is None else run, run is not None)
        main = parts.pop(MAIN)
        result = describe(chosen, options.bootstrap) | main.report()
        result["streams"] = {name: part.report() for name, part in parts.items()}
        drawn = {"blend" if parts else MAIN: main, **parts}
        if against is not None:
            is_run = (Path(against) / "run.json").is_file()
            other = drawn["against"] = measured(against, is_run, beside=main)[MAIN]
            result |= {"against": other.report(), "difference": main.minus(other)}
        if claim:
            _plot(drawn, claim)
    return result


def _with_gap(
    series: Mapping[str, Series], videos: Sequence[Video], gap: float | None
) -> Mapping[str, Series]:
    if gap is None:
        return series
    found = {}
    for video in videos:
        own = series[video.name]
        seconds = (own.stride or video.frames / len(own.values)) / video.fps
        found[video.name] = own._replace(gap=gap_in_snippets(gap, seconds * video.times_known))
    return found


def _claim(
    plots: str | Path | None, given: Sequence[object]
) -> AbstractContextManager[FolderClaim | None]:
    if plots is None:
        return nullcontext()
    from .plots import PLOTS

    return claim_folder(plots, PLOTS, inputs=[x for x in given if isinstance(x, str | Path)])


def _covered(video: Video, captions: Sequence[Record]) -> Spans:
    """The frames whose middle some caption covers."""
    return joined(np.ceil(caption_frames(video, captions) - 0.5), video.frames)


def _choose(every: list[Video], split: str, only: str | Path | None, encoding: str) -> list[Video]:
    if only is not None:
        every = select_videos(every, only, encoding)
        if others := [video.name for video in every if video.split != split]:
            raise InputError(
                f"{only} names videos that are not in the {split} split: {some(others)}. "
                "Take them out, or name their split with --split."
            )
    chosen = [video for video in every if video.split == split]
    if not chosen:
        present = {video.split for video in every}
        raise InputError(f"The index has no {split} videos. Give --split. {suggest('', present)}")
    return chosen


def _score(
    folder: str | Path,
    videos: Sequence[Video],
    captions: Mapping[str, Sequence[Record]] | None,
    options: EvalSettings,
) -> Streams:
    from ..runs import load_run
    from ..scoring.videos import scorer_for, snippets_of

    run = load_run(folder, options.device)
    scorer = scorer_for(run, videos)
    if run.encoder is not None and captions is None:
        note("The run was trained with captions, and scores without them. Give --captions.")
    known = {*run.training.get("training_videos", ()), *run.training.get("validation_videos", ())}
    if seen := [video.name for video in videos if video.split == "test" and video.name in known]:
        # Not refused, since two data sets may well both have a video named 0001.
        note(
            f"{len(seen):,} test videos have the names of videos that {folder} learned from: "
            f"{some(seen)}. If they are the same videos, these figures are too high."
        )
    streams: Streams = {}
    with progress("Scoring videos", len(videos)) as advance:
        for video in videos:
            own = None if captions is None else captions[video.name]
            scored = scorer.score(snippets_of(video, own))
            gap = gap_in_snippets(GAP, video.snippet_seconds)
            found = {MAIN: Series(scored.blend.astype(float), video.stride, scored.threshold, gap)}
            if len(scored.streams) > 1:  # the threshold was set for the blend, not for its parts
                found |= {
                    k: Series(v.astype(float), video.stride) for k, v in scored.streams.items()
                }
            for name, series in found.items():
                streams.setdefault(name, {})[video.name] = series
            advance(1)
    return {name: each for name, each in streams.items() if len(each) == len(videos)}


def _plot(drawn: dict[str, Measured], claim: FolderClaim) -> None:
    from .plots import save_plots

    curves, level = {}, "frames"
    for name, measured in drawn.items():
        tally = measured.tally
        level = "frames" if tally.frames else "videos"
        curves[name] = (tally.frames or tally.videos).curve(np.ones(len(tally.labels)))
    if all(curve.has_both for curve in curves.values()):
        save_plots(curves, level, claim)
    else:
        note(f"No plots were drawn: a curve needs both abnormal and normal {level}.")
