import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from msbt._common.errors import InputError
from msbt.data import (
    Sidecar,
    build_index,
    frame_labels,
    load_features,
    read_index,
    write_index,
    write_sidecar,
)

DATA = Path(os.environ.get("TGMVAD_DATA", "/nowhere"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="needs TGMVAD_DATA")
X = np.arange(7 * 5 * 3, dtype=np.float32).reshape(7, 5, 3)


@pytest.mark.parametrize(
    ("files", "crops"),
    [
        ({"v.1_i3d.npy": X}, 5),
        ({"v.1_emb.npy": np.asfortranarray(X[:, 0], dtype=">f8")}, 1),
        ({f"Class/v.1__{crop}.npy": X[:, crop] for crop in range(5)}, 5),
        ({"v.1__vggish.npy": X[:, 0].astype(np.uint8)}, 1),
        ({"Class/v.1.mp4.npy": X[:, 0], "README.txt": "x", "Class/._v.1.mp4.npy": X}, 1),
        ({"v.1_C.txt": X[:, 0]}, 1),
    ],
)
def test_every_published_layout_gives_the_same_numbers(save, files, crops):
    for name, content in files.items():
        save(f"rgb/{name}", content)
    (video,) = build_index({"rgb": "rgb"})
    assert (video.name, video.split, video.rows, video.frames) == ("v.1", "test", 7, 112)
    assert video.features["rgb"].crops == crops
    for crop in range(5):
        loaded = load_features(video, "rgb", crop)
        assert loaded.dtype == np.float32
        np.testing.assert_array_equal(loaded, X[:, crop % crops])


def test_a_large_file_is_read_in_blocks_with_the_same_result(save, monkeypatch):
    monkeypatch.setattr("msbt.data.features._BLOCK_BYTES", 2 * X[0].nbytes)
    save("rgb/a.npy", X)
    (video,) = build_index({"rgb": "rgb"})
    np.testing.assert_array_equal(load_features(video, "rgb", 3, slice(1, 6)), X[1:6, 3])
    save("rgb/a.npy", np.where(X.max() == X, np.inf, X))
    with pytest.raises(InputError, match=r"a\.npy holds NaN or infinite"):
        build_index({"rgb": "rgb"})


def test_a_row_more_and_no_crops_in_one_modality_are_aligned(save):
    save("rgb/a.npy", X)
    save("audio/a__vggish.npy", X[:6, 0])
    (video,) = build_index({"rgb": "rgb", "audio": "audio"})
    np.testing.assert_array_equal(load_features(video, "rgb", 4), X[:6, 4])
    np.testing.assert_array_equal(load_features(video, "audio", 4), X[:6, 0])


def test_a_coarser_modality_is_aligned_by_time(save):
    save("rgb/a.npy", 6)
    save("audio/a.npy", X[:3, 0])
    (video,) = build_index({"rgb": "rgb", "audio": "audio"}, stride={"audio": 32})
    np.testing.assert_array_equal(load_features(video, "audio"), X[[0, 0, 1, 1, 2, 2], 0])


@pytest.mark.parametrize("rows", [(20, 21, 22), (32, 32, 32)])
def test_twice_the_rows_for_one_video_names_it_and_both_lengths(save, rows):
    for name, count in zip("abc", rows, strict=True):
        save(f"rgb/{name}.npy", count)
        save(f"flow/{name}.npy", count * (2 if name == "b" else 1))
    with pytest.raises(
        InputError, match=f"agree: b has {rows[1]} rows of rgb and {2 * rows[1]} of"
    ):
        build_index({"rgb": "rgb", "flow": "flow"})


@pytest.mark.parametrize(
    ("rows", "strides"),
    [
        ((62, 125, 250), [16, 16, 16]),
        ((125, 250, 500), [8, 8, 8]),
        ((32, 32, 32), [None, None, None]),
        ((32, 32, 250), [None, None, 16]),
    ],
)
def test_what_a_row_spans_is_worked_out_from_frame_counts(save, rows, strides):
    for name, count in zip("abc", rows, strict=True):
        save(f"rgb/{name}.npy", count)
    counts = save("frames.csv", "Video;Frames\nc;4.000\nb;2000\na;1000\n")
    videos = build_index({"rgb": "rgb"}, frame_counts=counts)
    assert [video.stride for video in videos] == strides
    assert [video.frames for video in videos] == [1000, 2000, 4000]


def test_every_missing_and_doubled_file_is_in_one_error(save):
    for name in ("a", "a_i3d", "b", "old/b", "c"):
        save(f"rgb/{name}.npy", 3)
    labels = save("labels.csv", "video,label\na,0\nb,1\nc,0\ngone,1\nlost,0\n")
    with pytest.raises(InputError) as error:
        build_index({"rgb": "rgb"}, labels=labels)
    for part in ("a.npy and rgb/a_i3d.npy", "rgb/b.npy, rgb/old/b.npy", "no rgb file: gone, lost"):
        assert part in str(error.value)


def test_namesakes_in_two_folders_are_two_videos_and_a_listed_name_is_not_a_crop(save):
    for rows, name in enumerate(("cam1/0001", "cam2/0001", "gate__1", "gate__2"), 1):
        save(f"rgb/{name}.npy", rows)
    table = "video,label\n/x/cam2/0001.mp4,1\n/x/cam1/0001.mp4,0\ngate__2.mp4,1\ngate__1,0\n"
    videos = build_index({"rgb": "rgb"}, labels=save("labels.csv", table))
    found = {video.name: (video.label, video.rows) for video in videos}
    assert found == {"cam1/0001": (0, 1), "cam2/0001": (1, 2), "gate__1": (0, 3), "gate__2": (1, 4)}


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_every_damaged_file_is_named_and_nothing_is_unpickled(save):
    save("rgb/nan.npy", X * np.nan)
    save("rgb/pickled.npy", np.array([Trap()]))
    save("rgb/rowless.npy", 0)
    save("rgb/flat.npy", X.ravel())
    save("rgb/cropsfirst.npy", np.ones((10, 32, 3)))
    save("rgb/empty.npy", "")
    cut = save("rgb/cut.npy", X)
    cut.write_bytes(cut.read_bytes()[:-8])
    with open("rgb/vast.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**4)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError) as error:
        build_index({"rgb": "rgb"})
    assert [line.split()[0] for line in str(error.value).splitlines()] == sorted(
        map(str, Path("rgb").iterdir())
    )
    assert not Path("unpickled").exists()


def test_features_of_two_widths_are_refused(save):
    save("rgb/a.npy", np.ones((2, 1024)))
    save("rgb/b.npy", np.ones((2, 2048)))
    with pytest.raises(InputError, match=r"a\.npy is 1,024 wide.*b\.npy is 2,048 wide"):
        build_index({"rgb": "rgb"})


def test_an_index_takes_what_extract_recorded_and_moves_with_its_folder(save):
    file = save("old/rgb/clip__3.npy", 7)
    write_sidecar(file, Sidecar(100, 25.0, 16, {"model": "m"}, Path("old/clip__3.mp4")))
    write_index(build_index({"rgb": "old/rgb"}), "old/videos.jsonl")
    shutil.move("old", "new")
    (video,) = read_index("new/videos.jsonl")
    assert (video.name, video.frames, video.fps) == ("clip__3", 100, 25)
    assert video.features["rgb"].extractor == {"model": "m"}
    assert video.source == Path("new/clip__3.mp4").resolve()
    assert load_features(video, "rgb").shape == (7, 3)
    save("new/rgb/clip__3.npy", 3)
    with pytest.raises(InputError, match="changed since"):
        load_features(video, "rgb")


def test_format_1_stays_readable_and_a_later_or_damaged_index_is_refused(save):
    rgb = {"files": ["a.npy"], "rows": 32, "width": 8, "crops": 1, "stride": None}
    line = {"format": 1, "name": "a", "label": 1, "split": "test", "frames": 64, "fps": 30}
    line |= {"features": {"rgb": rgb}, "spans": [[1, 3]]}
    (video,) = read_index(save("videos.jsonl", json.dumps(line)))
    assert (video.rows, video.stride, video.spans) == (32, None, ((1, 3),))
    for change, message in (({"format": 2}, "Upgrade"), ({"frames": 10**12}, "frames, not 1 to")):
        with pytest.raises(InputError, match=f"line 1: .*{message}"):
            read_index(save("videos.jsonl", json.dumps(line | change)))


@needs_data
def test_ucf_crime_has_its_known_frames_and_reference_scores():
    lists = DATA / "ucf-crime/lists"
    videos = build_index(
        {},
        train_list=lists / "Anomaly_Train.txt",
        annotations=lists / "Temporal_Anomaly_Annotation.txt",
        frame_counts=[lists / "Train_Annotation.txt", lists / "Test_Annotation.txt"],
    )
    train, test = ([v for v in videos if v.split == split] for split in ("train", "test"))
    assert [(len(vs), sum(v.label for v in vs)) for vs in (train, test)] == [
        (1610, 810),
        (290, 140),
    ]
    labels = np.concatenate([frame_labels(video) for video in test])
    assert (len(labels), labels.sum()) == (1_111_808, 84_338)
    scores = np.repeat([video.label for video in test], [video.frames for video in test])
    assert roc_auc_score(labels, scores) == pytest.approx(0.81578, abs=1e-5)
    assert average_precision_score(labels, scores) == pytest.approx(0.18219, abs=1e-5)


@needs_data
def test_the_published_xd_violence_and_c3d_files_are_understood(save):
    names = (DATA / "xd-violence/test_audio_names.txt").read_text().splitlines()
    counts = save("frames.txt", "".join(f"{name}\t30000\n" for name in names))
    videos = build_index({}, frame_counts=counts, annotations=DATA / "xd-violence/annotations.txt")
    assert (len(videos), sum(bool(video.spans) for video in videos)) == (800, 500)
    assert all(video.label == bool(video.spans) and video.spans is not None for video in videos)
    (video,) = build_index({"rgb": DATA / "c3d"})
    assert (video.stride, load_features(video, "rgb").shape) == (None, (32, 4096))


def test_rows_that_changed_since_they_were_extracted_are_refused(save):
    rows = np.ones((7, 3), "<f4")
    facts = {"shape": rows.shape, "digest": hashlib.sha256(rows.tobytes()).hexdigest()}
    write_sidecar(save("rgb/a.npy", rows), Sidecar(112, 25.0, 16, {"model": "m"}, **facts))
    assert build_index({"rgb": "rgb"})[0].rows == 7
    save("rgb/a.npy", rows * 0)
    with pytest.raises(InputError, match="changed since `msbt extract`"):
        build_index({"rgb": "rgb"})


def test_modalities_from_before_and_after_a_video_changed_are_refused(save):
    def index(source, content):
        for modality, *made_from in (("rgb", "a.mp4", "old"), ("flow", source, content)):
            sidecar = Sidecar(112, 25.0, 16, {}, Path(made_from[0]), {"content": made_from[1]})
            write_sidecar(save(f"{modality}/a.npy", 7), sidecar)
        return build_index({"rgb": "rgb", "flow": "flow"})

    assert len(index("a.mp4", "old")) == len(index("blurred/a.mp4", "new")) == 1
    with pytest.raises(InputError, match=r"a\.mp4 changed between"):
        index("a.mp4", "new")
