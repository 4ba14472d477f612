import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import msbt
from msbt._common.errors import InputError
from msbt._common.records import write_records
from msbt.cli import app
from msbt.data import frame_labels, rows_to_frames
from msbt.evaluation.metrics import auc
from msbt.training import loop
from msbt.training.workers import Workers


@pytest.fixture(scope="module")
def videos(world):
    return world.videos()


@pytest.fixture(scope="module")
def dataset(world, videos):
    return world.dataset(videos)


@pytest.fixture(scope="module")
def folder(videos, dataset, small, tmp_path_factory):
    out = tmp_path_factory.mktemp("fit") / "run"
    msbt.fit(dataset, videos, out, **small)
    return out


def frame_auc(run, videos, records=None, stream="blend"):
    videos = [video for video in videos if video.split == "test"]
    scored = zip(videos, msbt.score_videos(run, videos, records), strict=True)
    scores = [rows_to_frames(getattr(s, stream), v.frames, v.stride) for v, s in scored]
    return auc(np.concatenate([frame_labels(v) for v in videos]), np.concatenate(scores))


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("stream", ["text", "fused", "blend"])
def test_each_score_finds_the_event(folder, videos, dataset, stream):
    assert frame_auc(msbt.load_run(folder), videos, dataset, stream) > 0.95


def test_a_run_with_text_also_scores_without_captions(folder, videos):
    assert frame_auc(msbt.load_run(folder), videos) > 0.95


def test_a_moved_run_of_json_and_safetensors_scores_the_same(folder, videos, dataset, tmp_path):
    before = list(msbt.score_videos(msbt.load_run(folder), videos[-2:], dataset))
    moved = shutil.copytree(folder, tmp_path / "elsewhere")
    facts = json.loads((moved / "run.json").read_text())
    facts["settings"]["text_encoder"] = "/no/longer/here"
    (moved / "run.json").write_text(json.dumps(facts))
    after = list(msbt.score_videos(msbt.load_run(moved), videos[-2:], dataset))
    assert all(np.array_equal(a.blend, b.blend) for a, b in zip(before, after, strict=True))
    assert {path.suffix for path in files(moved)} == {".json", ".safetensors", ".csv"}


def test_the_curves_hold_every_epoch_of_both_models(folder):
    rows = list(csv.DictReader((folder / "curves.csv").read_text().splitlines()))
    detector = [row for row in rows if row["model"] == "detector"]
    assert rows[0]["model"] == "text encoder"
    assert [int(row["epoch"]) for row in detector] == list(range(1, 21))
    assert float(detector[-1]["validation_loss"]) < float(detector[0]["validation_loss"])


def test_the_last_epoch_that_validates_about_as_well_as_any_is_kept(tmp_path):
    model, aucs = torch.nn.Linear(1, 1, bias=False), iter([0.7, 0.9, 0.88, 0.8])
    torch.nn.init.zeros_(model.weight)
    lesson = loop.Lesson(
        "counter",
        model,
        torch.optim.SGD(model.parameters(), 1.0),
        lambda batch: -model.weight.sum(),  # so the weight counts the steps
        pools=[[0]],
        batch=1,
        steps_an_epoch=1,
        epochs=4,
        schedule="constant",
        seed=0,
        validate=lambda: {"validation_loss": 1.0, "validation_auc": next(aucs)},
        validation_videos=100,  # the standard error of 0.9 is then 0.03
    )
    assert loop.train(lesson, Workers("cpu"), tmp_path / "checkpoint").best_epoch == 3
    assert model.weight.item() == 3


def test_the_threshold_keeps_to_its_rate_on_normal_validation_videos(videos, small, tmp_path):
    settings = small | {"false_alarm_rate": 0.2, "epochs": 1, "validation": 0.5}
    run = msbt.fit(None, videos, tmp_path / "run", **settings)
    held = [v for v in videos if v.name in run.training["validation_videos"] and not v.label]
    scores = np.concatenate([scored.blend for scored in msbt.score_videos(run, held)])
    assert 0.1 < (scores > run.threshold).mean() <= 0.2
    assert run.supported_rate == pytest.approx(1 / (len(held) + 1))


