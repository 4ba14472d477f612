import shutil
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import msbt
import msta
import tgmvad
from tgmvad.cli import app
from tgmvad.layout import named_files
from tgmvad.stamps import method

from .configs import FROM_VIDEOS, VIDEOS, WITH_TEXT, WITHOUT_TEXT, run


def test_only_steps_whose_inputs_or_settings_changed_run_again(write_site, tmp_path):
    site = write_site(tmp_path / "site")
    first = run(site, WITHOUT_TEXT)
    assert first.ran == ["index", "fit", "eval", "predict"]
    assert (first.metrics["frames"], first.metrics["abnormal_frames"]) == (256, 64)
    site = shutil.move(site, tmp_path / "moved")
    printed = CliRunner().invoke(app, ["run", str(site / "run.toml")])
    assert printed.stderr.count("skipped") == 4
    assert printed.stdout.endswith(f"Report: {site / 'out/report/report.html'}\n")

    changed = WITHOUT_TEXT.replace("bootstrap = 0", "bootstrap = 2")
    assert run(site, changed).ran == ["eval"]
    (site / "labels.csv").write_text((site / "labels.csv").read_text().replace(",", ";"))
    assert run(site, changed).ran == ["index"]
    (site / "out/report/report.html").unlink()
    assert run(site, changed).ran == ["predict"]
    assert run(site, changed + "seed = 1").ran == ["fit", "eval", "predict"]
    shutil.copy(site / "rgb/v0.npy", site / "rgb/v2.npy")
    assert run(site, changed + "seed = 1").ran == first.ran


def test_a_step_runs_again_when_its_code_or_a_built_in_prompt_changes(
    write_site, tmp_path, monkeypatch, request
):
    site = write_site(tmp_path / "site")
    request.addfinalizer(method.cache_clear)
    copies = {}
    for package in (msta, msbt, tgmvad):
        copy = shutil.copytree(package.__path__[0], tmp_path / package.__name__)
        copies[package.__name__] = SimpleNamespace(__path__=[copy])
    monkeypatch.setattr("tgmvad.stamps.import_module", copies.get)
    method.cache_clear()
    run(site, WITH_TEXT)

    def after_changing(file):
        with (tmp_path / file).open("a") as changed:
            changed.write("\n")
        method.cache_clear()
        return run(site, WITH_TEXT).ran

    assert after_changing("msta/_prompts/label.txt") == ["import", "summarize", "label", "generate"]
    assert after_changing("msbt/scoring/contrast.py") == ["index", "fit", "eval", "predict"]


def test_an_output_that_is_no_longer_whole_is_never_called_unchanged(write_site, tmp_path):
    out = run(write_site(tmp_path), WITHOUT_TEXT).out
    (out / "run/notes.txt").write_text("Mine.")
    assert run(tmp_path, WITHOUT_TEXT).ran == []
    (out / "run/curves.csv").unlink()
    (out / "report/scores.jsonl").unlink()
    (out / "metrics.json").write_text("")
    assert run(tmp_path, WITHOUT_TEXT).ran == ["fit", "eval", "predict"]
    assert (out / "run/notes.txt").read_text() == "Mine."
    for name in ("videos.jsonl", "metrics.json", "run/detector.safetensors"):
        whole = (out / name).read_bytes()
        (out / name).write_bytes(whole[:-20])
        with pytest.raises(ValueError, match=name):
            run(tmp_path, WITHOUT_TEXT)
        (out / name).write_bytes(whole)
    (out / "steps.json").write_bytes((out / "steps.json").read_bytes()[:60])
    assert run(tmp_path, WITHOUT_TEXT).ran == ["index", "fit", "eval", "predict"]


def test_an_edit_is_used_and_never_lost(write_site, tmp_path, capsys):
    dataset = run(write_site(tmp_path / "site"), WITH_TEXT).out / "dataset.jsonl"
    edited = "".join(dataset.read_text().splitlines(keepends=True)[:-1])
    dataset.write_text(edited)
    capsys.readouterr()
    assert run(tmp_path / "site", WITH_TEXT).ran == ["fit", "eval", "predict"]
    assert "generate: unchanged" not in capsys.readouterr().err
    with pytest.raises(ValueError, match="would lose that change"):
        run(tmp_path / "site", WITH_TEXT.replace("count = 2", "count = 1"))
    assert dataset.read_text() == edited


def test_a_step_that_was_interrupted_runs_again(write_site, tmp_path, monkeypatch):
    def interrupted(*args, real=msbt.fit, **settings):
        real(*args, **settings)
        raise KeyboardInterrupt

    run(write_site(tmp_path), WITHOUT_TEXT)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(msbt, "fit", interrupted)
        run(tmp_path, WITHOUT_TEXT + "seed = 1")
    assert run(tmp_path, WITHOUT_TEXT).ran == ["fit"]
    assert msbt.load_run(tmp_path / "out/run").settings.training.seed == 0


@pytest.mark.parametrize("out", ["videos", "videos/results"])
def test_a_new_video_is_seen_though_the_output_lies_among_the_videos(cameras, stored, out):
    text = f'out = "{out}"\n{FROM_VIDEOS}'
    run(cameras, text)
    assert run(cameras, text).ran == []
    shutil.copy(stored / "videos/v8.mp4", cameras / out / "new.mp4")
    assert run(cameras, text).ran[:2] == ["extract", "index"]
    names = {video.name for video in msbt.read_index(cameras / out / "videos.jsonl")}
    assert names == {"v0", "v1", "v2", "v3", "new"}


def test_every_part_of_a_split_model_is_an_input(tmp_path):
    parts = [tmp_path / f"llm-0000{n}-of-00002.gguf" for n in (1, 2)]
    for part in parts:
        part.touch()
    assert named_files({"model": parts[0]}) == list(map(str, parts))


def test_videos_under_another_name_are_captioned_again(cameras, stored, monkeypatch):
    captioned = []

    def caption(videos, out, **_):
        captioned.extend(videos)
        (cameras / out).touch()
        return SimpleNamespace(failed={})

    monkeypatch.setattr(msbt, "caption", caption)
    text = f"{VIDEOS}[extract]\nmodalities = 'flow'\n[msta]\nmodel = '{stored / 'llm.gguf'}'\n"
    shutil.copytree(cameras / "videos", cameras / "gate")
    for folder in ("videos", "videos", "gate"):
        with pytest.raises(ValueError, match="is empty"):  # which spares the later steps
            run(cameras, text.replace('"videos"', f'"{folder}"'))
    assert captioned == ["videos", "gate"]
