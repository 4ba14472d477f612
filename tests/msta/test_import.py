import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from typer.testing import CliRunner

from msta import InputError, import_captions, read_records, write_records
from msta.cli import app

UCF = Path(os.environ.get("TGMVAD_DATA", "/nowhere"), "ucf-crime")
MSTA = [sys.executable, "-c", "from msta.cli import main; main()"]

A, B = "A man runs, fast.", "有人打架\u2028🔥"
TABLE = f'video,start,end,text\n007,0,1.5,"{A}"\n007,1.5,3,{B}\n'
ROWS = [
    {"video": "007.mp4", "start": 1.5, "end": "0:03", "caption": B},
    {"Video": "007", "start": 0, "end": 1.5, "text": A},
]
FORMS = {
    "plain.csv": TABLE,
    "excel.csv": f"\ufeffTitle;;;\r\n\r\nVideo;Start (s);End (s);Text\r\n007;0;1,5;{A}\r\n;;;\r\n"
    f"007;1,5;3,0;{B}\r\n",
    "tabs.tsv": f"text\tvideo\tstart\tend\n{A}\t007\t0:00\t0:01.5\n{B}\t007\t00:00:01.5\t0:03\n",
    "rows.jsonl": "\n".join(map(json.dumps, ROWS)),
    "rows.json": json.dumps(ROWS, indent=1),
    "uca.json": json.dumps({"007": {"timestamps": [[0, 1.5], [1.5, 3]], "sentences": [A, B]}}),
    "uca.txt": f"007 00:00.0 00:01.5 ##{A}\n007 00:01.5 00:03.0 ## {B}\n",
    "tevad.txt": json.dumps({"/home/x/007.mp4": [A, B]}) + "\n",
    "007.json": json.dumps({"45": B, "0": A}, indent=4),
    "007.mkv.json": json.dumps(
        {
            "text": A + B,
            "segments": [
                {"id": 0, "start": 0.0, "end": 1.5, "text": " " + A},
                {"id": 1, "start": 1.5, "end": 3.0, "text": B},
                {"id": 2, "start": 3.0, "end": 4.0, "text": " "},
            ],
            "language": "en",
        }
    ),
    "007.avi.json": json.dumps({"0": {"0": A, "45": "from afar"}, "45": {"0": A, "45": B}}),
    "007.srt": f"1\r\n00:00:00,000 --> 00:00:01,500\r\n<i>{A}</i>\r\n\r\n"
    f"2\r\n00:00:01,500 --> 00:00:03,000\r\n{B}\r\n",
    "007.mp4.vtt": f"WEBVTT\n\nNOTE x\n\n00:00.000 --> 00:01.500 align:start\n{A}\n\n"
    f"second\n00:01.500 --> 00:03.000\n{B}\n",
}


