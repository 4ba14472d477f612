"""Each distribution, built and then installed in a clean environment outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub.constants import HF_HOME
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
FOLDERS = {"msta": "msta", "msbt": "msbt", "tgmvad": "."}
SOURCES = ("wheel", "sdist", "git")
# These, and converting a model, use every library that the packages name.
ON_THE_LOWEST = (
    "tests/stored",
    "tests/cli/test_command.py",
    "tests/common/test_names_and_labels.py",
    "tests/msta/test_import.py",
    "tests/msta/hub",
    "tests/msbt/video/test_decode.py",
    "tests/msbt/training/test_screening.py",
    "tests/msbt/training/test_layouts.py::test_two_processes_under_torchrun_learn_from_both_their_shares",
)


def call(*words, cwd=None, status=0, **variables):
    done = subprocess.run(
        words, cwd=cwd, env=ENVIRONMENT | variables, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A Git repository of the working tree as it is now."""
    folder = tmp_path_factory.mktemp("repository")
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.split("\0")):
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
        call("git", *words, cwd=folder)
    return folder


@pytest.fixture
def installs(repository, tmp_path):
    """Yields a clean environment's programs with a distribution installed from each source."""

    def each(name):
        programs, built = tmp_path / "env/bin", tmp_path / "dist"
        call(sys.executable, "-m", "venv", programs.parent)
        # The wheel is built from the sdist, which shows that the sdist is whole.
        call(sys.executable, "-m", "build", "-n", "-o", built, repository / FOLDERS[name])
        address = f"git+{repository.as_uri()}#subdirectory={FOLDERS[name]}"
        for source in (*built.glob("*.whl"), *built.glob("*.tar.gz"), address):
            pins = ("-c", ROOT / "constraints.txt")
            call(programs / "pip", "install", "--no-compile", *pins, source)
            yield programs
            call(programs / "pip", "uninstall", "-y", name)
        shutil.rmtree(programs.parent)

    return each


def importable(programs, *modules):
    code = "import sys, importlib.util as u; print(*filter(u.find_spec, sys.argv[1:]))"
    return call(programs / "python", "-I", "-c", code, *modules).split()


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "site"
    (folder / "rgb").mkdir(parents=True)
    texts = ["A bus stops.", "A man stabs a guard.", "A dog sits.", "A van burns."] * 2
    for n in range(8):
        np.save(folder / f"rgb/v{n}.npy", np.random.default_rng(n).normal(n % 2, size=(8, 4)))
    rows = "".join(f"v{n},{n % 2},0,2,{text}\n" for n, text in enumerate(texts))
    (folder / "table.csv").write_text(f"video,label,start,end,text\n{rows}")
    return folder


def test_msta_alone_labels_a_dataset_without_torch(installs, site):
    labelled = []
    for programs in installs("msta"):
        assert importable(programs, "msta", "torch", "msbt") == ["msta"]
        llm = "--model smollm2-135m --cache cache"
        for command in (
            "import table.csv --labels table.csv -o a.jsonl",
            f"summarize a.jsonl {llm} -o b.jsonl",
            f"label b.jsonl {llm} --samplings 1 --examples 2 --no-calibrate -o c.jsonl",
            "push c.jsonl --repo me/data --dry-run dry",
        ):
            call(programs / "msta", *command.split(), cwd=site)
        scores = [json.loads(line)["score"] for line in (site / "c.jsonl").read_text().splitlines()]
        labelled.append(sum(0 <= score <= 1 for score in scores))
    assert labelled == [16] * len(SOURCES)


def test_msbt_alone_fits_and_predicts_without_llama_cpp(installs, site):
    for number, programs in enumerate(installs("msbt")):
        assert importable(programs, "msbt", "llama_cpp", "msta", "av") == ["msbt"]
        for command in (
            "index --features rgb=rgb --labels table.csv -o videos.jsonl",
            f"fit --videos videos.jsonl --out run{number} --epochs 1",
            f"predict run{number} --videos videos.jsonl --out report{number}",
        ):
            call(programs / "msbt", *command.split(), cwd=site)
        assert "[video]" in call(
            programs / "msbt", "extract", ".", "--out", "x", cwd=site, status=1
        )
    assert len(list(site.glob("report*/report.html"))) == len(SOURCES)


def test_tgmvad_runs_the_demo(installs, tmp_path):
    report, endings = tmp_path / "demo/out/report/report.html", []
    for programs in installs("tgmvad"):
        # Later installs keep the features and the model's answers, and do the rest again.
        for made in ("dataset.jsonl", "run", "report"):
            call("rm", "-rf", tmp_path / "demo/out" / made)
        endings.append(f"Report: {report}" in call(programs / "tgmvad", "demo", cwd=tmp_path))
        assert "synthetic" in report.read_text()
        assert json.loads((tmp_path / "demo/out/metrics.json").read_text())["auc"] > 0.9
    assert endings == [True] * len(SOURCES)


def floors(name):
    """The lowest version that a distribution allows of each library, its extras' included."""
    project = tomllib.loads((ROOT / FOLDERS[name] / "pyproject.toml").read_text())["project"]
    extras = [own for extra, own in project["optional-dependencies"].items() if extra != "dev"]
    needed = [Requirement(line) for own in (project["dependencies"], *extras) for line in own]
    return {r.name: next(s.version for s in r.specifier if s.operator == ">=") for r in needed}


def test_the_lowest_versions_that_the_packages_allow_work(repository, site, tmp_path):
    lowest = floors("tgmvad")
    # So one environment speaks for all three.
    assert floors("msta").items() | floors("msbt").items() == lowest.items()
    # Ray is left out here: its lowest version is the one that `make test` runs a cluster on.
    assert f"ray=={lowest['ray']}" in (ROOT / "constraints.txt").read_text()
    pins, programs = tmp_path / "lowest.txt", tmp_path / "env/bin"
    pins.write_text("".join(f"{name}=={version}\n" for name, version in lowest.items()))
    call(sys.executable, "-m", "venv", programs.parent)
    tools = ("pytest", "hypothesis")
    call(programs / "pip", "install", "--no-compile", "-c", pins, repository, *tools)
    caches = {"XDG_CACHE_HOME": str(tmp_path), "HF_HOME": HF_HOME}  # so that it converts afresh
    for command in (
        "import table.csv --labels table.csv -o a.jsonl",
        "summarize a.jsonl --model smollm2-135m --excerpt 0 --max-words 8 -o b.jsonl",
    ):
        call(programs / "msta", *command.split(), cwd=site, **caches)
    assert '"kind":"summary"' in (site / "b.jsonl").read_text()
    call(
        programs / "python",
        "-m",
        "pytest",
        "--tb=short",
        "--disable-warnings",
        *ON_THE_LOWEST,
        cwd=repository,
    )
    shutil.rmtree(programs.parent)


@pytest.mark.parametrize("name", FOLDERS)
def test_a_clone_without_links_fails_to_build_with_the_remedy(repository, tmp_path, name):
    call("git", "clone", "-c", "core.symlinks=false", repository, tmp_path)
    printed = call(sys.executable, "-m", "build", "-n", "-w", tmp_path / FOLDERS[name], status=1)
    assert "core.symlinks=true" in printed
