"""Stage II's question, with one list of examples: how likely is this text to be abnormal?"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._common.errors import InputError
from ..domains import Domain
from ..llm.protocol import LLM, Asked
from ..prompts import Prompt
from ..texts import halves, one_line

BLOCK_TEXTS = 1024  # batches never span blocks, so that a shard's are those of a whole run
TEXT_ROOM = 128  # tokens that the examples always leave for the text


class Example(NamedTuple):
    """A text whose class is known."""

    text: str
    abnormal: bool


def as_asked(text: str) -> str:
    """Return a text as the model sees it. Its last full stop would say nothing about the video."""
    return one_line(text).rstrip(".,; \u3002") or "."


def in_blocks(texts: Sequence[str]) -> list[list[str]]:
    """Sort the distinct texts, so that neighbours begin alike, and cut them into blocks."""
    ordered = sorted(set(texts))
    return [ordered[i : i + BLOCK_TEXTS] for i in range(0, len(ordered), BLOCK_TEXTS)]


class Question:
    """A prompt filled with a domain, and as many of `examples` as fit in `context` tokens."""

    def __init__(
        self, llm: LLM, prompt: Prompt, domain: Domain, examples: Sequence[Example], context: int
    ) -> None:
        self._llm, self._answers = llm, prompt.answers(domain=domain)
        limit = llm.limit(context)
        self._room = limit - max(map(llm.length, self._answers))
        self.examples = list(examples)
        while True:
            self._prompt = prompt.render("caption", domain=domain, examples=self.examples)
            if (short := llm.size(self._prompt) + TEXT_ROOM - self._room) <= 0:
                break
            if len(self.examples) <= 2:
                raise InputError(
                    f"{prompt.name} does not fit in a context of {limit:,} tokens. Raise "
                    "--context, shorten the prompt or the domain, or use another model."
                )
            kept = len(self.examples) * limit // (limit + short)
            del self.examples[max(min(kept, len(self.examples) - 1), 2) :]

    def odds(
        self, blocks: Sequence[Sequence[str]], advance: Callable[[int], None] = lambda _: None
    ) -> NDArray[np.float64]:
        """Return the log-odds of each text of each block, in order.

        A text too long for the context is asked about in pieces, and takes the highest.
        """
        starts = list(accumulate(map(len, blocks), initial=0))
        pieces = (
            list(self._pieces(*block)) for block in zip(blocks, starts, strict=False) if block[0]
        )
        odds = np.full(starts[-1], -np.inf)
        for owners, answer in self._llm.odds(self._prompt, self._answers, pieces):
            advance(len({owner for owner in owners if odds[owner] == -np.inf}))
            np.maximum.at(odds, owners, answer)
        return odds

    def _pieces(self, block: Sequence[str], first: int) -> Iterator[Asked]:
        for owner, text in enumerate(block, first):
            for piece in halves(
                text, lambda part: self._llm.size(self._prompt, part) <= self._room
            ):
                yield piece, owner
