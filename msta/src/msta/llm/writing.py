"""Write many sentences at once after one context, refilling the batch as each ends."""

import re
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .backend import Backend, Entry, Layout
from .chat import Tokens
from .vocabulary import Vocabulary

MIN_P = 0.02  # a token under this share of the likeliest one's probability is never drawn

# A full stop ends the sentence unless it may be part of a number, an initial or a title.
_SENTENCE_END = re.compile(
    r"(?<!\d)(?<!\b[A-Za-z])(?<!\b(?:Mr|Ms|Dr|St|No|vs))(?<!\bMrs)\.[\"')]?$|[!?。！？]$"  # noqa: RUF001
)


def tokens_for(words: int) -> int:
    """Return how many tokens a sentence of so many words may take."""
    return 3 * words // 2 + 4


@dataclass
class _Draft:
    index: int
    position: int
    random: np.random.Generator
    text: bytes = b""
    length: int = 0


@dataclass(frozen=True)
class WriteBatch:
    """One sentence after each of `texts`. Equal texts with a temperature give different ones."""

    shared: Tokens
    texts: tuple[Tokens, ...]
    layout: Layout
    slots: int  # sentences in progress at once
    max_tokens: int
    temperature: float = 0.0
    seed: tuple[int, ...] = (0,)

    def run(self, backend: Backend, vocabulary: Vocabulary) -> list[tuple[str, bool]]:
        """Return each sentence, and whether it ended by itself before `max_tokens`."""
        backend.begin(self.shared, self.layout)
        results = [("", False)] * len(self.texts)
        waiting = deque(enumerate(self.texts))
        free = list(range(self.slots, 0, -1))
        room = self.layout.cells - len(self.shared)
        drafts: dict[int, _Draft] = {}
        entries: list[Entry] = []
        while waiting or entries:
            while waiting and free and len(waiting[0][1]) + self.max_tokens <= room:
                index, text = waiting.popleft()
                room -= len(text) + self.max_tokens
                slot = free.pop()
                backend.fork(slot)
                entries += [
                    Entry(token, len(self.shared) + i, (slot,), i == len(text) - 1)
                    for i, token in enumerate(text)
                ]
                random = np.random.default_rng([*self.seed, index])
                drafts[slot] = _Draft(index, len(self.shared) + len(text), random)
            if not entries:
                raise RuntimeError("a text is longer than the cache that was planned for it")
            slots = [entry.sequences[0] for entry in entries if entry.output]
            logits, entries = backend.decode(entries), []
            for slot, row in zip(slots, logits, strict=True):
                draft = drafts[slot]
                token = self._choose(row, draft.random)
                draft.text += vocabulary.piece(token)
                draft.length += 1
                line, broke, _ = draft.text.decode(errors="replace").lstrip().partition("\n")
                ended = bool(broke or vocabulary.ends_turn(token) or _SENTENCE_END.search(line))
                if ended or draft.length == self.max_tokens:
                    results[draft.index] = (line.strip(), ended)
                    backend.drop(slot)
                    free.append(slot)
                    room += len(self.texts[draft.index]) + self.max_tokens
                else:
                    entries.append(Entry(token, draft.position, (slot,), True))
                    draft.position += 1
        return results

    @staticmethod
    def is_answer(item: object) -> bool:
        """Say whether `run` could have returned this for one text, as JSON gives it back."""
        return isinstance(item, list) and list(map(type, item)) == [str, bool]

    def _choose(self, logits: NDArray[np.float32], random: np.random.Generator) -> int:
        if not self.temperature:
            return int(logits.argmax())
        likely = np.flatnonzero(logits >= logits.max() + np.log(MIN_P))
        # The largest logit plus Gumbel noise is a draw from the softmax.
        noisy = logits[likely] / self.temperature + random.gumbel(size=len(likely))
        return int(likely[noisy.argmax()])
