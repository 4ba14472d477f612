"""Write many sentences at once after one context, refilling the batch as each ends."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..sentences import ends_sentence
from .backend import Backend, Entry, Layout
from .chat import Tokens
from .protocol import MIN_P, is_sentence
from .vocabulary import Vocabulary


@dataclass
class _Draft:
    index: int
    position: int
    random: np.random.Generator
    text: bytes = b""
    length: int = 0
    path: int = 0  # equal for drafts that began together and have had the same tokens since


class _Step:
    """The entries of one pass. Drafts that are alike so far share theirs."""

    def __init__(self) -> None:
        self.entries: dict[tuple[int, int, bool], Entry] = {}

    def add(self, slot: int, draft: _Draft, token: int, output: bool) -> None:
        key = (draft.path, token, output)
        entry = self.entries.setdefault(key, Entry(token, draft.position, [], output))
        entry.sequences.append(slot)
        draft.path = hash((key, entry.sequences[0]))
        draft.position += 1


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
        step = _Step()
        while waiting or drafts:
            while waiting and free and len(waiting[0][1]) + self.max_tokens <= room:
                index, text = waiting.popleft()
                room -= len(text) + self.max_tokens
                slot = free.pop()
                backend.fork(slot)
                random = np.random.default_rng([*self.seed, index])
                drafts[slot] = draft = _Draft(index, len(self.shared), random)
                for i, token in enumerate(text, 1):
                    step.add(slot, draft, token, i == len(text))
            if not drafts:
                raise RuntimeError("a text is longer than the cache that was planned for it")
            entries, step = list(step.entries.values()), _Step()
            outputs = (entry.sequences for entry in entries if entry.output)
            for slots, row in zip(outputs, backend.decode(entries), strict=True):
                for slot in slots:
                    draft = drafts[slot]
                    token = self._choose(row, draft.random)
                    draft.text += vocabulary.piece(token)
                    draft.length += 1
                    line, broke, _ = draft.text.decode(errors="replace").lstrip().partition("\n")
                    ended = bool(broke or vocabulary.ends_turn(token) or ends_sentence(line))
                    if ended or draft.length == self.max_tokens:
                        results[draft.index] = (line.strip(), ended)
                        backend.drop(slot)
                        free.append(slot)
                        room += len(self.texts[draft.index]) + self.max_tokens
                        del drafts[slot]
                    else:
                        step.add(slot, draft, token, True)
        return results

    is_answer = staticmethod(is_sentence)

    def _choose(self, logits: NDArray[np.float32], random: np.random.Generator) -> int:
        if not self.temperature:
            return int(logits.argmax())
        likely = np.flatnonzero(logits >= logits.max() + np.log(MIN_P))
        # The largest logit plus Gumbel noise is a draw from the softmax.
        noisy = logits[likely] / self.temperature + random.gumbel(size=len(likely))
        return int(likely[noisy.argmax()])
