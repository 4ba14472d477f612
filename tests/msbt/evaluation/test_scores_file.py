import json
import os
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msbt._common.errors import InputError
from msbt.data import Features, Video
from msbt.evaluation.scores_file import read_scores

VIDEOS = [Video("007", 1, "test", 48), Video("NA", 0, "test", 32)]
SCORES = {"007": [0.1, 0.25, 1.0], "NA": [0.0, 0.5]}
FIRST = '{"video": "007", "scores": [0.1, 0.25, 1]}\n'
SECOND = '{"video": "NA", "scores": [0, 0.5]}\n'
TABLE = "video,score\n007,0.1\n007,0.25\n007,1\nNA,0\nNA,0.5\n"
SAME = {
    "lines": FIRST + SECOND,
    "another order, no last newline": SECOND + FIRST.strip(),
    "mark, CRLF and blank lines": f"\ufeff\n{FIRST}\n{SECOND} \n".replace("\n", "\r\n"),
    "capitals": (FIRST + SECOND).replace("video", "Video").replace("scores", "SCORES"),
    "paths": FIRST.replace("007", "C:\\\\a\\\\007.mp4") + SECOND.replace("NA", "/b/NA_i3d.npy"),
    "other keys and videos": FIRST.replace("}", ', "text": "x"}')
    + SECOND
    + FIRST.replace("7", "8"),
    "a column vector": FIRST + SECOND.replace("[0, 0.5]", "[[0], [0.5]]"),
    "one object": json.dumps(SCORES),
    "an indented object": json.dumps(SCORES, indent=2),
    "an object a line": "".join(json.dumps({k: v}) + "\n" for k, v in SCORES.items()),
    "an array": f"[{FIRST},{SECOND}]",
    "a table": TABLE,
    "tabs": TABLE.replace(",", "\t"),
    "a European sheet": "Results;\n;\n" + TABLE.title().replace(",", ";").replace(".", ",") + ";\n",
    "percent": TABLE.replace("0.25", "25%").replace("0.5", "5E-1"),
    "by score": "snippet,video,score\n2,007,1\n1,NA,.5\n1,007,.25\n0,007,.1\n0,NA,0\n",
    "lists in cells": ',video,scores\n0,007,"[0.1, 0.25, 1.0]"\n1,NA,"[0.0, 0.5]"\n',
}
REFUSED = {
    "": "is empty",
    FIRST: "no scores for 1 of the 2 videos: NA",
    FIRST + SECOND + FIRST: "line 3: '007' already has scores, from .*line 1",
    FIRST + SECOND[:-6]: "line 2: the JSON is cut off",
    FIRST + SECOND.replace("0.5", "NaN"): "line 2",
    FIRST + SECOND.replace("0.5", "1e999"): "line 2",
    FIRST + SECOND.replace("0.5", "null"): "line 2: the scores must be one list of numbers",
    FIRST + SECOND.replace("0.5", '"high"'): "line 2: the scores must be",
    FIRST + SECOND.replace("0, 0.5", ""): "line 2: the scores must be",
    FIRST + SECOND.replace("0, 0.5", "[0, 1], [1, 0]"): "line 2: the scores must be",
    FIRST + SECOND.replace("0, 0.5", "0, [1]"): "line 2: the scores must be",
    FIRST + SECOND.replace('"NA"', "7"): "line 2: 7 is not a video's name",
    FIRST + SECOND.replace("scores", "scroes"): "line 2: expected the keys video and scores",
    FIRST + SECOND.replace("}", ', "stride": 0}'): "line 2: the stride 0",
    FIRST + SECOND.replace("}", ', "strides": 16}'): "line 2: .*Did you mean 'stride'",
    FIRST + json.dumps({"video": "NA", "scores": [0] * 20, "stride": 16}): "do not fit NA",
    FIRST + json.dumps({"video": "NA", "scores": [0] * 320}): "320 scores do not fit NA",
    "[0.1, 0.2]": "line 1: expected",
    "0.1\n0.2\n": "line 1: expected a header with the columns video, scores",
    TABLE.replace("0.25", "n/a"): "line 3: 'n/a' is not a number",
    TABLE.replace("0.25", ""): "line 3: '' is not a number",
    TABLE.replace("0.25", "0,25"): "line 3: the row has 3 cells",
    TABLE + "007,0.3\n": "line 7: the rows of '007' are not together",
    "video,snippet,score\n007,0,1\n007,2,1\n": "go from snippet 0 to 2",
    "video,frame,score\n007,0,1\n007,0,1\n": "go from frame 0 to 0",
    "video,frame,score\n007,30,1\n007,31,1\n": "begin at frame 30",
    "video,start,score\n007,0.5,1\n007,1,1\n": "begin at start 0.5",
    TABLE.replace("0.25", "x").replace("0.5", "y"): "line 3: 'x' .*\n.*line 6: 'y'",
    FIRST.replace("1]", "null]")
    + "{\n"
    + SECOND.replace("0, 0.5", ""): "line 1.*\n.*line 2.*\n.*line 3",
}


