import gc
import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import msbt
import msta
import tgmvad
from msta.llm.model import Model
from tgmvad.cli import app
from tgmvad.config import read_config
from tgmvad.layout import named_files
from tgmvad.sample import CONFIG
from tgmvad.stamps import method

DATA = '[data]\nfeatures = {rgb = "rgb"}\nlabels = "labels.csv"\nannotations = "spans.txt"\n'
WITHOUT_TEXT = f'out = "out"\n{DATA}[eval]\nbootstrap = 0\n[fit]\ndim = 8\nepochs = 1\n'
WITH_TEXT = f"""
out = "out"
cache = "../cache"
{DATA}captions = "captions.jsonl"
[msta]
model = "llm.gguf"
[summarize]
prompt = "summarize.txt"
excerpt = 0
[label]
prompt = "label.txt"
samplings = 1
examples = 2
calibrate = false
[generate]
prompt = "generate.txt"
count = 2
threshold = 0
examples = 2
per-context = 8
verify = false
[eval]
bootstrap = 0
[fit]
text_encoder = "encoder"
dim = 8
epochs = 2
text_epochs = 1
"""
VIDEOS = '[data]\nvideos = "videos"\nlabels = "labels.csv"\n'
FROM_VIDEOS = f'{VIDEOS}[fit]\nmodalities = "flow"\ndim = 8\nepochs = 1\n'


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


def test_a_step_runs_again_when_its_code_or_a_built_in_prompt_changes(
    write_site, tmp_path, monkeypatch, request
):
    site = write_site(tmp_path / "site")
    request.addfinalizer(method.cache_clear)
    copies = {}
    for package in (msta, msbt, tgmvad):
        copy = shutil.copytree(package.__path__[0], tmp_path / package.__name__)
        copies[package.__name__] = SimpleNamespace(__path__=[copy])
    monkeypatch.setattr("tgmvad.stamps.import_module", copies.get)
    method.cache_clear()
    run(site, WITH_TEXT)

    def after_changing(file):
        with (tmp_path / file).open("a") as changed:
            changed.write("\n")
        method.cache_clear()
        return run(site, WITH_TEXT).ran

    assert after_changing("msta/_prompts/rank.txt") == ["import", "summarize", "label", "generate"]
    assert after_changing("msbt/scoring.py") == ["index", "fit", "eval", "predict"]


def test_an_output_that_is_no_longer_whole_is_never_called_unchanged(write_site, tmp_path):
    out = run(write_site(tmp_path), WITHOUT_TEXT).out
    (out / "run/notes.txt").write_text("Mine.")
    assert run(tmp_path, WITHOUT_TEXT).ran == []
    (out / "run/curves.csv").unlink()
    (out / "report/scores.jsonl").unlink()
    (out / "metrics.json").write_text("")
    assert run(tmp_path, WITHOUT_TEXT).ran == ["fit", "eval", "predict"]
    assert (out / "run/notes.txt").read_text() == "Mine."
    for name in ("videos.jsonl", "metrics.json", "run/detector.safetensors"):
        whole = (out / name).read_bytes()
        (out / name).write_bytes(whole[:-20])
        with pytest.raises(ValueError, match=name):
            run(tmp_path, WITHOUT_TEXT)
        (out / name).write_bytes(whole)
    (out / "steps.json").write_bytes((out / "steps.json").read_bytes()[:60])
    assert run(tmp_path, WITHOUT_TEXT).ran == ["index", "fit", "eval", "predict"]


def test_an_edit_is_used_and_never_lost(write_site, tmp_path, capsys):
    dataset = run(write_site(tmp_path / "site"), WITH_TEXT).out / "dataset.jsonl"
    edited = "".join(dataset.read_text().splitlines(keepends=True)[:-1])
    dataset.write_text(edited)
    capsys.readouterr()
    assert run(tmp_path / "site", WITH_TEXT).ran == ["fit", "eval", "predict"]
    assert "generate: unchanged" not in capsys.readouterr().err
    with pytest.raises(ValueError, match="would lose that change"):
        run(tmp_path / "site", WITH_TEXT.replace("count = 2", "count = 1"))
    assert dataset.read_text() == edited


def test_a_step_that_was_interrupted_runs_again(write_site, tmp_path, monkeypatch):
    def interrupted(*args, real=msbt.fit, **settings):
        real(*args, **settings)
        raise KeyboardInterrupt

    run(write_site(tmp_path), WITHOUT_TEXT)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(msbt, "fit", interrupted)
        run(tmp_path, WITHOUT_TEXT + "seed = 1")
    assert run(tmp_path, WITHOUT_TEXT).ran == ["fit"]
    assert msbt.load_run(tmp_path / "out/run").settings.training.seed == 0


@pytest.fixture
def cameras(stored, tmp_path):
    """Four labelled videos, and no test video."""
    (tmp_path / "videos").mkdir()
    for n in range(4):
        shutil.copy(stored / f"videos/v{n}.mp4", tmp_path / "videos")
    (tmp_path / "labels.csv").write_text("video,label\nv0,0\nv1,1\nv2,0\nv3,1\n")
    return tmp_path


