"""Choose the captions of a video that its summary is written from.

A small model that reads a whole video tends to retell its first caption, and reading is most of
stage I's cost.
"""

from collections.abc import Callable, Sequence

from .._common.progress import progress
from ..llm.model import Model
from ..prompts import built_in_prompt
from .question import Question, as_asked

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


def rank(llm: Model, groups: Sequence[Sequence[str]], context: int) -> list[dict[str, float]]:
    """For each group of captions, return how abnormal the model finds each."""
    blocks = [sorted({as_asked(line) for line in group}) for group in groups]
    if not any(blocks):
        return [{} for _ in groups]
    question = Question(llm, built_in_prompt("rank.txt"), [], context)
    with progress("find the abnormal captions", sum(map(len, blocks))) as advance:
        odds = iter(question.odds(blocks, advance))
    return [{text: next(odds) for text in block} for block in blocks]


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
