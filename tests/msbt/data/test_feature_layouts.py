import numpy as np
import pytest

from msbt._common.errors import InputError
from msbt.data import build_index, load_features, row_edges


@pytest.mark.parametrize(
    ("name", "files", "options"),
    [
        ("Arson900_x264", ["Arson900_x264", *(f"Arson900_x264__{n}" for n in range(1, 10))], {}),
        ("20_0001", [f"20_0001_{n}" for n in range(10)], {"naming": "shanghaitech"}),
        ("gate", [f"gate_{n}" for n in range(10)], {"test_list": "test.txt"}),
    ],
)
def test_ten_files_of_crops_are_one_video_in_crop_order(save, name, files, options):
    save("test.txt", "gate.mp4\n")
    for crop, file in enumerate(files):
        save(f"rgb/{file}.npy", np.full((9, 4), crop))
    (video,) = build_index({"rgb": "rgb"}, **options)
    assert (video.name, video.features["rgb"].crops) == (name, 10)
    assert [load_features(video, "rgb", crop)[0, 0] for crop in range(10)] == list(range(10))


def test_numbered_clips_are_not_crops(save):
    for n in range(10):
        save(f"rgb/clip_{n}.npy", 9)
    assert len(build_index({"rgb": "rgb"})) == 10
    save("two/gate.npy", 9)
    save("two/gate__1.npy", 9)
    with pytest.raises(InputError, match="claim one video"):
        build_index({"rgb": "two"})


@pytest.mark.parametrize("folders", [{"rgb": "a", "flow": "b"}, {"rgb": "a", "flow": "a"}])
def test_files_named_for_their_modality_are_one_video(save, folders):
    for value, (modality, folder) in enumerate(folders.items()):
        save(f"{folder}/gate_{modality}.npy", np.full((9, 4), value))
    (video,) = build_index(folders)
    assert video.name == "gate"
    assert [load_features(video, modality)[0, 0] for modality in folders] == [0, 1]


@pytest.mark.parametrize(
    ("shapes", "frames", "remedy"),
    [
        ([(10, 9, 8), (10, 9, 8)], 150, "swapaxes"),
        ([(10, 9, 8), (10, 9, 8)], None, "swapaxes"),
        ([(5, 2, 8), (5, 3, 8)], None, "swapaxes"),
        ([(10, 5, 8), (10, 5, 8)], 80, "swapaxes"),
        ([(1, 7, 8), (1, 10, 8)], None, "swapaxes"),
        ([(1024, 32), (1024, 32)], 150, r"array\.T"),
        ([(2048, 40), (2048, 70)], None, r"array\.T"),
        ([(10, 5, 8), (10, 5, 8)], 160, None),
        ([(10, 10, 8), (9, 10, 8)], None, None),
        ([(1024, 32), (1024, 32)], 16384, None),
    ],
)
def test_swapped_axes_are_refused(save, shapes, frames, remedy):
    for name, shape in zip("ab", shapes, strict=True):
        save(f"rgb/{name}.npy", np.ones(shape, np.uint8))
    counts = frames and save("n.txt", f"a {frames}\nb {frames}\n")
    if remedy is None:
        assert build_index({"rgb": "rgb"}, frame_counts=counts)[0].rows == shapes[0][0]
        return
    with pytest.raises(InputError, match=remedy):
        build_index({"rgb": "rgb"}, frame_counts=counts)


def test_one_long_training_file_is_spread_over_its_frames_and_a_test_file_is_refused(save, capsys):
    for name, rows in (("a", 100), ("b", 100), ("c", 120)):
        save(f"rgb/{name}.npy", rows)
    given = {"frame_counts": save("n.txt", "a 1590\nb 1590\nc 1590\n")}
    labels = "video,label,split\na,0,train\nb,1,train\nc,0,{}\n"
    videos = build_index({"rgb": "rgb"}, labels=save("l.csv", labels.format("train")), **given)
    assert [(v.frames, v.stride) for v in videos] == [(1590, 16), (1590, 16), (1590, None)]
    assert row_edges(videos[2])[60] == 795
    assert "c has 1,590 frames and 120 rows" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"c has 1,590 frames .* out of --frame-counts"):
        build_index({"rgb": "rgb"}, labels=save("l.csv", labels.format("test")), **given)
    save("n.txt", "a 1590\nb 1590\n")
    assert build_index({"rgb": "rgb"}, labels="l.csv", **given)[2].frames == 1920


def test_a_wrong_stride_is_not_passed_off_as_odd_files(save):
    save("rgb/a.npy", 100)
    given = {"frame_counts": save("n.txt", "a 1600\n"), "labels": save("l.csv", "video,label\na,0")}
    with pytest.raises(InputError, match="at 8 frames a row"):
        build_index({"rgb": "rgb"}, stride=8, **given)


@pytest.mark.parametrize(
    ("rows", "options", "known"),
    [
        (32, {}, False),
        (200, {}, False),
        (32, {"stride": 16}, True),
        (32, {"frame_counts": "n.txt"}, True),
        (56, {}, True),
        (56, {"stride": 0}, False),
    ],
)
def test_equal_segments_with_no_frame_count_have_no_times(save, rows, options, known):
    save("n.txt", "a 9000\nb 500\nc 70\n")
    for name in "abc":
        save(f"rgb/{name}.npy", rows)
    assert {video.times_known for video in build_index({"rgb": "rgb"}, **options)} == {known}


def test_files_and_videos_that_are_left_out_are_named(save, capsys):
    for name in ("a.npy", "unlisted.npy"):
        save(f"rgb/{name}", 3)
    save("rgb/other.pt", "x")
    (video,) = build_index({"rgb": ["rgb", "rgb/../rgb"]}, test_list=save("test.txt", "a\n"))
    said = capsys.readouterr().err
    assert video.name == "a"
    assert "left out: rgb/other.pt" in said.replace("rgb/../", "")
    assert "no list names: unlisted" in said
