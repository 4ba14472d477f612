"""Progress and remarks, on standard error so that standard output holds data alone."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

LOG_EVERY_SECONDS = 30.0


def note(message: str) -> None:
    """Tell the user one line."""
    print(message, file=sys.stderr, flush=True)


class Once:
    """Tells the user the first line on each topic, and keeps the rest quiet."""

    def __init__(self) -> None:
        self._told: set[str] = set()

    def note(self, topic: str, message: str) -> None:
        """Tell `message`, unless its `topic` has come up before."""
        if topic not in self._told:
            self._told.add(topic)
            note(message)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield `advance(steps)`. A terminal gets a bar, and a log a line twice a minute."""
    if not sys.stderr.isatty():
        yield _log_lines(title, total)
        return

    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
        speed_estimate_period=300,
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda steps: bar.advance(task, steps)


def _log_lines(title: str, total: int) -> Callable[[int], None]:
    done = done_when_logged = 0
    logged = time.monotonic()

    def advance(steps: int) -> None:
        nonlocal done, done_when_logged, logged
        done += steps
        now = time.monotonic()
        if now - logged >= LOG_EVERY_SECONDS and done > done_when_logged:
            # The latest rate, not the mean: a resumed run races through what is cached.
            left = max(total - done, 0) * (now - logged) / (done - done_when_logged)
            note(f"{title}: {done:,} of {total:,}, about {timedelta(seconds=round(left))} left")
            done_when_logged, logged = done, now

    return advance
