import json
import shutil
import statistics

import pytest
from typer.testing import CliRunner

import msbt
from msbt._common.errors import InputError
from msbt._common.records import write_records
from msbt.cli import app
from msbt.experiments.variants import variants
from msbt.training import loop


@pytest.fixture(scope="module")
def files(world):
    videos = world.videos()
    msbt.write_index(videos, world.folder / "videos.jsonl")
    write_records(world.dataset(videos), world.folder / "dataset.jsonl")
    return world.folder / "dataset.jsonl", world.folder / "videos.jsonl"


@pytest.fixture
def steps(monkeypatch):
    """The name of the model at each training step."""
    taken, real = [], loop._step
    monkeypatch.setattr(loop, "_step", lambda *a: taken.append(a[0].name) or real(*a))
    return taken


def test_rows_are_crossed_with_every_axis():
    found = variants(["", r"--Top-K=2 dataset=C:\a#1"], ["alpha = 0, 1", "modalities=text+rgb"])
    assert found[0] == ("alpha=0 modalities=text+rgb", {"alpha": "0", "modalities": "text+rgb"})
    assert [v.changes.get("top_k") for v in found] == [None, None, "2", "2"]
    assert found[3].changes["dataset"] == r"C:\a#1"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rows": ["", "alpah=1"]}, "Did you mean 'alpha'"),
        ({"vary": ["alpha=0.5,2"]}, "at most 1"),
        ({"vary": ["alpha"]}, "NAME=VALUE"),
        ({"rows": ["alpha=0"], "vary": ["alpha=1"]}, "twice"),
    ],
)
def test_a_mistake_in_any_variant_is_found_before_training(files, tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        msbt.grid(*files, tmp_path / "grid", **given)
    assert not list(tmp_path.iterdir())


def test_variants_share_what_they_can_and_a_rerun_trains_nothing(files, small, tmp_path, steps):
    rows = ["", "alpha=1", "captions=none", "fusion=concat"]
    given = small | {"rows": rows, "seeds": 1, "epochs": 2, "text_epochs": 1}
    lines = msbt.grid(*files, tmp_path, **given)
    assert steps == 2 * ["text encoder"] + 2 * 4 * ["detector"]
    default, fused_alone, bare, concat = (line["results"][0] for line in lines)
    assert fused_alone["auc"] == default["streams"]["fused"]["auc"]
    assert bare["auc_captioned"] is None
    assert concat["flops"] < default["flops"]

    shutil.rmtree(tmp_path / "cache")
    steps.clear()
    assert msbt.grid(*files, tmp_path, **given) == lines
    assert not steps


def test_a_default_for_short_clips_is_not_taken_for_the_usual_one(world, small, tmp_path):
    clips = [
        world.video(f"clip{i}", "train" if i < 8 else "test", 4, (0, 2) * (i % 2))
        for i in range(10)
    ]
    msbt.write_index(clips, tmp_path / "clips.jsonl")
    given = small | {"rows": ["", "smoothing=1s", "smoothing=0.4"], "seeds": 1, "epochs": 1}
    runs = [x["runs"][0] for x in msbt.grid(None, tmp_path / "clips.jsonl", tmp_path, **given)]
    assert [msbt.load_run(run).settings.scoring.smoothing for run in runs] == [0.4, "1s", 0.4]
    assert runs[0] == runs[2]


@pytest.mark.parametrize("damage", [(b"}", b"\0"), (b'"videos": 8', b'"videos": 9')])
def test_a_damaged_result_is_measured_again(files, small, tmp_path, steps, damage):
    given = small | {"seeds": 1, "epochs": 1}
    lines = msbt.grid(None, files[1], tmp_path, **given)
    (result,) = (tmp_path / "results").iterdir()
    assert damage[0] in result.read_bytes()
    result.write_bytes(result.read_bytes().replace(*damage))
    steps.clear()
    assert msbt.grid(None, files[1], tmp_path, **given) == lines
    assert not steps


def test_a_file_in_the_way_is_refused_before_training(files, tmp_path, steps):
    (tmp_path / "results").write_text("mine")
    for out, message in [(tmp_path, "results is a file"), (files[1], "also an input")]:
        with pytest.raises(InputError, match=message):
            msbt.grid(None, files[1], out)
    assert not steps


def test_costs_are_those_worked_out_by_hand(files, small, tmp_path):
    given = small | {"modalities": "rgb", "fusion": "concat", "direct": False, "epochs": 1}
    (result,) = msbt.grid(None, files[1], tmp_path, seeds=1, **given)[0]["results"]
    weights, biases = 12 * 8 + 8 * 16 + 16 * 32 + 32, 8 + 16 + 32 + 1
    assert (result["parameters"], result["flops"]) == (weights + biases, 2 * 32 * weights)


def test_the_table_gives_spreads_and_a_failed_variant_costs_no_other(files, tmp_path):
    command = ["grid", "--videos", str(files[1]), "--out", str(tmp_path), "--seeds", "2"]
    command += ["--epochs", "1", "--dim", "8", "--vary", "modalities=audio,rgb"]
    printed = CliRunner().invoke(app, command)
    assert "modalities=audio: The index has no audio" in str(printed.exception)
    lines = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    aucs = [100 * msbt.evaluate(run, files[1], bootstrap=0)["auc"] for run in lines[1]["runs"]]
    assert aucs[0] != aucs[1]
    assert f"{statistics.mean(aucs):.1f} ± {statistics.stdev(aucs):.1f}" in printed.stdout


def test_two_jobs_give_the_results_of_one(files, small, tmp_path):
    given = small | {"seeds": 2, "epochs": 1}
    one, two = (msbt.grid(None, files[1], tmp_path / str(n), jobs=n, **given) for n in (1, 2))
    assert [r["auc"] for r in two[0]["results"]] == [r["auc"] for r in one[0]["results"]]
