"""What `extract` may replace, and when it may skip a video."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from PIL import Image

import msbt
from msbt._common.errors import InputError
from msbt.data import read_sidecar
from msbt.video import stamps
from msbt.video.motion import Motion
from msbt.video.owned import own_features
from msbt.video.sources import fingerprint


def extract(videos, out, **settings):
    return msbt.extract(videos, out, modalities="flow", **settings)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def cameras(tmp_path, write_video, moving):
    return [write_video(tmp_path / f"cam{i}/a.mp4", moving(i + 1, step=4 * i)) for i in (1, 2)]


@pytest.fixture
def prepared(monkeypatch):
    """The snippets whose motion is computed. That is all that these tests ask of a backbone."""
    snippets = []

    def prepare(_, snippet):
        snippets.append(snippet)
        return np.array([snippet.frames[-1].picture(8, 8).mean(), len(snippet.frames)], np.float32)

    monkeypatch.setattr(Motion, "prepare", prepare)
    return snippets


@pytest.mark.parametrize("name", ["rgb/a.npy", "rgb/a.json", "rgb"])
def test_a_strangers_file_is_refused_before_a_model_loads(tmp_path, cameras, name):
    path = tmp_path / "out" / name
    path.parent.mkdir(parents=True)
    with path.open("wb") as file:
        np.save(file, np.ones((1, 49), np.float32))
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name}.* Move it away"):
        msbt.extract(cameras[0], tmp_path / "out", modalities="rgb", rgb="./absent")
    assert contents(tmp_path) == before


def test_features_copied_over_ours_are_a_strangers(tmp_path, cameras, prepared):
    extract(cameras[0], tmp_path)
    np.save(tmp_path / "flow/a.npy", np.ones((1, 1024), np.float32))
    with pytest.raises(InputError, match=r"Will not replace .*a\.npy"):
        extract(cameras[0], tmp_path)
    assert own_features(tmp_path) == [tmp_path / "flow/a.json"]


def test_an_output_is_never_a_link_to_a_video(tmp_path, cameras):
    (tmp_path / "flow").mkdir()
    (tmp_path / "flow/a.npy").symlink_to(cameras[0])
    with pytest.raises(InputError, match="is also the input"):
        extract(cameras[0], tmp_path)


@pytest.mark.parametrize("name", ["a.npy", "a.json"])
def test_renaming_for_a_namesake_replaces_nothing(tmp_path, cameras, prepared, name):
    extract(cameras[0], tmp_path)
    (tmp_path / "flow/cam1").mkdir()
    (tmp_path / "flow/cam1" / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"cam1/{name}"):
        extract(cameras[1], tmp_path)
    assert contents(tmp_path) == before


def test_a_video_does_not_take_the_features_of_one_with_another_extension(
    tmp_path, cameras, prepared
):
    extract(cameras[0], tmp_path)
    with pytest.raises(InputError, match="would share a name"):
        extract(shutil.copy(cameras[1], cameras[0].with_suffix(".mov")), tmp_path)


def test_a_second_extract_at_once_is_refused(tmp_path, cameras, monkeypatch):
    others, encode = [], Motion.encode

    def encode_meanwhile(self, batch):
        with ThreadPoolExecutor(1) as pool:
            others.append(pool.submit(extract, cameras[1], tmp_path).exception())
        return encode(self, batch)

    monkeypatch.setattr(Motion, "encode", encode_meanwhile)
    extract(cameras[0], tmp_path)
    assert "Another command is writing" in str(others[0])
    assert read_sidecar(tmp_path / "flow/a.npy").source == cameras[0]


def test_a_rerun_finishes_what_was_stopped_at_any_step(
    tmp_path, cameras, prepared, monkeypatch, write_video, moving
):
    extract(cameras[0], tmp_path / "start")
    write_video(cameras[0], moving(20))  # so its features are both renamed and replaced
    extract(cameras, tmp_path / "clean")
    whole = contents(tmp_path / "clean")

    for last in count():
        out, steps = shutil.copytree(tmp_path / "start", tmp_path / str(last)), count()

        def dying(change, steps=steps, last=last):
            def step(path, *others, **options):
                if "flow" in str(path) and next(steps) >= last:  # nor is anything cleaned up
                    raise KeyboardInterrupt
                change(path, *others, **options)

            return step

        with monkeypatch.context() as patch:
            for name in "rename", "replace", "unlink":
                patch.setattr(os, name, dying(getattr(os, name)))
            try:
                extract(cameras, out)
                break
            except KeyboardInterrupt:
                pass
        extract(cameras, out)
        assert contents(out) == whole
    assert last > 8


def test_any_replaced_frame_of_a_folder_is_noticed(tmp_path, prepared):
    (tmp_path / "a").mkdir()
    for i in range(64):
        Image.new("L", (8, 8), 0).save(tmp_path / f"a/{i}.bmp")
    extract(tmp_path / "a", tmp_path)
    was = (tmp_path / "a/31.bmp").stat()
    Image.new("L", (8, 8), 9).save(tmp_path / "a/31.bmp")
    os.utime(tmp_path / "a/31.bmp", ns=(was.st_atime_ns, was.st_mtime_ns))
    extract(tmp_path / "a", tmp_path)
    assert np.load(tmp_path / "flow/a.npy")[:, 0].tolist() == [0, 9, 0, 0]


def test_an_edit_within_a_file_of_the_same_size_is_noticed(tmp_path, write_video, prepared):
    pictures = np.zeros((160, 160, 160, 3), np.uint8)
    video = write_video(tmp_path / "a.avi", pictures, codec="rawvideo")
    extract(video, tmp_path)
    sampled, pictures[15] = fingerprint(video), 255
    assert fingerprint(write_video(video, pictures, codec="rawvideo")) == sampled
    extract(video, tmp_path)
    assert np.load(tmp_path / "flow/a.npy")[0, 0] > 250


def test_an_untouched_video_is_not_read_again(tmp_path, cameras, prepared, monkeypatch):
    extract(cameras[0], tmp_path)
    monkeypatch.setattr(stamps, "digest", None)
    extract(cameras[0], tmp_path)
    assert len(prepared) == 1


def test_another_fps_redoes_only_videos_that_state_none(tmp_path, write_video, moving, prepared):
    write_video(tmp_path / "in/bare.mjpeg", moving(2), codec="mjpeg")
    write_video(tmp_path / "in/timed.mp4", moving(2))
    for fps in 10, 10, 5:
        extract(tmp_path / "in", tmp_path, fps=fps)
    assert [snippet.footage.fps for snippet in prepared] == [10, 25, 5]


def test_the_older_decoders_features_are_ours_and_are_made_again(tmp_path, cameras, prepared):
    extract(cameras[0], tmp_path)
    facts = json.loads((tmp_path / "flow/a.json").read_text())
    del facts["shape"], facts["digest"]
    facts |= {"stamp": fingerprint(cameras[0]), "fps": 0.6}
    (tmp_path / "flow/a.json").write_text(json.dumps(facts))
    extract(cameras[0].parent.rename(tmp_path / "moved"), tmp_path)
    sidecar = read_sidecar(tmp_path / "flow/a.npy")
    assert (sidecar.fps, sidecar.extractor) == (25, {"model": "motion", "recipe": 1})


@pytest.mark.parametrize("name", ["a.npy", "a.json"])
def test_damaged_features_are_made_again(tmp_path, cameras, prepared, name):
    extract(cameras[0], tmp_path)
    whole, path = contents(tmp_path), tmp_path / "flow" / name
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    extract(cameras[0], tmp_path)
    assert contents(tmp_path) == whole


def test_a_pause_is_prepared_once(tmp_path, write_video, moving, prepared):
    times = np.arange(32) / 25 + 640 * (np.arange(32) >= 16)
    extract(write_video(tmp_path / "a.mp4", moving(32), times=times), tmp_path)
    assert len(np.load(tmp_path / "flow/a.npy")) == 1002
    assert [snippet.first for snippet in prepared] == [0, 16, 16016]
