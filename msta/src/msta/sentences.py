"""What counts as one whole sentence, as true to its source, and as a copy."""

import re
from collections import defaultdict
from collections.abc import Iterable

MIN_WORDS = 3
NEAR_COPY = 0.8  # shared words, as a part of all the words in either sentence

_WORD = re.compile(r"\w+")
_SECOND_SENTENCE = re.compile(r"(?<=[a-z0-9]{3}[.!?])\s+(?=[A-Z])|(?<=[。！？])(?=.)")  # noqa: RUF001
_CLAUSE_END = re.compile(r"[,;]\s+(?=(?:and then|then|and|but|while|after|so)\b)|;\s+")
# The model talking to us rather than about the video, or breaking out of its list.
_ASIDE = re.compile(
    r"^(?:sure|okay|ok|certainly|sorry|unfortunately|here(?:'s| is| are)|let(?:'s| me| us)|as an? "
    r"(?:ai|language)|hmm+|note|please|thank|(?:the|this) (?:user|summary|sentence|list|example))\b"
    r"|^\W|^\d+[.)]\s|\b(?:i|i'm|my|we|you|your)\b|[<>{}\[\]|*#=\ufffd]|:(?!\d)|\?$",
    re.IGNORECASE,
)
_UNFINISHED = re.compile(r"\b(?:a|an|the|and|or|but|of|because|whose|their)\W*$|[,;-]$|\.\.$")
_FILLER = re.compile(
    r"the|and|then|with|his|her|him|their|them|they|for|from|[io]nto|was|were|are|ha(?:s|ve|d)|who"
    r"|that|this|(?:wo)?m[ae]n|person|people|(?:an)?other|\w\w?"
)


def words(text: str) -> list[str]:
    """Split into lower-case words."""
    return _WORD.findall(text.lower())


def whole_sentence(text: str, max_words: int) -> str | None:
    """Return `text` with a full stop if it is one whole sentence about a video, else None."""
    text = text.strip()
    if text[:1] in '"“' and text[-1:] in '"”':
        text = text[1:-1].strip()
    if (
        not MIN_WORDS <= len(text.split()) <= max_words
        or _ASIDE.search(text.replace("\u2019", "'"))
        or _UNFINISHED.search(text)
        or _SECOND_SENTENCE.search(text)
        or text.count('"') % 2
        or text.count("(") != text.count(")")
        or _repeats_itself(text)
    ):
        return None
    return _closed(text)


def _repeats_itself(text: str) -> bool:
    found = words(text)
    return len(set(found)) < len(found) / 2


def _closed(text: str) -> str:
    text = text.rstrip(" ,;")
    stop = "" if re.search(r"[.!?。！？][\"')]?$", text) else "."  # noqa: RUF001
    return text[:1].upper() + text[1:] + stop


def short_sentences(caption: str, max_words: int) -> list[str]:
    """Return a caption's sentences that fit `max_words`, a long one cut at a clause's end."""
    found = []
    for sentence in _SECOND_SENTENCE.split(caption):
        ends = [len(sentence), *reversed([m.start() for m in _CLAUSE_END.finditer(sentence)])]
        fitting = (sentence[:end] for end in ends if 0 < len(sentence[:end].split()) <= max_words)
        if clause := next(fitting, None):
            found.append(_closed(clause))
    return found


def support(sentence: str, texts: Iterable[str]) -> float:
    """Return the share of the sentence's telling words that occur in `texts`, in some form."""
    stems = _stems(sentence)
    known = {stem for text in texts for stem in _stems(text)}
    return len(stems & known) / len(stems) if stems else 0.0


def _stems(text: str) -> set[str]:
    return {word[:3] for word in words(text) if not _FILLER.fullmatch(word)}


class Copies:
    """A growing set of sentences that finds near-copies without comparing every pair."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._holding: dict[str, list[frozenset[str]]] = defaultdict(list)
        for text in texts:
            self._add(frozenset(words(text)))

    def __contains__(self, text: str) -> bool:
        own = frozenset(words(text))
        # A near-copy lacks few of these words, so it must hold one of the rarest few.
        rarest = sorted(own, key=lambda word: len(self._holding.get(word, ())))
        return any(
            len(own & other) >= NEAR_COPY * len(own | other)
            for word in rarest[: int(len(own) * (1 - NEAR_COPY) + 1e-9) + 1]
            for other in self._holding.get(word, ())
        )

    def admit(self, text: str) -> bool:
        """Add `text` and return True, unless it is a near-copy of one that is here."""
        if text in self:
            return False
        self._add(frozenset(words(text)))
        return True

    def _add(self, own: frozenset[str]) -> None:
        for word in own:
            self._holding[word].append(own)
