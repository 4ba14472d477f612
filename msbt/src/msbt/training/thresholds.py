"""A run's thresholds, from each detector's scores on the videos that it did not learn from."""

from collections.abc import Sequence
from dataclasses import replace

from .._common.progress import note
from ..data import Video
from ..models.text import Embed
from ..runs import Run
from ..scoring import Scorer
from ..scoring.run_scorer import RunScorer
from ..scoring.thresholds import Calm, Threshold, set_threshold
from ..scoring.videos import snippets_of
from .corpus import Corpus
from .workers import Workers

Scored = list[tuple[Video, Calm]]


def with_thresholds(run: Run, corpus: Corpus, embed: Embed | None, workers: Workers) -> Run:
    """Return the run with both thresholds. Videos are scored whole, as new ones will be."""
    folds = list(corpus.folds)
    if all(video.label for video in folds[0]):
        if workers.leads:
            note("No normal video is held out, so the threshold is set on training videos.")
        folds[0] = folds[0] + [video for video in corpus.videos if video.label == 0]
    # The threshold with captions is for those that are trusted wholly.
    trusting = replace(run, phrases=run.phrases and replace(run.phrases, strange=0.0, usual=0.0))
    scorers = [RunScorer(trusting.alone(i), embed) for i in range(len(folds))]

    def fitted(videos: Sequence[Sequence[Video]], captions: Corpus | None) -> Threshold:
        scored: Scored = []
        for scorer, fold in zip(scorers, videos, strict=False):
            scored += _score(scorer, workers.share(fold), captions)
        scored = workers.gather(scored)
        peaks = [float(own.scores.max()) for video, own in scored if video.label]
        calm = [own for video, own in scored if not video.label]
        return set_threshold(calm, run.settings.scoring.false_alarm_rate, peaks)

    heard = bare = fitted(folds, None)
    if run.encoder is not None:
        unread = folds[:1] if corpus.texts else folds  # a fine-tuned one has read the others
        captioned = [[video for video in fold if corpus.captions[video.name]] for fold in unread]
        if not all(video.label for fold in captioned for video in fold):
            heard = fitted(captioned, corpus)
    run = replace(
        run,
        threshold=heard.value,
        threshold_without_captions=bare.value,
        supported_rate=max(heard.supported_rate, bare.supported_rate),
    )
    if workers.leads:
        note(RunScorer(run).basis)
    return run


def _score(scorer: Scorer, videos: Sequence[Video], corpus: Corpus | None) -> Scored:
    scored = []
    for video in videos:
        snippets = snippets_of(video, corpus.captions[video.name] if corpus else [])
        scored.append((video, Calm(scorer.score(snippets).blend, snippets.seconds, video.group)))
    return scored
