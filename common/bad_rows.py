"""A file's bad rows, gathered so that one message names them all and one pass mends them."""

from collections.abc import Iterator
from contextlib import contextmanager

from .errors import InputError, some

IN_FULL = 20  # faults that are explained; the rest are only placed
PLACED = 1_000


class BadRows:
    """`with bad:` round the work on one row keeps its `InputError`, and goes on to the next."""

    def __init__(self) -> None:
        self.faults: list[str] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, InputError):
            self.add(str(error))
        return isinstance(error, InputError)

    def add(self, fault: str) -> None:
        """Keep a fault, worded `PLACE: what is wrong`."""
        self.faults.append(fault)

    def __str__(self) -> str:
        lines = self.faults[:IN_FULL]
        if rest := self.faults[IN_FULL:]:
            places, last_file = [], None
            for fault in rest:
                where = fault.partition(": ")[0]
                file, _, within = where.partition(", ")
                places.append(within if within and file == last_file else where)
                last_file = file
            lines.append(f"{len(rest):,} more are bad: {some(places, PLACED)}.")
        return "\n".join(lines)


@contextmanager
def bad_rows() -> Iterator[BadRows]:
    """Raise at the end one error with every fault kept, and with any that stopped the reading."""
    bad = BadRows()
    try:
        yield bad
    except InputError as error:
        if not bad.faults:
            raise
        raise InputError(f"{bad}\n{error}") from None
    if bad.faults:
        raise InputError(str(bad))
