"""A model on an OpenAI-compatible server: each text is one request, whose answer is cached."""

import hashlib
import json
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, Self

from .._common.errors import InputError
from .._common.progress import Once
from ..settings import MachineSettings
from ..texts import SLOT
from .cache import open_cache
from .client import Client, Refused
from .messages import begun, in_turns, read_odds, read_sentence
from .protocol import ANSWER_VERSION, MIN_P, Asked, Writing, is_odds, is_sentence

TOP = 20  # log-probabilities to ask for; the protocol allows no more
UNANSWERED = 16  # refuse a model that has neither answer among them this often in a row
FRAME = 32  # tokens of a chat's own, at a guess
MARGIN = 4 / 3  # the protocol has no tokenizer, and a prompt may be this much longer than guessed

# Not in the protocol. vLLM needs the first two to continue a reply, and others ignore them.
_CONTINUING = {
    "continue_final_message": True,
    "add_generation_prompt": False,
    "chat_template_kwargs": {"enable_thinking": False},
    "min_p": MIN_P,
}

_Job = tuple[Any, str, dict[str, Any]]  # the caller's tag, a filled prompt, and options


class ServedModel:
    """A served model with its cache of answers."""

    workers = 1  # a task's texts are enough to fill the requests

    def __init__(self, model: str, settings: MachineSettings, cache: str | Path | None) -> None:
        self._requests, self._once, self._fitting = settings.requests, Once(), 0
        self.shard, self.shards = settings.part()
        # A server may name its model by a path, which must not be published.
        self.name = re.split(r"[/\\]", model)[-1] if re.match(r"[/\\.~]|\w:[/\\]", model) else model
        with ExitStack() as opened:
            client = Client(settings.server or "", settings.timeout)
            self._client = opened.enter_context(closing(client))
            self._facts = client.model(model)
            self.digest = _digest([client.url, self._facts])
            self._cache = opened.enter_context(closing(open_cache(cache, settings)))
            self._resources = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def limit(self, context: int) -> int:
        """Return the most tokens, as `length` guesses them, of a prompt and its answer."""
        meta = self._facts.get("meta")
        stated = [self._facts.get("max_model_len"), isinstance(meta, dict) and meta.get("n_ctx")]
        return int(min([context, *(n for n in stated if isinstance(n, int) and n > 0)]) / MARGIN)

    def length(self, text: str) -> int:
        """Guess a text's tokens: four ASCII characters each, or two other bytes."""
        plain = len(text.encode("ascii", "ignore"))
        return math.ceil(plain / 4 + (len(text.encode(errors="replace")) - plain) / 2)

    def size(self, prompt: str, text: str = "") -> int:
        """Guess a prompt's tokens, with `text` in its slot if it has one."""
        return self.length(prompt.replace(SLOT, text)) + FRAME

    def odds(
        self, prompt: str, answers: tuple[str, str], blocks: Iterable[Sequence[Asked]]
    ) -> Iterator[tuple[list[int], list[float]]]:
        """Yield some texts' numbers, and their log-odds of the first answer against the second."""
        if answers[0][:1].lower() == answers[1][:1].lower():
            raise InputError(f"On a server, the prompt's answers {answers} must begin differently.")
        # The space before a digit may be a token of its own.
        tokens = 1 if all(answer[:1].isalpha() for answer in answers) else 2
        options = {"max_tokens": tokens, "temperature": 0, "logprobs": True, "top_logprobs": TOP}
        jobs = ((n, prompt.replace(SLOT, text), options) for block in blocks for text, n in block)
        answered, missed = False, 0
        for number, odds in self._answers(jobs, answers, partial(read_odds, answers), is_odds):
            answered, missed = answered or odds is not None, missed + 1 if odds is None else 0
            if missed >= UNANSWERED:
                break
            if missed:
                self._once.note("odds", f"{self.name} gave some texts neither answer: even odds.")
            yield [number], [odds or 0.0]
        if missed >= UNANSWERED or (missed and not answered):
            raise InputError(
                f"{self.name} has neither {answers[0]!r} nor {answers[1]!r} among its {TOP} "
                "likeliest tokens. If it thinks before it answers, turn that off on the server."
            )

    def write(self, tasks: Iterable[Writing]) -> Iterator[list[Any]]:
        """Yield each task's sentences, each with whether it ended by itself."""
        unfinished: deque[list[Any]] = deque()

        def jobs() -> Iterator[_Job]:
            for task in tasks:
                unfinished.append(sentences := [None] * len(task.texts))
                options: dict[str, Any] = {
                    "max_tokens": task.max_tokens,
                    "temperature": task.temperature,
                }
                options |= {"top_p": 1, "stop": ["\n"]}
                for i, text in enumerate(task.texts):
                    seed = int(_digest([task.seed, i])[:7], 16) if task.temperature else 0
                    yield (sentences, i), task.prompt.replace(SLOT, text), options | {"seed": seed}

        for (sentences, i), answer in self._answers(jobs(), (), read_sentence, is_sentence):
            sentences[i] = answer
            while unfinished and None not in unfinished[0]:
                yield unfinished.popleft()

    def _answers(
        self,
        jobs: Iterable[_Job],
        answers: Sequence[str],
        read: Callable[[Any, Any], Any],
        valid: Callable[[Any], bool],
    ) -> Iterator[tuple[Any, Any]]:
        """Yield each job's tag and answer as it arrives. `read` gets the messages and the reply."""
        arrived: SimpleQueue[tuple[Any, str, Any]] = SimpleQueue()

        def ask(tag: Any, key: str, request: dict[str, Any]) -> None:
            try:
                answer = self._client.chat(request, partial(read, request["messages"]))
            except Exception as error:
                answer = error
            arrived.put((tag, key, answer))

        def take() -> tuple[Any, Any]:
            tag, key, answer = arrived.get()
            if isinstance(answer, Exception):
                raise answer
            # No answer is not kept, so that a rerun on a mended server asks again.
            return tag, answer if answer is None else self._cache.put(key, answer)

        sent = 0
        for tag, prompt, options in jobs:
            key = _digest([ANSWER_VERSION, self.digest, self._continues, prompt, options, answers])
            if (answer := self._cache.get(key, valid)) is not None:
                yield tag, answer
                continue
            request = self._request(prompt, options)
            # A daemon, or Ctrl-C would wait for the server.
            Thread(target=ask, args=(tag, key, request), daemon=True).start()
            if (sent := sent + 1) >= self._requests:
                yield take()
                sent -= 1
        for _ in range(sent):
            yield take()

    def _request(self, prompt: str, options: dict[str, Any]) -> dict[str, Any]:
        if self._continues:
            request: dict[str, Any] = {"messages": begun(prompt), "extra_body": _CONTINUING}
        else:
            request = {"messages": in_turns(prompt)}
        self._check_room(self.size(prompt) + options["max_tokens"])
        return {"model": self._facts["id"], **request, **options}

    @cached_property
    def _continues(self) -> bool:
        """Whether the server goes on with a reply that we begin, or closes it and opens another.

        If it does the second, our turn costs half as many tokens as a whole exchange.
        """
        user, reply = ({"role": role, "content": "a"} for role in ("user", "assistant"))
        alone, exchange = self._count([user]), self._count([user, reply, user])
        try:
            added = self._count([user, reply], extra_body=_CONTINUING) - alone
        except Refused:
            return False
        return added <= 2 or 2 * added < exchange - alone

    def _check_room(self, size: int) -> None:
        """Ollama cuts a long prompt without a word, so try a length before relying on it."""
        if size <= self._fitting:
            return
        words = int(size * MARGIN) - 2 * FRAME  # each is one token
        if words > 0 and (read := self._count([{"role": "user", "content": " a" * words}])) < words:
            raise InputError(
                f"{self._client.url} cuts prompts off at {read:,} tokens. Give --context {read}, "
                "or the server a longer context (for Ollama, OLLAMA_CONTEXT_LENGTH)."
            )
        self._fitting = size + size // 10

    def _count(self, messages: list[Any], **options: Any) -> int:
        request = {"model": self._facts["id"], "messages": messages, "max_tokens": 1, **options}
        return self._client.chat(request, lambda reply: int(reply["usage"]["prompt_tokens"]))


def _digest(facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