def test_the_captions_duration_times_videos_that_have_no_length(videos, dataset, small, tmp_path):
    seconds = {video.name: video.seconds for video in videos}
    stating = [record | {"duration": seconds.get(record["video"])} for record in dataset]

    def in_segments(video):
        features = {name: replace(own, stride=None) for name, own in video.features.items()}
        return replace(video, features=features, frames=7 * video.rows, frames_known=False)

    untimed = list(map(in_segments, videos))
    assert not any(video.times_known for video in untimed)
    timed, stated = (
        msbt.fit(stating, own, tmp_path / name, **small | {"epochs": 1, "smoothing": "2s"})
        for name, own in (("timed", videos), ("stated", untimed))
    )
    assert (stated.snippet_seconds, stated.threshold) == (1, timed.threshold)


def test_test_videos_change_no_byte_of_the_run(world, folder, videos, small, tmp_path):
    others = [
        world.video(f"test{i}", "test", 9, (0, 8) if i < 3 else None, seed=1) for i in range(8)
    ]
    changed = [video for video in videos if video.split == "train"] + others
    msbt.fit(world.dataset(changed), changed[::-1], tmp_path / "run", **small)
    assert files(tmp_path / "run") == files(folder)


def test_validation_texts_do_not_train_the_encoder(folder, videos, dataset, small, tmp_path):
    held = msbt.load_run(folder).training["validation_videos"]
    changed = [r | {"text": "a dog", "score": 0.5} if r["video"] in held else r for r in dataset]
    msbt.fit(changed, videos, tmp_path / "run", **small | {"epochs": 1})
    assert held
    assert files(tmp_path / "run/text") == files(folder / "text")


def test_another_seed_gives_other_weights_and_leaves_torch_alone(videos, small, tmp_path):
    state = torch.get_rng_state()
    for seed in (0, 1):
        msbt.fit(None, videos, tmp_path / str(seed), **small | {"epochs": 1, "seed": seed})
    first, second = ((tmp_path / seed / "detector.safetensors").read_bytes() for seed in "01")
    assert first != second
    assert torch.equal(state, torch.get_rng_state())


def stop_after(monkeypatch, steps, error=KeyboardInterrupt):
    """Save after every step, and raise at the one after `steps`. Returns the steps taken."""
    taken, real = [], loop._step

    def step(lesson, *rest):
        if len(taken) == steps:
            raise error
        taken.append(lesson.name)
        return real(lesson, *rest)

    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(loop, "_step", step)
    return taken


def test_a_fit_stopped_again_and_again_ends_as_an_unbroken_one(
    folder, videos, dataset, small, tmp_path, monkeypatch
):
    stopped_in = []
    for steps in (7, 34, 20):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            taken = stop_after(patch, steps)
            msbt.fit(dataset, videos, tmp_path / "run", **small)
        stopped_in.append(taken[-1])
        assert not (tmp_path / "run").exists()
    taken = stop_after(monkeypatch, 20)
    msbt.fit(dataset, videos, tmp_path / "run", **small)
    assert stopped_in == ["text encoder", "detector", "detector"]
    assert files(tmp_path / "run") == files(folder)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("change", ["setting", "feature", "cut", "zeros"])
def test_a_stale_or_damaged_checkpoint_is_not_resumed(world, small, tmp_path, monkeypatch, change):
    videos, settings = world.videos(seed=5), small | {"epochs": 3}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_after(patch, 3)
        msbt.fit(None, videos, tmp_path / "run", **settings)
    if change == "setting":
        settings["rate"] = 0.01
    elif change == "feature":
        np.save(videos[0].features["rgb"].files[0], np.ones((16, 12), np.float32))
    else:
        (checkpoint,) = (tmp_path / "run.unfinished").iterdir()
        checkpoint.write_bytes(checkpoint.read_bytes()[:-400] + bytes(400 * (change == "zeros")))
    taken = stop_after(monkeypatch, 99)
    msbt.fit(None, videos, tmp_path / "run", **settings)
    assert len(taken) == 6  # 20 videos, 12 a step, 3 epochs


def test_a_full_disk_at_the_end_loses_neither_the_old_run_nor_the_training(
    folder, videos, small, tmp_path, monkeypatch
):
    def refuse(tensors):
        raise OSError(28, "No space left on device")

    out, settings = shutil.copytree(folder, tmp_path / "run"), small | {"epochs": 2}
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("msbt.runs.save", refuse)
        msbt.fit(None, videos, out, overwrite=True, **settings)
    assert files(out) == files(folder)
    stop_after(monkeypatch, 0, AssertionError)
    assert msbt.fit(None, videos, out, overwrite=True, **settings).encoder is None


