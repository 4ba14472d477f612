"""Read the odds of two answers after many texts that follow one context."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .backend import MAX_SEQUENCES, Backend, Entry, Layout
from .chat import Tokens, common_length
from .protocol import is_odds
from .vocabulary import Vocabulary


@dataclass(frozen=True)
class ScoreBatch:
    """One pass through the model. `texts` are sorted, so neighbours begin alike."""

    shared: Tokens
    texts: tuple[Tokens, ...]
    answers: tuple[int, int]  # the first tokens of "abnormal" and of "normal"
    layout: Layout

    def run(self, backend: Backend, _: Vocabulary) -> list[float]:
        """Return each text's log-odds of the first answer against the second."""
        backend.begin(self.shared, self.layout)
        entries: list[Entry] = []
        path: list[list[int]] = []  # for each token of the last text, the sequences that hold it
        previous: Tokens = ()
        for sequence, text in enumerate(self.texts, 1):
            backend.fork(sequence)
            del path[_reused(previous, text) :]
            for holders in path:
                holders.append(sequence)
            for i in range(len(path), len(text)):
                path.append([sequence])
                entries.append(Entry(text[i], len(self.shared) + i, path[i], i == len(text) - 1))
            previous = text
        logits = backend.decode(entries)
        return [float(odds) for odds in logits[:, self.answers[0]] - logits[:, self.answers[1]]]

    is_answer = staticmethod(is_odds)


def _reused(previous: Tokens, text: Tokens) -> int:
    # The last token is always a text's own: its logits are the answer.
    return min(common_length(previous, text), len(text) - 1, max(len(previous) - 1, 0))


def score_batches(
    shared: Tokens, texts: Sequence[Tokens], answers: tuple[int, int], layout: Layout
) -> Iterator[ScoreBatch]:
    """Cut sorted `texts` into batches of one step each; a longer text has a batch to itself."""
    batch: list[Tokens] = []
    size = 0
    for text in texts:
        new = len(text) - _reused(batch[-1] if batch else (), text)
        if batch and (size + new > layout.step or len(batch) == MAX_SEQUENCES - 1):
            yield ScoreBatch(shared, tuple(batch), answers, layout)
            batch, size, new = [], 0, len(text)
        batch.append(text)
        size += new
    if batch:
        yield ScoreBatch(shared, tuple(batch), answers, layout)
