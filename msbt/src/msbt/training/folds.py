"""Which videos each detector is validated on, and never learns from."""

import hashlib
import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from ..data import Video
from ..settings import TrainingSettings

USUAL_SHARE = 0.1


def held_out(videos: Sequence[Video], settings: TrainingSettings) -> list[list[Video]]:
    """Return each detector's validation videos, from among the training and validation ones.

    There is one detector if the index names validation videos, if a share is asked for, or if the
    videos are too few for every fold to have both classes.
    """
    if named := [video for video in videos if video.split == "val"]:
        return [named]
    if settings.validation is None and settings.folds > 1:
        folds = deal(videos, settings.folds)
        if all(len({video.label for video in fold}) == 2 for fold in folds):
            return folds
    share = USUAL_SHARE if settings.validation is None else settings.validation
    return [draw(videos, share, settings.seed)]


def deal(videos: Sequence[Video], count: int) -> list[list[Video]]:
    """Deal whole groups into folds with like numbers of each class. No seed changes them."""
    groups, total = _groups(videos), Counter(video.label for video in videos)
    folds: list[list[Video]] = [[] for _ in range(count)]
    dealt: list[Counter[int | None]] = [Counter() for _ in range(count)]
    for key in sorted(groups, key=lambda k: (-len(groups[k]), hashlib.sha256(k.encode()).digest())):
        own = Counter(video.label for video in groups[key])
        crowding = [sum(own[y] * held[y] / total[y] ** 2 for y in own) for held in dealt]
        emptiest = crowding.index(min(crowding))
        folds[emptiest] += groups[key]
        dealt[emptiest] += own
    return [sorted(fold, key=lambda video: video.name) for fold in folds]


def draw(videos: Sequence[Video], share: float, seed: int) -> list[Video]:
    """Draw about `share` of each class, in whole groups, and never over half of a class."""
    total = Counter(video.label for video in videos)
    wanted = {label: max(round(count * share), 1) if share else 0 for label, count in total.items()}
    groups, left, held = list(_groups(videos).values()), total.copy(), []
    for group in random.Random(seed).sample(groups, len(groups)):
        counts = Counter(video.label for video in group)
        helps = any(total[label] - left[label] < wanted[label] for label in counts)
        spares = all(left[label] - n >= max(total[label] // 2, 1) for label, n in counts.items())
        if helps and spares:
            held += group
            left -= counts
    return sorted(held, key=lambda video: video.name)


def scene_of(video: Video) -> str:
    """What a video shares with others of its camera. One with no group stands alone."""
    return f"video {video.name}" if video.group is None else f"group {video.group}"


def _groups(videos: Sequence[Video]) -> dict[str, list[Video]]:
    groups = defaultdict(list)
    for video in sorted(videos, key=lambda video: video.name):
        groups[scene_of(video)].append(video)
    return groups