def test_a_folder_of_videos_and_labels_gives_a_report_once_damage_is_mended(cameras):
    (cameras / "videos/damaged.mp4").write_text("not a video")
    with pytest.raises(ValueError, match=r"could not be read: .*damaged\.mp4"):
        run(cameras, FROM_VIDEOS)
    (cameras / "videos/damaged.mp4").unlink()
    outcome = run(cameras, FROM_VIDEOS)
    assert (outcome.ran, outcome.metrics) == (["extract", "index", "fit", "predict"], None)
    assert '"v3"' in outcome.report.read_text()
    # Nothing that `fit` does not use.
    assert [path.name for path in (outcome.out / "features").glob("[!.]*")] == ["flow"]


@pytest.mark.parametrize("out", ["videos", "videos/results"])
def test_a_new_video_is_seen_though_the_output_lies_among_the_videos(cameras, stored, out):
    text = f'out = "{out}"\n{FROM_VIDEOS}'
    run(cameras, text)
    assert run(cameras, text).ran == []
    shutil.copy(stored / "videos/v8.mp4", cameras / out / "new.mp4")
    assert run(cameras, text).ran[:2] == ["extract", "index"]
    names = {video.name for video in msbt.read_index(cameras / out / "videos.jsonl")}
    assert names == {"v0", "v1", "v2", "v3", "new"}


def test_an_input_is_not_rewritten_though_the_folder_has_been_used(write_site, tmp_path, contents):
    site = write_site(tmp_path / "site")
    run(site, WITHOUT_TEXT.replace('"out"', '"."'))
    (site / "run.toml").write_text(WITH_TEXT.replace('"out"', '"."'))
    before = contents(site)
    for _ in range(2):
        with pytest.raises(ValueError, match=r"captions\.jsonl is also an input"):
            tgmvad.run(site / "run.toml")
    assert contents(site) == before


@pytest.mark.parametrize("used", [False, True], ids=["new", "used"])
def test_a_strangers_file_under_any_outputs_name_is_refused_before_any_step(
    write_site, stored, tmp_path, contents, used
):
    site, out = write_site(tmp_path / "site"), tmp_path / "site/out"
    if used:
        run(site, WITHOUT_TEXT)
    # No test video has a label, so an old metrics.json is to be deleted.
    (site / "run.toml").write_text(WITH_TEXT.replace("bootstrap = 0", 'split = "val"'))
    names = ["steps.json", "metrics.json", "videos.jsonl", "captions.jsonl", "labelled.jsonl"]
    cases = [(name, b'{"mine": 1}\n') for name in (*names, "run/run.json", "report/report.html")]
    cases.append(("dataset.jsonl", (stored / "out/dataset.jsonl").read_bytes()))
    for name, theirs in cases:
        file = out / name
        ours = file.read_bytes() if file.exists() else None
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(theirs)
        before = contents(site)
        with pytest.raises(ValueError, match=rf"not (replace|make) out/{name}"):
            tgmvad.run(site / "run.toml")
        assert contents(site) == before
        file.unlink() if ours is None else file.write_bytes(ours)
    assert tgmvad.run(site / "run.toml").metrics is None
    assert not (out / "metrics.json").exists()


def test_a_second_run_on_one_folder_is_refused(write_site, tmp_path, monkeypatch):
    def meanwhile(*_, **__):
        with ThreadPoolExecutor() as other:
            other.submit(tgmvad.run, tmp_path / "run.toml").result()

    monkeypatch.setattr(msbt, "build_index", meanwhile)
    with pytest.raises(ValueError, match="Another command is writing out"):
        run(write_site(tmp_path), WITHOUT_TEXT)


def test_the_demo_draws_its_sample_once(tmp_path, monkeypatch):
    monkeypatch.setattr("tgmvad.sample.run", read_config)
    monkeypatch.setattr("tgmvad.sample_videos.FPS", 1)
    monkeypatch.chdir(tmp_path)
    assert tgmvad.demo(".").stages == ("summarize", "label", "generate")
    assert len(list(tmp_path.glob("videos/*"))) == 26
    (tmp_path / "demo.toml").write_text(CONFIG.replace("steps = 100", "steps = 7"))
    assert tgmvad.demo(".").steps["fit"]["steps"] == 7


@pytest.mark.parametrize(
    ("given", "used"), [('"text+rgb"', {"text", "rgb"}), ('["RGB"]', {"rgb"})], ids=["both", "rgb"]
)
def test_captions_teach_whatever_the_modalities(write_site, tmp_path, given, used):
    outcome = run(write_site(tmp_path / "site"), f"{WITH_TEXT}modalities = {given}")
    trained = msbt.load_run(outcome.out / "run")
    assert (set(trained.modalities), trained.taught) == (used, True)


