"""The manual's examples, run as they are printed on a small data set with the names they use."""

import csv
import json
import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from typer.testing import CliRunner

import msbt
import msta
from tgmvad.cli import app

DOCS = Path(__file__).parents[2] / "docs"
STAND_INS = dict.fromkeys(("M", "smollm2-135m", "smollm2-360m"), "llm.gguf")
STAND_INS |= {"RUN": "run", "OTHER": "run"}
STAND_INS |= {"OWNER/NAME": "me/data", "$SLURM_ARRAY_TASK_ID/8": "0/8"}
# Added to a command, to keep the test short.
BRIEF = {
    "label": "--samplings 1 --examples 2",
    "generate": "--count 2 --threshold 0 --no-verify --per-context 8",
    "fit": "--epochs 1 --text-epochs 1 --text-encoder encoder --overwrite",
    "eval": "--bootstrap 2",
    "extract": "--rgb facebook/dinov2-small --audio openai/whisper-tiny",
}


def block(page, language, holding=""):
    found = re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.S | re.M)
    return next(text for text in found if holding in text)


def pipes(text):
    lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines())
    return [shlex.join(words).split(" '|' ") for words in lines]


def run(pipe):
    passed = None
    for command in pipe:
        words = [STAND_INS.get(word, word) for word in shlex.split(command)]
        words += BRIEF.get(words[1], "").split()
        result = CliRunner().invoke(app, words, input=passed, catch_exceptions=False)
        assert result.exit_code == 0, f"{command}\n{result.output}"
        passed = result.stdout
    return passed


@pytest.fixture(scope="module")
def prepared(write_site, tmp_path_factory):
    """A folder in which the pipe at the top of msta's page has run, and then `fit`."""
    folder = write_site(tmp_path_factory.mktemp("examples"))
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr("msta.llm.cache.cache_home", Path)  # not the user's own answers
        rows = list(map(json.loads, Path("captions.jsonl").read_text().splitlines()))
        with open("captions.csv", "w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        features = {"rgb": "rgb", "flow": "rgb"}
        videos = msbt.build_index(features, labels="labels.csv", annotations="spans.txt")
        msbt.write_index(videos, "videos.jsonl")
        for pipe in pipes(block("msta.md", "sh")):
            run(pipe)
        run(pipes(block("msbt.md", "sh"))[0])
    return folder


@pytest.fixture
def here(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "here"))
    monkeypatch.setattr("msta.llm.cache.cache_home", Path)


@pytest.mark.usefixtures("here")
class TestExamples:
    def test_msta_from_python(self, capsys):
        sure = "count=4, threshold=0, verify=False, per_context=8"
        code = block("msta.md", "python").replace('"smollm2-135m"', '"llm.gguf"')
        exec(code.replace("count=4", sure), {})
        assert [r["kind"] for r in msta.read_records("dataset.jsonl")].count("generated") == 4
        assert 0 < json.loads(capsys.readouterr().out)[0] < 1

    def test_a_job_array(self):
        shutil.copy("dataset.jsonl", "in.jsonl")
        part, whole = pipes(block("msta.md", "sh", "--shard"))
        assert run(part) == ""
        run(whole)
        assert msta.read_records("out.jsonl")[0]["score"] is not None

    def test_a_dry_run_of_push(self):
        run(pipes(block("hub.md", "sh", "--dry-run"))[0])
        assert "model-labelled" in Path("preview/README.md").read_text()

    def test_each_way_to_fit(self):
        found = []
        for pipe in pipes(block("msbt.md", "sh"))[1:]:
            run(pipe)
            loaded = msbt.load_run("run")
            found.append((loaded.settings.network.detector, len(loaded.modalities), loaded.taught))
        assert found == [("msbt", 2, False), ("msbt", 2, True), ("tevad", 3, False)]

    def test_fit_from_python(self, capsys):
        shutil.rmtree("run")
        exec(block("msbt.md", "python").replace("seed=1", "seed=1, epochs=1, text_epochs=1"), {})
        assert len(capsys.readouterr().out.splitlines()) == 10

    def test_scoring_arrays_in_memory(self, capsys):
        exec(block("scoring.md", "python").replace("scores.threshold", "0"), {})
        assert capsys.readouterr().out.startswith("0 300 ")

    def test_predicting_from_features_and_each_way_to_evaluate(self):
        run(pipes(block("predict.md", "sh"))[1])
        shutil.copy("results/scores.jsonl", ".")
        assert all("auc" in run(pipe).lower() for pipe in pipes(block("evaluation.md", "sh")))
        assert list(Path("plots").iterdir())


def test_the_example_for_video_files(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("videos").mkdir()
    for n in range(4):
        shutil.copy(stored / f"videos/v{n}.mp4", "videos")
    Path("labels.csv").write_text("video,label\nv0,0\nv1,1\nv2,0\nv3,1\n")
    extract, caption, predict = pipes(block("video.md", "sh"))
    run(extract)
    features = {name: f"features/{name}" for name in ("rgb", "flow", "audio")}
    msbt.fit(None, msbt.build_index(features, labels="labels.csv"), "run", epochs=1)
    first, *others = sorted(Path("videos").iterdir())
    for video in others:
        video.unlink()
    run([f"{caption[0]} --stride 1000 --max-tokens 8"])
    assert [r["video"] for r in msta.import_captions("captions.jsonl")] == [first.stem]
    shutil.copytree("videos", "new")
    run(predict)
    assert json.loads(Path("results/scores.jsonl").read_text())["video"] == first.stem
