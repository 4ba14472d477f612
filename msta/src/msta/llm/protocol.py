"""A language model as the stages see it: text in, odds or sentences out, from any back end."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

# Raise this, and `sources.VERSIONS`, when an answer changes for a reason that its key hides.
ANSWER_VERSION = 1
MIN_P = 0.02  # a token under this share of the likeliest one's probability is never drawn

Asked = tuple[str, int]  # a text, and the caller's number for it


class Writing(NamedTuple):
    """One sentence for each of `texts`, which fill the prompt's slot if it has one."""

    prompt: str
    texts: tuple[str, ...]
    max_tokens: int
    temperature: float = 0.0
    seed: tuple[int, ...] = (0,)


class LLM(Protocol):
    """Prompts are what `Prompt.render` returns. An answer is cached before it is yielded."""

    name: str  # fit to be published
    digest: str  # changes with the weights
    shard: int
    shards: int
    workers: int  # tasks that it takes to keep the back end busy

    def limit(self, context: int) -> int:
        """Return the most tokens that one prompt and its answer may have."""

    def length(self, text: str) -> int:
        """Count a text's tokens."""

    def size(self, prompt: str, text: str = "") -> int:
        """Count a prompt's tokens, with `text` in its slot if it has one."""

    def odds(
        self, prompt: str, answers: tuple[str, str], blocks: Iterable[Sequence[Asked]]
    ) -> Iterator[tuple[list[int], list[float]]]:
        """Yield some texts' numbers, and their log-odds of the first answer against the second."""

    def write(self, tasks: Iterable[Writing]) -> Iterator[list[Any]]:
        """Yield each task's sentences, each with whether it ended by itself."""


def is_odds(answer: object) -> bool:
    """Say whether a cached value could be one text's log-odds."""
    return isinstance(answer, float) and math.isfinite(answer)


def is_sentence(answer: object) -> bool:
    """Say whether a cached value could be a sentence, and whether it ended."""
    return isinstance(answer, list) and list(map(type, answer)) == [str, bool]
