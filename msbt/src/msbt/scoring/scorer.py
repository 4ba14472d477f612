"""What a scorer takes and gives. Nothing here knows of files, or of how scores are made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .._common.errors import InputError
from .events import Event

Curve = NDArray[np.float32]  # one value for each snippet
Box = tuple[float, float, float, float]  # left, top, width and height, as shares of the picture


@dataclass(frozen=True)
class Snippets:
    """One video, as arrays that are aligned in time.

    Args:
        features: By modality, (snippets, width) or (snippets, crops, width). Anything with a
            `shape` that is sliced as an array is will do, such as a memory map.
        seconds: How long a snippet lasts, if that is known.
        texts: The captions. With no `cover` there is one for each snippet, or "" for none.
        cover: (snippets, texts): each caption's share of a snippet. They add up to 1, or to 0.
        name: For results and messages.
    """

    features: Mapping[str, Any] = field(default_factory=dict)
    seconds: float | None = None
    texts: Sequence[str] | None = None
    cover: csr_array | None = None
    name: str = "the video"

    def __post_init__(self) -> None:
        if isinstance(self.texts, str):
            raise InputError(f"The texts of {self.name} are one string. Give a list of them.")
        shapes: dict[str, Any] = {
            name: getattr(x, "shape", ()) for name, x in self.features.items()
        }
        if wrong := [name for name, shape in shapes.items() if len(shape) not in (2, 3)]:
            raise InputError(
                f"The {wrong[0]} features of {self.name} are not an array shaped (snippets, width) "
                "or (snippets, crops, width)."
            )
        counts = {name: shape[0] for name, shape in shapes.items()}
        if self.cover is not None or self.texts is not None:
            counts["captions"] = self.shares.shape[0]
        if len(set(counts.values())) != 1 or not min(counts.values()):
            raise InputError(
                f"The parts of {self.name} must have one length, of at least a snippet: {counts}."
            )
        if self.seconds is not None and not 0 < self.seconds < np.inf:
            raise InputError(f"A snippet of {self.name} cannot last {self.seconds} seconds.")

    def __len__(self) -> int:
        return (
            next(iter(self.features.values())).shape[0] if self.features else self.shares.shape[0]
        )

    @cached_property
    def shares(self) -> csr_array:
        """`cover`, given or not."""
        if self.cover is not None:
            return self.cover
        if self.texts is None:
            return csr_array((len(self), 0), dtype=np.float32)
        spoken = np.flatnonzero([bool(text) for text in self.texts])
        ones = np.ones(len(spoken), np.float32)
        return csr_array((ones, (spoken, spoken)), shape=(len(self.texts),) * 2)

    def crops(self, modality: str) -> int:
        """How many crops a modality has."""
        shape = self.features[modality].shape
        return shape[1] if len(shape) == 3 else 1

    def read(self, modality: str, rows: slice, crop: int) -> NDArray[np.float32]:
        """Some snippets of one crop. A modality with fewer crops repeats those that it has."""
        x = self.features[modality]
        part = x[rows, crop % x.shape[1]] if len(x.shape) == 3 else x[rows]
        return np.require(np.asarray(part), np.float32, ["C", "W"])


@dataclass(frozen=True)
class Scores:
    """A video's scores. An event is where `blend`, the final score, is above `threshold`."""

    video: str
    blend: Curve
    threshold: float
    streams: dict[str, Curve] = field(default_factory=dict)  # what the blend is made of, by name

    @property
    def fused(self) -> Curve:
        """The detector's score `s`."""
        return self.streams.get("fused", self.blend)

    @property
    def text(self) -> Curve | None:
        """The captions' score `p`: 0 where there is none, and None if none were given."""
        return self.streams.get("text")


@dataclass(frozen=True)
class Word:
    """One word of an event's caption."""

    text: str
    fall: float  # of the score at the peak when this word is masked; 0 if it was not tried
    share: float  # of the falls of all the words; a rise counts as 0


@dataclass(frozen=True)
class Explanation:
    """Why an event scored high."""

    caption: str | None
    words: list[Word]
    modalities: dict[str, float]  # each one's share of the score at the peak
    kind: str | None = None  # of event
    box: Box | None = None  # where, at the peak


class Scorer(Protocol):
    """Anything that scores snippets. Events, metrics and thresholds need nothing else."""

    @property
    def modalities(self) -> tuple[str, ...]:
        """What the scores rest on."""
        ...

    @property
    def basis(self) -> str:
        """A sentence that says what the threshold promises."""
        ...

    def lookahead(self, seconds: float | None) -> int | None:
        """How many later snippets, each this long, bear on a score. None is all of them."""
        ...

    def score(self, snippets: Snippets) -> Scores:
        """Score every snippet. The scores are finite."""
        ...

    def explain(
        self, snippets: Snippets, scores: Scores, events: Sequence[Event]
    ) -> list[Explanation]:
        """Explain each of the events that were found in these scores."""
        ...