@pytest.mark.parametrize(
    ("tables", "extracted", "captioned"),
    [
        ("", "rgb,flow,audio", True),
        ('[fit]\nmodalities = "Text + flow"', "flow", True),
        ('[fit]\nmodalities = "audio;rgb"', "audio,rgb", False),
        ('[fit]\nmodalities = "text"', "flow", True),
        ('[fit]\nmodalities = "rgb"\n[extract]\nmodalities = "rgb+flow"', "rgb,flow", False),
    ],
)
def test_only_what_fit_uses_is_made_from_the_videos(tmp_path, tables, extracted, captioned):
    (tmp_path / "a.toml").write_text(f'{VIDEOS}[msta]\nmodel = "m"\n{tables}')
    plan = read_config(tmp_path / "a.toml")
    assert plan.steps["extract"]["modalities"] == extracted
    assert ("caption" in plan.step_names) == captioned


def test_the_device_reaches_every_step_unless_its_table_names_another(tmp_path):
    (tmp_path / "a.toml").write_text(f'device = "cpu"\n{WITH_TEXT}device = "cuda:1"')
    devices = {name: own["device"] for name, own in read_config(tmp_path / "a.toml").steps.items()}
    assert (devices.pop("fit"), set(devices.values()), len(devices)) == ("cuda:1", {"cpu"}, 7)


def test_several_lists_and_label_tables_all_count(write_site, tmp_path):
    site = write_site(tmp_path / "site")
    for name, numbers in ("a", range(4)), ("b", range(4, 8)):
        (site / f"{name}.txt").write_text("".join(f"v{n}\n" for n in numbers))
        (site / f"{name}.csv").write_text(
            "video,label\n" + "".join(f"v{n},{n % 2}\n" for n in numbers)
        )
    lists = '["a.csv", "b.csv"]\ntrain_list = ["a.txt", "b.txt"]'
    out = run(site, WITH_TEXT.replace('"labels.csv"', lists) + 'stages = "none"').out
    training = {f"v{n}" for n in range(8)}
    assert {v.name for v in msbt.read_index(out / "videos.jsonl") if v.split == "train"} == training
    records = msta.read_records(out / "captions.jsonl")
    assert {r["video"] for r in records if r["split"] == "train"} == training


def test_a_steps_model_is_freed_before_the_next_starts(write_site, tmp_path, monkeypatch):
    models, alive = [], []

    def fit(*args, real=msbt.fit, **settings):
        detector = real(*args, **settings).detectors[0]
        detector.cycle = [detector]  # as hooks make them
        models.append(weakref.ref(detector))
        gc.disable()

    def evaluate(*args, real=msbt.evaluate, **settings):
        alive.append(models[0]() is not None)
        gc.enable()
        return real(*args, **settings)

    monkeypatch.setattr(msbt, "fit", fit)
    monkeypatch.setattr(msbt, "evaluate", evaluate)
    run(write_site(tmp_path), WITHOUT_TEXT)
    assert alive == [False]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("samplings", "sampling", r"\[label\] .*Did you mean 'samplings'"),
        ("[label]", "[lable]", "Did you mean 'label'"),
        ("labels =", "lables =", r"\[data\] .*Did you mean 'labels'"),
        ("model =", "modle =", r"\[msta\] .*Did you mean 'model'"),
        ("epochs = 2", "epochs = -2", r"\[fit\] Setting epochs is -2"),
        ("cache =", "videos =", r"videos belongs under \[data\]"),
        ('model = "llm.gguf"', "", "Name the LLM"),
        ("llm.gguf", "smolm2-135m", "smollm2-135m"),
        ('"labels.csv"', r'"C:\Users\labels.csv"', "line 6.*single quotes"),
        ('"labels.csv"', '"label.csv"', "label.csv, which is not there"),
        ("count = 2", "count = " + "[" * 5000, "nest"),
        ('"captions.jsonl"', '"."', "lies in the input"),
        ('rgb = "rgb"', 'rgb = "rgb", RGB = "rgb"', "given twice"),
        ('rgb = "rgb"', 'text = "rgb"', "text as features, or as captions"),
    ],
    ids=range(14),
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


def test_every_part_of_a_split_model_is_an_input(tmp_path):
    parts = [tmp_path / f"llm-0000{n}-of-00002.gguf" for n in (1, 2)]
    for part in parts:
        part.touch()
    assert named_files({"model": parts[0]}) == list(map(str, parts))


def test_videos_under_another_name_are_captioned_again(cameras, stored, monkeypatch):
    captioned = []

    def caption(videos, out, **_):
        captioned.extend(videos)
        (cameras / out).touch()
        return SimpleNamespace(failed={})

    monkeypatch.setattr(msbt, "caption", caption)
    text = f"{VIDEOS}[extract]\nmodalities = 'flow'\n[msta]\nmodel = '{stored / 'llm.gguf'}'\n"
    shutil.copytree(cameras / "videos", cameras / "gate")
    for folder in ("videos", "videos", "gate"):
        with pytest.raises(ValueError, match="is empty"):  # which spares the later steps
            run(cameras, text.replace('"videos"', f'"{folder}"'))
    assert captioned == ["videos", "gate"]
