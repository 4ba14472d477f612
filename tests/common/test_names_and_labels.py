import csv
import datetime
import gzip
import io
import pickle
import re

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msta import InputError
from msta._common.labels import assign_roles, label_from_name, read_roles
from msta._common.lists import read_list
from msta._common.names import (
    match_keys,
    match_names,
    name_keys,
    split_crop,
    video_key,
    video_name,
    video_names,
)
from msta._common.tables import read_table
from msta._common.times import as_count, parse_seconds

FILM = "Some.Film.2004__#00-10-00_00-11-30_label_B1-0-0"


@pytest.fixture
def save(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/home/x/Abuse001_x264_i3d.npy", "Abuse001_x264"),
        ("C:\\data\\Abuse\\Abuse001_x264.MP4", "Abuse001_x264"),
        ("Abuse/Abuse001_x264.mp4.npy", "Abuse001_x264"),
        ("a_emb.npy", "a"),
        ("a_rgb.npy", "a"),
        ("a_rgb.mp4", "a_rgb"),
        ("x/01_0015_3.npy", "01_0015"),
        ("2024_01_0015_3.npy", "2024_01_0015_3"),
        ("a_C.txt", "a"),
        ("room_c.txt", "room_c"),
        (f"{FILM}__vggish.npy", FILM),
        (FILM, FILM),
        ("gate__1.mp4", "gate__1"),
        ("cafe\u0301.mp4", "caf\u00e9"),
    ],
)
def test_a_name_has_no_folder_extension_or_feature_suffix(path, name):
    assert video_name(path) == name


def test_an_xd_violence_file_gives_video_crop_and_label():
    assert split_crop(f"{FILM}__3.npy") == (FILM, 3)
    assert label_from_name(FILM) == (1, "B1")
    assert label_from_name("v=abc__#1_label_A") == (0, None)


def test_names_that_anyone_might_use_give_labels_only_on_request():
    names = ["01_0014", "01_001", "Test002", "Train015", "my_Abuse001_copy"]
    assert [label_from_name(name)[0] for name in names] == [None] * 5
    assert [label_from_name(name, "shanghaitech")[0] for name in names[:2]] == [1, 0]
    assert [label_from_name(name, "ped2")[0] for name in names[2:4]] == [1, 0]


def test_namesakes_keep_the_folders_that_tell_them_apart():
    paths = ["/d/cam1/0001.mp4", "/d/cam2/0001.mp4", "/d/cam2/0002.mp4"]
    assert video_names(paths) == ["cam1/0001", "cam2/0001", "0002"]
    with pytest.raises(InputError, match=r"a\.mp4, a\.avi"):
        video_names(["a.mp4", "a.avi"])


def test_keys_match_by_name_and_by_folder_only_among_namesakes():
    theirs = ["/x/cam2/1", "/x/cam1/1", "/y/B", "c", "C"]
    found = match_keys(["cam1/1", "cam2/1", "cam3/1", "here/b", "C", "d"], theirs)
    assert found == {"cam1/1": "/x/cam1/1", "cam2/1": "/x/cam2/1", "here/b": "/y/B", "C": "C"}
    with pytest.raises(InputError, match="Cannot tell"):
        match_keys(["1"], theirs)


@pytest.mark.parametrize(
    ("ours", "theirs", "pairs"),
    [
        (["train/1"], ["test/1"], {}),
        (["train/videos/1"], ["test/frames/1"], {}),
        (["a/train/videos/1"], ["b/Test/videos/1"], {}),
        (["cam1/0", "cam1/1"], ["cam1/0", "cam2/0", "cam2/1"], {"cam1/0": "cam1/0"}),
        (["a/cam/1", "b/cam/1"], ["a/cam/1", "c/cam/1"], {"a/cam/1": "a/cam/1"}),
        (["home/test/features/a"], ["train/a"], {"home/test/features/a": "train/a"}),
        (["m/c1/1", "m/c2/1"], ["x/c2/1", "x/c1/1"], {"m/c1/1": "x/c1/1", "m/c2/1": "x/c2/1"}),
    ],
)
def test_only_folders_that_tell_videos_apart_must_agree(ours, theirs, pairs):
    assert match_keys(ours, theirs) == pairs
    assert match_keys(theirs, ours) == {other: one for one, other in pairs.items()}


