import json

import pytest

from msbt._common.caption_files import caption_records, read_captions
from msbt._common.errors import InputError
from msbt._common.labels import Role
from msbt.data import Video
from msbt.data.captions import caption_frames, captions_by_video, captions_from_files


def records_of(name, split):
    same = {"kind": "caption", "start": 0.0, "end": 10.0, "duration": None, "video_label": 1}
    return [{"video": name, "split": split, "text": f"Seen in {name}", **same}]


@pytest.mark.parametrize(("ours", "theirs"), [("train", "test"), ("cam1", "cam2")])
def test_a_test_caption_never_stands_in_for_its_namesake(ours, theirs):
    part = [Video(f"{ours}/{n}", 1, "train", 300) for n in range(2)]
    records = records_of(f"{ours}/0", "train") + records_of(f"{theirs}/1", "test")
    assert captions_by_video(part, records) == {f"{ours}/0": records[:1], f"{ours}/1": []}


def test_a_namesake_that_only_the_dataset_knows_is_not_trained_on():
    videos = [Video(name, 1, "train", 300) for name in "01"]
    with pytest.raises(InputError, match="1 and cam2/1"):
        captions_by_video(videos, records_of("0", "train") + records_of("cam2/1", "test"))


def test_captions_with_no_times_are_spread_or_their_short_reach_is_said(tmp_path, capsys):
    path, video = tmp_path / "c.txt", Video("gate", 1, "test", 3200)
    path.write_text(json.dumps({"gate": ["a", "b", "", "d"]}))

    def placed(stride):
        records = caption_records(read_captions([path], stride=stride)["gate"], Role("gate"))
        return caption_frames(video, captions_by_video([video], records)["gate"]).tolist()

    assert placed(0) == [[0, 800], [800, 1600], [2400, 3200]]
    assert capsys.readouterr().err == ""
    assert placed(16) == [[0, 16], [16, 32], [48, 64]]
    assert "first 64 of their videos' 3,200 frames" in capsys.readouterr().err


def test_frame_numbers_are_read_at_each_videos_own_rate(tmp_path):
    videos = [Video("slow", None, "test", 100, 25.0), Video("fast", None, "test", 100, 50.0)]
    paths = [tmp_path / f"{video.name}.json" for video in videos]
    for path in paths:
        path.write_text(json.dumps({"0": "a", "50": "b"}))
    own = captions_from_files(videos, read_captions(paths, fps=None))
    assert [[c["end"] for c in own[video.name]] for video in videos] == [[2, 4], [1, 2]]
