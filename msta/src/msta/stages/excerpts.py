"""Choose the captions of a video that its summary is written from.

A small model that reads a whole video tends to retell its first caption, and reading is most of
stage I's cost.
"""

from collections.abc import Callable, Sequence

from .._common.progress import progress
from .calibration import sigmoid
from .question import Question, as_asked, in_blocks
from .student import Student, evenly

Length = Callable[[str], int]


def spread(lines: list[str], budget: int, length: Length) -> list[str]:
    """Take evenly spaced captions of a normal video, which has no event that this could lose."""
    chosen = lines[:1]
    for count in range(1, len(lines) + 1):
        spaced = [lines[(2 * i + 1) * len(lines) // (2 * count)] for i in range(count)]
        if count > 1 and sum(map(length, spaced)) > budget:
            break
        chosen = spaced
    return chosen


def rank(
    question: Question,
    abnormal: Sequence[Sequence[str]],
    normal: Sequence[Sequence[str]],
    ask: int,
    seed: int,
) -> dict[str, float]:
    """Return how abnormal each text of the `abnormal` videos is, asking about `ask` at most.

    The questions are those that stage II will put, so it finds their answers in the cache.
    """
    blocks = in_blocks(evenly(abnormal, ask, seed))
    asked = [text for block in blocks for text in block]
    with progress("find the abnormal captions", len(asked)) as advance:
        odds = question.odds(blocks, advance)
    texts = sorted({text for video in abnormal for text in video})
    if len(asked) == len(texts):
        return dict(zip(asked, odds, strict=True))
    # No summary exists yet to calibrate on, but only the order matters.
    scores = sigmoid(1.5 * (odds - odds.mean()) / (odds.std() or 1))
    student = Student(dict(zip(asked, scores, strict=True)), abnormal, normal)
    return dict(zip(texts, student(texts), strict=True))


def most_abnormal(
    lines: list[str], budget: int, length: Length, odds: dict[str, float]
) -> list[str]:
    """Take the most abnormal captions that fit the budget, at least one, in order of time."""
    chosen: set[str] = set()
    for line in sorted(dict.fromkeys(lines), key=lambda line: -odds[as_asked(line)]):
        budget -= length(line)
        if chosen and budget < 0:
            break
        chosen.add(line)
    return [line for line in dict.fromkeys(lines) if line in chosen]
