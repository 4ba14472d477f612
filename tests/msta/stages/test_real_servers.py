"""`--server`, against llama-server and Ollama on loopback. They may be missing, except in CI."""

import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest

import msta
from msta.llm.files import find_model
from msta.llm.opening import open_model
from msta.llm.protocol import Writing
from msta.settings import MachineSettings
from msta.texts import REPLY, SLOT

PAPER = Path(__file__).parents[3] / "prompts/paper"  # its prompts are the shortest
SHOTS = [("A man fires a gun", "incident"), ("A bus goes by", "routine")]
SHOTS += [("A woman reads", "routine"), ("A car explodes", "incident")]
LIST = "".join(f"Scene: {text}\nType: {kind}\n\n" for text, kind in SHOTS)
QUESTION = f"Say incident or routine.{REPLY}{LIST}Scene: {SLOT}\nType:"
TEXTS = ["A girl sits on a bench", "A man shoots a guard", "A bus stops", "A bomb explodes"]
# SmolLM2's own format, in which, as in Ollama's library, a last reply is left open.
OPEN_TEMPLATE = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
    "<|im_end|>\n{{ range $i, $m := .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}"
    '{{ if ne (len (slice $.Messages $i)) 1 }}<|im_end|>\n{{ else if ne .Role "assistant" }}'
    "<|im_end|>\n<|im_start|>assistant\n{{ end }}{{ end }}"
)


def program(name):
    if not (found := shutil.which(name)):
        (pytest.fail if os.environ.get("TGMVAD_SERVERS") else pytest.skip)(
            f"{name} is not on the PATH."
        )
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def serving(words, port, log, **options):
    url = f"http://127.0.0.1:{port}/v1"
    with log.open("w") as file:
        process = psutil.Popen(words, stdout=file, stderr=file, **options)
    try:
        for _ in range(600):
            assert process.poll() is None, log.read_text()
            try:
                urllib.request.urlopen(f"{url}/models").close()
                break
            except OSError:
                time.sleep(0.1)
        yield url
    finally:
        if process.poll() is None:
            for own in [*process.children(recursive=True), process]:
                own.kill()
        process.wait()


@pytest.fixture(scope="module")
def gguf():
    return find_model("smollm2-135m")[0]


@pytest.fixture(scope="module")
def llama_server(gguf, tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("llama") / "log"
    options = f"--host 127.0.0.1 --port {port} --offline --alias smol -t 1 -np 1 -c 1024"
    with serving([program("llama-server"), "-m", gguf, *options.split()], port, log) as url:
        yield url


@pytest.fixture(scope="module")
def ollama(gguf, tmp_path_factory):
    """It serves `smol`, and `closed`, whose template is the one that Ollama picks by itself."""
    port, home = free_port(), tmp_path_factory.mktemp("ollama")
    variables = {"HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    variables |= {"OLLAMA_CONTEXT_LENGTH": "256", "PATH": os.environ["PATH"]}
    with serving([program("ollama"), "serve"], port, home / "log", env=variables) as url:
        for name, more in {"smol": f'TEMPLATE """{OPEN_TEMPLATE}"""', "closed": ""}.items():
            (home / "Modelfile").write_text(f"FROM {gguf}\nPARAMETER num_thread 1\n{more}")
            words = [program("ollama"), "create", name, "-f", home / "Modelfile"]
            subprocess.run(words, env=variables, check=True, capture_output=True)
        yield url


def odds(llm):
    found = llm.odds(QUESTION, ("incident", "routine"), [[(t, i) for i, t in enumerate(TEXTS)]])
    return np.array(
        [x for _, x in sorted(pair for own in found for pair in zip(*own, strict=True))]
    )


@pytest.mark.parametrize("server", ["llama_server", "ollama"])
def test_a_served_gguf_answers_as_the_same_file_does_here(server, request, gguf, tmp_path):
    task = Writing(
        f"Copy it.{REPLY}In: A cat naps.\nOut: A cat naps.\nIn: {SLOT}\nOut:",
        ("A red van stops.",),
        12,
    )
    with (
        open_model(gguf, MachineSettings(threads=1), tmp_path) as here,
        open_model(
            "smol", MachineSettings(server=request.getfixturevalue(server)), tmp_path
        ) as there,
    ):
        assert np.ptp(odds(here)) > 1
        assert odds(there) == pytest.approx(odds(here), abs=0.3)
        assert (
            list(there.write([task])) == list(here.write([task])) == [[["A red van stops.", True]]]
        )


def test_a_template_that_closes_the_reply_still_gives_sound_odds(ollama, tmp_path):
    with open_model("closed", MachineSettings(server=ollama), tmp_path) as llm:
        found = odds(llm)
    assert found[1::2].mean() > found[::2].mean()


def test_a_prompt_that_ollama_would_cut_is_refused(ollama, summarized, tmp_path):
    with pytest.raises(msta.InputError, match="cuts prompts off at 256 tokens"):
        msta.label(summarized, "smol", server=ollama, cache=tmp_path)


def test_the_stages_run_on_llama_server(llama_server, captions, tmp_path):
    records = [r for r in captions if r["video"] in ("bad0", "bad1", "calm0", "calm1")]
    stages = {
        "summarize": {"excerpt": 0},
        "label": {"examples": 4, "calibrate": False},
        "generate": {"examples": 4, "threshold": 0, "count": 1, "per_context": 4, "verify": False},
    }
    for stage, own in stages.items():
        options = {"server": llama_server, "cache": tmp_path, "prompt": PAPER / f"{stage}.txt"}
        records = getattr(msta, stage)(records, "smol", **options, **own)
    assert [r["kind"] for r in records] == ["caption"] * 8 + ["summary"] * 4 + ["generated"]
    assert len({r["score"] for r in records[:4]}) == 4
