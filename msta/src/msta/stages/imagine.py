"""`imagine`: sentences of both classes from a domain alone."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count, cycle, islice, pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np

from .._common.errors import InputError
from .._common.progress import note, progress
from .._common.records import Record
from .._common.settings import resolve
from ..domains import CALM, Domain, load_domain
from ..llm.opening import open_model
from ..llm.protocol import LLM, Writing
from ..prompts import Prompt, built_in_prompt, load_prompt
from ..sentences import Copies, telling_words, tokens_for, whole_sentence, words
from ..settings import IMAGINE_PRESETS, ImagineSettings
from ..sources import source
from .generate import OutOfSentences, generated_record
from .question import Question, as_asked

PER_EVENT, LEAST_COUNT = 12, 48  # by default, over both classes
TASK_SENTENCES = 256
PATIENCE = 48  # give up on a class or an event after this many rejected sentences in a row
# Of English, Spanish, Portuguese, Italian, French, German, Dutch and Swedish.
_ARTICLE = re.compile(
    r"an?|the|un[aeo]?|uma?|[ei]l|l[aeo]s?|de[mnrs]?|die|das|eine?[mnr]?|e?en|het|ett"
)

_Kind = str | None  # an event, or None for normal
_Draft = tuple[_Kind, str]


def imagine(
    domain: str | Path,
    model: str | Path,
    *,
    prompt: str | Path | None = None,
    cache: str | Path | None = None,
    **settings: Any,
) -> list[Record]:
    """Return abnormal sentences, with the score 1 and their `event`, then normal ones with 0.

    `domain` is a TOML file or a built-in's name. `settings` are the fields of `ImagineSettings`.
    """
    options = resolve(ImagineSettings, IMAGINE_PRESETS, "default", settings)
    world, template = load_domain(domain), load_prompt("imagine", "default", prompt)
    total = options.count or max(PER_EVENT * len(world.events), LEAST_COUNT)
    if total < (least := 2 * len(world.events)):
        raise InputError(f"Each event needs a sentence, and a normal one: make --count {least}.")
    wanted = Counter[_Kind](islice(cycle(world.events), total - total // 2))
    wanted[None] = total // 2
    with open_model(model, options, cache) as llm:
        check = built_in_prompt("label.txt") if options.verify else None
        made_by = source("imagine", llm, options, template, world, [check and check.describe()])
        kept = _Imaginer(llm, template, check, world, options).sentences(wanted)
    return [
        cast(Record, generated_record(text, made_by) | {"event": event})
        if event
        else generated_record(text, made_by, score=0.0)
        for event, texts in kept.items()
        for text in texts
    ]


class EventWords:
    """The words of a domain's events, which a normal sentence may not have.

    No verb may be shared. Nothing here can tell a verb, so all words count, but for those that
    the domain itself calls normal, and those that follow an article both times: "a car".
    """

    def __init__(self, domain: Domain) -> None:
        self._all: set[str] = set()
        self._verbs: set[str] = set()
        for event in domain.events:
            roots, nouns = _roots(event)
            self._all |= roots
            self._verbs |= roots - nouns or roots  # in "a fall", the noun is the deed
        self._all -= _roots(domain.scene)[0] - self._verbs
        for phrase in set(domain.normal) - set(CALM):
            self._all -= _roots(phrase)[0]
        self._verbs &= self._all

    def __contains__(self, text: str) -> bool:
        roots, nouns = _roots(text)
        return bool(roots & self._verbs or (roots - nouns) & self._all)


def _roots(text: str) -> tuple[set[str], set[str]]:
    """Return the roots of the telling words, and of those among them that follow an article."""
    pairs = [pair for pair in pairwise(words(text)) if _ARTICLE.fullmatch(pair[0])]
    telling = set(telling_words(text)) - {article for article, _ in pairs}
    after = {word for _, word in pairs}
    return set(map(_root, telling)), set(map(_root, telling & after))


def _root(word: str) -> str:
    """Give "falls" and "falling", or "lies" and "lying", the same few letters."""
    bare = re.sub(r"(?<=..)(?:ing|e?d|e?s|e)$", "", word)
    return re.sub(r"(.)\1", r"\1", bare).replace("y", "i")[:5]


class _Imaginer:
    """Writes in rounds, each for the kinds that still lack sentences."""

    def __init__(
        self,
        llm: LLM,
        prompt: Prompt,
        check: Prompt | None,
        domain: Domain,
        options: ImagineSettings,
    ) -> None:
        self._llm, self._domain, self._options = llm, domain, options
        self._question = check and Question(llm, check, domain, [], options.context)
        self._border: float | None = None
        self._event_words = EventWords(domain)
        self._calm_topics = cycle(domain.normal)
        self._copies = Copies(told.text for told in domain.examples)
        self._fates: Counter[str] = Counter()
        phrases = [domain.scene, *domain.events]
        self._max_tokens = tokens_for(options.max_words, phrases, llm.length)
        self._prompts = [
            prompt.render("topic", domain=domain, abnormal=abnormal, max_words=options.max_words)
            for abnormal in (False, True)
        ]
        longest = max([*domain.events, *domain.normal], key=llm.length)
        needed = max(llm.size(own, longest) for own in self._prompts) + self._max_tokens
        if needed > (limit := llm.limit(options.context)):
            raise InputError(
                f"{prompt.name} needs a context of {needed:,} tokens, and the limit is {limit:,}. "
                "Raise --context, shorten the prompt or the domain, or use another model."
            )

    def sentences(self, wanted: Counter[_Kind]) -> dict[_Kind, list[str]]:
        """Return so many sentences of each kind, or explain why the model cannot give them."""
        kept: dict[_Kind, list[str]] = {kind: [] for kind in wanted}
        fruitless: Counter[_Kind] = Counter()
        lacking = wanted
        with progress("imagine", wanted.total()) as advance:
            for number in count():
                kinds = [k for k, n in lacking.items() for _ in range(math.ceil(1.25 * n) + 2)]
                fruitless.update(kinds)
                for kind, text in self._checked(list(self._drafts(kinds, number))):
                    fruitless[kind] = 0
                    if len(kept[kind]) < wanted[kind]:
                        kept[kind].append(text)
                        advance(1)
                if not (lacking := wanted - Counter({k: len(own) for k, own in kept.items()})):
                    break
                for kind in (kind for kind in lacking if fruitless[kind] >= PATIENCE):
                    raise OutOfSentences(
                        f"{self._llm.name} ran out of sentences for {kind or 'normal scenes'!r} at "
                        f"{len(kept[kind]):,} of {wanted[kind]:,}; {self._rejected()}. Give the "
                        "domain examples and `normal` phrases, or use a larger model, a higher "
                        "--temperature or a smaller --count."
                    )
        note(f"imagine: kept {wanted.total():,} sentences; {self._rejected()}.")
        return kept

    def _rejected(self) -> str:
        counts = ", ".join(f"{n:,} {fate}" for fate, n in self._fates.most_common())
        return f"rejected {counts or 'none'}"

    def _drafts(self, kinds: list[_Kind], number: int) -> Iterator[_Draft]:
        options, tasks, order = self._options, list[Writing](), list[_Kind]()
        for abnormal, prompt in enumerate(self._prompts):
            own = [kind for kind in kinds if bool(kind) == abnormal]
            topics = tuple(kind or next(self._calm_topics) for kind in own)
            order += own
            for start in range(0, len(topics), TASK_SENTENCES):
                texts, seed = topics[start:][:TASK_SENTENCES], (options.seed, number, len(tasks))
                tasks.append(Writing(prompt, texts, self._max_tokens, options.temperature, seed))
        answers = (answer for task in self._llm.write(tasks) for answer in task)
        for kind, (written, ended) in zip(order, answers, strict=True):
            if not (text := ended and whole_sentence(written, options.max_words)):
                self._fates["not one whole sentence"] += 1
            elif kind is None and text in self._event_words:
                self._fates["normal with an event's word"] += 1
            elif not self._copies.admit(text):
                self._fates["near-copies"] += 1
            else:
                yield kind, text

    def _checked(self, drafts: list[_Draft]) -> Iterable[_Draft]:
        """Drop those that stage II's question finds more like the other class."""
        if not self._question:
            return drafts
        odds = self._question.odds([[as_asked(text) for _, text in drafts]])
        abnormal = np.array([bool(kind) for kind, _ in drafts], bool)
        if self._border is None:
            if abnormal.all() or not abnormal.any():
                return []  # a border needs both sides
            # Nothing calibrates the odds, so the first round's two classes set the border.
            self._border = float(np.median(odds[abnormal]) + np.median(odds[~abnormal])) / 2
        right = np.where(abnormal, odds >= self._border, odds <= self._border)
        self._fates.update("of the other class" for passed in right if not passed)
        return [draft for draft, passed in zip(drafts, right, strict=True) if passed]
