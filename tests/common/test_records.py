import io
import json
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msta import InputError, read_records, write_records
from msta._common import records as module
from msta._common.records import check_records


def record(n=0, **changes):
    times = {"start": float(n), "end": n + 1.0, "duration": None}
    video = {"video": "a", "split": "train", "video_label": 1}
    rest = {"text": "A man runs.", "score": None, "source": None}
    return {"id": f"a:{n}", "kind": "caption", **video, **times, **rest} | changes


def saved(tmp_path, text):
    path = tmp_path / "data.jsonl"
    path.write_bytes(text.encode())
    return path


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text(min_size=1), min_size=1, max_size=4), st.floats(0, 1))
def test_any_text_and_unknown_keys_survive_a_round_trip(tmp_path_factory, texts, score):
    texts.append("one\u2028two\nthree\x85 🔥 有人打架")
    records = [record(n, text=text, score=score, own={"k": [1]}) for n, text in enumerate(texts)]
    path = tmp_path_factory.getbasetemp() / "round.jsonl"
    write_records(records, path)
    assert read_records(path) == records
    assert [json.loads(line) for line in path.read_text("utf-8").splitlines()] == records


def test_a_byte_order_mark_crlf_and_blank_lines_change_nothing(tmp_path):
    text = f"\ufeff{json.dumps(record())}\r\n\r\n{json.dumps(record(1))}"
    assert read_records(saved(tmp_path, text)) == [record(), record(1)]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (json.dumps(record(1))[:-20], "cut off"),
        (json.dumps(record(0)), "'a:0' occurs twice"),
        (json.dumps(record(1, score=1.5)), "score is 1.5"),
        (json.dumps(record(1, score=float("nan"))), "score is nan"),
        (json.dumps(record(1, split="dev")), "split is 'dev'"),
        (json.dumps(record(1, split="test")), "another split"),
        (json.dumps(record(1, video_label=None)), "needs a video_label"),
        (json.dumps(record(1, end=0.5)), "an end no earlier"),
        (json.dumps(record(1, text="x" * 20_001)), "at most 20000"),
        ('{"video": "a", "text": "b"}', "no 'id'.*msta import"),
        ("[1]", "not a JSON object"),
        ('{"x":' + "[" * 5000, "limit of 200"),
        ("x" * 1_000_001, "limit of 1,000,000"),
    ],
    ids=range(13),
)
def test_a_bad_record_is_refused_with_its_file_and_line(tmp_path, second, message):
    with pytest.raises(InputError, match=f"data.jsonl, line 2: .*{message}"):
        read_records(saved(tmp_path, f"{json.dumps(record())}\n{second}\n"))


def test_empty_input_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\n")))
    with pytest.raises(InputError, match=r"standard input: it is empty.*failed"):
        read_records("-")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    path = tmp_path / "data.jsonl"
    path.write_text(json.dumps(record(text="café"), ensure_ascii=False), encoding)
    with pytest.raises(InputError, match="--encoding"):
        read_records(path)
    assert read_records(path, encoding) == [record(text="café")]


def test_an_endless_line_is_refused_without_filling_memory(tmp_path):
    path = saved(tmp_path, "x" * 30_000_000)
    tracemalloc.start()
    with pytest.raises(InputError, match="limit"):
        read_records(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000


def test_a_writer_killed_after_any_write_leaves_what_a_reader_refuses(monkeypatch):
    monkeypatch.setattr(module, "_PIPE_ATOM", 64)  # so that cuts fall on every offset of a line
    records = [record(n, text="x" * (n + 1)) for n in range(70)]
    writes = []

    class Pipe(io.BytesIO):
        def write(self, data):
            writes.append(data)

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Pipe()))
    write_records(records, "-")
    assert max(map(len, writes)) <= 64
    assert check_records(b"".join(writes).decode().splitlines()) == records
    for count in range(1, len(writes)):
        with pytest.raises(InputError, match="cut off"):
            check_records(b"".join(writes[:count]).decode().splitlines()[-1:])


def test_a_real_writer_killed_on_a_full_pipe_is_noticed(tmp_path):
    # Lines of 256 bytes end exactly where a pipe's buffer does.
    size = len(json.dumps(record(1000, text=""), separators=(",", ":"))) + 1
    write_records([record(n, text="x" * (256 - size)) for n in range(1000, 5000)], tmp_path / "in")
    code = "import msta, sys; msta.write_records(msta.read_records(sys.argv[1]))"
    command = [sys.executable, "-c", code, tmp_path / "in"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        sent = writer.stdout.read(100_000)
        writer.kill()
        sent += writer.stdout.read()
    with pytest.raises(InputError, match="cut off"):
        read_records(saved(tmp_path, sent.decode()))


def test_writing_over_the_input_loses_nothing_if_interrupted(tmp_path):
    path = saved(tmp_path, json.dumps(record()))

    def interrupted():
        yield record(5)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_records(interrupted(), path)
    assert read_records(path) == [record()]
    assert list(tmp_path.iterdir()) == [path]


def test_records_replace_a_dataset_and_nothing_else(tmp_path):
    path = saved(tmp_path, json.dumps(record()))
    write_records([record(1)], path)
    assert read_records(path) == [record(1)]
    captions = json.dumps({"video": "a", "start": 0, "end": 1, "text": "Mine."})
    with pytest.raises(InputError, match="Will not replace"):
        write_records([record()], saved(tmp_path, captions))
    assert path.read_text() == captions


def test_all_bad_records_are_named_at_once():
    with pytest.raises(InputError, match=r"line 2: score.*\n.*line 4: a caption needs a start"):
        check_records([record(), record(1, score=2), record(2), record(3, start=None, end=None)])
