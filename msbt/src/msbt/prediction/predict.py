"""`predict`: scores, explained events, subtitles and a report for videos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .._common.caption_files import caption_records, read_captions
from .._common.errors import InputError, some
from .._common.labels import Role
from .._common.names import match_keys
from .._common.progress import note, progress
from .._common.records import Record
from .._common.settings import resolve
from ..data import Video, caption_frames, captions_by_video, read_index, select_videos
from ..data.ground_truth import Truth, read_annotations
from ..evaluation.events import find_events
from ..runs import Run, load_run
from ..scoring import Inputs, caption_cover, check_features, read_inputs, score_inputs
from ..video.extra import require_video_extra
from ..video.sources import Paths, find_videos
from . import outputs
from .explain import explain
from .inputs import caption_settings, caption_videos, extract_as_trained
from .report import write_report
from .settings import PREDICT_PRESETS, PredictSettings
from .timeline import ExplainedEvent, Timeline


@dataclass(frozen=True)
class Predicted:
    """The report, each video's curves and events, and why any video was left out."""

    report: Path
    timelines: list[Timeline]
    failed: dict[Path, str]

    @property
    def events(self) -> list[ExplainedEvent]:
        """Every video's events."""
        return [event for timeline in self.timelines for event in timeline.events]


def predict(
    run: str | Path | Run,
    videos: Paths = (),
    *,
    out: str | Path,
    index: str | Path | Sequence[Video] | None = None,
    captions: str | Path | None = None,
    annotations: str | Path | None = None,
    only: str | Path | None = None,
    cache: str | Path | None = None,
    encoding: str = "utf-8",
    **settings: Any,
) -> Predicted:
    """Score videos with a run, and write what is found into the folder `out`.

    Give `videos`, which are extracted and captioned as the run's were, or an `index` of ready
    features, of which the test videos or those listed in `only` are scored. `captions` is a
    dataset or any file that `msta import` reads, and `annotations` is ground truth for the
    report. `settings` are the fields of PredictSettings.
    """
    chosen, out = resolve(PredictSettings, PREDICT_PRESETS, "default", settings), Path(out)
    if bool(videos) == (index is not None):
        raise InputError("Give either video files, or --videos with an index of ready features.")
    if only is not None and index is None:
        raise InputError("--only chooses among the videos of an index. Give --videos too.")
    run = run if isinstance(run, Run) else load_run(run)
    written = None if captions is None else read_captions([captions], encoding=encoding)
    truths = {} if annotations is None else read_annotations(annotations, encoding)
    lacks_captions = written is None and run.encoder is not None and chosen.captioner != "none"

    failed: dict[Path, str] = {}
    if index is not None:
        listed = _from_index(index, only, encoding)
        if lacks_captions:
            note("Scoring without text. Give --captions to use it.")
    else:
        require_video_extra()
        found = find_videos(videos)
        captioning = caption_settings(run, chosen) if lacks_captions else None
        listed, failed = extract_as_trained(run, found, out / "features", chosen)
        if captioning:
            written = caption_videos(listed, captioning, out / "features/captions.jsonl", cache)
    check_features(run, listed)
    listed = _with_truth(listed, truths, annotations)
    own = {}
    if written is not None:
        records = [r for key, texts in written.items() for r in caption_records(texts, Role(key))]
        own = captions_by_video(listed, records)

    timelines = []
    with progress("Scoring videos", len(listed)) as advance:
        for video in listed:
            timelines.append(_timeline(run, video, own.get(video.name), chosen))
            advance(1)
    return Predicted(_write(run, timelines, out, chosen), timelines, failed)


def _from_index(
    index: str | Path | Sequence[Video], only: str | Path | None, encoding: str
) -> list[Video]:
    every = read_index(index, encoding) if isinstance(index, str | Path) else list(index)
    if only is not None:
        return select_videos(every, only, encoding)
    if tested := [video for video in every if video.split == "test"]:
        return tested
    note("The index has no test videos, so all are scored. Those that trained the run look easy.")
    return every


def _with_truth(
    videos: list[Video], truths: dict[str, Truth], path: str | Path | None
) -> list[Video]:
    partners = match_keys((video.name for video in videos), truths)
    if truths and not partners:
        note(f"{path} has none of these videos. It names {some(truths, 3)}.")

    def marked(video: Video) -> Video:
        spans = truths[partners[video.name]].in_frames(video.fps, video.frames)
        return replace(video, spans=spans, label=int(bool(spans)))

    return [marked(video) if video.name in partners else video for video in videos]


def _timeline(
    run: Run, video: Video, captions: list[Record] | None, settings: PredictSettings
) -> Timeline:
    scores = score_inputs(run, read_inputs(run, video, captions))
    threshold = settings.threshold
    if threshold is None:
        threshold = run.threshold if scores.captioned.any() else run.threshold_without_captions
    rows_a_second = video.fps / (video.stride or video.frames / video.rows)
    events = find_events(scores.blend, threshold, gap=int(settings.gap * rows_a_second))
    # A run without text cannot explain a caption's words, but its events still get captions.
    texts = None if captions is None else [caption["text"] for caption in captions]
    inputs = Inputs(video, texts, caption_cover(video, captions or []))
    spans = (caption_frames(video, captions or []) / video.fps).tolist()
    return Timeline(
        video,
        scores.blend,
        scores.fused,
        scores.text,
        threshold,
        explain(run, inputs, scores, events),
        [(start, end, text) for (start, end), text in zip(spans, texts or [], strict=True)],
    )


def _write(run: Run, timelines: list[Timeline], out: Path, settings: PredictSettings) -> Path:
    basis = f"The threshold was given as {settings.threshold}."
    if settings.threshold is None:
        rate = 100 * run.settings.false_alarm_rate
        basis = f"The run's threshold aims at false alarms on {rate:g}% of normal frames."
    # The report goes first: it is the part that takes time and space, and so may fail.
    report = write_report(timelines, out, basis, settings.footage)
    events = [event for timeline in timelines for event in timeline.events]
    outputs.write_scores(timelines, out / "scores.jsonl")
    outputs.write_events(events, run.modalities, out / "events.csv")
    outputs.write_explanations(events, out / "explanations.jsonl")
    for timeline in timelines:
        outputs.write_subtitles(timeline, out / "subtitles")
    note(f"Videos: {len(timelines):,}. Events: {len(events):,}. {basis} Open {report}")
    return report
