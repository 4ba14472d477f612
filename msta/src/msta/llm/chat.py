"""Turn a prompt into tokens, in the model's own chat format, with users' text kept as text."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import jinja2
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from .._common.errors import InputError
from ..texts import REPLY, SLOT
from .vocabulary import Vocabulary

Tokens = tuple[int, ...]

_WINDOW = 64  # characters before the slot; more than any token can reach back
_TEMPLATE_FAULTS = (jinja2.TemplateError, ValueError, TypeError)


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    """Count the tokens with which both begin."""
    for i, (a, b) in enumerate(zip(first, second, strict=False)):
        if a != b:
            return i
    return min(len(first), len(second))


class _Formatter(Jinja2ChatFormatter):
    @staticmethod
    def strftime_now(f: str) -> str:
        # Llama 3.2's template prints today's date, which would change every prompt at midnight.
        return date(2024, 7, 26).strftime(f)

    def around(self, *later: Any) -> tuple[str, str]:
        """Return what stands before and after the user's text, given any `later` messages."""
        messages: list[Any] = [{"role": "user", "content": SLOT}, *later]
        try:
            text = self(messages=messages, enable_thinking=False).prompt
        except TypeError:
            # Some templates loop over the tools. Others, such as Llama 3.1's, would take even an
            # empty list as a reason to explain tool calls, so it is not given at first.
            text = self(messages=messages, enable_thinking=False, tools=[]).prompt
        before, after = text.split(SLOT)
        return before, after


class Chat:
    """The model's frame around one user turn; for a base model, plain text."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        before, after = self._frame()
        # Only the frame may hold control tokens. Its plain edges are tokenized with the text
        # beside them, exactly as if the whole prompt were one string.
        opening, self._lead = self._split_after_control(before)
        start = vocabulary.start_token
        if vocabulary.wants_start_token and opening[:1] != [start]:
            opening.insert(0, start)
        self._opening = opening
        self._turn, self._reply_lead = self._split_after_control(after)

    def _frame(self) -> tuple[str, str]:
        vocabulary = self._vocabulary
        if not vocabulary.chat_template:
            return "", "\n\n"
        start, end = (
            vocabulary.piece(token, control=True).decode() if token >= 0 else ""
            for token in (vocabulary.start_token, vocabulary.end_token)
        )
        try:
            formatter = _Formatter(vocabulary.chat_template, eos_token=end, bos_token=start)
            before, after = formatter.around()
        except _TEMPLATE_FAULTS as error:
            raise InputError(
                f"The model's chat template does not work ({error}). Use another model."
            ) from None
        # Some templates stop where the model may choose to think, as gpt-oss's does before its
        # channel. A finished reply shows how to go on from there to the answer.
        with suppress(*_TEMPLATE_FAULTS):
            answered = formatter.around({"role": "assistant", "content": REPLY})[1]
            opened, shown, _ = answered.partition(REPLY)
            if shown and opened.startswith(after) and opened[len(after) :].strip():
                after = opened
        if after.rstrip().endswith("<think>"):
            after += "</think>\n\n"
        return before, after

    def _split_after_control(self, frame: str) -> tuple[list[int], str]:
        vocabulary = self._vocabulary
        tokens = vocabulary.tokenize(frame, control=True)
        last = max((i for i, t in enumerate(tokens) if vocabulary.is_control(t)), default=-1)
        if last < 0:
            return [], frame
        spelling = vocabulary.piece(tokens[last], control=True).decode()
        rest = frame.rpartition(spelling)[2]
        if vocabulary.swallows_space(tokens[last]):
            rest = rest.lstrip()
        return tokens[: last + 1], rest

    def tokens(self, prompt: str) -> Tokens:
        """Tokenize a whole prompt."""
        return (*self._opening, *self.fragment(self._lead + prompt))

    def fragment(self, text: str) -> list[int]:
        """Tokenize the end of a prompt."""
        plain = self._vocabulary.tokenize
        asked, turns, replied = text.partition(REPLY)
        if not turns:
            return plain(text)
        if not self._turn:
            return plain(asked + self._reply_lead + replied)
        return plain(asked) + self._turn + plain(self._reply_lead + replied)


class Form:
    """A prompt with one slot: tokens that all texts share, then each text's own."""

    def __init__(self, chat: Chat, prompt: str) -> None:
        self._chat = chat
        head, _, self._tail = prompt.partition(SLOT)
        self._window = head[-_WINDOW:]
        # A text's first characters may merge with the head's last two tokens: leave those out.
        whole = common_length(chat.tokens(head + "A"), chat.tokens(head + "z"))
        part = common_length(*(chat.fragment(self._window + probe) for probe in "Az"))
        margin = min(2, whole, part)
        self.shared = chat.tokens(head + "A")[: whole - margin]
        self._skip = part - margin

    def own(self, text: str, answer: str = "") -> Tokens:
        """Return the tokens that follow `shared` when `text` fills the slot."""
        return tuple(self._chat.fragment(self._window + text + self._tail + answer)[self._skip :])
