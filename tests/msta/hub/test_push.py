import io
import json

import datasets
import pytest
from huggingface_hub import DatasetCard
from pyarrow import Table, parquet
from typer.testing import CliRunner

from msta import InputError, import_captions, push, write_records
from msta.cli import app
from msta.prompts import built_in_prompt

PROMPT = built_in_prompt("label.txt")
SOURCE = {"stage": "label", "model": "m.gguf", "settings": {"examples": 17}}
SOURCE |= {"prompt": PROMPT.describe()}


def record(n, split="train", **changes):
    facts = {"id": f"v{n}:0", "kind": "caption", "video": f"v{n}", "split": split}
    facts |= {"video_label": 1 if split == "train" else None, "start": 0.0, "end": 1.5}
    return facts | {"duration": None, "text": "火\u2028🔥", "score": None, "source": None} | changes


RECORDS = [
    *(record(n) for n in range(3000)),
    record(3000, score=0.9, duration=2.0, source=json.dumps(SOURCE), seen=3, notes={"k": [1]}),
    record(3001, "val", notes="x"),
    record(3002, "test"),
]


def test_what_is_pushed_is_private_and_loads_back_with_its_types(hub):
    assert push(RECORDS, "me/data") == f"{hub.url}/datasets/me/data"
    assert (hub.private, hub.commits) == (True, 1)
    loaded = datasets.load_dataset("me/data")
    assert loaded.num_rows == {"train": 3001, "validation": 1, "test": 1}
    assert loaded["train"][3000] == RECORDS[3000]
    types = {key: loaded["test"].features[key].dtype for key in ("score", "video_label", "seen")}
    assert types == {"score": "float64", "video_label": "int8", "seen": "int64"}
    assert import_captions("hf://me/data") == RECORDS


def test_a_dry_run_writes_the_same_files_and_they_load(hub, tmp_path):
    write_records(RECORDS, tmp_path / "in.jsonl")
    folder = tmp_path / "dry"
    command = ["push", str(tmp_path / "in.jsonl"), "--repo", "me/data"]
    for _ in range(2):
        assert CliRunner().invoke(app, [*command, "--dry-run", str(folder)]).exit_code == 0
    assert hub.private is None
    assert CliRunner().invoke(app, command).exit_code == 0
    files = [file for file in folder.rglob("[!.]*") if file.is_file()]
    assert {file.relative_to(folder).as_posix(): file.read_bytes() for file in files} == hub.files
    assert datasets.load_dataset(str(folder))["train"][3000] == RECORDS[3000]
    assert import_captions(folder) == RECORDS


def test_a_dry_run_replaces_nothing_of_the_users(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match=r"Will not replace .*README"):
        push(RECORDS[:1], "me/data", dry_run=tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"


def test_a_public_dataset_is_written_only_with_public(hub):
    push(RECORDS[:1], "me/data")
    push(RECORDS[:2], "me/data", public=True)
    assert hub.private is False
    with pytest.raises(InputError, match="already public"):
        push(RECORDS[:3], "me/data")
    assert (hub.commits, len(hub.large)) == (2, 2)


def test_a_second_push_leaves_no_stale_shard_or_column(hub, monkeypatch):
    monkeypatch.setattr("msta.hub.shards.SHARD_ROWS", 2000)
    push(RECORDS, "me/data")
    assert import_captions("hf://me/data") == RECORDS
    hub.files["LICENSE"] = b"mine"
    push([record(1, other=True)], "me/data")
    assert sorted(hub.files) == ["LICENSE", "README.md", "data/train-00000-of-00001.parquet"]
    card = hub.files["README.md"].decode()
    assert "| other | bool |" in card
    assert "seen" not in card
    assert "validation" not in card
    assert import_captions("hf://me/data") == [record(1, other=True)]


SHARD = "data/train-00000-of-00001.parquet"


def table(rows):
    parquet.write_table(Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def unread():
    pytest.fail("the records were read before the refusal")
    yield


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": b"# Mine", SHARD: table([{"text": "mine"}])},
        {SHARD: table([{"text": "mine"}])},
        {SHARD: table(RECORDS[:1])},
        {"README.md": b"Like those Made with `msta`: but mine."},
        {"data/clips.csv": b"mine"},
    ],
    ids=["both", "shard", "our columns", "card", "no clash"],
)
def test_a_dataset_that_msta_did_not_make_is_refused_before_any_work(hub, files):
    hub.put(files)
    with pytest.raises(InputError, match=r"msta did not .*nothing was sent"):
        push(unread(), "me/data")
    assert (hub.files, hub.commits, hub.large) == (files, 1, {})


