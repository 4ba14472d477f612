import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

from tgmvad.cli import app

STORED = Path(__file__).parents[1] / "stored/d3c6740"
CALM = ["A woman walks her dog.", "A bus stops.", "A clerk fills a shelf.", "Two cars wait."]
BAD = ["A man stabs a guard.", "A truck explodes.", "A thief beats a boy.", "A van is on fire."]


@pytest.fixture(scope="session")
def commands():
    """Every command of the app, by the words after `tgmvad`."""

    def under(group, words):
        for name, child in group.commands.items():
            if hasattr(child, "commands"):
                yield from under(child, [*words, name])
            else:
                yield " ".join([*words, name]), child

    return dict(under(get_command(app), []))


@pytest.fixture(scope="session")
def stored():
    """A whole worked example, on ten small videos. Copy what a test may change."""
    return STORED


@pytest.fixture(scope="session")
def contents():
    """Reads all that a folder holds, to show that a refusal has left it alone."""
    return lambda folder: {p: p.is_file() and p.read_bytes() for p in Path(folder).rglob("*")}


@pytest.fixture(scope="session")
def write_site():
    """Writes 8 training and 2 test videos. `variant` changes all there is to the test videos.

    Beside them go a tiny text encoder, and a tiny LLM, which always writes whole sentences, with
    a short prompt for each stage.
    """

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
        shutil.copytree(STORED / "encoder", folder / "encoder", dirs_exist_ok=True)
        for name in ("llm.gguf", "summarize.txt", "label.txt", "generate.txt"):
            shutil.copy(STORED / name, folder)
        return folder

    return write


@pytest.fixture
def cameras(stored, tmp_path):
    """Four labelled videos, and no test video."""
    (tmp_path / "videos").mkdir()
    for n in range(4):
        shutil.copy(stored / f"videos/v{n}.mp4", tmp_path / "videos")
    (tmp_path / "labels.csv").write_text("video,label\nv0,0\nv1,1\nv2,0\nv3,1\n")
    return tmp_path
