"""What a picture shows: by how much it is nearer to each kind of event than to normal scenes."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]

NEAREST = 4  # normal sentences that count: a street is judged against streets, not offices
POINTS = 100  # margins are in hundredths of a cosine
RIVALS_LEAD = 2  # points; two wordings of one event differ by less


@dataclass(frozen=True)
class Bank:
    """The unit vectors of `Sentences.texts`, and its `sizes`."""

    vectors: Values
    sizes: tuple[int, ...]

    @property
    def kinds(self) -> int:
        """How many kinds of event there are."""
        return len(self.sizes) - 3

    def cosines(self, pictures: Values) -> list[Values]:
        """For each group, (pictures, sentences), in points."""
        lengths = np.maximum(np.linalg.norm(pictures, axis=1, keepdims=True), np.float32(1e-12))
        every = POINTS * (pictures / lengths) @ self.vectors.T
        return np.split(every, np.cumsum(self.sizes)[:-1], axis=1)

    def compare(self, pictures: Values) -> tuple[Values, Values]:
        """Margins, (pictures, kinds), over normal sentences and over those that bar an event."""
        *events, normal, excepted, rivals = self.cosines(pictures)
        # The nearer half, since a kind's sentences may tell of different places.
        kinds = np.stack([_nearest(own, max(own.shape[1] // 2, NEAREST)) for own in events], axis=1)
        barring = np.concatenate([excepted, rivals - RIVALS_LEAD], axis=1)
        passed = barring.max(axis=1, keepdims=True, initial=-np.inf)
        return kinds - _nearest(normal, NEAREST)[:, None], kinds - passed

    def margins(self, pictures: Values) -> Values:
        """Each kind's margins over the normal sentences."""
        return self.compare(pictures)[0]


def bar(kinds: int) -> float:
    """The points that the best of so many kinds reaches by chance, if each errs by one."""
    return math.sqrt(2 * math.log(kinds))


def _nearest(cosines: Values, count: int) -> Values:
    return np.sort(cosines, axis=1)[:, -count:].mean(axis=1)
