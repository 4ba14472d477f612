"""Running a model over many videos: decode ahead, show progress, outlive a damaged file."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path
from typing import TypeVar

from .._common.progress import note, progress
from .decode import Footage, VideoError, stated_frames

T = TypeVar("T")


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` items; the last may be shorter."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def process(
    title: str,
    videos: dict[str, Footage],
    prepare: Callable[[str], Iterable[T]],
    consume: Callable[[str, Iterator[T]], None],
) -> dict[Path, str]:
    """Hand `consume` each video's batches, which `prepare` makes one ahead in another thread.

    `prepare` gives at least one batch or raises VideoError, which reaches `consume` through
    the iterator. Returns why each video that failed did so.
    """
    lengths = {name: stated_frames(footage) for name, footage in videos.items()}
    failed = {}

    def prepared() -> Iterator[tuple[str, int, T | VideoError]]:
        for name, footage in videos.items():
            try:
                for batch in prepare(name):
                    yield name, footage.count, batch
            except VideoError as error:
                yield name, 0, error

    def unwrapped(items: Iterable[tuple[str, int, T | VideoError]]) -> Iterator[T]:
        for name, frames, batch in items:
            if isinstance(batch, VideoError):
                raise batch
            yield batch
            reach(name, frames)

    def reach(name: str, frames: int) -> None:
        steps = max(min(frames, lengths[name]) - counted[name], 0)
        counted[name] += steps
        advance(steps)

    counted = dict.fromkeys(videos, 0)
    with (
        progress(f"{title} frames", sum(lengths.values())) as advance,
        closing(_one_ahead(prepared())) as stream,
    ):
        for name, items in groupby(stream, key=lambda item: item[0]):
            try:
                consume(name, unwrapped(items))
            except VideoError as error:
                failed[videos[name].path] = str(error)
                note(f"{videos[name].path} is left out. {error}")
            else:
                for remark in videos[name].remarks:
                    note(f"{videos[name].path}: {remark}")
            reach(name, lengths[name])
    return failed


def _one_ahead(items: Iterator[T]) -> Generator[T]:
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(lambda: next(items, None))
        while (item := coming.result()) is not None:
            coming = pool.submit(lambda: next(items, None))
            yield item
