"""A domain: the scene that the cameras watch, and what counts as abnormal there."""

import dataclasses
import hashlib
import json
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ._common.errors import InputError, suggest
from ._common.text_files import read_text, shown
from .texts import one_line

DEFAULT = "crime"
MAX_PHRASE = 1000  # characters
# What is ordinary anywhere, for a domain that does not say. Model-written.
CALM = (
    "a person walking",
    "a person sitting",
    "people standing and talking",
    "a person busy with an everyday task",
    "a quiet place with nobody in it",
)

_FOLDER = files(__package__) / "_prompts" / "domains"


@dataclass(frozen=True)
class Told:
    """An example sentence. A summary also has the captions that it sums up."""

    text: str
    event: str | None = None
    captions: tuple[str, ...] = ()

    @property
    def abnormal(self) -> bool:
        """Whether it tells of an event."""
        return self.event is not None


@dataclass(frozen=True)
class Domain:
    """A checked domain file."""

    name: str
    scene: str
    events: tuple[str, ...]
    normal: tuple[str, ...] = CALM
    examples: tuple[Told, ...] = ()
    summaries: tuple[Told, ...] = ()
    prior: float = 1 / 3  # the share of an abnormal video's captions that tell of its event
    built_in: bool = False

    def examples_of(self, abnormal: bool) -> list[Told]:
        """Return the examples of one class, or its phrases if it has none."""
        if own := [example for example in self.examples if example.abnormal == abnormal]:
            return own
        phrases = self.events if abnormal else self.normal
        return [Told(p[0].upper() + p[1:], p if abnormal else None) for p in phrases[:6]]

    def summaries_of(self, abnormal: bool) -> list[Told]:
        """Return one class's summaries. If it has none, examples show which caption to keep."""
        if own := [summary for summary in self.summaries if summary.abnormal == abnormal]:
            return own
        calm = [example.text for example in self.examples_of(False)]
        first, *_, last = self.examples_of(abnormal) * 2
        return [
            dataclasses.replace(first, captions=(calm[len(calm) // 2], first.text)),
            dataclasses.replace(last, captions=(last.text, calm[0])),
        ]

    @property
    def any_event(self) -> str:
        """The events, as in "a, b or c"."""
        return " or ".join(filter(None, [", ".join(self.events[:-1]), self.events[-1]]))

    @property
    def shown(self) -> list[Told]:
        """The examples, with phrases standing in for a class that has none."""
        bad, calm = self.examples_of(True), self.examples_of(False)
        if len(bad) + len(calm) == len(self.examples):
            return list(self.examples)
        # In pairs, either way round: a small model would carry on a simpler pattern of answers.
        pairs = (pair[:: -1 if i % 2 else 1] for i, pair in enumerate(zip_longest(bad, calm)))
        return [told for pair in pairs for told in pair if told][::-1]

    def table(self) -> dict[str, Any]:
        """Return the file's contents."""
        table = json.loads(json.dumps(dataclasses.asdict(self)))
        for key in ("examples", "summaries"):
            table[key] = [{k: v for k, v in told.items() if v} for told in table[key]]
        return {key: table[key] for key in _KEYS if table[key]}

    def describe(self) -> dict[str, Any]:
        """Return what a record's `source` says of the domain: enough to get it back."""
        if self.built_in:
            return {"name": self.name, "sha256": _digest(json.dumps(self.table()))}
        return {"name": self.name, **self.table()}


_KEYS = ("scene", "events", "normal", "examples", "summaries", "prior")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def built_in_domains() -> list[str]:
    """Name the domains that ship with msta."""
    return sorted(file.name.removesuffix(".toml") for file in _FOLDER.iterdir())


def load_domain(domain: str | Path) -> Domain:
    """Load a TOML file, or else the built-in domain of that name."""
    path = Path(domain).expanduser()
    if not path.is_file():
        return _built_in(str(domain))
    try:
        table = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f'{domain} is not TOML: {error}. Write scene = "a phrase", and on the next line '
            'events = ["a phrase", "another"].'
        ) from None
    try:
        return _domain(path.stem, table)
    except InputError as error:
        raise InputError(f"{domain}: {error}") from None


def described_domain(description: Any) -> Domain:
    """Undo `Domain.describe`."""
    if not isinstance(description, dict) or not isinstance(name := description.get("name"), str):
        raise InputError(f"A record's `source` has the domain {shown(description)}. Give --domain.")
    if "sha256" in description:
        return _built_in(name)
    return _domain(name, {key: value for key, value in description.items() if key != "name"})


def _built_in(name: str) -> Domain:
    if name not in (names := built_in_domains()):
        raise InputError(f"The domain {name!r} is not a file or a built-in. {suggest(name, names)}")
    table = tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    return dataclasses.replace(_domain(name, table), built_in=True)


def _domain(name: str, given: Mapping[str, Any]) -> Domain:
    table = _keyed(given, _KEYS, needed=("scene", "events"))
    prior = table.get("prior", Domain.prior)
    if not isinstance(prior, float) or not 0 < prior < 1:
        raise InputError(f"prior is {shown(prior)}. Write a share above 0 and under 1, as in 0.3.")
    events = _phrases(table["events"], "events")
    calm = [phrase for phrase in CALM if not any(phrase in event.lower() for event in events)]
    normal = _phrases(table.get("normal") or calm, "normal")
    if both := {e.lower() for e in events} & {phrase.lower() for phrase in normal}:
        raise InputError(f"{shown(min(both))} is both an event and normal. Keep it in one list.")
    examples = tuple(_told(table, "examples", ("text",), events))
    summaries = tuple(_told(table, "summaries", ("text", "captions"), events))
    return Domain(
        name, _phrase(table["scene"], "scene"), events, normal, examples, summaries, prior
    )


def _keyed(
    given: Mapping[str, Any], valid: tuple[str, ...], needed: tuple[str, ...], where: str = ""
) -> dict[str, Any]:
    table = {key.lower(): value for key, value in given.items()}
    if len(table) < len(given):
        raise InputError(f"One of {', '.join(given)} is given twice{where}, spelt in two ways.")
    for key in sorted(table.keys() - valid):
        raise InputError(f"There is no key {key!r}{where}. {suggest(key, valid)}")
    for key in needed:
        if key not in table:
            raise InputError(f"The key {key} is missing{where}. Give {' and '.join(needed)}.")
    return table


def _phrase(value: Any, key: str) -> str:
    if not isinstance(value, str) or not 0 < len(phrase := one_line(value)) <= MAX_PHRASE:
        raise InputError(
            f"{key} has {shown(value)}. Write 1 to {MAX_PHRASE:,} characters, in quotes."
        )
    return phrase


def _phrases(value: Any, key: str) -> tuple[str, ...]:
    if not isinstance(value, list) or not value:
        raise InputError(f'{key} is {shown(value)}. Write a list, as in ["a phrase", "another"].')
    return tuple(dict.fromkeys(_phrase(item, key) for item in value))


def _told(
    table: Mapping[str, Any], key: str, needed: tuple[str, ...], events: tuple[str, ...]
) -> Iterator[Told]:
    items = table.get(key, [])
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(
            f'{key} is {shown(items)}. Write a list of tables, as in [{{text = "A sentence", '
            f'event = "{events[0]}"}}], with no event for a normal one.'
        )
    for number, item in enumerate(items, 1):
        where = f" in number {number} of {key}"
        own = _keyed(item, (*needed, "event"), needed, where)
        event = _phrase(own["event"], "event") if "event" in own else None
        if event and event not in events:
            raise InputError(f"{shown(event)}{where} is not in events. {suggest(event, events)}")
        captions = _phrases(own["captions"], "captions") if "captions" in own else ()
        text = _phrase(own["text"], "text")
        # An example is shown as a caption is, with no full stop.
        yield Told(text if captions else text.rstrip(". \u3002") or text, event, captions)
