"""What earlier versions stored still opens whole. make.py wrote each folder beside this file."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import msbt
import msta
import tgmvad
from msbt.data import load_features, read_sidecar
from msta.llm.model import Model

VERSIONS = sorted(path.parent for path in Path(__file__).parent.glob("*/run.toml"))
INDEX, DATASET, RUN = "out/videos.jsonl", "out/dataset.jsonl", "out/run"
STAGES = {
    "summarize": ("out/captions.jsonl", "out/summarized.jsonl"),
    "label": ("out/summarized.jsonl", "out/labelled.jsonl"),
    "generate": ("out/labelled.jsonl", DATASET),
}


@pytest.fixture(autouse=True, params=VERSIONS, ids=lambda folder: folder.name)
def stored(request, tmp_path, monkeypatch):
    """Works in a copy, and gives the original."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))
    return request.param


def lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def test_datasets_keep_every_field():
    for path in {path for pair in STAGES.values() for path in pair}:
        assert msta.read_records(path) == lines(path)
    assert {r["kind"] for r in msta.read_records(DATASET)} == {"caption", "summary", "generated"}


def test_the_index_and_the_features_keep_every_field():
    for video, line in zip(msbt.read_index(INDEX), lines(INDEX), strict=True):
        for key in ("name", "label", "split", "frames", "fps", "group", "frames_known"):
            assert getattr(video, key) == line[key]
        assert json.loads(json.dumps(video.spans)) == line["spans"]
        assert video.source == Path(f"videos/{video.name}.mp4").resolve()
        file = Path(f"out/features/flow/{video.name}.npy")
        np.testing.assert_array_equal(load_features(video, "flow", 0), np.load(file))
        sidecar = read_sidecar(file)
        assert (sidecar.frames, sidecar.source) == (video.frames, video.source)
        assert sidecar.extractor == line["features"]["flow"]["extractor"]


def test_the_features_are_indexed_as_they_were():
    flow = {"flow": "out/features/flow"}
    again = msbt.build_index(flow, labels="labels.csv", annotations="spans.csv")
    assert [(v.name, v.frames, v.fps, v.rows, v.spans, v.source) for v in again] == [
        (v.name, v.frames, v.fps, v.rows, v.spans, v.source) for v in msbt.read_index(INDEX)
    ]


@pytest.mark.parametrize("case", ["captions", "no captions"])
def test_the_run_gives_the_same_scores(case):
    run, videos = msbt.load_run(RUN, "cpu"), msbt.read_index(INDEX)
    assert run.settings.scoring.contrast
    assert max(video.rows for video in videos) > 2 * run.settings.scoring.window > 0
    facts = json.loads(Path(RUN, "run.json").read_text())
    assert run.threshold == facts["threshold"]
    assert run.threshold_without_captions == facts["threshold_without_captions"]

    expected = json.loads(Path("scores.json").read_text())[case]
    records = msta.read_records(DATASET) if case == "captions" else None
    found = {scores.video: scores for scores in msbt.score_videos(run, videos, records)}
    assert found.keys() == expected.keys()
    for name, curves in expected.items():
        for curve, scores in curves.items():
            np.testing.assert_allclose(getattr(found[name], curve), scores, rtol=0, atol=1e-4)


def test_the_predicted_scores_are_measured_as_they_were():
    then = json.loads(Path("out/metrics.json").read_text())
    now = msbt.evaluate(videos=INDEX, scores="predictions/scores.jsonl", bootstrap=0)
    for key in ("frames", "abnormal_frames", "auc"):
        assert now[key] == pytest.approx(then[key], abs=1e-4)


@pytest.mark.parametrize("stage", STAGES)
def test_the_cache_still_has_every_answer(stage, monkeypatch):
    monkeypatch.setattr(Model, "backend", property(lambda _: pytest.fail("The model was asked.")))
    settings = tomllib.loads(Path("run.toml").read_text())[stage]
    # The word model and the comparison within a video came later, and ask nothing.
    settings |= {"ask": 0, "compare": False} if stage == "label" else {}
    given, made = STAGES[stage]
    now = getattr(msta, stage)(lines(given), "llm.gguf", cache="cache", gpu_layers=0, **settings)
    then = lines(made)
    assert [(r["id"], r["text"]) for r in now] == [(r["id"], r["text"]) for r in then]
    assert [r["score"] for r in now] == pytest.approx([r["score"] for r in then], abs=1e-4)


def test_run_takes_over_its_folder(stored):
    outcome = tgmvad.run("run.toml")
    assert outcome.ran == list(json.loads((stored / "out/steps.json").read_text())["steps"])
    assert tgmvad.run("run.toml").ran == []
    # The videos that an old report linked to are not the report's to change.
    assert Path("videos/v9.mp4").read_bytes() == (stored / "videos/v9.mp4").read_bytes()


def test_the_run_scores_new_videos_into_its_old_predictions():
    (timeline,) = msbt.predict(RUN, "videos/v9.mp4", out="predictions", captions=DATASET).timelines
    then = json.loads(Path("scores.json").read_text())["captions"]["v9"]["blend"]
    # Wider, as the flow is found again: OpenCV 4 and 5 differ by 0.03 here. The event adds 0.5.
    np.testing.assert_allclose(timeline.blend, then, atol=0.1)
    assert [line["video"] for line in lines("predictions/scores.jsonl")] == ["v9"]
    assert not list(Path("predictions").rglob("v8*"))


def test_each_other_output_is_ours_to_replace(stored):
    records, videos = msta.read_records(DATASET), msbt.read_index(INDEX)
    small = {"epochs": 1, "dim": 4, "heads": 1, "tokens": 1}
    msbt.evaluate(RUN, INDEX, plots="plots", bootstrap=0)
    msta.push(records[:9], "me/other", dry_run="preview")
    (line,) = msbt.grid(None, INDEX, "grid", rows=[""], seeds=1, **small)
    msbt.fit(None, INDEX, RUN, overwrite=True, **small)
    msbt.extract("videos/v0.mp4", "out/features", modalities="flow")
    msta.write_records(records[:9], DATASET)
    msbt.write_index(videos[:3], INDEX)

    assert not line["errors"]
    assert not Path(RUN, "text").exists()
    for name in ("plots/roc.png", "preview/README.md", f"{RUN}/run.json", DATASET, INDEX):
        assert Path(name).read_bytes() != (stored / name).read_bytes()
