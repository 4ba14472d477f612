"""`scan`: what `predict` writes, from sentences alone."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._common.errors import InputError
from .._common.lists import several
from .._common.records import Record, check_records, read_records
from .._common.settings import resolve
from ..data.annotations import read_annotations
from ..data.ground_truth import mark_videos
from ..modalities import ACTIVITY, RGB
from ..scoring.sentence_scorer import AHEAD, SentenceScorer
from ..scoring.sentences import Sentences, Texts
from ..video.extra import require_video_extra
from ..video.settings import LONGEST, ExtractSettings
from ..video.sources import Paths, find_videos
from .inputs import extracted, shared
from .matching import of_files, within
from .results import Predicted, claim_results, feature_files
from .settings import PREDICT_PRESETS, ScanSettings
from .timeline import find_timelines

if TYPE_CHECKING:
    from ..video.backbones import Backbone
    from ..video.masks import Ignored


def scan(
    videos: Paths,
    *,
    out: str | Path,
    events: Texts = (),
    normal: Texts = (),
    sentences: str | Path | Iterable[Record] | None = None,
    ignore: "Ignored | Iterable[Ignored]" = (),
    annotations: str | Path | None = None,
    cache: str | Path | None = None,
    encoding: str = "utf-8",
    **settings: Any,
) -> Predicted:
    """Look for events in videos, with no training, and write what is found into the folder `out`.

    It looks for the phrases in `events` and for the events of `sentences`, which is msta's
    records, their file or `-`; with neither, for the built-in ones. `normal` is what to let pass.
    No model sees the mask images and rectangles in `ignore`. `settings` are the fields of
    ScanSettings.

    The results take the place of all earlier ones in `out`, whose pictures' vectors are reused.
    """
    chosen, out = resolve(ScanSettings, PREDICT_PRESETS, "default", settings), Path(out)
    require_video_extra()
    from ..video.masks import read_mask

    paths = [Path(path) for path in several(videos)]
    found, mask = find_videos(paths), read_mask(ignore)
    named = [*within(annotations), *(mask.files if mask else ()), *filter(Path.is_dir, paths)]
    dataset = sentences if isinstance(sentences, str | Path) else None
    with claim_results(out, [*named, dataset]) as results:
        results.expect(found, extracting=True)
        truths = {}
        if annotations is not None:
            truths = of_files(read_annotations(annotations, encoding), found, annotations)
        wanted = Sentences.chosen(events, normal, _records(sentences, encoding))

        from ..video.sentence_encoder import embed_sentences

        extraction = ExtractSettings(modalities=RGB, rgb=chosen.encoder, **shared(chosen))
        backbones = _backbones(extraction, spare=chosen.spare)
        vectors = embed_sentences(
            wanted.texts, backbones[RGB].identity, device=chosen.device, cache=cache
        )
        results.resume(found)
        listed, failed = extracted(backbones, found, results.working, extraction, mask)
        scorer = SentenceScorer(wanted, vectors)
        timelines = find_timelines(scorer, mark_videos(listed, truths), {}, chosen)
        return results.publish(timelines, scorer, chosen, feature_files(listed), failed, mask)


def _records(given: str | Path | Iterable[Record] | None, encoding: str) -> list[Record] | None:
    if isinstance(given, str | Path):
        return read_records(given, encoding)
    return None if given is None else check_records(given)


def _backbones(settings: ExtractSettings, *, spare: bool) -> "dict[str, Backbone]":
    from ..video.activity import Activity
    from ..video.backbones import load_backbone
    from ..video.sentence_encoder import reads_sentences
    from ..video.sparing import Sparing

    if not reads_sentences(settings.rgb):
        raise InputError(
            f"The model {settings.rgb!r} is no image-text encoder. Name one such as SigLIP or CLIP."
        )
    encoder, activity = load_backbone(RGB, settings), Activity()
    for backbone in encoder, activity:  # at a frame a second, 16 would hide a whole event
        backbone.identity = backbone.identity | {LONGEST: AHEAD}
    return {RGB: Sparing(encoder, activity) if spare else encoder, ACTIVITY: activity}
