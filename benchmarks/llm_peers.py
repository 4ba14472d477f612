"""The two other ways to run a GGUF, each taking the very tokens that msta would."""

import json
import socket
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from llama_cpp import Llama

CONTEXT = 4096
CACHE_TYPES = {"f16": 1, "bf16": 30}


class Loop:
    """One prompt after another through `Llama`, which keeps what they share."""

    def __init__(self, model: Path, threads: int, flash: bool, cache: str) -> None:
        self.name = f"Llama(flash_attn={flash}, {cache} cache)"
        self._llama = Llama(
            str(model),
            n_ctx=CONTEXT,
            n_threads=threads,
            n_threads_batch=threads,
            flash_attn=flash,
            type_k=CACHE_TYPES[cache],
            type_v=CACHE_TYPES[cache],
            verbose=False,
        )

    def score(self, prompts: list[tuple[int, ...]], answers: tuple[int, int]) -> list[float]:
        odds = []
        for prompt in prompts:
            next(self._llama.generate(prompt, temp=0))
            logits = self._llama._ctx.get_logits_ith(-1)
            odds.append(logits[answers[0]] - logits[answers[1]])
        return odds

    def write(self, prompts: list[tuple[int, ...]], most: int, temperature: float) -> list[str]:
        sentences = []
        for prompt in prompts:
            text = b""
            for token in islice(self._llama.generate(prompt, temp=temperature), most):
                text += self._llama.detokenize([token])
                if token == self._llama.token_eos() or text.endswith((b".", b"\n")):
                    break
            sentences.append(text.decode(errors="replace"))
        return sentences

    def close(self) -> None:
        self._llama.close()


class Server:
    """`llama-server` on loopback, with as many requests in flight as it has slots."""

    def __init__(
        self, program: Path, model: Path, threads: int, flash: bool, cache: str, slots: int
    ) -> None:
        options = f"-np {slots} -fa {'on' if flash else 'off'} -ctk {cache} -ctv {cache}"
        self.name, self._slots = f"llama-server {options}", slots
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self._address = f"http://127.0.0.1:{port}"
        options += f" -t {threads} -c {CONTEXT * slots} --host 127.0.0.1 --port {port} --offline"
        self._process = subprocess.Popen(
            [program, "-m", model, *options.split()],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for _ in range(1200):
            try:
                urllib.request.urlopen(f"{self._address}/health").close()
                return
            except OSError:
                if self._process.poll() is not None:
                    break
                time.sleep(0.1)
        self.close()
        raise RuntimeError(f"{self.name} did not start")

    def _complete(self, prompts: list[tuple[int, ...]], **options: object) -> list[dict]:
        def ask(prompt: tuple[int, ...]) -> dict:
            body = json.dumps({"prompt": prompt, "cache_prompt": True, **options}).encode()
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(f"{self._address}/completion", body, headers)
            with urllib.request.urlopen(request) as response:
                return json.load(response)

        with ThreadPoolExecutor(self._slots) as pool:
            return list(pool.map(ask, prompts))

    def score(self, prompts: list[tuple[int, ...]], answers: tuple[int, int]) -> list[float]:
        odds = []
        for reply in self._complete(prompts, n_predict=1, n_probs=10, temperature=0):
            top = reply["completion_probabilities"][0]["top_logprobs"]
            logs = {token["id"]: token["logprob"] for token in top}
            odds.append(logs[answers[0]] - logs[answers[1]])
        return odds

    def write(self, prompts: list[tuple[int, ...]], most: int, temperature: float) -> list[str]:
        replies = self._complete(prompts, n_predict=most, temperature=temperature, stop=[".", "\n"])
        return [reply["content"] for reply in replies]

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
