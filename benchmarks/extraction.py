"""Time `msbt extract` against a plain loop, or compare its memory on a minute and on an hour.

python benchmarks/extraction.py speed VIDEO... [--repeats 2]
python benchmarks/extraction.py memory [EXTRACT OPTIONS...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

from msbt.video.batches import batched
from msbt.video.decode import Footage, Picture, Snippet
from msbt.video.settings import SNIPPET, ExtractSettings
from msbt.video.sources import find_videos
from msbt.video.writer import SOUND_RATE, Writer


@dataclass
class ArrayFrame:
    """A frame as a plain loop holds it: a full-size RGB array."""

    pixels: Picture

    def picture(self, width: int, height: int, *, gray: bool = False) -> Picture:
        pixels = cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY) if gray else self.pixels
        return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)


def plain_loop(backbones: dict, videos: dict[str, Path], out: Path) -> None:
    """Decode once for each modality, and run its backbone on one snippet at a time."""
    for modality, backbone in backbones.items():
        (out / modality).mkdir(parents=True)
        for name, path in videos.items():
            with av.open(str(path)) as container:
                stream = container.streams.video[0]
                footage = Footage(path, float(stream.average_rate))
                footage.aspect = stream.width / stream.height
                if modality == "audio":  # which needs no pictures
                    frames = [None] * stream.frames
                else:
                    decoded = container.decode(stream)
                    frames = (ArrayFrame(frame.to_ndarray(format="rgb24")) for frame in decoded)
                rows = [
                    backbone.encode([backbone.prepare(Snippet(footage, i * SNIPPET, group))])[0]
                    for i, group in enumerate(batched(frames, SNIPPET))
                ]
            np.save(out / modality / f"{name}.npy", np.stack(rows))


def speed(paths: list[str], repeats: int, scratch: Path) -> None:
    """Print each way's best time with the default backbones, their loading left out."""
    import torch

    from msbt.data import read_sidecar
    from msbt.video.backbones import load_backbone
    from msbt.video.extract import extract_with

    videos, ways = find_videos(paths), {}
    for precision in "float32", "auto":
        settings = replace(ExtractSettings(), precision=precision)
        stock, backbones = ({m: load_backbone(m, settings) for m in settings.models} for _ in "ab")
        for modality in "rgb", "audio":  # the loop gets the models as transformers builds them
            for module in stock[modality].encoder.model.modules():
                if isinstance(module, torch.nn.Linear):
                    module.__class__ = torch.nn.Linear
        ways[f"plain loop, {precision}"] = partial(plain_loop, stock)
        ways[f"extract, {precision}"] = partial(extract_with, backbones, settings=settings)
    best = dict.fromkeys(ways, np.inf)
    for repeat in range(-1, repeats):  # the first round warms up on one video
        for way, run in ways.items():
            began = time.perf_counter()
            with torch.inference_mode():
                some = dict([*videos.items()][: 1 if repeat < 0 else None])
                run(some, scratch / str(repeat) / way)
            if repeat >= 0:
                best[way] = min(best[way], time.perf_counter() - began)

    ours, theirs = (scratch / "0" / way for way in ("extract, auto", "plain loop, float32"))
    sidecars = [read_sidecar(ours / "rgb" / f"{name}.npy") for name in videos]
    seconds = sum(sidecar.frames / sidecar.fps for sidecar in sidecars)
    print(f"{len(videos)} videos, {seconds:.1f} s, {sum(s.frames for s in sidecars):,} frames")
    for way, took in best.items():
        ratio = best["plain loop, float32"] / took
        print(f"{way:22}{took:7.2f} s{seconds / took:7.2f}x real time{ratio:7.2f}x the plain loop")
    for modality in ExtractSettings().models:
        a, b = (  # without the last row, for which the loop has fewer frames
            torch.cat(
                [torch.tensor(np.load(at / modality / f"{name}.npy")[:-1]) for name in videos]
            )
            for at in (ours, theirs)
        )
        print(f"{modality}: cosine with the loop's rows {torch.cosine_similarity(a, b).mean():.4f}")


def memory(options: list[str], scratch: Path) -> None:
    """Print the command's peak resident memory on a minute of moving noise, and on an hour."""
    chance = np.random.default_rng(0)
    texture = cv2.resize(chance.integers(0, 256, (15, 20, 3), np.uint8), (320, 240))
    with closing(Writer(scratch / "1.mp4", 30, (320, 240), sound=True)) as writer:
        for i in range(60 * 30):
            count = (i + 1) * SOUND_RATE // 30 - i * SOUND_RATE // 30
            writer.add(np.roll(texture, i, 1), chance.normal(0, 0.1, count).astype(np.float32))
    repeat(scratch / "1.mp4", scratch / "60.mp4", 60)
    for minutes in 1, 60:
        command = [sys.executable, "-m", "msbt", "extract", str(scratch / f"{minutes}.mp4")]
        child = subprocess.Popen([*command, "--out", str(scratch), *options])
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit("msbt extract failed.")
        rows = len(np.load(next(scratch.glob(f"*/{minutes}.npy")), mmap_mode="r"))
        print(f"{minutes:2} min, {rows:5,} snippets: {usage.ru_maxrss / 1024:.0f} MiB", flush=True)


def repeat(minute: Path, target: Path, times: int) -> None:
    with av.open(str(minute)) as template, av.open(str(target), "w") as out:
        streams = [out.add_stream_from_template(stream) for stream in template.streams]
        for i in range(times):
            with av.open(str(minute)) as source:
                for packet in source.demux():
                    if packet.dts is not None and packet.pts >= 0:
                        shift = int(60 * i / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = streams[packet.stream_index]
                        out.mux(packet)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("--repeats", type=int, default=2)
    arguments, rest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "speed":
            speed(rest, arguments.repeats, Path(folder))
        else:
            memory(rest, Path(folder))