@pytest.mark.parametrize(
    ("match", "ours", "theirs"),
    [
        (match_keys, ["cam/1"], ["a/cam/1", "b/cam/1"]),
        (match_keys, ["cam1/0", "cam1/1"], ["cam1/0", "cam2/1"]),
        (match_names, ["cam1/1"], ["1"]),
    ],
)
def test_an_ambiguous_name_is_an_error(match, ours, theirs):
    with pytest.raises(InputError, match="Cannot tell"):
        match(ours, theirs)


KEYS = st.sets(
    st.builds("{}/{}".format, st.sampled_from(["train", "test", "c1", "c2"]), st.integers(0, 2))
).map(sorted)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(KEYS, KEYS, KEYS, st.sampled_from(["", "mnt/other/"]))
def test_any_part_of_an_index_gets_its_own_partners_and_no_namesake(index, asked, listed, root):
    names = name_keys(index)
    asked, listed = ([key for key in keys if key in names] for keys in (asked, listed))
    right = {names[key]: root + key for key in asked if key in listed}
    theirs = [root + key for key in listed]
    for among in (None, names.values()):
        assert match_names([names[key] for key in asked], theirs, among=among) == right
    found = match_keys(["here/" + key for key in index], theirs)
    assert found == {"here/" + key: root + key for key in listed}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *((text, 30.3) for text in ("0:30.3", "00:30.3", "30.3", "30,3", "00:00:30,300", "30.3 s")),
        ("01:00:23.6", 3623.6),
        ("75:00", 4500),
        ("\uff11\uff1a\uff10\uff12\uff0e\uff15", 62.5),  # full-width
        ("1\u202f200,5", 1200.5),
        *((text, 1200.5) for text in ("1,200.5", "1.200,5", "1 200,5")),
    ],
)
def test_times_are_read_as_seconds(text, seconds):
    assert parse_seconds(text, "here") == seconds


@pytest.mark.parametrize("text", ["1,234", "-1", "nan", "1e999", "0:75", "", "2024-01-02", True])
def test_an_ambiguous_or_impossible_time_is_refused(text):
    with pytest.raises(InputError, match=r"^here: "):
        parse_seconds(text, "here")


def test_a_superscript_is_not_one_more_digit():
    assert as_count("10\u00b2") is None
    with pytest.raises(InputError, match="not a time"):
        parse_seconds("10\u00b2", "here")


def test_counts_may_be_grouped_but_not_fractional():
    texts = ["7183", "7,183", "7.183", "7183.0", "7.183E+03", "71.83", "x"]
    assert [as_count(text) for text in texts] == [7183] * 5 + [None] * 2


CELL = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\ufeff"), max_size=8)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(CELL, CELL), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from(["", "\ufeff", "My videos\r\n\r\n", "sep=;\n"]),
)
def test_whatever_a_csv_writer_saves_is_read_back(tmp_path_factory, rows, delimiter, above):
    rows = [(f"v{a}.", f"[{b}]") for a, b in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("Text", "Video"), (), *rows])
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes((above + text.getvalue()).encode())
    read = read_table(path, {"video": (), "text": ()}, {})
    assert [(row["text"], row["video"]) for _, row in read] == rows


@pytest.mark.parametrize(
    "text",
    [
        "007\nNA\nmy, clip.mp4\n",
        '\ufeff# training\r\n007.mp4 120\r\n\r\n"NA",1\r\nmy, clip.mp4\r\n',
        'path,label\n007__0.npy,A\n007__1.npy,A\nNA__0.npy,A\n"my, clip__0.npy",A\n',
    ],
)
def test_lists_in_any_form_name_the_same_videos(save, text):
    assert read_list(save(text)) == ["007", "NA", "my, clip"]


