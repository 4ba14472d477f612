"""Which sentences pictures are compared with: the built-in ones, a user's, or a dataset's."""

import tomllib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files

from .._common.errors import InputError, some
from .._common.progress import note
from .._common.records import MAX_TEXT, Record

Texts = str | Iterable[str]

LEAD = "cctv footage of "  # without it, a grainy picture is nearer to any crime than to calm
UNNAMED = "event"  # the kind of a dataset's sentences that name none
ABNORMAL, NORMAL = 0.7, 0.3  # a dataset's scores; between them, the labeller was in doubt
# A sentence costs a third of a picture, and a mean gains little from more.
MOST_OF_A_KIND, MOST_OF_A_CLASS, MOST_KINDS = 32, 96, 200


@dataclass(frozen=True)
class Sentences:
    """Sentences for each kind of event, for calm scenes, and for what is to pass as normal.

    `rivals` tell of events that are not looked for, so that an explosion is not taken for a fall.
    """

    events: dict[str, list[str]]
    normal: list[str]
    excepted: list[str]
    rivals: list[str] = field(default_factory=list)

    @classmethod
    def chosen(
        cls, events: Texts = (), normal: Texts = (), records: Sequence[Record] | None = None
    ) -> "Sentences":
        """Each of `events` is a kind of its own. With none and no `records`, the built-in ones."""
        built_in = tomllib.loads((files(__package__) / "sentences.toml").read_text("utf-8"))
        kinds, calm = _of_dataset(records) if records is not None else ({}, [])
        kinds |= {text: [text] for text in clean(events, "--for")}
        excepted = clean(normal, "--except")
        wanted = {text.casefold() for own in kinds.values() for text in own}
        if both := [text for text in excepted if text.casefold() in wanted]:
            raise InputError(f"{some(map(repr, both))} is both an event and normal. Choose one.")
        if max(len(kinds), len(excepted)) > MOST_KINDS:
            raise InputError(f"At most {MOST_KINDS} kinds of event, and of exception, are taken.")
        calm = [text for text in built_in["normal"] + calm if text.casefold() not in wanted]
        rivals = [text for own in built_in["events"].values() for text in own]
        rivals *= bool(kinds) and records is None  # a dataset words its events in other ways
        return cls(kinds or built_in["events"], calm, excepted, rivals)

    @property
    def groups(self) -> list[list[str]]:
        """Each kind's sentences, then the normal ones, the excepted ones and the rivals."""
        return [*self.events.values(), self.normal, self.excepted, self.rivals]

    @property
    def sizes(self) -> tuple[int, ...]:
        """How many sentences each group has."""
        return tuple(map(len, self.groups))

    @property
    def texts(self) -> list[str]:
        """All of them in that order, as the encoder reads them."""
        return [LEAD + text for group in self.groups for text in group]


def clean(texts: Texts, title: str) -> list[str]:
    """Each text once, on one line. `title` names them in an error."""
    cleaned = [" ".join(text.split()) for text in ([texts] if isinstance(texts, str) else texts)]
    if not all(any(map(str.isalnum, text)) for text in cleaned):
        raise InputError(f'{title} has no words. Give a phrase, such as "a person falling down".')
    if any("\ud800" <= letter <= "\udfff" for text in cleaned for letter in text):
        raise InputError(f"{title} is not in this terminal's encoding. Type it as UTF-8.")
    if any(len(text) > MAX_TEXT for text in cleaned):
        raise InputError(f"{title} has over {MAX_TEXT:,} characters. Give a short phrase.")
    return list(dict.fromkeys(cleaned))


def _of_dataset(records: Sequence[Record]) -> tuple[dict[str, list[str]], list[str]]:
    if not (abnormal := _sure(records, abnormal=True)):
        raise InputError(
            f"The dataset has no training sentence that scores {ABNORMAL} or more. Make one with "
            "`msta imagine`, or pipe this one through `msta label`."
        )
    kinds: dict[str, list[str]] = defaultdict(list)
    for record in abnormal:
        kinds[" ".join(str(record.get("event") or UNNAMED).split())].append(record["text"])
    most = min(max(MOST_OF_A_CLASS // len(kinds), 4), MOST_OF_A_KIND)
    kinds = {kind: _spread(texts, most) for kind, texts in kinds.items()}
    calm = _spread([record["text"] for record in _sure(records, abnormal=False)], MOST_OF_A_KIND)
    note(
        f"Of the dataset's {len(records):,} texts, using {sum(map(len, kinds.values())):,} for "
        f"{some(kinds)}, and {len(calm):,} normal ones."
    )
    return kinds, calm


def _sure(records: Sequence[Record], *, abnormal: bool) -> list[Record]:
    """One class's generated sentences, or else its captions. None is a test video's."""
    own = [
        record
        for record in records
        if record["split"] == "train"
        and record["score"] is not None
        and (record["score"] >= ABNORMAL if abnormal else record["score"] <= NORMAL)
        and record["video_label"] in (None, abnormal)
    ]
    return [r for r in own if r["kind"] == "generated"] or [
        r for r in own if r["kind"] == "caption"
    ]


def _spread(texts: Sequence[str], most: int) -> list[str]:
    distinct = list(dict.fromkeys(" ".join(text.split()) for text in texts))
    count = min(most, len(distinct))
    return [distinct[i * len(distinct) // count] for i in range(count)]
