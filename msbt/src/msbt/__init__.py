"""Fuse text, RGB, flow and audio into frame scores. Each name is imported on first use."""

from typing import TYPE_CHECKING

from ._common.exports import lazy_exports

if TYPE_CHECKING:
    from .data.indexing import build_index as build_index
    from .data.videos import read_index as read_index
    from .data.videos import write_index as write_index
    from .evaluation.evaluate import evaluate as evaluate
    from .experiments.grid import grid as grid
    from .models.fusion import MSBT as MSBT
    from .models.windows import in_windows as in_windows
    from .prediction.predict import predict as predict
    from .prediction.scan import scan as scan
    from .prediction.search import search as search
    from .runs import load_run as load_run
    from .scoring import EventTracker as EventTracker
    from .scoring import Snippets as Snippets
    from .scoring import find_events as find_events
    from .scoring.run_scorer import RunScorer as RunScorer
    from .scoring.sentence_scorer import SentenceScorer as SentenceScorer
    from .scoring.sentences import Sentences as Sentences
    from .scoring.videos import score_videos as score_videos
    from .training.fit import fit as fit
    from .video.caption import caption as caption
    from .video.extract import extract as extract
    from .video.sentence_encoder import embed_sentences as embed_sentences

_EXPORTS = {
    "fit": "training.fit",
    "grid": "experiments.grid",
    "load_run": "runs",
    "score_videos": "scoring.videos",
    "RunScorer": "scoring.run_scorer",
    "SentenceScorer": "scoring.sentence_scorer",
    "Sentences": "scoring.sentences",
    "embed_sentences": "video.sentence_encoder",
    "Snippets": "scoring",
    "EventTracker": "scoring",
    "find_events": "scoring",
    "build_index": "data.indexing",
    "read_index": "data.videos",
    "write_index": "data.videos",
    "caption": "video.caption",
    "extract": "video.extract",
    "predict": "prediction.predict",
    "scan": "prediction.scan",
    "search": "prediction.search",
    "MSBT": "models.fusion",
    "evaluate": "evaluation.evaluate",
    "in_windows": "models.windows",
}

__all__ = list(_EXPORTS)
__getattr__, __dir__ = lazy_exports(__name__, _EXPORTS)