def test_a_video_named_like_a_column_does_not_hide_those_above_it(save):
    assert read_list(save("a\nclip\nb\n")) == ["a", "clip", "b"]


def test_a_table_gives_labels_splits_and_groups(save):
    table = save("Label;VIDEO;Split;group\nTRUE;1e3;Train;g\n0.0;b.mp4;validation;\n;c;test;\n")
    roles = assign_roles(["1e3", "b", "c", "d"], read_roles(labels=table))
    assert [(r.name, r.split, r.label, r.group) for r in roles.values()] == [
        ("1e3", "train", 1, "g"),
        ("b", "val", 0, None),
        ("c", "test", None, None),
        ("d", "test", None, None),
    ]


def test_a_training_list_decides_the_split_of_a_table_that_has_none(save):
    roles = read_roles(save("/x/b.mp4\n", "list.txt"), save("video,label\na,1\nb,0\n"))
    assert {key: role.split for key, role in roles.items()} == {"a": "test", "b": "train"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,label\na,2\n", "line 2: the label is '2'"),
        ("video,label\na,Robbery\n", "line 2: the label is 'Robbery'"),
        ("video,label\na,1\na,0\n", "line 3: a is listed above"),
        ("video,label,split\na,1,tran\n", "line 2: .*Did you mean 'train'"),
        ("video,label,split,group\na,1,train,g\nb,0,test,g\n", "group g has a in train and b"),
        ("video,label\na,b,1\n", "line 2: the row has 3 cells"),
        ('video,label\n"a,1\nb,0\n', "line 2: a quote is not closed"),
        ("video,label,Label\na,1,0\n", "line 1: two columns"),
        ("a,1\nb,0\n", "line 1: expected a header with the columns video, label"),
        ("video,label\na,\n", "have no label: a"),
        ("video,label\n", "no rows"),
        ("", "empty"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(save, text, message):
    with pytest.raises(InputError, match=message):
        assign_roles(["a"], read_roles(labels=save(text)))


def splits(roles):
    return {key: role.split for key, role in roles.items()}


@pytest.mark.parametrize(
    ("header", "a", "b"),
    [
        ("Train/Test", "Train", "TEST"),
        ("用途", "training", "testing"),
        ("is_train", "1", "0"),
        ("isTest", "FALSE", "TRUE"),
        ("train,val,test", "x,,", ",,x"),
        ("fold,test date,split", "1,May,train", "2,May,test"),
    ],
)
def test_a_split_column_is_read_under_any_header(save, header, a, b):
    table = save(f"video,label,{header}\na,1,{a}\nb,0,{b}\n")
    assert splits(read_roles(labels=table)) == {"a": "train", "b": "test"}
    assert splits(read_roles(train_list=table)) == {"a": "train"}
    assert read_list(table, split="test") == ["b"]


@pytest.mark.parametrize(
    ("header", "cells"),
    [("fold", "3"), ("Train/Test", "1"), ("split", ""), ("set1,set2", "train,test")],
)
def test_a_split_column_that_cannot_be_read_is_refused(save, header, cells):
    with pytest.raises(InputError, match=f"line 2: .*{header[:4]}"):
        read_roles(labels=save(f"video,label,{header}\na,1,{cells}\n"))


def test_columns_that_are_left_out_are_named(save, capsys):
    assert splits(read_roles(labels=save("video,label,test date\na,1,May\n"))) == {"a": "train"}
    assert "columns test date. No column gives a split" in capsys.readouterr().err


def test_all_bad_rows_are_named_in_one_pass(save):
    rows = ["a,1,train,more", "b,1,tran", *(f"v{n},7,test" for n in range(30)), "good,1,test"]
    with pytest.raises(InputError) as error:
        read_roles(labels=save("\n".join(["video,label,split", *rows])))
    assert [n for n in range(1, 40) if re.search(rf"line {n}\b", str(error.value))] == [
        *range(2, 34)
    ]


def test_every_list_and_table_counts(save):
    lists = [save("cam1/a.mp4\nb\n", "1.txt"), save("cam2/a.mp4\n/x/b.mp4\n", "2.txt")]
    assert splits(read_roles(lists)) == dict.fromkeys(["cam1/a", "b", "cam2/a"], "train")
    tables = [save(f"video,label,split\n{s}/a,1,{s}\n", f"{s}.csv") for s in ("train", "test")]
    assert splits(read_roles(labels=tables)) == {"train/a": "train", "test/a": "test"}
    with pytest.raises(InputError, match="other values in an earlier table"):
        read_roles(labels=[tables[0], save("video,label\n/x/train/a,0\n")])
    with pytest.raises(InputError, match=r"my_test\.csv: it has no split column"):
        read_roles(labels=[tables[0], save("video,label\nb,0\n", "my_test.csv")])


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("Arson/Arson9 0 899 2\nx/gate 0 599 7\n", ["Arson/Arson9", "x/gate"]),
        ("01_0014 1\n01_001 0\n", ["01_0014", "01_001"]),
        ("gate train\nyard test\n", ["gate"]),
        ("gate.mp4 1 train\nyard.mp4 0 test\n", ["gate"]),
        ("Gate 1\nYard 2\n", ["Gate 1", "Yard 2"]),
        ("cam1 001\ncam1 002\n", ["cam1 001", "cam1 002"]),
    ],
)
def test_columns_after_a_listed_name_are_told_from_a_name_with_spaces(save, text, keys):
    assert read_list(save(text), split="train") == keys


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for r, row in enumerate(rows, 1):
            for c, value in enumerate(row, 1):
                value, spelling = value if isinstance(value, tuple) else (value, None)
                cell = sheet.cell(r, c, value)
                cell.number_format = spelling or cell.number_format
    book.save(path)
    return path


