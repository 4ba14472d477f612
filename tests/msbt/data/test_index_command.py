import json
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from msbt._common.errors import InputError
from msbt.cli import app
from msbt.data import Video, read_index, write_index


def index(options):
    result = CliRunner().invoke(app, ["index", *shlex.split(options)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    lines = map(json.loads, result.stdout.splitlines())
    return {line["name"]: (line["split"], line["label"]) for line in lines}


@pytest.fixture
def site(save):
    for name in ("Arson900", "Arson901", "Normal_Videos990", "Normal_Videos991"):
        save(f"f/{name}.npy", 4)
    save("l.csv", "video,label\nArson900,1\n")


@pytest.mark.usefixtures("site")
@pytest.mark.parametrize("output", ["l.csv", "link.csv", "notes.jsonl", "f/Arson900.npy"])
def test_an_input_or_a_strangers_file_is_never_replaced(save, output):
    Path("link.csv").symlink_to("l.csv")
    save("notes.jsonl", '{"format": 1, "name": "mine"}\n')
    before = Path(output).read_bytes()
    with pytest.raises(InputError, match=r"is also|Will not replace"):
        index(f"--features rgb=f --labels l.csv -o {output}")
    with pytest.raises(InputError, match="Will not replace"):
        write_index([Video("a", 0, "test", 16)], output)
    assert Path(output).read_bytes() == before


@pytest.mark.usefixtures("site")
def test_an_index_is_replaced_unless_it_is_an_input():
    write_index([Video("Arson901", 1, "test", 64)], "v.jsonl")
    with pytest.raises(InputError, match="is also an input"):
        index("--features rgb=f --test-list v.jsonl -o v.jsonl")
    index("--features rgb=f -o v.jsonl")
    assert len(read_index("v.jsonl")) == 4


@pytest.mark.usefixtures("site")
def test_every_repeated_list_counts(save):
    save("a.txt", "Arson/Arson900 0 899 2\n")
    save("b.txt", "Normal/Normal_Videos990.mp4\n")
    save("c.txt", "Arson901\n")
    save("m.csv", "video,label\nNormal_Videos990,0\n")
    trained = {"Arson900": ("train", 1), "Normal_Videos990": ("train", 0)}
    tested = {"Arson901": ("test", 1), "Normal_Videos991": ("test", 0)}
    assert index("--features rgb=f --train-list a.txt --train-list b.txt") == trained | tested
    assert index("--features rgb=f --labels l.csv --labels m.csv") == trained | tested
    assert list(index("--features rgb=f --test-list b.txt --test-list c.txt")) == [
        "Arson901",
        "Normal_Videos990",
    ]
    with pytest.raises(InputError, match="for testing and for training: Normal/Normal_Videos990"):
        index("--features rgb=f --train-list b.txt --test-list b.txt --test-list c.txt")


@pytest.mark.usefixtures("site")
def test_two_strides_for_one_modality_are_refused():
    assert index("--features rgb=f --stride 8 --stride rgb=16 --stride rgb=16")
    with pytest.raises(InputError, match="twice for rgb: 8 and 16"):
        index("--features rgb=f --stride rgb=8 --stride rgb=16")


def test_an_index_without_features_keeps_to_its_lists(save):
    save("n.txt", "a 100\nb 100\n")
    assert list(index(f"--frame-counts n.txt --test-list {save('t.txt', 'a')}")) == ["a"]
    save("l.csv", "video,label,split\na,0,test\ngone,1,test\n")
    with pytest.raises(InputError, match="neither features nor a frame count: gone"):
        index("--frame-counts n.txt --labels l.csv")


def test_every_line_of_a_stored_index_that_contradicts_itself_is_named(save):
    line = {"format": 1, "label": 1, "split": "test", "frames": 64}
    crops = {"rgb": {"files": ["a.npy", "b.npy"], "rows": 4, "width": 8, "crops": 5}}
    changes = {
        "a span from frame 64": {"spans": [[64, 70]]},
        "label 0 and 1 abnormal spans": {"label": 0, "spans": [[1, 2]]},
        "no key 'span'": {"span": [[1, 2]]},
        "2 files for 5 crops": {"features": crops},
        "split: Input should be": {"split": "tset"},
    }
    lines = [line | {"name": str(n)} | change for n, change in enumerate(changes.values())]
    with pytest.raises(InputError) as error:
        read_index(save("v.jsonl", "\n".join(map(json.dumps, lines))))
    for cause, message in zip(changes, str(error.value).splitlines(), strict=True):
        assert cause in message
