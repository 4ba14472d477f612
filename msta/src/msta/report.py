"""A dataset at a glance: balance, scores, variety, and the captions worth reading."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

from ._common.records import Record
from ._common.settings import resolve
from .sentences import words
from .settings import GENERATE_PRESETS, GenerateSettings

BINS = 10
VARIETY_SAMPLE = 1000  # texts; a share of distinct pairs falls as a sample grows, so fix its size


def stats(
    records: Iterable[Record], *, threshold: float | None = None, show: int = 5
) -> dict[str, Any]:
    """Describe a dataset. A text is abnormal above `threshold`, by default stage III's.

    The histogram and the `show` highest, lowest and least certain captions are of the training
    captions that a model scored; those of normal videos are 0 without asking.
    """
    limit = resolve(GenerateSettings, GENERATE_PRESETS, "default", {"threshold": threshold})
    records = list(records)
    training = [r for r in records if r["split"] == "train"]
    kinds = {
        kind: _kind([r for r in training if r["kind"] == kind], limit.threshold)
        for kind in ("caption", "summary", "generated")
    }
    judged = [
        r
        for r in training
        if r["kind"] == "caption" and r["score"] is not None and (r["video_label"] or r["score"])
    ]
    bins = Counter(min(int(_score(r) * BINS), BINS - 1) for r in judged)

    def first(key: Callable[[Record], float]) -> list[dict[str, Any]]:
        chosen = heapq.nsmallest(show, judged, key=key)
        return [{"id": r["id"], "score": r["score"], "text": r["text"]} for r in chosen]

    return {
        "records": dict(Counter(r["split"] for r in records)),
        "threshold": limit.threshold,
        "abnormal": sum(kind["abnormal"] for kind in kinds.values()),
        "normal": sum(kind["normal"] for kind in kinds.values()),
        "kinds": kinds,
        "histogram": [bins[i] for i in range(BINS)],
        "highest": first(lambda r: -_score(r)),
        "lowest": first(_score),
        "least_certain": first(lambda r: abs(_score(r) - 0.5)),
    }


def _score(record: Record) -> float:
    return record["score"] or 0.0


def _kind(records: list[Record], threshold: float) -> dict[str, Any]:
    scores = [r["score"] for r in records if r["score"] is not None]
    abnormal = sum(score > threshold for score in scores)
    size = min(len(records), VARIETY_SAMPLE)
    sample = [words(records[i * len(records) // size]["text"]) for i in range(size)]
    pairs = [pair for text in sample for pair in pairwise(text)]
    return {
        "texts": len(records),
        "abnormal": abnormal,
        "normal": len(scores) - abnormal,
        "unscored": len(records) - len(scores),
        "distinct": len({r["text"] for r in records}),
        "mean_words": sum(map(len, sample)) / size if size else None,
        "distinct_word_pairs": len(set(pairs)) / len(pairs) if pairs else None,
    }
