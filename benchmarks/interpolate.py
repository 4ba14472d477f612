"""Turn an index's equal segments into a snippet for every 16 frames, as `msbt extract` gives.

python benchmarks/interpolate.py videos.jsonl FOLDER

It writes FOLDER/videos.jsonl and its features, which for UCF-Crime take 3.5 GB.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import msbt
from msbt.data import SNIPPET, Features, Video, load_features


def interpolated(video: Video, folder: Path) -> Video:
    """Each snippet lies on the line between the middles of the two nearest segments."""
    count, features = -(-video.frames // SNIPPET), {}
    places = (np.arange(count) + 0.5) * SNIPPET / video.frames * video.rows - 0.5
    weights = np.maximum(1 - abs(places.clip(0, video.rows - 1)[:, None] - range(video.rows)), 0)
    for name, own in video.features.items():
        path = folder / name / f"{video.name}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, (weights.astype(np.float32) @ load_features(video, name)).astype(np.float16))
        features[name] = Features((path,), count, own.width)
    return replace(video, features=features)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    index, out = msbt.read_index(sys.argv[1]), Path(sys.argv[2])
    out.mkdir(parents=True)
    msbt.write_index([interpolated(video, out) for video in index], out / "videos.jsonl")
