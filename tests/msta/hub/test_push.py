import json

import datasets
import pytest
from huggingface_hub import DatasetCard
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
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert {file.relative_to(folder).as_posix(): file.read_bytes() for file in files} == hub.files
    assert datasets.load_dataset(str(folder))["train"][3000] == RECORDS[3000]
    assert import_captions(folder) == RECORDS


def test_a_dry_run_replaces_nothing_of_the_users(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match="new folder"):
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


def test_a_rate_limit_is_retried_a_few_times_and_no_more(hub):
    hub.refusals = [429] * 5
    with pytest.raises(InputError, match=r"429.*Try again"):
        push(RECORDS[:1], "me/data")
    assert (hub.refusals, hub.files) == ([429], {})
    push(RECORDS[:1], "me/data")
    assert hub.commits == 1


def test_no_token_a_wrong_one_a_wrong_name_and_no_network_each_give_the_remedy(hub, monkeypatch):
    with pytest.raises(InputError, match=r"404 for me/other\. Check the name"):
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
