"""Whole fits: on files as XD-Violence's download has them, and on two processes."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import msbt
from msbt._common.records import write_records

WIDTHS = {"rgb": 10, "flow": 10, "audio": 4}
# The command, and then the names of the threads that would outlive the interpreter.
WATCHED = """
import atexit, glob
from msbt.cli import main
names = lambda: [open(file).read() for file in glob.glob("/proc/self/task/*/comm")]
atexit.register(lambda: print("Threads at exit", names()))
main()
"""


def xd_violence(folder, shows_in):
    """Five crops in files of their own, and audio with none, a row longer. Returns the index."""
    generator = np.random.default_rng(0)
    listed, spans, events = [], [], {}
    for i in range(44):
        name = f"Some.Film.{i}__#00-10-00_00-11-30_label_{'B1-0-0' if i % 2 else 'A'}"
        rows, start = 16 + 4 * (i % 5), 4 * (i // 2 % 4)
        events[name] = ((16 * start, 16 * (start + 4)),) if i % 2 else ()
        for modality, width in WIDTHS.items():
            (folder / modality).mkdir(exist_ok=True)
            for crop in ["vggish"] if modality == "audio" else range(5):
                x = generator.normal(size=(rows + (modality == "audio"), width))
                x[start : start + 4] += 3 * (i % 2 and modality == shows_in)
                np.save(folder / modality / f"{name}__{crop}.npy", x.astype(np.float32))
        if i < 32:
            listed.append(f"/somebody/else/{name}__0.npy")
        elif i % 2:
            spans.append(f"{name} {16 * start + 1} {16 * (start + 4)}")
    (folder / "train.list").write_text("\n".join(listed))
    (folder / "annotations.txt").write_text("\n".join(spans))
    videos = msbt.build_index(
        {modality: folder / modality for modality in WIDTHS},
        train_list=folder / "train.list",
        annotations=folder / "annotations.txt",
        fps=16,
    )
    return videos, events


@pytest.mark.parametrize("shows_in", ["text", *WIDTHS])
def test_an_event_is_found_whichever_one_of_four_modalities_shows_it(
    world, small, tmp_path, shows_in
):
    videos, events = xd_violence(tmp_path, shows_in)
    dataset = world.dataset([replace(video, spans=events[video.name]) for video in videos])
    if shows_in != "text":  # captions and their scores then know no more than the video's label
        dataset = [r for r in dataset if r["kind"] != "generated"]
        dataset = [r | {"text": "a car waits", "score": r["video_label"]} for r in dataset]
    run = msbt.fit(dataset, videos, tmp_path / "run", **small)
    result = msbt.evaluate(tmp_path / "run", videos, captions=dataset, bootstrap=0)
    assert run.modalities == ("audio", "flow", "rgb", "text")
    assert result["auc_abnormal"] > 0.9
    assert result["streams"]["fused"]["auc_abnormal"] > 0.9


def test_two_processes_under_torchrun_learn_from_both_their_shares(world, small, tmp_path):
    # Abnormal videos go to the processes in turn, so each sees the event in one modality only.
    videos = [world.video(f"n{i:02}", "train", 16) for i in range(16)]
    videos += [
        world.video(f"a{i:02}", "train", 16, (4, 8), [("rgb", "flow")[i % 2]]) for i in range(16)
    ]
    videos += [world.video("vn", "val", 16), world.video("va", "val", 16, (4, 8))]
    msbt.write_index(videos, tmp_path / "videos.jsonl")
    write_records(world.dataset(videos), tmp_path / "dataset.jsonl")
    (tmp_path / "watched.py").write_text(WATCHED)
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command += ["--local-addr=127.0.0.1", "--", "watched.py", "fit", "dataset.jsonl"]
    command += ["--videos=videos.jsonl", "--out=run"]
    settings = small | {"steps": 90, "modality_dropout": 0}
    command += [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Threads at exit") == 2
    assert "gloo" not in done.stdout
    assert done.stderr.count("Training on 32 videos") == 1
    assert not (tmp_path / "run.unfinished").exists()

    run = msbt.load_run(tmp_path / "run")
    new = [world.video(f"new-{name}", "test", 16, (8, 12), [name]) for name in ("rgb", "flow")]
    calm, *scored = msbt.score_videos(run, [world.video("new", "test", 16), *new])
    for each in scored:
        assert each.blend[9:11].min() > 2 * calm.blend.max()