def test_a_workbook_is_read_as_its_user_sees_it(tmp_path, capsys):
    rows = [
        ["My videos"],
        [],
        [None, "Video", "Start"],
        [None, (7, "000"), (datetime.time(0, 30), "h:mm")],
        [None, 'a, "b"\nc', (datetime.time(0, 1, 2, 500_000), "mm:ss.0")],
        [None, 12.0, 0.25],
    ]
    path = workbook(tmp_path / "t.xlsx", data=rows, notes=[["Made in May"]])
    read = read_table(path, {"video": (), "start": ()}, {})
    assert [(at[-6:], row["video"], parse_seconds(row["start"], at)) for at, row in read] == [
        ("line 4", "007", 30),
        ("line 5", 'a, "b"\nc', 62.5),
        ("line 6", "12", 0.25),
    ]
    assert "left out notes" in capsys.readouterr().err
    listed = workbook(tmp_path / "l.xlsx", one=[["a, b"], ["c; d.mp4"], ["e"]])
    assert read_list(listed) == ["a, b", "c; d", "e"]


def test_a_table_that_goes_on_in_another_sheet_is_refused(tmp_path):
    sheets = {title: [["video", "label"], [title, True]] for title in ("first", "second")}
    with pytest.raises(InputError, match="go on in second"):
        read_roles(labels=workbook(tmp_path / "t.xlsx", **sheets))


def test_a_binary_file_is_refused_with_its_true_cause(tmp_path, save):
    np.save(tmp_path / "a.npy", np.zeros(3))
    np.savez(tmp_path / "a.npz", np.zeros(3))
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"video,label"))
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"a": 1}))
    save("video,label\n", "a.xlsx")
    causes = {"npy": "NumPy", "npz": "zip", "gz": "compressed", "pkl": "Python", "xlsx": "workbook"}
    for suffix, cause in causes.items():
        with pytest.raises(InputError, match=rf"a\.{suffix} is (not )?a {cause}"):
            read_roles(labels=tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("file", ["gate.mp4.avi", "gate .mp4"])
def test_a_videos_key_is_also_that_of_its_features(file):
    assert video_key(file) == video_key(f"{video_key(file)}.npy") == "gate"
