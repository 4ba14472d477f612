"""Small videos, made on the spot."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest


def _write_video(
    path,
    pictures,
    *,
    fps=25,
    codec="libx264",
    times=None,
    rotation=0,
    sound=None,
    sound_at=0.0,
    options=None,
):
    """`times` are each picture's seconds, and `sound` is mono samples at 16 kHz."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        video = container.add_stream(codec, fps, quiet | (options or {}))
        video.height, video.width = pictures[0].shape[:2]
        video.bit_rate = 0 if codec.startswith("libx") else 2_000_000
        if (video.width | video.height) % 2:
            video.pix_fmt = "yuv444p"
        if codec == "mjpeg":
            video.pix_fmt = "yuvj420p"
        if times is not None:
            video.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            video.set_display_rotation(rotation)
        audio = None if sound is None else container.add_stream("aac", 16000, layout="mono")
        for i, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            if times is not None:
                frame.pts, frame.time_base = round(times[i] * 1000), Fraction(1, 1000)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if audio:
            frame = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), "fltp", "mono")
            frame.sample_rate, frame.pts = 16000, round(sound_at * 16000)
            container.mux(audio.encode(frame) + audio.encode())
    return path


def _moving(count, *, step=2, seed=0, width=96, height=64):
    """A textured square that moves right by `step` pixels a frame over a textured ground."""
    chance = np.random.default_rng(seed)
    ground, square = (
        cv2.resize(chance.integers(0, 256, (h // 4, w // 4, 3), np.uint8), (w, h))
        for w, h in ((width, height), (24, 24))
    )
    pictures = np.stack([ground] * count)
    for i, picture in enumerate(pictures):
        left = i * step % (width - 24)
        picture[20:44, left : left + 24] = square
    return pictures


@pytest.fixture(scope="session")
def write_video():
    return _write_video


@pytest.fixture(scope="session")
def moving():
    return _moving