@pytest.fixture
def save(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_records(save, name):
    labels = save("labels.csv", "video,label\n007,1\n")
    same = {"kind": "caption", "video": "007", "split": "train", "video_label": 1}
    same |= {"duration": None, "score": None, "source": None}
    assert import_captions(save(name, FORMS[name]), labels=labels, stride=45) == [
        {"id": "007:0", "start": 0.0, "end": 1.5, "text": A, **same},
        {"id": "007:1", "start": 1.5, "end": 3.0, "text": B, **same},
    ]


def test_names_stay_text_a_newline_stays_and_nothing_trains_by_accident(save):
    path = save("c.csv", 'video,start,end,text\nNA,0,1,"a\n\nb"\n1e3,0,1,null\nAbuse001,0,1,c\n')
    assert [
        (r["video"], r["text"], r["split"], r["video_label"]) for r in import_captions(path)
    ] == [
        ("NA", "a\n\nb", "test", None),
        ("1e3", "null", "test", None),
        ("Abuse001", "c", "test", None),
    ]


def test_a_namesake_keeps_its_folder_even_if_the_other_has_no_captions(save):
    labels = save("l.csv", "video,label\ncam1/0001.mp4,0\ncam2/0001.mp4,1\n")
    path = save("c.csv", "video,start,end,text,captioner\n/x/cam2/0001.mp4,0,1,a,blip\n")
    (record,) = import_captions(path, labels=labels)
    assert (record["video"], record["video_label"], record["captioner"]) == ("cam2/0001", 1, "blip")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", FORMS["rows.jsonl"][:-9], "line 2: the JSON is cut off"),
        ("a.json", "\n" + FORMS["rows.json"].replace("1.5,", "1.5", 1), "line 6: .*not valid"),
        ("a.json", "[" * 100_000, "limit of 200"),
        ("a.json", '{"a": {"timestamps": [[0, 1]], "sentences": []}}', "1 timestamps, but 0"),
        ("a.txt", FORMS["tevad.txt"], "--stride"),
        ("a.txt", FORMS["uca.txt"] + "007 lost\n", "line 3: expected"),
        ("a.srt", FORMS["007.srt"].replace("1,500 -->", "1,500 ->"), "line 5: .*no cue"),
        ("a.csv", TABLE + "007,5,4,x\n", r"line 4: the caption ends \(4.0 s\) before"),
        ("a.csv", TABLE + "007,4,5,\n", "line 4: the text is ''"),
        ("a.csv", TABLE + "007,4,5," + "x" * 20_001, "line 4: .*limit of 20,000"),
        ("a.csv", "video,start,end,duration,text\na,0,2,2,x\na,2,4,2,y\n", "whole video's length"),
        ("a.csv", "video,start,end,text\n", "no captions"),
        ("a.csv", "", "empty"),
        ("a.json", '{"a": {"fps": 30, "clips_caption": [["x"]]}}', "under fps, clips_caption"),
        ("a.json", '{"a": ["x"], "a": ["y"]}', "occur twice: a"),
        ("a.vtt", FORMS["007.mp4.vtt"].replace("00:03.000", "3"), "line 9: .*no cue"),
    ],
    ids=range(16),
)
def test_a_bad_file_is_refused_with_its_cause(save, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        import_captions(save(name, text))


def texts(records):
    return [(record["start"], record["end"], record["text"]) for record in records]


def test_a_video_captioned_twice_is_not_doubled(save, capsys):
    once = [(0, 1.5, A), (1.5, 3, B)]
    files = [save("uca.json", FORMS["uca.json"]), save("more.csv", TABLE + "007,3,4,More.\n")]
    assert texts(import_captions(files)) == [*once, (3, 4, "More.")]
    assert "Kept once 2 captions" in capsys.readouterr().err

    labels = save("l.csv", "video,label\nsite/gate,1\n")

    def two_lines(path, captions):
        lines = json.dumps({"site/gate.mp4": [A, B]}), json.dumps({path: captions})
        return import_captions(save("c.txt", "\n".join(lines)), labels=labels, stride=45)

    for path in ("site/gate.mp4", "/data/site/gate.mp4"):
        records = two_lines(path, [A, B])
        assert (texts(records), {record["split"] for record in records}) == (once, {"train"})
    with pytest.raises(InputError, match="one video under two paths"):
        two_lines("/data/site/gate.mp4", ["Other words."])


def test_a_test_video_does_not_train_in_the_place_of_its_listed_namesake(save, capsys):
    labels = save("l.csv", "video,label\na/0,1\na/1,0\n")
    path = save("c.csv", "video,start,end,text\na/0,0,1,x\nb/0,0,1,y\nb/1,0,1,z\n")
    found = {r["video"]: r["split"] for r in import_captions(path, labels=labels)}
    assert found == {"a/0": "train", "b/0": "test", "b/1": "test"}
    assert "have no captions: a/1" in capsys.readouterr().err


def test_the_captions_own_split_column_is_not_passed_over(save, capsys):
    path = save("c.csv", "video,start,end,text,Train/Test\na,0,1,x,test\nb,0,1,y,train\n")
    with pytest.raises(InputError, match="in test, but the lists do not: a"):
        import_captions(path, labels=save("l.csv", "video,label\na,1\n"))
    import_captions(path)
    assert "does not hold for 1 videos: b" in capsys.readouterr().err


def test_bad_captions_are_all_named_and_the_rest_import_on_request(save, capsys):
    spans = [[0, 4], [9.5, 9.1], [20, 19], [31, 33]]
    entry = {"duration": 30, "timestamps": spans, "sentences": list("abcd")}
    path = save("a.json", json.dumps({"gate": entry}))
    with pytest.raises(InputError, match=r"(?s)caption 2:.*caption 3:.*at 31.0 s.*--skip-bad"):
        import_captions(path)
    assert texts(import_captions(path, skip_bad=True)) == [(0, 4, "a")]
    assert "caption 3:" in capsys.readouterr().err


def test_spread_captions_get_no_invented_seconds_and_can_be_imported_again(save, tmp_path):
    records = import_captions(save("c.txt", json.dumps({"a": [A, "", B]})), stride=0)
    assert texts(records) == [(None, None, A), (None, None, B)]
    assert [(r["segment"], r["segments"]) for r in records] == [(0, 3), (2, 3)]
    write_records(records, tmp_path / "d.jsonl")
    assert read_records(tmp_path / "d.jsonl") == import_captions(tmp_path / "d.jsonl") == records


ROLLING = """WEBVTT
Kind: captions

00:00:00.500 --> 00:00:02.000 align:start position:0%
{space}a<00:00:00.900><c> van</c><00:00:01.200><c.colorE5E5E5> stops</c>

00:00:02.000 --> 00:00:02.010
a van stops
{space}
00:00:02.010 --> 00:00:04.50
a van stops
<v Bob>two<00:00:02.500><c> men &amp; a dog</c>
"""


@pytest.mark.parametrize("space", ["", " \n"])
def test_rolling_subtitles_give_each_line_once_without_tags(save, space):
    records = import_captions(save("a.vtt", ROLLING.format(space=space)))
    assert texts(records) == [(0.5, 2.01, "a van stops"), (2.01, 4.5, "two men & a dog")]


def test_subtitles_lose_their_styling_and_nothing_else(save):
    said = ["x < y and y > z {sic}", "from 10:00:01.5 to 10:00:03.2 in C:\\new &amp;", "Gate\n42"]
    said += said[-1:]
    cues = [
        f'{n}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{{\\an8}}<font color="red">{text}</font>\n'
        for n, text in enumerate(said)
    ]
    cues[-1] = cues[-1].replace("</font>", "")
    assert [r["text"] for r in import_captions(save("a.srt", "\n".join(cues)))] == said


def test_a_folder_names_the_files_that_it_does_not_stand_for(save, tmp_path, capsys):
    book = openpyxl.Workbook()
    for row in (["video", "start", "end", "text"], ["007", 0, 1.5, A]):
        book.active.append(row)
    book.save(tmp_path / "c.xlsx")
    save("uca.txt", FORMS["uca.txt"])
    records = import_captions(tmp_path, labels=save("l.csv", "video,label\n007,1\n"))
    assert texts(records) == [(0, 1.5, A)]
    assert "uca.txt" in capsys.readouterr().err


def test_the_command_takes_several_lists_and_never_writes_over_an_input(save, tmp_path):
    path = save("c.csv", "video,start,end,text\nArson900,0,1,x\nAbuse900,0,1,y\n")
    lists = [f"--train-list={save(f'{v}.txt', f'x/{v}900 0 899 2')}" for v in ("Arson", "Abuse")]
    dataset, link = tmp_path / "d.jsonl", tmp_path / "link.jsonl"

    def run(*arguments):
        return CliRunner().invoke(app, ["import", *map(str, arguments)]).exception

    assert run(path, *lists, "-o", dataset) is None
    assert [record["split"] for record in read_records(dataset)] == ["train", "train"]
    before = dataset.read_bytes()
    link.symlink_to(dataset)
    for source, output in [(path, path), (dataset, link), (tmp_path, dataset)]:
        assert "is also" in str(run(source, "-o", output))
    assert dataset.read_bytes() == before


def test_lists_that_do_not_fit_the_captions_are_refused(save):
    with pytest.raises(InputError, match=r"captions name 007; that file names other"):
        import_captions(save("c.csv", TABLE), train_list=save("list.txt", "other.mp4\n"))
    with pytest.raises(InputError, match=r"no label: 007.*--labels"):
        import_captions(save("c.csv", TABLE), train_list=save("list.txt", "007.mp4\n"))


@pytest.mark.skipif(not UCF.is_dir(), reason="needs TGMVAD_DATA")
def test_uca_has_its_known_counts_and_its_two_forms_agree():
    files = sorted(UCF.glob("captions/UCFCrime_*.json"))
    records = import_captions(files, train_list=UCF / "lists/Anomaly_Train.txt")
    train, test = ([r for r in records if r["split"] == split] for split in ("train", "test"))
    assert (len(train), len({r["video"] for r in train})) == (21_581, 1_568)
    assert sum(r["video_label"] == 0 for r in train) == 14_421
    assert (len(test), len({r["video"] for r in test})) == (1_961, 286)

    by_id = {record["id"]: record for record in records}
    as_text = import_captions(UCF / "captions/UCFCrime_Test.txt")
    assert len(as_text) == len(import_captions(UCF / "captions/UCFCrime_Test.json"))
    for record in as_text:
        assert all(record[key] == by_id[record["id"]][key] for key in ("start", "end", "text"))


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and limits")
class TestFaults:
    @pytest.fixture
    def table(self, save):
        return save("c.csv", TABLE + "".join(f"v,{n},{n + 1},text\n" for n in range(2000)))

    def test_a_full_disk_is_one_message(self, table):
        with open("/dev/full", "wb") as full:
            done = subprocess.run([*MSTA, "import", table], stdout=full, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (
            1,
            b"msta: error: No space left on device. "
            b"Free some space or write elsewhere, and run the command again.\n",
        )

    def test_a_write_that_fails_halfway_keeps_the_dataset_that_it_was_to_replace(self, table):
        dataset = table.with_name("d.jsonl")
        write_records(import_captions(table)[:1], dataset)
        before = dataset.read_bytes()
        limited = ["sh", "-c", 'ulimit -f 64; exec "$@"', "sh"]
        command = [*limited, *MSTA, "import", table, "-o", dataset]
        done = subprocess.run(command, capture_output=True)
        assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
        assert bytes(dataset) + b": File too large" in done.stderr
        assert dataset.read_bytes() == before
        assert set(table.parent.iterdir()) == {table, dataset}

    def test_a_folder_that_cannot_be_made_is_one_message(self, table):
        done = subprocess.run([*MSTA, "import", table, "-o", table / "x"], capture_output=True)
        assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
        assert bytes(table) in done.stderr

    @pytest.mark.parametrize("fault", ["closed pipe", "ctrl-c"])
    def test_a_closed_pipe_or_ctrl_c_ends_it_quietly_and_visibly(self, table, fault):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        heed = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
        with subprocess.Popen([*MSTA, "import", table], **pipes, **heed) as process:
            sent = process.stdout.read(10)
            if fault == "ctrl-c":
                process.send_signal(signal.SIGINT)
                table.write_bytes(sent + process.stdout.read())
                with pytest.raises(InputError, match="cut off"):
                    read_records(table)
            process.stdout.close()
            assert process.stderr.read().strip() == b""
            assert process.wait() != 0


@pytest.mark.parametrize(
    "text",
    [
        "video,start,end,text,is_train\na,0,1,x,0\nb,0,1,y,1\nc,0,1,z,\n",
        "video,start,end,text,Subset\na,0,1,x,testing\nb,0,1,y,training\n",
        '{"video": "a", "start": 0, "end": 1, "text": "x", "isTest": true}',
    ],
)
def test_captions_may_state_their_split_as_labels_do(save, text):
    with pytest.raises(InputError, match=r"in test, but the lists do not: a\."):
        import_captions(save("c.txt", text), labels=save("l.csv", "video,label\na,1\nb,0\nc,0\n"))


def test_rows_that_are_no_captions_are_counted(save, capsys):
    path = save("c.csv", "video,start,end,text,kind\na,0,1,x,manual\na,1,2,y,generated\n")
    assert texts(import_captions(path)) == [(0, 1, "x")]
    assert "Left out 1 rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("times", "start", "end"),
    [
        ("00:01,000 --> 00:02,5", 1, 2.5),
        ("0:00:01 --> 0:00:02 X1:40 X2:600", 1, 2),
        ("100:00:01,000 --> 100:00:02.250", 360_001, 360_002.25),
    ],
)
@pytest.mark.parametrize("header", ["", "WEBVTT\n\n"])
def test_a_cues_times_may_be_written_loosely(save, header, times, start, end):
    path = save("a.srt", f"{header}1\n{times}\nHi\n")
    assert texts(import_captions(path)) == [(start, end, "Hi")]


def test_a_folder_includes_its_links_but_nothing_hidden(tmp_path):
    for name in ("site/Arson001", "far/Arson002", "site/.backup/Arson003"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHi\n")
        (tmp_path / f"{name}.mp4").touch()
    (tmp_path / "site/linked").symlink_to(tmp_path / "far")
    records = import_captions(tmp_path / "site", train_list=tmp_path / "site")
    assert {r["video"]: r["split"] for r in records} == {"Arson001": "train", "Arson002": "train"}
