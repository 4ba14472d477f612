import pytest

from tgmvad.config import read_config
from tgmvad.sample import CONFIG

from .configs import VIDEOS, WITH_TEXT, run


@pytest.mark.parametrize(
    ("tables", "extracted", "captioned"),
    [
        ("", "rgb,flow,audio", True),
        ('[fit]\nmodalities = "Text + flow"', "flow", True),
        ('[fit]\nmodalities = "audio;rgb"', "audio,rgb", False),
        ('[fit]\nmodalities = "text"', "flow", True),
        ('[fit]\nmodalities = "flow,sentences"', "flow,rgb", False),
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
        ("[msta]", '[msta]\ndomain = "trafic"', "Did you mean 'traffic'"),
        ("[msta]", '[msta]\nserver = "localhost"', "The server is a URL"),
        ("llm.gguf", "smolm2-135m", "smollm2-135m"),
        ('"labels.csv"', r'"C:\Users\labels.csv"', "line 6.*single quotes"),
        ('"labels.csv"', '"label.csv"', "label.csv, which is not there"),
        ("count = 2", "count = " + "[" * 5000, "nest"),
        ('"captions.jsonl"', '"."', "lies in the input"),
        ('rgb = "rgb"', 'rgb = "rgb", RGB = "rgb"', "given twice"),
        ('rgb = "rgb"', 'text = "rgb"', "text as features, or as captions"),
    ],
    ids=range(16),
)
def test_a_mistake_is_named_before_any_step_starts(write_site, tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        run(write_site(tmp_path), WITH_TEXT.replace(old, new, 1))
    assert not (tmp_path / "out").exists()


def test_a_file_saved_on_windows_reads_as_the_clean_one(tmp_path):
    (tmp_path / "a.toml").write_text(clean := CONFIG + "text_epochs = 2\n")
    typed = "\ufeff" + clean.replace("\n", "\r\n").replace("[data]", "[Data]")
    (tmp_path / "b.toml").write_bytes(typed.replace("text_epochs", "Text-Epochs").encode())
    assert read_config(tmp_path / "b.toml") == read_config(tmp_path / "a.toml")
