"""The scores above which a run reports an event, set on validation videos."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._common.progress import note
from ..data import Video, row_edges
from ..runs import Run
from ..scoring.thresholds import threshold_for
from ..scoring.videos import scorer_for, snippets_of
from .corpus import Corpus
from .workers import Workers

# Where the classes separate cleanly, normal videos score almost 0, and a threshold just above them
# would stretch every event over its whole video. So it is at least this share of the weakest peak.
SHARE_OF_PEAK = 0.4


def with_thresholds(run: Run, corpus: Corpus, workers: Workers) -> Run:
    """Return the run with both thresholds. Videos are scored whole, as new ones will be."""
    videos = corpus.val
    if all(video.label for video in videos):
        if workers.leads:
            note("No normal video is held out, so the threshold is set on training videos.")
        videos = videos + [video for video in corpus.train if video.label == 0]
    scorer, found = scorer_for(run, videos), []
    for video in workers.share(videos):
        blend = bare = scorer.score(snippets_of(video, corpus.captions.get(video.name))).blend
        if run.encoder is not None:
            bare = scorer.score(snippets_of(video, [])).blend
        found.append((video, blend, bare))
    scored, blends, bares = zip(*workers.gather(found), strict=True)
    rate = run.settings.scoring.false_alarm_rate
    return replace(
        run,
        threshold=_threshold(scored, blends, rate),
        threshold_without_captions=_threshold(scored, bares, rate),
    )


def _threshold(videos: Sequence[Video], scores: Sequence[NDArray], rate: float) -> float:
    pairs = list(zip(videos, scores, strict=True))
    normal = np.concatenate([own for video, own in pairs if not video.label])
    frames = np.concatenate([np.diff(row_edges(video)) for video in videos if not video.label])
    weakest = min((float(own.max()) for video, own in pairs if video.label), default=0.0)
    return max(threshold_for(normal, rate, frames), SHARE_OF_PEAK * weakest)
