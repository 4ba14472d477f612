"""A video's sound, read as a stream beside its pictures."""

from collections.abc import Generator
from itertools import chain

import av
import numpy as np
from numpy.typing import NDArray

from .decode import Footage, Snippet
from .frames import READ_ERRORS, unreadable
from .tracks import open_container

Samples = NDArray[np.float32]

DRIFT_SECONDS = 0.05  # timestamps jitter; a larger step is a real gap


class Sound:
    """Mono samples on the video's clock, silent wherever the file has no sound.

    It reads the file apart from the pictures, so memory does not depend on how the two tracks
    are interleaved. The footage must have given its first frame.
    """

    def __init__(self, footage: Footage, rate: int) -> None:
        self.footage, self.rate = footage, rate
        self._source = self._chunks()
        self._held: list[tuple[int, Samples]] = []

    def read(self, first: int, count: int) -> Samples:
        """`count` samples from position `first`, which must not go back between calls."""
        self._held = [(at, chunk) for at, chunk in self._held if at + len(chunk) > first]
        while not self._held or self._held[-1][0] < first + count:
            if (following := next(self._source, None)) is None:
                break
            if following[0] + len(following[1]) > first:
                self._held.append(following)
        samples = np.zeros(count, np.float32)
        for at, chunk in self._held:
            start, end = max(at, first), min(at + len(chunk), first + count)
            if start < end:
                samples[start - first : end - first] = chunk[start - at : end - at]
        return np.nan_to_num(samples, posinf=0, neginf=0)

    def _chunks(self) -> Generator[tuple[int, Samples]]:
        position, origin = 0, self.footage.origin
        try:
            for seconds, samples in self._resampled():
                late = 0.0 if seconds is None else seconds - origin - position / self.rate
                if position and not -1 < late < self.footage.longest_pause:  # a reset clock
                    origin += late
                elif not position or late > DRIFT_SECONDS:
                    position += round(late * self.rate)
                yield position, samples
                position += len(samples)
        except READ_ERRORS as error:
            raise unreadable(error) from None

    def _resampled(self) -> Generator[tuple[float | None, Samples]]:
        if self.footage.path.is_dir():
            return
        with open_container(self.footage.path) as container:
            if not container.streams.audio:
                return
            resampler, form = av.AudioResampler(), None
            for frame in chain(self._decoded(container), [None]):
                now = frame and (frame.format.name, frame.layout.name, frame.sample_rate)
                done = resampler.resample(None) if form and now != form else []
                if frame:
                    if now != form:  # a recording may change its sound format midway
                        resampler, form = av.AudioResampler("fltp", rate=self.rate), now
                    done += resampler.resample(frame)
                for part in done:
                    yield part.time, part.to_ndarray().mean(axis=0, dtype=np.float32)

    def _decoded(self, container: av.container.InputContainer) -> Generator[av.AudioFrame]:
        remarks, told = self.footage.remarks, False
        if len(container.streams.audio) > 1:
            remarks.append("Only the first of its sound tracks is heard.")
        for packet in container.demux(container.streams.audio[0]):
            try:
                yield from packet.decode()
            except (av.FFmpegError, ValueError):
                if not told:
                    remarks.append("Sound that does not decode counts as silence.")
                told = True


class Listener:
    """Gives each snippet the sound around its middle, one video after another."""

    def __init__(self, rate: int, count: int) -> None:
        self.rate, self.count = rate, count
        self._sound: Sound | None = None

    def around(self, snippet: Snippet) -> Samples:
        """`count` samples. A video's snippets must come in order."""
        if self._sound is None or self._sound.footage is not snippet.footage:
            self._sound = Sound(snippet.footage, self.rate)
        first = max(round(snippet.middle * self.rate) - self.count // 2, 0)
        return self._sound.read(first, self.count)
