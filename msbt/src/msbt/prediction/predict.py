"""`predict`: scores, explained events, subtitles and a report for videos."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .._common.caption_files import read_captions
from .._common.errors import InputError, some
from .._common.lists import several
from .._common.progress import note
from .._common.settings import resolve
from ..data import Video, read_index, select_videos
from ..data.annotations import read_annotations
from ..data.ground_truth import mark_videos
from ..runs import Run, load_run, run_files
from ..scoring.videos import scorer_for
from ..video.extra import require_video_extra
from ..video.sources import Paths, find_videos
from .inputs import caption_settings, caption_videos, extract_as_trained
from .matching import of_files, of_index, placed, timed_by, within
from .results import CAPTIONS, Predicted, claim_results, feature_files
from .settings import PREDICT_PRESETS, PredictSettings
from .timeline import find_timelines

if TYPE_CHECKING:
    from ..video.masks import Ignored

T = TypeVar("T")


def predict(
    run: str | Path | Run,
    videos: Paths = (),
    *,
    out: str | Path,
    index: str | Path | Sequence[Video] | None = None,
    captions: str | Path | None = None,
    annotations: str | Path | None = None,
    only: str | Path | None = None,
    ignore: "Ignored | Iterable[Ignored]" = (),
    cache: str | Path | None = None,
    encoding: str = "utf-8",
    **settings: Any,
) -> Predicted:
    """Score videos with a run, and write what is found into the folder `out`.

    Give `videos`, which are extracted and captioned as the run's were, or an `index` of ready
    features, of which the test videos or those listed in `only` are scored. `captions` is a
    dataset or any file that `msta import` reads, and `annotations` is ground truth for the
    report. No model sees the mask images and rectangles in `ignore`. `settings` are the fields
    of PredictSettings. A loaded run stays on its device.

    The results take the place of all earlier ones in `out`, or else nothing changes.
    """
    chosen, out = resolve(PredictSettings, PREDICT_PRESETS, "default", settings), Path(out)
    paths = [Path(path) for path in several(videos)]
    if bool(paths) == (index is not None):
        raise InputError("Give either video files, or --videos with an index of ready features.")
    if only is not None and index is None:
        raise InputError("--only chooses among the videos of an index. Give --videos too.")
    mask = None
    if paths:
        require_video_extra()
        from ..video.masks import read_mask

        mask = read_mask(ignore)
    elif list(ignore if isinstance(ignore, Iterable) else [ignore]):
        raise InputError("--ignore needs the video files: ready features cannot be masked.")
    found = find_videos(paths) if paths else {}
    named = [
        only,
        index if isinstance(index, str | Path) else None,
        *within(captions, annotations),
        *(mask.files if mask else ()),
    ]
    if not isinstance(run, Run):
        named += [run, *run_files(run)]

    with claim_results(out, [*named, *filter(Path.is_dir, paths)]) as results:
        every = [] if index is None else _read(index, encoding)
        listed = _to_score(every, only, encoding) if every else []
        results.claim.add_inputs(feature_files(every))
        results.expect(
            found or {video.name: video.source for video in listed}, extracting=bool(found)
        )

        def own(given: Mapping[str, T], file: str | Path) -> dict[str, T]:
            return of_files(given, found, file) if found else of_index(given, listed, every, file)

        written, truths = None, {}
        if captions is not None:
            written = own(read_captions([captions], fps=None, encoding=encoding), captions)
            if not written:
                names = some(found or [video.name for video in listed], 3)
                raise InputError(f"{captions} has no captions of {names}. Make the names agree.")
        if annotations is not None:
            truths = own(read_annotations(annotations, encoding), annotations)
        run = run if isinstance(run, Run) else load_run(run, chosen.device)
        lacks_captions = written is None and run.encoder is not None and chosen.captioner != "none"

        failed: dict[Path, str] = {}
        made: list[Path] = []
        if found:
            captioning = caption_settings(run, chosen) if lacks_captions else None
            results.resume(found)
            listed, failed = extract_as_trained(run, found, results.working, chosen, mask)
            made = feature_files(listed)
            if captioning:
                made.append(results.working / CAPTIONS)
                written = caption_videos(listed, captioning, made[-1], cache, mask)
        elif lacks_captions:
            note("Scoring without text. Give --captions to use it.")

        scorer = scorer_for(run, listed)
        listed = mark_videos(timed_by(listed, written or {}, truths), truths)
        spoken = {} if written is None else placed(listed, written)
        scorer.expect(caption["text"] for own in spoken.values() for caption in own)
        timelines = find_timelines(scorer, listed, spoken, chosen)
        return results.publish(timelines, scorer, chosen, made, failed, mask)


def _read(index: str | Path | Sequence[Video], encoding: str) -> list[Video]:
    every = read_index(index, encoding) if isinstance(index, str | Path) else list(index)
    if not every:
        raise InputError("The index holds no videos. Make one with `msbt index`.")
    return every


def _to_score(every: list[Video], only: str | Path | None, encoding: str) -> list[Video]:
    if only is not None:
        return select_videos(every, only, encoding)
    if tested := [video for video in every if video.split == "test"]:
        return tested
    note("The index has no test videos, so all are scored. Those that trained the run look easy.")
    return every
