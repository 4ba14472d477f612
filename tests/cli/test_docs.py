"""The manual says what the product does."""

import ast
import json
import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from tgmvad.cli import app
from tgmvad.config import read_config
from tgmvad.reference import reference

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("ms*/README.md"), *ROOT.glob("docs/*.md")])


def blocks(text, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(text):
    """Yield the words after `tgmvad` of each of our commands in a page's shell blocks."""
    for block in blocks(text, "sh|bash|console"):
        for line in re.sub(r"\\\n|(?<=\|)\n", " ", block).splitlines():
            for part in re.split(r"\s(?:\||&&)\s", line.removeprefix("$ ")):
                if re.match(r"\s*(\.venv/bin/)?(msta|msbt|tgmvad) ", part):
                    words = shlex.split(re.split(r"\s\d?[<>]", part)[0], comments=True)
                    yield [Path(words[0]).name, *words[1:]][words[0].endswith("tgmvad") :]


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference(), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_commands_settings_code_and_links_are_real(page, tmp_path):
    text = page.read_text()
    for words in commands(text):
        command = get_command(app)
        while hasattr(command, "commands") and words[0] != "--help":
            command = command.commands[words.pop(0)]
        known = {"--help", *(name for p in command.params for name in p.opts + p.secondary_opts)}
        assert {w.partition("=")[0] for w in words if re.match(r"--?[a-z]", w)} <= known
    for block in blocks(text, "toml"):
        if "data" in tomllib.loads(block) and "grid" not in block:
            (tmp_path / "example.toml").write_text(block)
            read_config(tmp_path / "example.toml")
    for block in blocks(text, "python"):
        ast.parse(block)
    for link in re.findall(r"\]\(([\w./-]+)(?:#[^)]*)?\)", text):
        assert (page.parent / link).exists()


def save(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, list):
        Path(path).write_text("\n".join(content) + "\n")
    else:
        np.save(path, content)


def lay_out(normal, abnormal, files):
    """Write 10 training and 2 test videos of 8 rows, every second abnormal; return their names."""
    names = [(abnormal if n % 2 else normal).format(n) for n in range(12)]
    for n, name in enumerate(names):
        for pattern, shape in files(n >= 10).items():
            x = np.random.default_rng(n).normal(size=shape)
            x[4:6] += 3 * (n % 2)
            save(pattern.format(name), x)
    return names[:10], names[10:]


def ucf_crime():
    def files(tested):
        return {f"ucf-i3d/{'Test' if tested else 'Train'}/{{}}_i3d.npy": (8, 10, 4)}

    train, test = lay_out("Normal_Videos{:03}_x264", "Arson{:03}_x264", files)
    save("Anomaly_Train.txt", [f"Class/{name}.mp4" for name in train])
    spans = [f"{test[0]}.mp4  Normal  -1  -1  -1  -1", f"{test[1]}.mp4  Arson  65  96  -1  -1"]
    save("Temporal_Anomaly_Annotation.txt", spans)
    for split, names in (("Train", train), ("Test", test)):
        save(f"{split}_Annotation.txt", [f"Class/{name}.mp4 128" for name in names])


def xd_violence():
    def files(tested):
        folders = [f"i3d-features/{name}{'Test' * tested}" for name in ("RGB", "Flow")]
        crops = {f"{folder}/{{}}__{crop}.npy": (8, 4) for folder in folders for crop in range(5)}
        return crops | {f"vggish-features/{'test' if tested else 'train'}/{{}}__vggish.npy": (9, 3)}

    _, test = lay_out("v=x{}__#1_label_A", "A.Film.2004__#00-{:02}-00_label_B1-0-0", files)
    save("annotations.txt", [f"{test[1]} 64 96"])


def shanghaitech():
    train, test = lay_out("01_{:03}", "01_{:04}", lambda _: {"sh-i3d/{}_i3d.npy": (8, 10, 4)})
    save("shanghai-i3d-train-10crop.list", [f"/home/x/{name}_i3d.npy" for name in train])
    for name in (*train[1::2], test[1]):
        save(f"test_frame_mask/{name}.npy", np.arange(128) // 32 == 2)


def ped2():
    def files(_):
        return {"ped2_ten_crop_i3d/{}_i3d.npy": (8, 10, 4), "sent_emb_n/{}_emb.npy": (8, 8)}

    train, test = lay_out("Train{:03}", "Test{:03}", files)
    for listing, names in (("ped2-i3d.list", train), ("ped2-i3d-test.list", test)):
        save(listing, [f"/home/x/{name}_i3d.npy" for name in names])
    save("gt-ped2.npy", np.arange(256) // 32 == 6)


def own():
    train, test = lay_out("calm {}", "fall {}", lambda _: {"features/rgb/{}.npy": (8, 4)})
    rows = [f"{name},{n % 2},{'test' if n > 9 else 'train'}" for n, name in enumerate(train + test)]
    save("labels.csv", ["video,label,split", *rows])
    save("spans.csv", ["video,start,end", f"{test[1]},2.56,3.84"])


@pytest.mark.parametrize(
    ("heading", "download"),
    [
        ("UCF-Crime", ucf_crime),
        ("XD-Violence", xd_violence),
        ("ShanghaiTech", shanghaitech),
        ("UCSD Ped2", ped2),
        ("Your own", own),
    ],
)
def test_each_recipe_leads_from_a_download_to_a_score(heading, download, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    download()
    section = (ROOT / "docs/recipes.md").read_text().split(f"\n## {heading}\n")[1]
    recipe = list(commands(f"```sh\n{blocks(section, 'sh')[0]}```"))
    assert [words[1] for words in recipe] == ["index", "fit", "eval"]
    for words, shorter in zip(recipe, ("", "--epochs 2", "--json --bootstrap 0"), strict=True):
        result = CliRunner().invoke(app, words + shorter.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    measured = json.loads(result.stdout)
    assert (measured["frames"], measured["abnormal_frames"]) == (256, 32)


def test_the_examples_of_the_data_page_read_as_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/data.md").read_text()
    labels, captions = blocks(page, "csv")
    Path("labels.csv").write_text(labels)
    Path("captions.csv").write_text(captions)
    printed = CliRunner().invoke(app, next(commands(page)), catch_exceptions=False).stdout
    assert printed.splitlines()[0] == blocks(page, "json")[0].strip()
