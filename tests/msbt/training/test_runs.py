"""A run's folder: what `fit` may replace in it, and what `load_run` refuses."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import msbt
from msbt._common.errors import InputError
from msbt.models.detector import Detector
from msbt.training import loop


@pytest.fixture(scope="module")
def videos(world):
    return world.videos(train=8, test=2)


@pytest.fixture(scope="module")
def fit(world, videos, small):
    def fit(out, text=False, videos=videos, **given):
        brief = small | {"epochs": 1, "text_epochs": 1} | given
        return msbt.fit(world.dataset(videos) if text else None, videos, out, **brief)

    return fit


@pytest.fixture(scope="module")
def trained(fit, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    fit(out, text=True)
    return out


@pytest.fixture(params=["with digests", "as 0.1.0 wrote it"])
def run(request, trained, tmp_path):
    out = shutil.copytree(trained, tmp_path / "run")
    return out if request.param == "with digests" else in_format_1(out)


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(loop, "_step", lambda *_: pytest.fail("Training has begun."))


def in_format_1(folder):
    facts = json.loads((folder / "run.json").read_text())
    del facts["digests"]
    (folder / "run.json").write_text(json.dumps(facts | {"format": 1}))
    weights = load_file(folder / "detector.safetensors")
    older = {name[2:]: x.clone() for name, x in weights.items() if not name.endswith(".root")}
    save_file(older, folder / "detector.safetensors")
    (folder / "text/phrases.safetensors").unlink(missing_ok=True)
    (folder / ".run.files.json").unlink()
    return folder


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def zero_tail(file, count):
    file.write_bytes(file.read_bytes()[:-count] + bytes(count))


def test_a_run_is_replaced_only_when_asked_and_a_users_files_stay(fit, run, tmp_path):
    (run / "text/notes.txt").write_text("mine")
    (tmp_path / "footage").mkdir()
    (run / "footage").symlink_to(tmp_path / "footage")
    with pytest.raises(InputError, match="--overwrite"):
        fit(run)
    fit(run, overwrite=True)
    assert msbt.load_run(run).encoder is None
    assert [path.name for path in (run / "text").iterdir()] == ["notes.txt"]
    assert (run / "footage").is_symlink()


def test_a_users_text_folder_stays_and_stops_a_run_that_needs_its_place(fit, tmp_path, request):
    (tmp_path / "text").mkdir()
    (tmp_path / "text/config.json").write_text("mine")
    fit(tmp_path)
    in_format_1(tmp_path)
    fit(tmp_path, overwrite=True)
    before = files(tmp_path)
    assert (tmp_path / "text/config.json").read_text() == "mine"
    request.getfixturevalue("no_training")
    with pytest.raises(InputError, match=r"Will not replace .*text"):
        fit(tmp_path, text=True, overwrite=True)
    assert files(tmp_path) == before


@pytest.mark.parametrize("name", ["run.json", "curves.csv", "detector.safetensors"])
def test_a_strangers_file_is_refused_before_training(fit, tmp_path, no_training, name):
    (tmp_path / name).write_text('{"format": 1}')
    with pytest.raises(InputError, match=f"Will not replace .*{name}"):
        fit(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_run_does_not_replace_the_encoder_that_it_starts_from(fit, run, no_training):
    with pytest.raises(InputError, match="also an input"):
        fit(run, text=True, overwrite=True, text_encoder=str(run / "text"))


def test_the_index_may_lie_in_the_folder_but_not_be_the_output(fit, videos, tmp_path):
    index = tmp_path / "videos.jsonl"
    msbt.write_index(videos, index)
    with pytest.raises(InputError, match="also an input"):
        fit(index, videos=index)
    fit(tmp_path, videos=index)
    assert msbt.read_index(index) == videos


def test_only_checkpoints_are_cleared_from_the_unfinished_folder(fit, tmp_path):
    mine = {"text-best.safetensors", ".notes.partial", "model.safetensors.lock"}
    (tmp_path / "run.unfinished").mkdir()
    for name in mine:
        (tmp_path / "run.unfinished" / name).write_text("mine")
    fit(tmp_path / "run")
    assert {path.name for path in (tmp_path / "run.unfinished").iterdir()} == mine


def test_a_second_fit_to_the_same_folder_is_refused(fit, tmp_path, monkeypatch):
    def step(*_):
        with ThreadPoolExecutor() as pool, pytest.raises(InputError, match="Another command"):
            pool.submit(fit, tmp_path / "run").result()
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_step", step)
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "run")


@pytest.mark.parametrize(
    "name", ["detector.safetensors", "text/model.safetensors", "text/head.safetensors"]
)
def test_weights_that_end_in_zeros_are_refused(run, name):
    msbt.load_run(run)
    zero_tail(run / name, 4096)
    with pytest.raises(InputError, match=f"damaged.*{name}"):
        msbt.load_run(run)


@pytest.mark.parametrize(
    ("given", "count"),
    [({}, 4 * 12), ({"standardize": False}, 4096), ({"detector": "tevad"}, 512)],
    ids=["the means alone", "no statistics", "tevad"],
)
def test_zeros_are_found_without_digests_whatever_ends_the_file(fit, tmp_path, given, count):
    fit(tmp_path, **given)
    msbt.load_run(in_format_1(tmp_path))
    zero_tail(tmp_path / "detector.safetensors", count)
    with pytest.raises(InputError, match="ends in zeros"):
        msbt.load_run(tmp_path)


def test_a_weight_that_is_not_a_number_is_refused(run):
    weights = {k: v.clone() for k, v in load_file(run / "detector.safetensors").items()}
    next(x for name, x in weights.items() if name.endswith("direct.0.0.bias"))[0] = torch.nan
    save_file(weights, run / "detector.safetensors")
    with pytest.raises(InputError, match="damaged"):
        msbt.load_run(run)


@pytest.mark.parametrize("name", ["run.json", "detector.safetensors", "text/model.safetensors"])
def test_a_cut_off_run_is_refused(run, name):
    (run / name).write_bytes((run / name).read_bytes()[:-30])
    with pytest.raises(InputError, match=str(run)):
        msbt.load_run(run)


def test_a_run_of_a_later_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        msbt.load_run(tmp_path)


def test_a_lack_of_memory_is_not_called_damage(trained, monkeypatch):
    monkeypatch.setattr(Detector, "eval", lambda _: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(RuntimeError, match="allocate"):
        msbt.load_run(trained)


def test_scores_that_are_not_finite_are_an_error(fit, videos, tmp_path):
    run = fit(tmp_path / "run", standardize=False)
    rgb = videos[-1].features["rgb"]
    np.save(tmp_path / "huge.npy", np.full((rgb.rows, rgb.width), 3e38, np.float32))
    features = videos[-1].features | {"rgb": replace(rgb, files=(tmp_path / "huge.npy",))}
    with pytest.raises(InputError, match="scores of test1 are not finite"):
        list(msbt.score_videos(run, [replace(videos[-1], features=features)]))
