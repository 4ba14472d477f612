"""The commands as processes, joined by a shell."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import msbt
import msta

LLM = "--model llm.gguf --cache cache"
STAGES = [
    "msta import captions.jsonl --labels labels.csv",
    f"msta summarize {LLM} --prompt summarize.txt --excerpt 0",
    f"msta label {LLM} --prompt label.txt --samplings 1 --examples 2 --no-calibrate",
    f"msta generate {LLM} --prompt generate.txt --count 2 --threshold 0 --no-verify",
    "tee dataset.jsonl",
    "msbt fit - --videos videos.jsonl --out run --epochs 1 --text-epochs 1 --text-encoder encoder",
]


def shell(stages, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "text": True}
    return subprocess.run(" | ".join(stages), shell=True, capture_output=True, **options)


@pytest.fixture
def site(write_site, tmp_path):
    write_site(tmp_path)
    videos = msbt.build_index({"rgb": tmp_path / "rgb"}, labels=tmp_path / "labels.csv")
    msbt.write_index(videos, tmp_path / "videos.jsonl")
    return tmp_path


def test_captions_go_through_the_llm_into_a_trained_run(site):
    done = shell(STAGES, site)
    assert done.returncode == 0, done.stderr
    records = msta.read_records(site / "dataset.jsonl")
    assert Counter(r["kind"] for r in records) == {"caption": 20, "summary": 8, "generated": 2}
    assert all((r["score"] is None) == (r["split"] == "test") for r in records)
    assert set(msbt.load_run(site / "run").modalities) == {"text", "rgb"}


def test_if_a_stage_fails_nothing_is_trained(site):
    (site / "broken.gguf").write_bytes(b"GGUF")
    stages = [stage.replace("llm.gguf", "broken.gguf", "summ" in stage) for stage in STAGES]
    done = shell(stages, site)
    assert done.returncode == 1
    assert "broken.gguf" in done.stderr
    assert done.stderr.count("that command failed") == 3
    assert "Traceback" not in done.stderr
    assert not list(site.glob("run*"))


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_under_standard_output_is_one_message(stored, tmp_path, unbuffered):
    scores = f"--scores {stored}/predictions/scores.jsonl --videos {stored}/out/videos.jsonl"
    # The limit falls within the one write of the JSON.
    setup = f"ulimit -f 1; export PYTHONUNBUFFERED={unbuffered}"
    done = shell([f"{setup}; msbt eval {scores} --json > table.txt"], tmp_path)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("msbt: error: File too large. Free some space")


def test_help_loads_no_heavy_library():
    code = (
        "import sys; from tgmvad.cli import app\n"
        "for words in ([], ['msta', 'import'], ['msta', 'label'], ['msbt', 'fit']):\n"
        "    app([*words, '--help'], standalone_mode=False)\n"
        "sys.exit(str({'torch', 'numpy', 'llama_cpp', 'datasets'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stderr == b"set()\n"
