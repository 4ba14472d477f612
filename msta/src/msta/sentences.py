"""What counts as one whole sentence, as true to its source, and as a copy, in any language."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

MIN_WORDS = 2
NEAR_COPY = 0.8  # shared words, as a part of all the words in either sentence
STEM = 4  # letters

# Scripts that put no space between words.
_CHINESE_JAPANESE = (
    "\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
)
_SOUTH_EAST_ASIAN = "\u0e01-\u0edf\u0f40-\u0fbc\u1000-\u1049\u1780-\u17d3"  # and Tibetan
_LETTERS_IN_A_WORD = {f"[{_CHINESE_JAPANESE}]": 2, f"[{_SOUTH_EAST_ASIAN}]": 4}
_UNSPACED = re.compile(f"[{_CHINESE_JAPANESE}{_SOUTH_EAST_ASIAN}]+")
# To Python, an accent of its own or an Indian vowel sign is no part of a word.
_MARKS = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
_WORD = re.compile(rf"[\w{_MARKS}]+")

_STOPS = "\u3002\uff01\uff1f\u0964\u06d4\u061f\u0589\u1362\u104b\u17d4"  # of other scripts
_QUOTES = ('""', "\u201c\u201d", "\u201e\u201c", "\u00ab\u00bb", "\u300c\u300d")
# A full stop ends the sentence unless it may be part of a number, an initial or a title.
_SENTENCE_END = re.compile(
    rf"(?<!\d)(?<!\b[A-Za-z])(?<!\b(?:Mr|Ms|Dr|St|No|vs))(?<!\bMrs)\.[\"')]?$|[!?{_STOPS}]$"
)
_SECOND_SENTENCE = re.compile(rf"(?<=[a-z0-9]{{3}}[.!?])\s+(?=[A-Z])|(?<=[{_STOPS}])\s*(?=\w)")
_CLAUSE_END = re.compile(
    r"[,;]\s+(?=(?:and then|then|and|but|while|after|so)\b)|;\s+|[\uff0c\uff1b]"
)
# The model breaking out of its list, asking, or breaking off.
_BROKEN = re.compile(
    r"^[^\w\u00a1]|^\d+[.)]\s|[<>{}\[\]|*#=\ufffd]|[:\uff1a](?!\d)|[?\uff1f\u061f]$"
    r"|[,;\uff0c\u3001-]$|\.\.$"
)
# The rules on English words hold only beside one of these: "i", "my", "an" and "but" are also
# everyday words of other languages.
_ENGLISH = re.compile(
    r"\b(?:the|and|with|that|this|from|they|their|his|you|your|here|what|cannot|can't|i'm|sorry"
    r"|please|because|into|people|two|i (?:see|can|am|will|think|don't)|^(?:sure|okay|certainly"
    r"|unfortunately|let's)|an? (?:man|woman|person|ai))\b",
    re.IGNORECASE,
)
# The model talking to us rather than about the video.
_ASIDE = re.compile(
    r"^(?:sure|okay|ok|certainly|sorry|unfortunately|here(?:'s| is| are)|let(?:'s| me| us)|as an? "
    r"(?:ai|language)|hmm+|note|please|thank|(?:the|this) (?:user|summary|sentence|list|example))\b"
    r"|\b(?:i|i'm|my|we|you|your)\b",
    re.IGNORECASE,
)
_UNFINISHED = re.compile(r"\b(?:a|an|the|and|or|but|of|because|whose|their)\W*$")
_FILLER = re.compile(
    r"the|and|then|with|his|her|him|their|them|they|for|from|[io]nto|was|were|are|ha(?:s|ve|d)|who"
    r"|that|this|(?:wo)?m[ae]n|person|people|some(?:one|body)|(?:an)?other|[a-z0-9]{1,2}"
)


def words(text: str) -> list[str]:
    """Split into lower-case words. In a script without spaces, each two neighbours are one."""
    text = text.lower()
    return _WORD.findall(text if text.isascii() else _UNSPACED.sub(_pairs, text))


def _pairs(run: re.Match[str]) -> str:
    return f" {' '.join(run[0][i : i + 2] for i in range(max(len(run[0]) - 1, 1)))} "


def telling_words(text: str) -> list[str]:
    """Return the words, but for those that any English sentence has."""
    return [word for word in words(text) if not _FILLER.fullmatch(word)]


def stems(text: str) -> list[str]:
    """Return how each word begins, which its other forms mostly share."""
    return [word[:STEM] for word in words(text)]


def word_count(text: str) -> int:
    """Count the words, by their usual length in a script without spaces."""
    if not _UNSPACED.search(text):
        return len(text.split())
    letters = sum(len(re.findall(script, text)) / n for script, n in _LETTERS_IN_A_WORD.items())
    return math.ceil(letters) + len(_WORD.findall(_UNSPACED.sub(" ", text)))


def tokens_for(max_words: int, like: Sequence[str], length: Callable[[str], int]) -> int:
    """Return how many tokens a sentence may take, in the language of the texts in `like`."""
    sample = like[:: max(len(like) // 64, 1)]
    rate = 1.5
    if not ((joined := " ".join(sample)).isascii() and _ENGLISH.search(joined)):
        rate = max(rate, 1.25 * sum(map(length, sample)) / (sum(map(word_count, sample)) or 1))
    return int(rate * max_words) + 4


def ends_sentence(text: str) -> bool:
    """Say whether a model that has written this much should be stopped."""
    return bool(_SENTENCE_END.search(text))


def whole_sentence(text: str, max_words: int) -> str | None:
    """Return `text` with a full stop if it is one whole sentence about a video, else None."""
    text = text.strip()
    if text[:1] + text[-1:] in _QUOTES:
        text = text[1:-1].strip()
    plain = text.replace("\u2019", "'")
    if (
        not MIN_WORDS <= word_count(text) <= max_words
        or _BROKEN.search(text)
        or (_ENGLISH.search(plain) and (_ASIDE.search(plain) or _UNFINISHED.search(text)))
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
    if re.search(f"[{_CHINESE_JAPANESE}]$", text):
        text += "\u3002"
    elif not re.search(f"[.!?{_STOPS}{_SOUTH_EAST_ASIAN}][\"')]?$", text):  # Thai has no stop
        text += "."
    return text[:1].upper() + text[1:]


def short_sentences(caption: str, max_words: int) -> list[str]:
    """Return a caption's sentences that fit `max_words`, a long one cut at a clause's end."""
    found = []
    for sentence in _SECOND_SENTENCE.split(caption):
        ends = [len(sentence), *reversed([m.start() for m in _CLAUSE_END.finditer(sentence)])]
        fitting = (sentence[:end] for end in ends if 0 < word_count(sentence[:end]) <= max_words)
        if clause := next(fitting, None):
            found.append(_closed(clause))
    return found


def support(sentence: str, texts: Iterable[str]) -> float:
    """Return the share of the sentence's telling words that occur in `texts`, in some form."""
    own = _roots(sentence)
    known = {root for text in texts for root in _roots(text)}
    return len(own & known) / len(own) if own else 0.0


def _roots(text: str) -> set[str]:
    # Without spaces, a pair that straddles two words would not outlast any rewording.
    found = ([*word] if _UNSPACED.match(word) else [word[:3]] for word in telling_words(text))
    return {root for roots in found for root in roots}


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
