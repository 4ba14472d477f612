"""Every command with an input for it, in the working directory, for timings and for faults."""

import json
import random
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

WORDS = ["man", "woman", "car", "door", "walks", "runs", "red", "into", "the", "a", "shop", "bag"]
ROLES = {"labels": "labels.csv", "annotations": "spans.txt", "frame_counts": "frames.txt"}
MODEL = "smollm2-135m"
LLM = f"--model {MODEL} --cache cache"


class Workload(NamedTuple):
    """A command and its function. Each may read what those before it in its family wrote."""

    shell: str
    output: str | None
    python: Callable | None = None  # of the packages msta and msbt

    def words(self) -> list[str]:
        program, *words = self.shell.split()
        return [str(Path(sys.executable).with_name(program)), *words]


def remove(*paths: str | None) -> None:
    for path in map(Path, filter(None, paths)):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def make_tables(size: float) -> None:
    """At size 1, UCF-Crime's 1,900 videos, with 32 rows 128 wide and 12 captions each."""
    import numpy as np

    chance, numbers = random.Random(0), np.random.default_rng(0)
    lines = {name: [] for name in (*ROLES.values(), "captions.jsonl", "scores.jsonl")}
    lines["labels.csv"].append("video,label,split")
    Path("rgb").mkdir()
    for n in range(round(1900 * size)):
        name, label, tested = f"video{n}", n % 2, n < 290 * size
        features = numbers.random((32, 128), dtype=np.float32)
        features[8:12, :16] += label
        np.save(f"rgb/{name}.npy", features)
        lines["labels.csv"].append(f"{name},{label},{'test' if tested else 'train'}")
        lines["frames.txt"].append(f"{name} 3840")
        lines["spans.txt"] += [f"{name} 960 1440"] * (tested and label)
        lines["scores.jsonl"] += [json.dumps({"video": name, "scores": features[:, 0].tolist()})]
        for start in range(0, 120, 10):
            caption = {"video": name, "start": start, "end": start + 10}
            caption["text"] = " ".join(chance.choices(WORDS, k=22))
            lines["captions.jsonl"].append(json.dumps(caption))
    for name, own in lines.items():
        Path(name).write_text("\n".join(own))


def make_captions(size: float) -> None:
    """At size 1, the first 4 of UCA's captions for each of 10 training videos."""
    import ucf_captions

    import msta

    records = [r for r in ucf_captions.captions() if r["split"] == "train"]
    chosen = set()
    for label in (0, 1):
        names = sorted({r["video"] for r in records if r["video_label"] == label})
        chosen.update(random.Random(7).sample(names, round(5 * size)))
    first = (r for r in records if r["video"] in chosen and int(r["id"].rpartition(":")[2]) < 4)
    msta.write_records(first, "import.jsonl")


def make_videos(size: float, **extracting: str) -> None:
    """At size 1, one of the demo's drawn videos; and a run for `predict`."""
    import msbt
    from tgmvad.sample_videos import draw_sample

    draw_sample("old", train=4, test=0, seed=7)
    features = msbt.extract("old/videos", "old/features", **extracting).features
    msbt.fit(None, msbt.build_index(features, labels="old/labels.csv"), "run", epochs=1)
    draw_sample(".", train=round(size), test=0, seed=8)


def _stage(name: str, before: str, **settings: float) -> Workload:
    def python(msta, _) -> None:
        records = msta.read_records(f"{before}.jsonl")
        made = getattr(msta, name)(records, MODEL, cache="cache", **settings)
        msta.write_records(made, f"{name}.jsonl")

    options = "".join(f" --{key} {value}" for key, value in settings.items())
    shell = f"msta {name} {before}.jsonl {LLM}{options} -o {name}.jsonl"
    return Workload(shell, f"{name}.jsonl", python)


FAMILIES: dict[Callable, dict[str, Workload]] = {
    make_tables: {
        "help": Workload("tgmvad --help", None),
        "import": Workload(
            "msta import captions.jsonl --labels labels.csv -o dataset.jsonl",
            "dataset.jsonl",
            lambda msta, _: msta.write_records(
                msta.import_captions("captions.jsonl", labels="labels.csv"), "dataset.jsonl"
            ),
        ),
        "stats": Workload(
            "msta stats dataset.jsonl",
            None,
            lambda msta, _: msta.stats(msta.read_records("dataset.jsonl")),
        ),
        "push": Workload(
            "msta push dataset.jsonl --repo me/data --dry-run preview",
            "preview",
            lambda msta, _: msta.push(
                msta.read_records("dataset.jsonl"), "me/data", dry_run="preview"
            ),
        ),
        "index": Workload(
            "msbt index --features rgb=rgb --labels labels.csv --annotations spans.txt "
            "--frame-counts frames.txt -o videos.jsonl",
            "videos.jsonl",
            lambda _, msbt: msbt.write_index(
                msbt.build_index({"rgb": "rgb"}, **ROLES), "videos.jsonl"
            ),
        ),
        "eval-scores": Workload(
            "msbt eval --scores scores.jsonl --videos videos.jsonl",
            None,
            lambda _, msbt: msbt.evaluate(scores="scores.jsonl"),
        ),
        "fit": Workload(
            "msbt fit --videos videos.jsonl --epochs 1 --out run",
            "run",
            lambda _, msbt: msbt.fit(epochs=1),
        ),
        "eval": Workload(
            "msbt eval run --videos videos.jsonl", None, lambda _, msbt: msbt.evaluate("run")
        ),
        "predict": Workload(
            "msbt predict run --videos videos.jsonl --out report",
            "report",
            lambda _, msbt: msbt.predict("run", out="report", index="videos.jsonl"),
        ),
    },
    make_captions: {
        "summarize": _stage("summarize", "import"),
        "label": _stage("label", "summarize"),
        # Ten videos calibrate too weakly for this model's sentences to pass 0.7.
        "generate": _stage("generate", "label", threshold=0.5),
    },
    make_videos: {
        "extract": Workload(
            "msbt extract videos --out features",
            "features",
            lambda _, msbt: msbt.extract("videos", "features"),
        ),
        "caption": Workload(
            "msbt caption videos --cache cache -o machine.jsonl",
            "machine.jsonl",
            lambda _, msbt: msbt.caption("videos", "machine.jsonl", cache="cache"),
        ),
        "predict-videos": Workload(
            "msbt predict run videos --out report",
            "report",
            lambda _, msbt: msbt.predict("run", "videos", out="report"),
        ),
    },
}
