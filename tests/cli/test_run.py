import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import msbt
import msta
import tgmvad
from msta.llm.model import Model
from tgmvad.config import read_config
from tgmvad.sample import CONFIG

from .configs import FROM_VIDEOS, WITH_TEXT, WITHOUT_TEXT, run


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