def read(folder, content, videos=VIDEOS, encoding="utf-8"):
    (folder / "scores").write_bytes(content.encode(encoding))
    return read_scores(folder / "scores", videos)


@pytest.mark.parametrize("variant", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, variant):
    streams = read(tmp_path, SAME[variant])
    assert list(streams) == ["scores"]
    assert {name: s.values.tolist() for name, s in streams["scores"].items()} == SCORES
    assert {s.stride for s in streams["scores"].values()} == {None}


@pytest.mark.parametrize(("content", "message"), REFUSED.items(), ids=range(len(REFUSED)))
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_another_encoding_names_the_option(tmp_path):
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path, TABLE, encoding="utf-16")


def test_a_frame_column_gives_the_stride(tmp_path):
    streams = read(tmp_path, "video,frame,score\nNA,17,0.5\nNA,1,0\n", VIDEOS[1:])
    assert streams["scores"]["NA"].stride == 16


def test_the_text_and_fused_scores_that_predict_writes_are_read(tmp_path):
    line = {"video": "NA", "stride": 16, "scores": [2, 2], "text": [1, 1], "fused": [3, 3]}
    streams = read(tmp_path, json.dumps(line), VIDEOS[1:])
    firsts = {name: stream["NA"].values[0] for name, stream in streams.items()}
    assert firsts == {"scores": 2, "text": 1, "fused": 3}


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=32),
    st.sampled_from([",.", ";,", "\t.", "\t,"]),
    st.randoms(),
)
def test_any_scores_survive_a_shuffled_table(tmp_path_factory, scores, marks, random):
    rows = [["NA", str(i), repr(score).replace(".", marks[1])] for i, score in enumerate(scores)]
    random.shuffle(rows)
    content = "\n".join(marks[0].join(row) for row in [["video", "snippet", "score"], *rows])
    streams = read(tmp_path_factory.mktemp("table"), content, VIDEOS[1:])
    assert streams["scores"]["NA"].values.tolist() == scores


def listed(streams):
    return {name: series.values.tolist() for name, series in streams["scores"].items()}


def test_rounded_times_give_the_order_and_the_stride(tmp_path):
    table = "Video,Start (s),Score\n007,1.07,1\n007,0,.1\n007,0.53,.25\nNA,0,0\nNA,.53,.5\n"
    streams = read(tmp_path, table)
    assert listed(streams) == SCORES
    assert {series.stride for series in streams["scores"].values()} == {16}


@pytest.mark.parametrize(("column", "step"), [("time", 1), ("start", 1), ("frame", 25)])
def test_timed_scores_are_placed_by_their_times_and_never_stretched(tmp_path, column, step):
    table = f"video,{column},score\n" + "".join(f"gate,{n * step},{n}\n" for n in range(10))
    assert read(tmp_path, table, [Video("gate", 1, "test", 260, 25)])["scores"]["gate"].stride == 25
    with pytest.raises(InputError, match=r"cover 10\.0 s, and its 1,500 frames last 60\.0 s"):
        read(tmp_path, table, [Video("gate", 1, "test", 1500, 25)])


