"""The folder that `predict` writes: whose files it may touch, and that it changes as a whole."""

import errno
import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import msbt
from msbt._common.errors import InputError
from msbt._common.outputs import claim_store
from msbt.data import load_features, read_sidecar
from msbt.prediction import outputs
from msbt.video.motion import Motion

STORED = Path(__file__).parents[2] / "stored/d3c6740"
RESULTS = {"report.html", "scores.jsonl", "events.csv", "explanations.jsonl"}


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch, write_video, moving):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("new/a", "other/b", "other/a")):
        write_video(Path(f"{name}.avi"), moving(16, seed=seed), codec="mpeg4")


@pytest.fixture
def extracted(monkeypatch):
    """The videos whose snippets the backbone has seen."""
    seen, prepare = [], Motion.prepare

    def watched(backbone, snippet):
        seen.append(snippet.footage.path.relative_to(Path.cwd()).as_posix())
        return prepare(backbone, snippet)

    monkeypatch.setattr(Motion, "prepare", watched)
    return seen


def predict(videos=(), out="out", **given):
    """Every video is one event."""
    return msbt.predict(STORED / "out/run", videos, out=out, captioner="none", threshold=0, **given)


def held(folder="."):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def put(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def refused(match, *args, **given):
    before = held()
    with pytest.raises(InputError, match=match):
        predict(*args, **given)
    assert held() == before


@pytest.mark.parametrize(
    "name",
    [
        *sorted(RESULTS),
        "subtitles/a.events.srt",
        "report_files",
        "report_files/1-0.mp4",
        "features/flow/a.json",
        "features/flow/training.npy",
        "features/captions.jsonl",
    ],
)
def test_a_strangers_file_in_the_way_is_refused_before_the_work(name, extracted):
    put(name)
    refused(f"Will not replace.*{name}", "new", out=".")
    assert not extracted


def test_no_input_is_replaced_even_if_predict_wrote_it():
    put("events.csv", "video,start,end\na,0,0.5\n")
    refused("events.csv", "new", out=".", annotations="events.csv")
    predict("new")
    os.link("out/events.csv", "spans.csv")
    refused("the input spans.csv", "new", annotations="spans.csv")
    refused("an input", "new", captions="out/subtitles/a.events.srt")
    refused("the input", "out/report_files/1-0.mp4")
    refused("an input", "new", out="new")
    index = msbt.build_index({"flow": "out/features/flow"})
    refused("input", index=index)
    refused("an input", index=msbt.read_index(STORED / "out/videos.jsonl"), only="out/events.csv")


def test_nothing_of_an_earlier_run_stays_and_other_files_do():
    predict("other")
    mine = ["notes.txt", "report_files/1.mp4", "report_files/2024-01.jpg", "features/notes.txt"]
    for name in mine:
        put(f"out/{name}")
    result = predict("new")
    predict("new", out="fresh")
    assert held("out").keys() - held("fresh").keys() == set(mine)
    assert not [name for name, data in held("out").items() if b"other/" in data]
    assert read_sidecar(Path("out/features/flow/a.npy")).source == Path("new/a.avi").resolve()
    assert len(load_features(result.timelines[0].video, "flow", 0)) == 1


def test_a_blurred_clip_reaches_no_recording_and_is_not_undone():
    recordings = held("new")
    predict("new", footage="whole")
    put("out/report_files/1-0.mp4", "blurred")
    assert held("new") == recordings
    refused("1-0.mp4", "new")


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_stopped_run_changes_no_result_and_keeps_its_extraction(fault, monkeypatch, extracted):
    def fail(*_):
        raise fault

    predict("new")
    before, both = held("out"), ["new/a.avi", "other/b.avi"]
    with monkeypatch.context() as patch, pytest.raises(type(fault)):
        patch.setattr(outputs, "write_explanations", fail)
        predict(both)
    assert {k: v for k, v in held("out").items() if ".predictions.features" not in k} == before
    assert len(predict(both).events) == 2
    assert extracted == both
    assert not Path("out/.predictions.features").exists()


def test_a_disk_that_fills_during_a_clip_names_the_folder(write_video):
    predict("new")
    noise = np.random.default_rng(0).integers(256, size=(128, 64, 96, 3), dtype=np.uint8)
    write_video(Path("noise.avi"), noise, codec="mpeg4")
    before, limits = held("out"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large: 'out'"):
            predict("noise.avi")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert before.items() <= held("out").items()


def test_a_stopped_run_on_other_videos_leaves_no_trace(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(outputs, "write_explanations", None)
        predict("other")
    assert [timeline.video.name for timeline in predict("new").timelines] == ["a"]
    assert held("out/features").keys() == {"flow/a.npy", "flow/a.json"}


def test_two_runs_cannot_write_one_folder():
    with claim_store("out"), ThreadPoolExecutor() as pool:
        assert "Another command" in str(pool.submit(predict, "new").exception())


def test_results_of_the_first_release_are_replaced_and_their_links_do_no_harm():
    shutil.copytree(STORED / "out/report", "out")
    shutil.copytree(STORED / "out/features", "out/features", ignore=lambda _, names: [
        name for name in names if name.startswith("v") and name[1] not in "89"
    ])  # fmt: skip
    os.unlink("out/report_files/1.mp4")
    os.link("new/a.avi", "out/report_files/1.mp4")
    put("out/report_files/mine.jpg")
    recordings = held("new")
    predict("new")
    predict("new", out="fresh")
    assert held("out").keys() - held("fresh").keys() == {"report_files/mine.jpg"}
    assert held("new") == recordings


def test_a_corrected_table_of_the_first_release_is_the_users():
    shutil.copytree(STORED / "out/report", "out")
    put("out/events.csv", Path("out/events.csv").read_text().replace("23.000", "24"))
    refused("Will not replace.*events.csv", "new")


@pytest.mark.parametrize("out", [".", "out"])
def test_features_for_training_outlive_any_results_beside_them(out):
    shutil.copytree(STORED / "out/report", out, dirs_exist_ok=True)
    shutil.copytree(STORED / "out/features", f"{out}/features")
    features = held(f"{out}/features")
    refused("Will not replace.*v0.npy", "new", out=out)
    for _ in range(2):
        predict(index=STORED / "out/videos.jsonl", out=out, footage="none")
    assert held(f"{out}/features") == features


def test_each_video_has_subtitles_of_its_own_within_the_folder(tmp_path):
    names = ["a:b", "a_b", "a%3Ab", "a/b", "a\\b", "a//b", "/a/b", "../a", "_/a", "./a", "a"]
    files = {(tmp_path / outputs.subtitle_names(name)[0]).resolve() for name in names}
    assert len(files) == len(names)
    assert all(file.is_relative_to(tmp_path.resolve() / "subtitles") for file in files)
