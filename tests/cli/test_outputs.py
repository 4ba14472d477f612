"""Every command that writes, with a stranger's file in the way and with its input as its output."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

from tgmvad._common.errors import is_input_error
from tgmvad.cli import app

INDEX, DATASET, RUN = "out/videos.jsonl", "out/dataset.jsonl", "out/run"
SMALL = "--epochs 1 --dim 4 --heads 1"


class Writer(NamedTuple):
    """A command line whose output is `new`."""

    arguments: str
    written: list[str]  # files that it would write
    inputs: list[str]


def stage(name, source):
    arguments = f"{source} --model llm.gguf --prompt {name}.txt --cache cache -o new"
    return Writer(arguments, ["new"], [source, "llm.gguf", f"{name}.txt"])


WRITERS = {
    "msta import": Writer(
        "out/captions.jsonl --labels labels.csv -o new",
        ["new"],
        ["out/captions.jsonl", "labels.csv"],
    ),
    "msta summarize": stage("summarize", "out/captions.jsonl"),
    "msta label": stage("label", "out/summarized.jsonl"),
    "msta generate": stage("generate", "out/labelled.jsonl"),
    "msta imagine": Writer(
        "--domain run.toml --model llm.gguf --cache cache -o new", ["new"], ["run.toml", "llm.gguf"]
    ),
    "msta push": Writer(
        f"{DATASET} --repo me/data --dry-run new",
        ["new", "new/README.md", "new/data/train-00000-of-00001.parquet"],
        [DATASET],
    ),
    "msbt index": Writer(
        "--features flow=out/features/flow --labels labels.csv --annotations spans.csv -o new",
        ["new"],
        ["labels.csv", "spans.csv", "out/features/flow/v0.npy", "out/features/flow/v0.json"],
    ),
    "msbt fit": Writer(
        f"{DATASET} --videos {INDEX} --text-encoder encoder {SMALL} --overwrite --out new",
        ["new", "new/run.json", "new/curves.csv", "new/text/config.json"],
        [DATASET, INDEX, "encoder"],
    ),
    "msbt eval": Writer(
        f"{RUN} --videos {INDEX} --captions {DATASET} --bootstrap 0 --plots new",
        ["new", "new/roc.png", "new/precision-recall.png"],
        [RUN, INDEX, DATASET],
    ),
    "msbt extract": Writer(
        "videos/v0.mp4 --modalities flow --out new",
        ["new", "new/flow/v0.npy", "new/flow/v0.json"],
        ["videos/v0.mp4"],
    ),
    "msbt caption": Writer("videos/v0.mp4 --model encoder -o new", ["new"], ["videos/v0.mp4"]),
    "msbt predict": Writer(
        f"{RUN} videos/v0.mp4 --captions {DATASET} --annotations spans.csv --out new",
        ["new", "new/report.html", "new/events.csv", "new/subtitles/v0.events.srt"],
        [RUN, "videos/v0.mp4", DATASET, "spans.csv"],
    ),
    "msbt scan": Writer(
        f"videos/v0.mp4 --sentences {DATASET} --annotations spans.csv --out new",
        ["new", "new/report.html", "new/events.csv", "new/features/rgb/v0.npy"],
        ["videos/v0.mp4", DATASET, "spans.csv"],
    ),
    # A grid's own files are named by digests, which no stranger's file has.
    "msbt grid": Writer(
        f"--videos {INDEX} --row dim=8 --seeds 1 {SMALL} --out new", ["new", "new/results"], [INDEX]
    ),
    "grid": Writer(
        f"out/captions.jsonl --model llm.gguf --videos {INDEX} --row dim=8 --cache cache --out new",
        ["new", "new/datasets/0.jsonl"],
        ["out/captions.jsonl", INDEX, "llm.gguf"],
    ),
    "run": Writer(
        "new.toml",
        [
            "new",
            "new/steps.json",
            "new/captions.jsonl",
            "new/metrics.json",
            "new/report/events.csv",
        ],
        ["new.toml", "captions.jsonl", "labels.csv", "llm.gguf"],
    ),
    "demo": Writer("new", ["new", "new/demo.toml", "new/labels.csv"], []),
}
ONLY_PRINT = {"msta stats", "msbt search"}
CAUSES = ("is also", "Will not replace", "is a file, and the output", "holds other files")
LINKS = {"symbolic link": lambda source, link: link.symlink_to(source), "hard link": os.link}


def test_no_command_is_left_out(commands):
    assert set(commands) == {*WRITERS, *ONLY_PRINT}, "Add the new command to WRITERS."
    for name in ONLY_PRINT:
        assert not {"-o", "--out", "--output"} & {o for p in commands[name].params for o in p.opts}


@pytest.fixture
def refused(stored, contents, tmp_path, monkeypatch):
    """Works in a copy of the example. Checks that a command is refused, and changes nothing."""
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))
    Path("new.toml").write_text(Path("run.toml").read_text().replace('"out"', '"new"'))
    shutil.rmtree("cache")  # so that any work of the LLM shows

    def check(name, case, output="new"):
        words = [output if w == "new" else w for w in f"{name} {WRITERS[name].arguments}".split()]
        before = contents(".")
        result = CliRunner().invoke(app, words)
        assert contents(".") == before, case
        assert is_input_error(result.exception), f"{case}: {result.exception!r}"
        assert any(part in str(result.exception) for part in CAUSES), f"{case}: {result.exception}"
        assert "epoch" not in result.output, case
        new = Path("new")
        shutil.rmtree(new) if new.is_dir() and not new.is_symlink() else new.unlink(missing_ok=True)

    return check


@pytest.mark.parametrize("name", WRITERS)
def test_a_strangers_file_in_the_way_is_refused(refused, name):
    for file in map(Path, WRITERS[name].written):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text('{"my": "only copy"}\n')
        refused(name, file)


@pytest.mark.parametrize("name", [name for name in WRITERS if WRITERS[name].inputs])
def test_an_input_is_refused_as_the_output_by_any_path_or_link(refused, name):
    arguments, written, inputs = WRITERS[name]
    for source in map(Path, inputs):
        if "new" in arguments.split():
            for spelt in (str(source), f"videos/../{source}", str(source.resolve())):
                refused(name, f"output {spelt}", spelt)
        for how, link in LINKS.items() if source.is_file() else [next(iter(LINKS.items()))]:
            # As the output itself, and as a file within it, which is a stranger's there too.
            for file in map(Path, written[:2] if source.is_file() else written[:1]):
                file.parent.mkdir(parents=True, exist_ok=True)
                link(source.resolve(), file)
                refused(name, f"{file} as a {how} to {source}")