def test_scores_are_not_measured_against_a_length_that_nobody_stated(tmp_path):
    segments = {"rgb": Features((Path("unused.npy"),), 32, 4, stride=None)}
    video = Video("a", 0, "test", 512, features=segments, frames_known=False)
    line = json.dumps({"video": "a", "scores": [0] * 500, "stride": 16})
    assert read(tmp_path, line, [video])["scores"]["a"].stride is None


def test_a_workbook_an_archive_and_a_folder_read_as_the_table(tmp_path):
    book = openpyxl.Workbook()
    for row in [("video", "score"), *((k, v) for k, values in SCORES.items() for v in values)]:
        book.active.append(row)
    book.save(tmp_path / "scores.xlsx")
    np.savez(tmp_path / "all.npz", **SCORES)
    (tmp_path / "each/Class").mkdir(parents=True)
    np.save(tmp_path / "each/Class/007.mp4.npy", np.array(SCORES["007"])[:, None])
    np.savez(tmp_path / "each/NA.npz", SCORES["NA"])
    for name in ("scores.xlsx", "all.npz", "each"):
        assert listed(read_scores(tmp_path / name, VIDEOS)) == SCORES


@pytest.mark.parametrize("repeats", [1, 16])
def test_one_array_of_all_videos_is_cut_only_in_a_stated_order(tmp_path, repeats):
    file, order = tmp_path / "scores.npy", tmp_path / "test.list"
    np.save(file, np.repeat(SCORES["NA"] + SCORES["007"], repeats))
    order.write_text("x/NA_i3d.npy\nx/007_i3d.npy\n")
    expected = {name: np.repeat(values, repeats).tolist() for name, values in SCORES.items()}
    assert listed(read_scores(file, VIDEOS, order=order)) == expected
    with pytest.raises(InputError, match="give their order with --only"):
        read_scores(file, VIDEOS)
    with pytest.raises(InputError, match="fits neither the 48 frames nor the 3 snippets"):
        read_scores(file, VIDEOS[:1])
    np.save(file, expected["007"])
    assert listed(read_scores(file, VIDEOS[:1])) == {"007": expected["007"]}


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_every_bad_array_is_named_and_nothing_is_unpickled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"neither a run, which has a run\.json, nor"):
        read_scores(".", VIDEOS)
    np.save("a.npy", np.array([Trap()]))
    np.savez("b.npz", b=np.array([Trap()]))
    np.save("c.npy", [0, np.nan])
    np.save("d.npy", np.ones((3, 10)))
    Path("e.npz").write_bytes(Path("b.npz").read_bytes()[:-30])
    with pytest.raises(InputError) as error:
        read_scores(".", VIDEOS)
    assert [line[0] for line in str(error.value).splitlines()] == list("abcde")
    assert not Path("unpickled").exists()


def test_a_video_does_not_take_its_namesakes_scores(tmp_path):
    with pytest.raises(InputError, match="no scores for 1 of the 1 videos: cam2/007"):
        read(tmp_path, FIRST.replace("007", "cam1/007"), [Video("cam2/007", 1, "test", 48)])


@pytest.mark.parametrize(
    "table", ["video,start,end,score\ngate,0,2,1\n", "video,time,score\ngate,0,1\nb,0,1\nb,2,1\n"]
)
def test_a_videos_only_timed_score_is_not_stretched_either(tmp_path, table):
    assert listed(read(tmp_path, table, [Video("gate", 1, "test", 60)])) == {"gate": [1]}
    with pytest.raises(InputError, match=r"cover 2\.0 s"):
        read(tmp_path, table, [Video("gate", 1, "test", 1800)])


@pytest.mark.parametrize(
    "table",
    [
        "video,snippet,score,text,fused\nNA,1,0.5,a man runs,0.4\nNA,0,0,1,0.3\n",
        'video,scores,text,fused\nNA,"[0, 0.5]",a man runs,"[0.3, 0.4]"\n',
    ],
)
def test_a_tables_other_scores_are_read_and_its_captions_are_named(tmp_path, capsys, table):
    streams = read(tmp_path, table, VIDEOS[1:])
    found = {name: stream["NA"].values.tolist() for name, stream in streams.items()}
    assert found == {"scores": [0, 0.5], "fused": [0.3, 0.4]}
    assert "Left out the column text" in capsys.readouterr().err
