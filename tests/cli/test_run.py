import shutil

import pytest
from filelock import FileLock
from typer.testing import CliRunner

import tgmvad
from msta.llm.model import Model
from tgmvad.cli import app
from tgmvad.config import read_config
from tgmvad.sample import CONFIG
from tgmvad.sample_videos import draw_sample

DATA = '[data]\nfeatures = {rgb = "rgb"}\nlabels = "labels.csv"\nannotations = "spans.txt"\n'
WITHOUT_TEXT = f'out = "out"\n{DATA}[eval]\nbootstrap = 0\n[fit]\nepochs = 1\n'
WITH_TEXT = f"""
out = "out"
cache = "../cache"
{DATA}captions = "captions.jsonl"
[msta]
model = "smollm2-135m"
[label]
samplings = 1
examples = 2
calibrate = false
[generate]
count = 2
threshold = 0
examples = 2
per-context = 4
verify = false
[eval]
bootstrap = 0
[fit]
epochs = 2
text_epochs = 1
"""


def run(folder, text):
    (folder / "run.toml").write_text(text)
    return tgmvad.run(folder / "run.toml")


def test_the_test_videos_change_no_prompt_and_no_trained_weight(write_site, tmp_path, monkeypatch):
    asked, answers = [], Model.answers

    def overheard(self, batches):
        return answers(self, (asked[-1].append(repr(batch)) or batch for batch in batches))

    monkeypatch.setattr(Model, "answers", overheard)
    learned, outcomes = [], []
    for variant in (0, 1):
        asked.append([])
        # Each has its own cache, so that the second really computes everything again.
        outcomes.append(run(write_site(tmp_path / f"{variant}/site", variant), WITH_TEXT))
        folder = outcomes[-1].out / "run"
        files = [*folder.rglob("*.safetensors"), folder / "run.json"]
        learned.append({file.relative_to(folder): file.read_bytes() for file in files})

    assert outcomes[0].metrics["frames"] != outcomes[1].metrics["frames"]
    assert "Zebras" in (outcomes[1].out / "dataset.jsonl").read_text()
    assert len(asked[0]) >= 3
    assert asked[0] == asked[1]
    assert len(learned[0]) >= 3  # the encoder, the detector, and the thresholds
    assert [name for name in learned[0] if learned[0][name] != learned[1][name]] == []

    # The comparison can fail: a training video's caption does reach the prompts.
    captions = tmp_path / "1/site/captions.jsonl"
    captions.write_text(captions.read_text().replace("A van", "A shed"))
    asked.append([])
    again = run(captions.parent, WITH_TEXT.replace("text_epochs = 1", 'stages = "summarize"'))
    assert again.ran[:3] == ["import", "summarize", "fit"]
    assert asked[2] != asked[0][: len(asked[2])]


def test_only_steps_whose_inputs_or_settings_changed_run_again(write_site, tmp_path):
    site = write_site(tmp_path / "site")
    first = run(site, WITHOUT_TEXT)
    assert first.ran == ["index", "fit", "eval", "predict"]
    assert (first.metrics["frames"], first.metrics["abnormal_frames"]) == (256, 64)
    site = shutil.move(site, tmp_path / "moved")
    printed = CliRunner().invoke(app, ["run", str(site / "run.toml")])
    assert printed.stderr.count("skipped") == 4
    assert printed.stdout.endswith(f"Report: {site / 'out/report/report.html'}\n")

    changed = WITHOUT_TEXT.replace("bootstrap = 0", "bootstrap = 2")
    assert run(site, changed).ran == ["eval"]
    (site / "labels.csv").write_text((site / "labels.csv").read_text().replace(",", ";"))
    assert run(site, changed).ran == ["index"]
    (site / "out/report/report.html").unlink()
    assert run(site, changed).ran == ["predict"]
    assert run(site, changed + "seed = 1").ran == ["fit", "eval", "predict"]
    shutil.copy(site / "rgb/v0.npy", site / "rgb/v2.npy")
    assert run(site, changed + "seed = 1").ran == first.ran


