import av
import numpy as np
import pytest
from PIL import Image

import msbt
from msbt._common.errors import InputError
from msbt.video.decode import Footage, VideoError
from msbt.video.sources import find_videos


def touch(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def write_images(folder, names, colours=200):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.fromarray(np.arange(256, dtype=np.uint8).reshape(16, 16) % colours).save(
            folder / name
        )


def test_folders_are_searched_for_videos_and_frames(tmp_path):
    files = "cam1/0001.mp4 cam2/0001.MP4 cam2/cover.jpg b.avi notes.txt ._b.avi ped/1.tif ped/2.tif"
    for name in [*files.split(), "out/report_files/0.mp4"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert set(find_videos([tmp_path, tmp_path / "b.avi"])) == {
        "cam1/0001",
        "cam2/0001",
        "b",
        "ped",
    }
    with pytest.raises(InputError, match=r"no such video or folder: .*c\.avi"):
        find_videos(tmp_path / "c.avi")


def test_whatever_may_be_footage_is_read_or_named(tmp_path, capsys):
    touch(tmp_path, ["a.mp4", "a.jpg", "b.264", "c.mjpeg", "d.xyz", "e.csv", "plots/roc.png"])
    assert set(find_videos(tmp_path)) == {"a", "b", "c"}
    said = capsys.readouterr().err
    assert [name in said for name in ("a.jpg", "d.xyz", "roc.png", "e.csv")] == [1, 1, 1, 0]
    assert "d.xyz" in find_videos([tmp_path, tmp_path / "d.xyz"])
    assert "d.xyz" not in capsys.readouterr().err


def test_a_second_camera_track_is_named(tmp_path, capsys):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        for stream in [container.add_stream("mpeg4", 25, width=32, height=32) for _ in range(2)]:
            frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")
            container.mux(stream.encode(frame) + stream.encode())
    msbt.extract(tmp_path / "a.mp4", tmp_path, modalities="flow")
    assert "a.mp4: Skipped its other video track, number 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("count", "inner", "videos"),
    [(3, ["results/report.html", "results/report_files/0-1.jpg"], {"a"}),
     (20, ["clips/b.mp4"], {"a", "b"}), (3, ["clips/b.mp4"], {"b"})],
)  # fmt: skip
def test_a_folder_of_frames_may_have_folders_in_it(tmp_path, count, inner, videos):
    touch(tmp_path / "a", [*(f"{i}.png" for i in range(count)), *inner])
    assert set(find_videos(tmp_path)) == videos


@pytest.mark.parametrize(
    "patterns",
    [("gateA_{:03}.png", "gateB_{:03}.png"), ("cam1_{}.png", "cam2_{}.png"),
     ("01_0014_{:03}.png", "01_0015_{:03}.png"), ("{}.png", "{}_mask.png"), ("{}.png", "{}.bmp"),
     ("ch1_20240131_08000{}.png", "ch2_20240131_08001{}.png")],
)  # fmt: skip
def test_several_videos_frames_in_one_folder_are_refused(tmp_path, patterns):
    write_images(tmp_path, [pattern.format(i) for pattern in patterns for i in range(3)])
    with pytest.raises(VideoError, match="several videos") as refusal:
        list(Footage(tmp_path, 30))
    assert all(pattern.format(0) in str(refusal.value) for pattern in patterns)


@pytest.mark.parametrize("pattern", ["12-0{}-0{}", "20240101_12000{}_0{}", "t{}.{}", "Cam{}{}_x"])
def test_frames_named_by_a_clock_are_one_video_without_its_cover(tmp_path, pattern):
    names = [pattern.format(i, j) + ".png" for i in range(2) for j in range(3)]
    write_images(tmp_path, [*names, "cover.png"])
    footage = Footage(tmp_path, 30)
    assert [frame.path.name for frame in footage] == names
    assert "cover.png" in footage.remarks[0]


def test_folders_of_masks_are_named_and_not_read(tmp_path, capsys):
    folders = {"Test001": 200, "Test001_gt": 200, "masks/02": 2, "ski_mask": 200, "flat": 1}
    for name, colours in folders.items():
        write_images(tmp_path / name, ["1.png", "2.png"], colours)
    for paths in tmp_path, sorted(tmp_path.iterdir())[:3]:
        assert set(find_videos(paths)) - {"ski_mask"} == {"Test001", "flat"}
        assert "Test001_gt" in capsys.readouterr().err
    assert "ski_mask" in find_videos(tmp_path)
    assert set(find_videos(tmp_path / "Test001_gt")) == {"Test001_gt"}


def test_a_number_before_the_date_may_be_the_frames_own(tmp_path):
    write_images(tmp_path, [f"{i}_2024-01-31_08-00-00.png" for i in range(4)])
    assert len(list(Footage(tmp_path, 30))) == 4
