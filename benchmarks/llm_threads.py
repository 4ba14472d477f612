"""msta's default threads against fixed counts, beside a busy process and on an idle machine."""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import ucf_captions

from msta.domains import load_domain
from msta.llm.opening import open_model
from msta.prompts import built_in_prompt
from msta.settings import MachineSettings
from msta.stages.question import Question

TEXTS = [record["text"] for record in ucf_captions.captions()[:4000:100]]


def seconds(threads: int | None) -> float:
    settings = MachineSettings(threads=threads)
    with TemporaryDirectory() as cache, open_model("smollm2-135m", settings, cache) as llm:
        start = time.perf_counter()
        Question(llm, built_in_prompt("label.txt"), load_domain("crime"), [], 8192).odds([TEXTS])
        return time.perf_counter() - start


with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
    try:
        for threads in (None, 1, os.cpu_count()):
            print(f"Beside a busy process, threads={threads}: {seconds(threads):.1f} s", flush=True)
    finally:
        busy.kill()
print(f"Idle, threads=None: {seconds(None):.1f} s")