def test_an_empty_repository_may_be_pushed_to(hub):
    hub.put({".gitattributes": b"*.parquet filter=lfs"})
    push(RECORDS[:1], "me/data")
    assert sorted(hub.files) == [".gitattributes", "README.md", SHARD]


def test_a_later_push_spares_the_users_files_in_data(hub, capsys):
    push(RECORDS, "me/data")
    mine = {"data/clips.csv": b"mine", "data/train-notes.parquet": table([{"note": "mine"}])}
    hub.put(mine)
    push(RECORDS[:1], "me/data")
    assert hub.files.keys() == {"README.md", SHARD, *mine}
    assert datasets.load_dataset("me/data").num_rows == {"train": 1}
    assert import_captions("hf://me/data") == RECORDS[:1]
    assert "data/train-notes.parquet" in capsys.readouterr().err


@pytest.mark.parametrize("where", ["hub", "dry run"])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("README.md", lambda card: card + b"Please cite us."),
        ("README.md", lambda card: card.replace(b"## Counts", b"Please cite us.\n## Counts")),
        (SHARD, lambda _: table(RECORDS[:2])),
    ],
)
def test_what_the_user_has_changed_is_not_replaced(hub, tmp_path, where, name, change):
    push(RECORDS[:1], "me/data")
    hub.put({name: change(hub.files[name])})
    before, folder = dict(hub.files), unpacked(hub, tmp_path / "dry")
    with pytest.raises(InputError, match=name):
        push(unread(), "me/data", dry_run=folder if where == "dry run" else None)
    assert hub.files == {name: (folder / name).read_bytes() for name in before} == before


def unpacked(hub, folder):
    (folder / "data").mkdir(parents=True)
    for name, data in hub.files.items():
        (folder / name).write_bytes(data)
    return folder


def test_the_first_releases_push_and_dry_run_are_replaced(hub, tmp_path):
    push(RECORDS, "me/data")
    card = hub.files["README.md"].partition(b"\n<!--")[0].replace(b"-*-of-*.parquet", b"-*")
    hub.put({"README.md": card})
    folder = unpacked(hub, tmp_path / "dry")
    (folder / "notes.txt").write_text("mine")
    push(RECORDS[:1], "me/data")
    push(RECORDS[:1], "me/data", dry_run=folder)
    assert sorted(hub.files) == ["README.md", SHARD]
    left = sorted(file.relative_to(folder).as_posix() for file in folder.rglob("[!.]*.*"))
    assert left == ["README.md", SHARD, "notes.txt"]


def test_two_pushes_at_once_do_not_mix(hub):
    push(RECORDS, "me/data")
    rival = dict(hub.files)
    push(RECORDS[:1], "me/data")
    hub.before_commit = [lambda: hub.put(rival)]
    push(RECORDS[:2], "me/data")
    assert sorted(hub.files) == ["README.md", SHARD]
    assert import_captions("hf://me/data") == RECORDS[:2]


def test_a_strangers_commit_during_a_push_is_not_replaced(hub):
    hub.before_commit = [lambda: hub.put({"README.md": b"mine"})]
    with pytest.raises(InputError, match=r"did not write README\.md"):
        push(RECORDS[:1], "me/data")
    assert hub.files == {"README.md": b"mine"}


def test_a_dry_run_never_replaces_its_input(tmp_path):
    push(RECORDS[:1], "me/data", dry_run=tmp_path)
    arguments = ["push", str(tmp_path / SHARD), "--repo", "me/data", "--dry-run", str(tmp_path)]
    assert "is also an input" in str(CliRunner().invoke(app, arguments).exception)


