import json
import os
import re
import tracemalloc
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from pytest import approx
from typer.testing import CliRunner

from msbt import evaluate
from msbt._common.errors import InputError
from msbt.cli import app
from msbt.data import Video, write_index

VIDEOS = [
    Video("fight", 1, "test", 40, fps=10, spans=((10, 20),), category="Fighting"),
    Video("calm", 0, "test", 20, fps=10, spans=()),
    Video("seen", 1, "train", 20),
]


def write_scores(path, scores):
    lines = [json.dumps({"video": name, "scores": own}) + "\n" for name, own in scores.items()]
    Path(path).write_text("".join(lines))


def run(options):
    command = ["eval", "--videos", "videos.jsonl", *options.split()]
    command += [] if "--bootstrap" in options else ["--bootstrap", "20"]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_index(VIDEOS, "videos.jsonl")
    # The one abnormal row beats four of the five normal ones.
    write_scores("ours.jsonl", {"fight": [0.1, 0.8, 0.9, 0.2], "calm": [0.3, 0.6]})


def test_the_command_prints_what_the_function_returns():
    result = json.loads(run("--scores ours.jsonl --json"))
    assert result == evaluate(videos="videos.jsonl", scores="ours.jsonl", bootstrap=20)
    expected = {"auc": 0.8, "auc_abnormal": 2 / 3, "ap": 0.5, "frames": 60, "abnormal_frames": 10}
    assert {key: result[key] for key in expected} == approx(expected)


def test_the_table_has_a_difference_the_classes_and_what_was_not_measured():
    write_scores("flat.jsonl", {"fight": [0.5], "calm": [0.5]})
    table = run("--scores ours.jsonl --against flat.jsonl --plots plots")
    assert re.search(r"AUC, all frames +80.00 \[.*\] +50.00 \[.*\] +30.00 \[30.0, 30.0\]", table)
    assert re.search(r"Fighting +1 +66.67 .* 1 of 1", table)
    assert re.search("needs captions .*: AUC, captioned frames", table)
    for name in ("roc", "precision-recall"):
        assert Path(f"plots/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_plots_replace_only_plots_that_eval_drew():
    run("--scores ours.jsonl --plots plots")
    Path("plots/.plots.files.json").unlink()  # as version 0.1.0 left them
    run("--scores ours.jsonl --plots plots")
    Path("plots/.plots.files.json").unlink()
    Figure().savefig("plots/roc.png")
    mine = Path("plots/roc.png").read_bytes()
    with pytest.raises(InputError, match=r"Will not replace .*roc\.png"):
        run("--scores ours.jsonl --plots plots")
    with pytest.raises(InputError, match="also an input"):
        run("--scores ours.jsonl --plots ours.jsonl")
    assert Path("plots/roc.png").read_bytes() == mine


def test_memory_does_not_grow_with_the_frames():
    frames = 100_000_000
    videos = [Video("days", 1, "test", frames, spans=((frames // 4, frames // 2),))]
    caption = {"kind": "caption", "split": "test", "video": "days", "text": "x", "duration": None}
    captions = [caption | {"start": 0, "end": frames / 60}]
    write_scores("days.jsonl", {"days": [0.1, 0.8, 0.9, 0.2]})
    evaluate(None, VIDEOS, scores="ours.jsonl", bootstrap=0)  # so that imports are not counted
    tracemalloc.start()
    try:
        result = evaluate(None, videos, scores="days.jsonl", captions=captions, bootstrap=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result["auc"], result["auc_captioned"]) == approx((2 / 3, 1))
    assert peak < frames / 4


def test_captions_give_the_auc_on_the_frames_that_they_cover():
    common = {"kind": "caption", "split": "test", "text": "x", "duration": None, "start": 0}
    captions = [common | {"video": name, "end": 2} for name in ("fight", "calm")]
    assert evaluate(None, VIDEOS, scores="ours.jsonl", captions=captions)["auc_captioned"] == 1


def test_a_video_is_not_given_the_captions_of_a_namesake_that_is_not_evaluated():
    videos = [*VIDEOS, Video("day/gate", 0, "test", 20), Video("gate", 0, "val", 20)]
    write_scores("all.jsonl", {"fight": [0.1, 0.8, 0.9, 0.2], "calm": [0.3], "day/gate": [1]})
    common = {"kind": "caption", "split": "test", "text": "x", "duration": None, "start": 0}
    captions = [common | {"video": name, "end": 2} for name in ("fight", "calm", "gate")]
    assert evaluate(None, videos, scores="all.jsonl", captions=captions)["auc_captioned"] == 1


def test_only_keeps_the_listed_videos_and_refuses_a_training_video():
    Path("list.txt").write_text("Fighting/fight.mp4\n")
    assert json.loads(run("--scores ours.jsonl --only list.txt --json"))["auc"] == approx(2 / 3)
    Path("list.txt").write_text("fight\nseen\n")
    with pytest.raises(InputError, match="not in the test split: seen"):
        run("--scores ours.jsonl --only list.txt")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "either a run's folder or --scores"),
        ("run --scores ours.jsonl", "either a run's folder or --scores"),
        ("--scores ours.jsonl --split val", "no val videos"),
        ("--scores ours.jsonl --threshold nan", "threshold is nan"),
        ("--scores ours.jsonl --bootstrap -1", "at least 0"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        run(options)


def test_a_second_against_is_refused_and_not_dropped():
    command = ["eval", "--videos=videos.jsonl", "--scores=ours.jsonl", "--against=ours.jsonl"]
    result = CliRunner().invoke(app, [*command, "--against=ours.jsonl"])
    assert result.exit_code != 0
    assert "--against" in f"{result.output} {result.exception}"


def test_a_video_with_no_ground_truth_is_not_taken_for_normal():
    with pytest.raises(InputError, match="neither a label nor spans for calm"):
        evaluate(None, [VIDEOS[0], Video("calm", None, "test", 20)], scores="ours.jsonl")


@pytest.mark.skipif("TGMVAD_DATA" not in os.environ, reason="needs UCF-Crime in TGMVAD_DATA")
def test_video_labels_as_scores_give_the_reference_figures_on_ucf_crime():
    lists = Path(os.environ["TGMVAD_DATA"], "ucf-crime/lists")
    counts = [line.split() for line in (lists / "Test_Annotation.txt").read_text().splitlines()]
    frames = {Path(cells[0]).stem: int(cells[1]) for cells in counts if cells}
    videos = []
    for line in (lists / "Temporal_Anomaly_Annotation.txt").read_text().strip().splitlines():
        file, _, *ends = line.split()
        pairs = zip(map(int, ends[::2]), map(int, ends[1::2]), strict=True)
        name, spans = Path(file).stem, tuple((a - 1, b) for a, b in pairs if a > 0)
        videos.append(Video(name, int(bool(spans)), "test", frames[name], spans=spans))
    write_index(videos, "videos.jsonl")
    write_scores("labels.jsonl", {video.name: [video.label] for video in videos})
    result = json.loads(run("--scores labels.jsonl --json"))
    assert (result["frames"], result["abnormal_frames"]) == (1_111_808, 84_338)
    assert (result["auc"], result["ap"]) == approx((0.81578, 0.18219), abs=5e-6)
