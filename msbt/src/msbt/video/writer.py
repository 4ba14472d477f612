"""Writing an MP4 that every browser plays."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from .decode import Picture
from .sound import Samples

SOUND_RATE = 32_000


class Writer:
    """H.264, with AAC if `sound` is set. Width and height must be even. Close it when done."""

    def __init__(
        self, path: Path, fps: float, size: tuple[int, int], *, sound: bool = False
    ) -> None:
        self.container = av.open(str(path.resolve()), "w", "mp4", options={"movflags": "faststart"})
        options = {"preset": "veryfast", "crf": "23", "g": str(max(round(2 * fps), 1))}
        rate = Fraction(fps).limit_denominator(1001)
        self.video: Any = self.container.add_stream("libx264", rate, options)
        self.video.width, self.video.height = size
        self.audio: Any = None
        if sound:
            self.audio = self.container.add_stream("aac", SOUND_RATE, layout="mono")
        self.samples = 0

    def add(self, picture: Picture, samples: Samples | None = None) -> None:
        """Append one RGB picture and the sound that goes with it."""
        self.container.mux(self.video.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        if samples is not None and len(samples):
            frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
            frame.sample_rate, frame.pts = SOUND_RATE, self.samples
            self.samples += len(samples)
            self.container.mux(self.audio.encode(frame))

    def close(self) -> None:
        """Finish the file."""
        with self.container:
            for stream in filter(None, (self.video, self.audio)):
                self.container.mux(stream.encode())
