import json
from pathlib import Path

import numpy as np
import pytest

CALM = ["A woman walks her dog.", "A bus stops.", "A clerk fills a shelf.", "Two cars wait."]
BAD = ["A man stabs a guard.", "A truck explodes.", "A thief beats a boy.", "A van is on fire."]


@pytest.fixture(scope="session")
def write_site():
    """Writes 8 training and 2 test videos. `variant` changes all there is to the test videos."""

    def write(folder, variant=0):
        (folder / "rgb").mkdir(parents=True, exist_ok=True)
        labels, spans, captions = ["video,label,split"], [], []
        for n in range(10):
            name, tested = f"v{n}", n >= 8
            shift = variant * tested
            abnormal = (n + shift) % 2
            features = np.random.default_rng([n, shift]).normal(size=(8 + 4 * shift, 6))
            features[4:, :3] += 3 * abnormal
            np.save(folder / f"rgb/{name}.npy", features * (1 + 9 * shift))
            labels.append(f"{name},{abnormal},{'test' if tested else 'train'}")
            spans += [f"{name} 64 128"] if tested and abnormal else []
            texts = [CALM[(n + 1) % 4], (BAD if abnormal else CALM)[n // 2 % 4]]
            for i, text in enumerate(["Zebras riot."] * 3 if shift else texts):
                captions.append({"video": name, "start": 2 * i, "end": 2 * i + 2, "text": text})
        Path(folder, "labels.csv").write_text("\n".join(labels))
        Path(folder, "spans.txt").write_text("\n".join(spans))
        Path(folder, "captions.jsonl").write_text("\n".join(map(json.dumps, captions)))
        return folder

    return write
