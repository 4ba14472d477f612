"""Stage II's question, with one list of examples: how likely is this text to be abnormal?"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, tee
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._common.errors import InputError
from ..llm.backend import Layout
from ..llm.chat import REPLY, Form, Tokens, common_length
from ..llm.model import Model
from ..llm.scoring import ScoreBatch, score_batches
from ..prompts import Prompt, halves, one_line

BLOCK_TEXTS = 1024  # batches never span blocks, so that a shard's are those of a whole run
TEXT_ROOM = 128  # tokens that the examples always leave for the text


class Example(NamedTuple):
    """A text whose class is known."""

    text: str
    abnormal: bool


def as_asked(text: str) -> str:
    """Return a text as the model sees it. Its last full stop would say nothing about the video."""
    return one_line(text).rstrip(".,; ") or "."


def in_blocks(texts: Sequence[str]) -> list[list[str]]:
    """Sort the distinct texts, so that neighbours begin alike, and cut them into blocks."""
    ordered = sorted(set(texts))
    return [ordered[i : i + BLOCK_TEXTS] for i in range(0, len(ordered), BLOCK_TEXTS)]


class Question:
    """A prompt filled with as many of `examples` as fit in `context` tokens."""

    def __init__(
        self, llm: Model, prompt: Prompt, examples: Sequence[Example], context: int
    ) -> None:
        self._llm = llm
        limit = llm.limit(context)
        self.examples = list(examples)
        while True:
            self._form = Form(llm.chat, prompt.render("caption", examples=self.examples))
            self._lead, self._answers = self._answer_tokens(prompt)
            self._room = limit - len(self._form.shared) - len(self._lead)
            if (short := len(self._form.own("")) + TEXT_ROOM - self._room) <= 0:
                break
            if len(self.examples) <= 2:
                raise InputError(
                    f"{prompt.name} does not fit in a context of {limit:,} tokens with even two "
                    "examples. Raise --context, shorten the prompt or use another model."
                )
            kept = len(self.examples) * limit // (limit + short)
            del self.examples[max(min(kept, len(self.examples) - 1), 2) :]

    def _answer_tokens(self, prompt: Prompt) -> tuple[Tokens, tuple[int, int]]:
        """Find the token at which the two answers part, and what they share before it.

        Some tokenizers join the space to the digit; others make it a token of its own.
        """
        asked = self._form.own("x")
        space = "" if prompt.render("caption", examples=[]).endswith(REPLY) else " "
        yes, no = (self._form.own("x", space + answer) for answer in prompt.answers())
        fork = common_length(yes, no)
        if yes[: len(asked)] != asked or not len(asked) <= fork < min(len(yes), len(no)):
            raise InputError(
                f"{prompt.name}: the answers {prompt.answers()} cannot be told apart at one token. "
                "Choose words that begin differently, and end the prompt with a colon."
            )
        return yes[len(asked) : fork], (yes[fork], no[fork])

    def odds(
        self, blocks: Sequence[Sequence[str]], advance: Callable[[int], None] = lambda _: None
    ) -> NDArray[np.float64]:
        """Return the log-odds of each text of each block, in order.

        A text too long for the context is asked about in pieces, and takes the highest.
        """
        starts = list(accumulate(map(len, blocks), initial=0))
        # Lazily, so that only one block is ever held as tokens.
        plan, ahead = tee(chain.from_iterable(map(self._plan, blocks, starts)))
        answers = self._llm.answers(batch for batch, _ in ahead)
        odds = np.full(starts[-1], -np.inf)
        for (_, owners), answer in zip(plan, answers, strict=True):
            advance(len({owner for owner in owners if odds[owner] == -np.inf}))
            np.maximum.at(odds, owners, answer)
        return odds

    def _plan(self, block: Sequence[str], first: int) -> Iterator[tuple[ScoreBatch, list[int]]]:
        pieces = sorted(
            (self._form.own(piece) + self._lead, owner)
            for owner, text in enumerate(block, first)
            for piece in halves(text, lambda part: len(self._form.own(part)) <= self._room)
        )
        texts = [tokens for tokens, _ in pieces]
        shared, step = self._form.shared, self._llm.step
        cells = len(shared) + max([step, *map(len, texts)])
        start = 0
        layout = Layout(cells + -cells % 1024, step, sparse=False)
        for batch in score_batches(shared, texts, self._answers, layout):
            yield batch, [owner for _, owner in pieces[start : start + len(batch.texts)]]
            start += len(batch.texts)