def test_a_folder_of_videos_and_labels_gives_a_report_once_damage_is_mended(tmp_path):
    draw_sample(tmp_path, train=6, test=0)
    (tmp_path / "videos/damaged.mp4").write_text("not a video")
    text = '[data]\nvideos = "videos"\nlabels = "labels.csv"\n[extract]\nmodalities = ["flow"]\n'
    text += '[fit]\nmodalities = "flow"\nepochs = 1\n[predict]\nfootage = "none"\n'
    with pytest.raises(ValueError, match=r"could not be read: .*damaged\.mp4"):
        run(tmp_path, text)
    (tmp_path / "videos/damaged.mp4").unlink()
    outcome = run(tmp_path, text)
    assert (outcome.ran, outcome.metrics) == (["extract", "index", "fit", "predict"], None)
    assert "synthetic_06" in outcome.report.read_text()


def test_a_folder_that_is_in_use_or_somebody_elses_is_left_alone(write_site, tmp_path):
    write_site(tmp_path)
    (tmp_path / "out/run").mkdir(parents=True)
    with FileLock(tmp_path / "out/.lock"), pytest.raises(ValueError, match="Another"):
        run(tmp_path, WITHOUT_TEXT)
    with pytest.raises(ValueError, match="did not make out/run"):
        run(tmp_path, WITHOUT_TEXT)
    with pytest.raises(ValueError, match="new folder"):
        tgmvad.demo(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("samplings", "sampling", r"\[label\] .*Did you mean 'samplings'"),
        ("[label]", "[lable]", "Did you mean 'label'"),
        ("labels =", "lables =", r"\[data\] .*Did you mean 'labels'"),
        ("model =", "modle =", r"\[msta\] .*Did you mean 'model'"),
        ("epochs = 2", "epochs = -2", r"\[fit\] Setting epochs is -2"),
        ("cache =", "videos =", r"videos belongs under \[data\]"),
        ('model = "smollm2-135m"', "", "Name the LLM"),
        ("smollm2-135m", "smolm2-135m", "smollm2-135m"),
        ('"labels.csv"', r'"C:\Users\labels.csv"', "line 6.*single quotes"),
        ('"labels.csv"', '"label.csv"', "label.csv, which is not there"),
        ("count = 2", "count = " + "[" * 5000, "nest"),
    ],
    ids=range(11),
)
def test_a_mistake_is_named_before_any_step_starts(write_site, tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        run(write_site(tmp_path), WITH_TEXT.replace(old, new, 1))
    assert not (tmp_path / "out").exists()


def test_a_file_saved_on_windows_reads_as_the_clean_one(tmp_path):
    (tmp_path / "a.toml").write_text(CONFIG)
    typed = "\ufeff" + CONFIG.replace("\n", "\r\n").replace("[data]", "[Data]")
    (tmp_path / "b.toml").write_bytes(typed.replace("per_context", "Per-Context").encode())
    assert read_config(tmp_path / "b.toml") == read_config(tmp_path / "a.toml")


def test_a_model_that_writes_nothing_abnormal_stops_only_a_run_that_asked_for_a_count(
    write_site, tmp_path, monkeypatch, capsys
):
    def refusing(batch, *_):
        return [("Sorry.", True)] * len(batch.texts)

    monkeypatch.setattr("msta.llm.writing.WriteBatch.run", refusing)
    site = write_site(tmp_path / "site")
    with pytest.raises(ValueError, match="ran out of sentences"):
        run(site, WITH_TEXT)
    outcome = run(site, WITH_TEXT.replace("count = 2\nthreshold = 0\n", "threshold = 0.99\n"))
    assert outcome.report.exists()
    assert '"generated"' not in (outcome.out / "dataset.jsonl").read_text()
    assert "Going on without generated sentences" in capsys.readouterr().err