def test_damaged_vectors_in_the_cache_are_made_again(videos, dataset, small, tmp_path):
    settings = small | {"epochs": 1, "text_epochs": 1, "cache": tmp_path / "cache"}
    msbt.fit(dataset, videos, tmp_path / "first", **settings)
    for file in (tmp_path / "cache").glob("*.safetensors"):
        file.write_bytes(file.read_bytes()[:-1000] + bytes(1000))
    assert list((tmp_path / "cache").glob("vectors-*"))
    msbt.fit(dataset, videos, tmp_path / "second", **settings)
    assert files(tmp_path / "second") == files(tmp_path / "first")


def test_tevad_says_which_fusions_need_text(videos, small, tmp_path):
    with pytest.raises(InputError, match="needs text"):
        msbt.fit(None, videos, tmp_path / "run", detector="tevad", fusion="add", **small)


def test_a_loss_that_is_not_finite_stops_training(videos, small, tmp_path):
    with pytest.raises(InputError, match=r"loss is (nan|inf) at step"):
        msbt.fit(None, videos, tmp_path / "run", **small | {"rate": 1e20, "optimizer": "sgd"})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "modalities", "has_encoder"),
    [
        ({"modalities": "rgb"}, ("rgb",), False),
        ({"modalities": "Text"}, ("text",), True),
        ({"modalities": "text+RGB", "stages": "none"}, ("rgb", "text"), True),
        ({"fusion": "concat", "stages": "summarize"}, ("flow", "rgb", "text"), True),
        ({"detector": "tevad", "steps": 60}, ("flow", "rgb", "text"), True),
        ({"detector": "tevad", "fusion": "add", "steps": 60}, ("flow", "rgb", "text"), True),
    ],
)
def test_any_modalities_and_either_detector_learn(
    videos, dataset, small, tmp_path, settings, modalities, has_encoder
):
    msbt.fit(dataset, videos, tmp_path / "run", **small | settings)
    run = msbt.load_run(tmp_path / "run")
    assert (run.modalities, run.encoder is not None) == (modalities, has_encoder)
    assert frame_auc(run, videos, dataset) > 0.8


def test_tevad_takes_ready_made_text_features(world, small, tmp_path):
    videos = [
        replace(v, features={"rgb": v.features["rgb"], "text": v.features["flow"]})
        for v in world.videos(shows_in=["flow"], seed=2)
    ]
    run = msbt.fit(None, videos, tmp_path / "run", **small | {"detector": "tevad", "steps": 80})
    assert run.encoder is None
    assert frame_auc(run, videos) > 0.8


def test_the_command_trains_the_paper_preset_from_a_pipe(videos, dataset, tiny_encoder, tmp_path):
    msbt.write_index(videos, tmp_path / "videos.jsonl")
    write_records(dataset, tmp_path / "dataset.jsonl")
    lines = (tmp_path / "dataset.jsonl").read_bytes()
    command = ["fit", "-", "--videos", str(tmp_path / "videos.jsonl"), "-o", str(tmp_path / "run")]
    command += ["--preset", "paper", "--epochs", "1", "--dim", "8", "--text-encoder", tiny_encoder]
    for broken in (b"", lines[:-20]):
        assert isinstance(CliRunner().invoke(app, command, input=broken).exception, InputError)
        assert not list(tmp_path.glob("run*"))
    result = CliRunner().invoke(app, command, input=lines)
    assert (result.exit_code, result.stdout) == (0, "")
    settings = msbt.load_run(tmp_path / "run").settings
    assert (
        settings.training.optimizer,
        settings.training.top_k,
        settings.network.tokens,
        settings.network.dim,
    ) == ("sgd", 9, 16, 8)


def test_videos_of_one_row_train_and_score(world, small, tmp_path):
    videos = [
        world.video(f"clip{i}", "train" if i < 20 else "test", 1 + i % 3 // 2, (0, 2) * (i % 2))
        for i in range(28)
    ]
    assert frame_auc(msbt.fit(None, videos, tmp_path / "run", top_k=9, **small), videos) > 0.9