def test_a_failed_upload_is_tried_again_and_then_explained(hub):
    hub.lost_uploads = [507] * 5  # a status that the client does not try again by itself
    with pytest.raises(InputError, match=r"507.*the storage gave up.*Try again"):
        push(RECORDS[:1], "me/data")
    assert (hub.lost_uploads, hub.files) == ([507], {})
    push(RECORDS[:1], "me/data")
    assert hub.commits == 1


def test_a_refusal_gives_the_servers_reason(hub):
    hub.refusals = [403] * 2
    with pytest.raises(InputError, match=r"403 for me/data \(Your storage quota is used up\)"):
        push(RECORDS[:1], "me/data")
    assert hub.refusals == [403]
    with pytest.raises(InputError, match="does not accept me/a--b"):
        push(RECORDS[:1], "me/a--b")


def test_a_damaged_shard_is_an_error(tmp_path):
    push(RECORDS[:100], "me/data", dry_run=tmp_path)
    data = bytearray((tmp_path / SHARD).read_bytes())
    data[data.index("🔥".encode()) + 3] ^= 1  # another emoji, and as valid
    (tmp_path / SHARD).write_bytes(data)
    with pytest.raises(InputError, match="is damaged"):
        import_captions(tmp_path)


def test_a_rate_limit_is_retried_a_few_times_and_no_more(hub):
    hub.refusals = [429] * 5
    with pytest.raises(InputError, match=r"429.*Try again"):
        push(RECORDS[:1], "me/data")
    assert (hub.refusals, hub.files) == ([429], {})
    push(RECORDS[:1], "me/data")
    assert hub.commits == 1


def test_no_token_a_wrong_one_a_wrong_name_and_no_network_each_give_the_remedy(hub, monkeypatch):
    with pytest.raises(InputError, match=r"404 for me/other.*Check the name"):
        import_captions("hf://me/other")
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(InputError, match=r"no Hugging Face token.*hf auth login"):
        push(RECORDS[:1], "me/data")
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(InputError, match=r"401.*hf auth login"):
        push(RECORDS[:1], "me/data")
    hub.shutdown()
    hub.server_close()
    with pytest.raises(InputError, match=r"Cannot reach.*network"):
        push(RECORDS[:1], "me/data")


def test_the_card_gives_models_settings_prompts_counts_and_credit(tmp_path):
    credit = "The <b>Lab</b>\n# Ours"
    push(RECORDS, "me/data", credit=credit, license="CC-BY-4.0", dry_run=tmp_path / "dry")
    card = DatasetCard.load(tmp_path / "dry/README.md")
    assert card.data.license == "cc-by-4.0"
    for part in ("model-labelled", "m.gguf", '"examples": 17', PROMPT.text.strip()):
        assert part in card.text
    assert "| train | caption | 3,001 | 1 | 0 | 3,000 |" in card.text
    assert r"The \<b\>Lab\</b\> \# Ours" in card.text


def test_no_local_path_is_published(tmp_path):
    source = SOURCE | {"model": "/home/alice/my models/m.gguf"}
    source |= {"prompt": {"name": "C:\\Users\\alice\\p.txt", "text": "See /home/alice/x\n```"}}
    own = {"source": json.dumps(source), "captioner": json.dumps({"model": "../alice/blip"})}
    push([record(0, **own, file=["/home/alice/v.mp4", "a/b"])], "me/data", dry_run=tmp_path / "dry")
    (back,) = import_captions(tmp_path / "dry")
    card = (tmp_path / "dry/README.md").read_text()
    assert "alice" not in card + json.dumps(back)
    assert (back["file"], json.loads(back["source"])["model"]) == (["v.mp4", "a/b"], "m.gguf")
    assert "````text\nSee x\n```\n````" in card


def test_an_imported_file_loads_even_if_the_test_captions_came_first(tmp_path):
    rows = [f"Arson{n:03},0,1,text\n" for n in range(500)]
    (tmp_path / "c.csv").write_text("".join(["video,start,end,text\n", *rows]))
    (tmp_path / "train.txt").write_text("Arson499")
    records = import_captions(tmp_path / "c.csv", train_list=tmp_path / "train.txt")
    write_records(records, tmp_path / "d.jsonl")
    loaded = datasets.load_dataset("json", data_files=str(tmp_path / "d.jsonl"), chunksize=4096)
    assert list(loaded["train"]) == records
