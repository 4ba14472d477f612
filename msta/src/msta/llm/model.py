"""A model as the stages see it: batches in, answers out, from the cache where it has them."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

from ..settings import MachineSettings
from .backend import Backend
from .cache import Cache
from .chat import Chat, Tokens
from .files import cache_home, check_conversion, find_model, public_name
from .loading import uses_gpu
from .vocabulary import Vocabulary

# Raise this, and `sources.VERSIONS`, when an answer changes for a reason that its batch hides.
ANSWER_VERSION = 1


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
        folder = Path(cache).expanduser() if cache else cache_home() / "answers"
        file = f"answers-{self.shard}-of-{self.shards}" if settings.shard else "answers"
        with ExitStack() as opened:
            self._cache = opened.enter_context(closing(Cache(folder, file)))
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
