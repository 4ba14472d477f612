"""A GGUF on this machine or a cluster: prompts become batches, whose answers are cached."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import chain, tee
from pathlib import Path
from typing import Any, Protocol, Self

from .._common.errors import InputError
from ..settings import MachineSettings
from ..texts import REPLY, SLOT
from .backend import Backend, Layout
from .cache import open_cache
from .chat import Chat, Form, Tokens, common_length
from .files import check_conversion, find_model, public_name
from .loading import uses_gpu
from .protocol import ANSWER_VERSION, Asked, Writing
from .scoring import ScoreBatch, score_batches
from .vocabulary import Vocabulary
from .writing import WriteBatch

SLOTS = 128  # sentences in progress at once
ROOM = 8192  # cache cells for the texts that they follow
DENSE_SLOTS = 64  # with more sentences than this, most cells are other sentences'


class Batch(Protocol):
    """A frozen dataclass whose fields and the model decide its answer."""

    @property
    def texts(self) -> tuple[Tokens, ...]: ...

    def run(self, backend: Backend, vocabulary: Vocabulary, /) -> list[Any]: ...

    def is_answer(self, item: object, /) -> bool: ...


class Model:
    """A GGUF with its cache of answers. Weights load on the first answer that is not cached."""

    def __init__(
        self, model: str | Path, settings: MachineSettings, cache: str | Path | None = None
    ) -> None:
        self._settings = settings
        self.on_gpu = not settings.ray and uses_gpu(settings.offloaded, settings.gpu)
        self._files = find_model(model)
        self.name = public_name(model)
        self.shard, self.shards = settings.part()
        self._forms: dict[str, Form] = {}
        with ExitStack() as opened:
            self._cache = opened.enter_context(closing(open_cache(cache, settings)))
            self.digest = self._cache.model_digest(self._files)
            check_conversion(self._files[0], self.digest)
            self.workers = 1
            if settings.ray:
                from .cluster import Cluster

                self._cluster = opened.enter_context(closing(Cluster(model, self.digest, settings)))
                self.on_gpu, self.workers = self._cluster.on_gpu, self._cluster.workers
            self._resources = opened.pop_all()
        # Tokens in one pass. A CPU pays for every pair in a pass, even those that are masked.
        self.step = 2048 if self.on_gpu else 256

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _closing(self, resource: Any) -> Any:
        self._resources.callback(resource.close)
        return resource

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The tokenizer."""
        return self._closing(Vocabulary(self._files[0]))

    @cached_property
    def chat(self) -> Chat:
        """The chat format."""
        return Chat(self.vocabulary)

    @cached_property
    def backend(self) -> Backend:
        """The weights."""
        s = self._settings
        return self._closing(Backend(self._files[0], s.threads, s.offloaded, s.widen, s.gpu))

    def limit(self, context: int) -> int:
        """Return the most tokens that one prompt and its answer may have."""
        return min(context, self.vocabulary.trained_length or context)

    def length(self, text: str) -> int:
        """Count a text's tokens."""
        return len(self.vocabulary.tokenize(text))

    def size(self, prompt: str, text: str = "") -> int:
        """Count a prompt's tokens, with `text` in its slot if it has one."""
        if SLOT not in prompt:
            return len(self.chat.tokens(prompt))
        return len(self._form(prompt).shared) + len(self._form(prompt).own(text))

    def _form(self, prompt: str) -> Form:
        if prompt not in self._forms:
            self._forms[prompt] = Form(self.chat, prompt)
        return self._forms[prompt]

    def odds(
        self, prompt: str, answers: tuple[str, str], blocks: Iterable[Sequence[Asked]]
    ) -> Iterator[tuple[list[int], list[float]]]:
        """Yield some texts' numbers, and their log-odds of the first answer against the second."""
        form = self._form(prompt)
        lead, first = _parting(form, answers, "" if prompt.endswith(REPLY) else " ")

        def planned(block: Sequence[Asked]) -> Iterator[tuple[ScoreBatch, list[int]]]:
            pieces = sorted((form.own(text) + lead, number) for text, number in block)
            texts = [tokens for tokens, _ in pieces]
            layout = self._dense(len(form.shared) + max([self.step, *map(len, texts)]))
            start = 0
            for batch in score_batches(form.shared, texts, first, layout):
                yield batch, [number for _, number in pieces[start : start + len(batch.texts)]]
                start += len(batch.texts)

        # Lazily, so that only one block is ever held as tokens.
        plan, ahead = tee(chain.from_iterable(map(planned, blocks)))
        odds = self.answers(batch for batch, _ in ahead)
        return zip((numbers for _, numbers in plan), odds, strict=True)

    def write(self, tasks: Iterable[Writing]) -> Iterator[list[Any]]:
        """Yield each task's sentences, each with whether it ended by itself."""
        return self.answers(map(self._write_batch, tasks))

    def _write_batch(self, task: Writing) -> WriteBatch:
        if SLOT in task.prompt:
            form, slots = self._form(task.prompt), SLOTS
            shared, texts = form.shared, tuple(map(form.own, task.texts))
            cells = len(shared) + max(ROOM, max(map(len, texts)) + task.max_tokens)
            layout = Layout(cells, self.step, sparse=True)
        else:
            tokens, slots = self.chat.tokens(task.prompt), min(SLOTS, len(task.texts))
            shared, texts = tokens[:-1], (tokens[-1:],) * len(task.texts)
            layout = self._dense(len(tokens) + slots * (1 + task.max_tokens))
            layout = layout._replace(sparse=slots > DENSE_SLOTS)
        return WriteBatch(
            shared, texts, layout, slots, task.max_tokens, task.temperature, task.seed
        )

    def _dense(self, cells: int) -> Layout:
        return Layout(cells + -cells % 1024, self.step, sparse=False)

    def answers(self, batches: Iterable[Batch]) -> Iterator[list[Any]]:
        """Yield each batch's answer, in order. A new one is stored before it is yielded."""
        keyed = ((self._key(batch), batch) for batch in batches)
        if self._settings.ray:
            yield from self._from_cluster(list(keyed))
            return
        for key, batch in keyed:
            if (answer := self._stored(key, batch)) is None:
                answer = self._store(key, batch.run(self.backend, self.vocabulary))
            yield answer

    def _from_cluster(self, keyed: list[tuple[str, Batch]]) -> Iterator[list[Any]]:
        missing = {key: batch for key, batch in keyed if self._stored(key, batch) is None}
        arriving = self._cluster.run(missing)
        for key, _ in keyed:
            while (answer := self._cache.get(key)) is None:
                self._store(*next(arriving))
            yield answer

    def _stored(self, key: str, batch: Batch) -> Any:
        def valid(answer: Any) -> bool:
            whole = isinstance(answer, list) and len(answer) == len(batch.texts)
            return whole and all(map(batch.is_answer, answer))

        return self._cache.get(key, valid)

    def _store(self, key: str, answer: list[Any]) -> Any:
        return self._cache.put(key, answer)

    def _key(self, batch: Any) -> str:
        fields = [getattr(batch, field.name) for field in dataclasses.fields(batch)]
        arithmetic = [self.on_gpu, self._settings.widen]
        deciding = json.dumps([ANSWER_VERSION, self.digest, arithmetic, fields])
        return hashlib.sha256(deciding.encode()).hexdigest()


def _parting(form: Form, answers: tuple[str, str], space: str) -> tuple[Tokens, tuple[int, int]]:
    """Return what the two answers share, and the tokens at which they part.

    Some tokenizers join the space to the digit; others make it a token of its own.
    """
    asked = form.own("x")
    yes, no = (form.own("x", space + answer) for answer in answers)
    fork = common_length(yes, no)
    if yes[: len(asked)] != asked or not len(asked) <= fork < min(len(yes), len(no)):
        raise InputError(
            f"The prompt's answers {answers} cannot be told apart at one token. "
            "Choose words that begin differently, and end the prompt with a colon."
        )
    return yes[len(asked) : fork], (yes[fork], no[fork])
