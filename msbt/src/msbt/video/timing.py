"""From the times at which frames were recorded to a constant rate that keeps those times."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .settings import SNIPPET

T = TypeVar("T")

MAX_FPS = 480  # above this, a container has stated its clock and not its frame rate
ALIKE = 1.25  # gaps within this factor are counted together
STEADY, JITTERED = 0.08, 0.45  # how far a gap strays, under a good clock and under a bad one
HEADROOM = (1.01, 1.03)  # room for a camera whose clock wanders
BURST_SECONDS = 0.5  # a shorter rush of frames is a network catching up, not a faster rate
_END: tuple[Any, None] = None, None


class Grid:
    """Gives each recorded frame a place, `i / rate` seconds, near its own time."""

    def __init__(self, rate: float, longest_pause: float, start: float) -> None:
        self.rate, self.longest_pause = rate, longest_pause
        self.count = 0  # places filled
        self.lost = 0  # frames that found no place
        self.leaps = 0  # times that the clock was set, forward or back
        self._offset, self._previous = start, -np.inf

    def fill(self, timed: Iterable[tuple[T, float | None]]) -> Iterator[tuple[T, int]]:
        """Each frame that is shown, and how many places it holds.

        A rush of frames often follows a stall, and moves back into the places that the stall
        left free. No frame moves by more than a snippet or BURST_SECONDS.
        """
        reach = min(int(BURST_SECONDS * self.rate), SNIPPET)
        frames: deque[T] = deque()
        stays: deque[int] = deque()
        for (frame, time), (_, following) in pairwise(chain(timed, [_END])):
            repeats, free = self._place(time, following)
            if frames:
                stays[-1] += repeats
                repeats = 0
            if not free:
                held = [i for i, stay in enumerate(stays) if stay > 1 and reach]
                if not held:
                    self.lost += 1
                    continue
                stays[held[-1]] -= 1
            frames.append(frame)
            stays.append(1 + repeats)  # the first frame also fills the wait for it
            if len(frames) > max(reach, 1):
                yield frames.popleft(), stays.popleft()
        yield from zip(frames, stays, strict=True)

    def _place(self, time: float | None, following: float | None) -> tuple[int, bool]:
        """How often to repeat the frame before, and whether this one's place is then free."""
        late = 0.0
        if time is not None:
            late = (time - self._offset) * self.rate - self.count
            back = time < self._previous
            if following is not None and (
                following >= self._previous if back else following < time
            ):
                late = 0.0  # one stray timestamp
            else:
                self._previous = time
                if back or late > self.longest_pause * self.rate:
                    self._offset += late / self.rate
                    self.leaps += 1
                    late = 0.0
        repeats, free = max(int(late + 0.1), 0), late > -0.9
        self.count += repeats + free
        return repeats, free


def choose_rate(times: Sequence[float], stated: Iterable[float], tick: float) -> float | None:
    """The rate of the commonest gap between `times`; None if they are not real times.

    A `stated` rate that agrees is more exact. A faster one is taken only if it saves frames
    that would have no place, as when a recorder speeds up for as long as something moves.
    """
    gaps = np.diff(times)
    if not len(gaps) or gaps[gaps >= 0].sum() * MAX_FPS < np.count_nonzero(gaps >= 0):
        return None
    # Some codecs store a hidden frame an instant after a visible one.
    apart = np.abs(gaps) >= 1 / MAX_FPS
    if not (apart & (gaps > 0)).any():
        return None
    usual = _commonest(gaps[apart & (gaps > 0)], tick)
    common = float(1 / usual.mean())
    error = 3 * usual.std() * common / np.sqrt(len(usual)) + min(tick / usual.sum(), 0.02) + 0.001
    rates = sorted(stated, key=lambda rate: abs(rate / common - 1))
    rate = rates[0] if rates and abs(rates[0] / common - 1) <= error else round(common, 6)

    steady = np.cumsum([0, *np.where(gaps > 0, gaps, 1 / rate)[apart]])
    lost = _lost(steady, rate)
    if lost:
        faster = [*rates, *(rate * room for room in HEADROOM), _burst_rate(steady)]
        for other in sorted(round(other, 6) for other in faster if rate < other <= MAX_FPS):
            if lost and (fewer := _lost(steady, other)) <= lost / 10:
                rate, lost = other, fewer
    return rate


def _commonest(gaps: NDArray[np.float64], tick: float) -> NDArray[np.float64]:
    """The gaps that are the commonest one but for rounding or jitter. The shorter wins a tie."""
    gaps = np.sort(gaps)
    ends = np.searchsorted(gaps, gaps * ALIKE, "right")
    first = int(np.argmax(ends - np.arange(len(gaps))))
    peak = gaps[(first + ends[first] - 1) // 2]
    tick = max(tick, 0.001)  # a finer clock often carries times that were rounded to this
    rounding = 1.1 * tick if tick < 0.4 * peak else 0.0  # a coarser one counts whole frames

    def around(share: float) -> NDArray[np.float64]:
        group, reach = np.array([peak]), max(share * peak, rounding)
        for _ in range(3):  # the peak of a noisy sample is off its centre
            group = gaps[np.abs(gaps - group.mean()) <= reach]
        return group

    steady, jittered = around(STEADY), around(JITTERED)
    return steady if 2 * len(steady) > len(jittered) else jittered


def _burst_rate(times: NDArray[np.float64]) -> float:
    """The highest rate that is kept up for BURST_SECONDS."""
    firsts = np.flatnonzero(times + BURST_SECONDS <= times[-1])
    lasts = np.searchsorted(times, times[firsts] + BURST_SECONDS)
    return float(np.max((lasts - firsts) / (times[lasts] - times[firsts]), initial=0))


def _lost(times: NDArray[np.float64], rate: float) -> int:
    return len(times) - sum(1 for _ in Grid(rate, np.inf, 0.0).fill(enumerate(times.tolist())))
