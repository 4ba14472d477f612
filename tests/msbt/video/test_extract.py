import shutil
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import msbt
from msbt._common.errors import InputError
from msbt.cli import app
from msbt.data import read_sidecar

FLOW = {"modalities": "flow"}


def changed(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_real_encoders_write_a_row_for_every_sixteen_frames(tmp_path, write_video, moving):
    noise = np.random.default_rng(0).normal(0, 0.2, 16000)
    write_video(tmp_path / "in/loud.mp4", moving(40), sound=noise)
    write_video(tmp_path / "in/mute.avi", moving(20), codec="mpeg4")
    write_video(tmp_path / "in/tiny.mp4", moving(1, width=37, height=51))
    msbt.extract(
        tmp_path / "in", tmp_path, rgb="facebook/dinov2-small", audio="openai/whisper-tiny"
    )
    for name, frames, rows in ("loud", 40, 3), ("mute", 20, 2), ("tiny", 1, 1):
        for modality, width in ("rgb", 384), ("flow", 49), ("audio", 384):
            path = tmp_path / modality / f"{name}.npy"
            assert np.load(path).shape == (rows, width)
            assert (read_sidecar(path).frames, read_sidecar(path).fps) == (frames, 25)
    assert read_sidecar(tmp_path / "rgb/loud.npy").extractor["model"] == "facebook/dinov2-small"
    loud, mute = (np.load(tmp_path / f"audio/{name}.npy") for name in ("loud", "mute"))
    assert np.array_equal(mute[0], mute[1])
    assert np.abs(loud[0] - mute[0]).max() > 0.5


def test_one_damaged_file_is_reported_and_the_rest_is_kept(tmp_path, write_video, moving):
    for name in "a.mp4", "c.avi", "d.mp4":
        write_video(tmp_path / "in" / name, moving(300 if name == "c.avi" else 20), codec="mpeg4")
    (tmp_path / "in/b.mp4").write_bytes(b"not a video")
    whole = (tmp_path / "in/c.avi").read_bytes()
    (tmp_path / "in/c.avi").write_bytes(whole[: len(whole) * 2 // 3])
    arguments = ["extract", str(tmp_path / "in"), "--out", str(tmp_path), "--modalities", "flow"]
    result = CliRunner().invoke(app, arguments)
    assert isinstance(result.exception, InputError)
    assert "b.mp4 is left out" in result.stderr
    assert "c.avi is left out. It is cut off" in result.stderr
    kept = sorted(path.name for path in (tmp_path / "flow").iterdir())
    assert kept == ["a.json", "a.npy", "d.json", "d.npy"]


def test_a_rerun_redoes_only_what_changed(tmp_path, write_video, moving):
    for name in "abc":
        write_video(tmp_path / f"in/{name}.mp4", moving(20))
    out = tmp_path / "out"
    msbt.extract(tmp_path / "in", out, **FLOW)
    before = changed(out)
    write_video(tmp_path / "in/b.mp4", moving(40))
    (out / "flow/c.npy").write_bytes((out / "flow/c.npy").read_bytes()[:-9])
    msbt.extract(tmp_path / "in", out, **FLOW)
    assert {path.stem for path, time in changed(out).items() if time != before[path]} == {"b", "c"}
    assert [len(np.load(out / f"flow/{name}.npy")) for name in "abc"] == [2, 3, 2]


def test_moved_videos_are_not_extracted_again(tmp_path, write_video, moving):
    write_video(tmp_path / "old/a.mp4", moving(20))
    msbt.extract(tmp_path / "old", tmp_path, **FLOW)
    written = (tmp_path / "flow/a.npy").stat().st_mtime_ns
    shutil.move(tmp_path / "old", tmp_path / "new")
    msbt.extract(tmp_path / "new", tmp_path, **FLOW)
    assert (tmp_path / "flow/a.npy").stat().st_mtime_ns == written
    assert read_sidecar(tmp_path / "flow/a.npy").source == tmp_path / "new/a.mp4"


@pytest.mark.parametrize("calls", [[["cam1", "cam2"]], [["cam1"], ["cam2"], ["cam1"]]])
def test_namesakes_are_two_videos(tmp_path, write_video, moving, calls):
    write_video(tmp_path / "cam1/0001.mp4", moving(16))
    write_video(tmp_path / "cam2/0001.mp4", moving(32))
    for cameras in calls:
        msbt.extract([tmp_path / camera for camera in cameras], tmp_path, **FLOW)
    rows = {p.parent.name: len(np.load(p)) for p in (tmp_path / "flow").rglob("0001.npy")}
    assert rows == {"cam1": 1, "cam2": 2}


def test_index_knows_each_video_by_its_name_length_and_rate(tmp_path, write_video, moving):
    names = ["007", "a.b", "clip__3", "x_i3d", "\u76d1\u63a7 50%d"]
    for name in names:
        write_video(tmp_path / f"in/{name}.mp4", moving(17), fps=12)
    videos = msbt.build_index(msbt.extract(tmp_path / "in", tmp_path, **FLOW).features)
    assert [(v.name, v.frames, v.fps, v.rows) for v in videos] == [(n, 17, 12, 2) for n in names]


def test_motion_is_the_same_at_another_frame_rate_and_not_at_another_speed(tmp_path, moving):
    def features(name, step, fps):
        (tmp_path / name).mkdir()
        for i, picture in enumerate(moving(16, step=step, width=192, height=108)):
            Image.fromarray(picture).save(tmp_path / name / f"{i}.png")
        msbt.extract(tmp_path / name, tmp_path, fps=fps, **FLOW)
        return np.load(tmp_path / f"flow/{name}.npy")[0]

    slow, finer, fast = features("a", 2, 10), features("b", 1, 20), features("c", 6, 10)
    assert np.linalg.norm(slow - finer) < np.linalg.norm(slow - fast) / 3


def test_a_cut_to_another_scene_is_not_motion(tmp_path, write_video, moving):
    one, other = moving(16, step=0), moving(16, step=0, seed=1)
    write_video(tmp_path / "a.mp4", [*one, *one[:7], *other[:9], *moving(16)], codec="ffv1")
    msbt.extract(tmp_path / "a.mp4", tmp_path, **FLOW)
    still, cut, motion = np.load(tmp_path / "flow/a.npy")
    assert np.linalg.norm(cut - still) < np.linalg.norm(motion - still) / 10


def test_memory_does_not_grow_with_a_videos_length(tmp_path, write_video, moving):
    def peak(count):
        video = write_video(tmp_path / f"{count}.mp4", moving(count), fps=70)
        tracemalloc.start()
        msbt.extract(video, tmp_path, batch_size=2, **FLOW)
        held = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return held

    peak(1)  # imports
    assert peak(320) < 1.1 * peak(64)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"modalities": "rgb,flo"}, "Did you mean 'flow'"),
        ({"crops": 3}, "1, 5 or 10"),
        ({"rgb": "motion"}, "backbone for flow, not for rgb"),
        ({"rgb": "i3d"}, "--rgb i3d:FILE"),
        ({"rgb": "i3d:absent.pt"}, "no such weights file"),
        ({"rgb": "./absent"}, "cannot be loaded"),
        ({"rgb": "openai/whisper-tiny"}, "cannot be loaded"),
        ({"modalities": "audio", "audio": "facebook/dinov2-small"}, "cannot be loaded"),
    ],
)
def test_a_wrong_setting_is_explained(tmp_path, write_video, moving, settings, message):
    with pytest.raises(InputError, match=message):
        msbt.extract(write_video(tmp_path / "a.mp4", moving(1)), tmp_path, **settings)


def test_without_the_extra_the_message_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(InputError, match=r"pip install \"\.\[video\]\""):
        msbt.extract(tmp_path, tmp_path)
