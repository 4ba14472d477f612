import json
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from msbt import evaluate, fit, predict, score_videos
from msbt._common.outputs import claim_folder
from msbt._common.records import write_records
from msbt.data import frame_labels
from msbt.evaluation.table import as_text
from msbt.runs import RUN, save_run

from ..training.conftest import small, tiny_encoder, world  # noqa: F401


@pytest.fixture(scope="module")
def trained(world, small):  # noqa: F811
    videos, folder = world.videos(train=12, test=6), world.folder / "run"
    dataset = world.dataset(videos)
    run = fit(dataset, videos, folder, **small | {"steps": 2, "text_epochs": 1})
    return run, folder, videos, dataset


def test_a_run_is_measured_on_its_blend_and_on_both_parts(trained):
    run, folder, videos, dataset = trained
    result = evaluate(folder, videos, captions=dataset, against=folder, bootstrap=5, device="cpu")
    tests = [video for video in videos if video.split == "test"]
    truth = np.concatenate([frame_labels(video) for video in tests])
    scored = list(score_videos(run, tests, dataset))
    for name, part in {"blend": result, **result["streams"]}.items():
        frames = np.concatenate([getattr(scores, name).repeat(16) for scores in scored])
        assert part["auc"] == approx(roc_auc_score(truth, frames))
    assert set(result["streams"]) == {"text", "fused"}
    assert result["threshold"] == run.threshold
    assert result["difference"]["intervals"]["auc"] == [0, 0]


def test_events_at_a_fitted_threshold_are_not_compared_with_those_at_a_half(trained, tmp_path):
    _, folder, videos, _ = trained
    scores = tmp_path / "scores.json"
    scores.write_text(json.dumps({v.name: [0.2, 0.7] for v in videos if v.split == "test"}))
    for given in ({"run": folder, "against": scores}, {"scores": scores, "against": folder}):
        result = evaluate(videos=videos, bootstrap=3, **given)
        difference = result["difference"]
        assert result["event_recall"] is not None and difference["auc"] is not None
        assert difference["event_recall"] is difference["intervals"]["event_recall"] is None
        assert "Not compared, as it needs --threshold" in as_text(result)
    result = evaluate(folder, videos, against=scores, bootstrap=0, threshold=-1)
    assert result["difference"]["event_recall"] == 0


def test_without_captions_it_says_so_and_takes_the_threshold_for_that(trained, capsys):
    run, folder, videos, _ = trained
    result = evaluate(folder, videos, bootstrap=0)
    assert (result["streams"], result["threshold"]) == ({}, run.threshold_without_captions)
    assert "--captions" in capsys.readouterr().err


def test_it_says_when_test_videos_are_ones_that_the_run_learned_from(trained, capsys):
    _, folder, videos, _ = trained
    evaluate(folder, [replace(video, split="test") for video in videos], bootstrap=0)
    assert "12 test videos have the names of videos" in capsys.readouterr().err


@pytest.mark.parametrize("given", [{}, {"gap": 3}])
def test_it_counts_the_very_events_that_predict_writes(trained, world, tmp_path, given):  # noqa: F811
    run, *_ = trained
    calm = [world.video(f"calm{i}", "test", 200) for i in range(4)]
    write_records(world.dataset(calm[:2]), tmp_path / "some.jsonl")
    # Thresholds in the midst of the scores give many events, some of them close together.
    heard, bare = (
        np.median(next(score_videos(run, calm[:1], r)).blend) for r in (world.dataset(calm), None)
    )
    noisy = replace(run, threshold=float(heard), threshold_without_captions=float(bare))
    with claim_folder(tmp_path / "run", RUN) as claim:
        save_run(noisy, claim)
    inputs = {"captions": tmp_path / "some.jsonl", **given}
    events = predict(tmp_path / "run", index=calm, out=tmp_path / "out", **inputs).events
    frames = sum(event.end - event.start for event in events) / 800
    assert len(events) > 8
    for result in (
        evaluate(tmp_path / "run", calm, bootstrap=0, **inputs),
        evaluate(videos=calm, scores=tmp_path / "out/scores.jsonl", bootstrap=0),
    ):
        assert (result["false_alarms"], result["false_alarm_rate"]) == (len(events), approx(frames))
