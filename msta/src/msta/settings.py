"""Every setting of the stages, with its default, and the presets."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from ._common.errors import InputError
from ._common.settings import Presets, setting

KEY_VARIABLE = "MSTA_API_KEY"
ASK = 1024
_ASK_HELP = (
    "Most captions that the model is asked about. A word model learns from its answers, and "
    "scores the rest. 0 asks about all, and uses no word model."
)


@dataclass(frozen=True)
class MachineSettings:
    """Where and how the model runs. None of these changes what it is asked."""

    device: str = setting(
        "auto", "Such as cpu, cuda:1 or mps. auto is all GPUs, if llama.cpp was built for them."
    )
    threads: int | None = setting(
        None, "CPU threads. Default: the physical cores that are free.", low=1
    )
    gpu_layers: int = setting(-1, "Layers on the GPU, if the build has one; -1 is all.", low=-1)
    widen: bool = setting(
        True, "Run Q8_0 weights of up to 2 GB as bfloat16, on CPUs where that is faster."
    )
    ray: str | None = setting(None, "Address of a Ray cluster to spread the batches over.")
    shard: str | None = setting(
        None, "I/N: put part I of N (from 0) in the cache and write no dataset."
    )
    server: str | None = setting(
        None,
        "URL of an OpenAI-compatible server, such as http://localhost:8080/v1, to run the model "
        f"on. A key is read from {KEY_VARIABLE}.",
    )
    requests: int = setting(8, "Requests that the server is sent at once.", low=1, high=1024)
    timeout: float = setting(600.0, "Seconds to wait for the server's reply.", low=0.01, high=1e6)

    def __post_init__(self) -> None:
        self.part()
        if self.server is not None:
            _check_server(self.server)
        if self.server and self.ray:
            raise InputError("Give --server or --ray, not both.")
        if self.shard and self.ray:
            raise InputError("Give --shard or --ray, not both.")
        if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]{1,4})?", self.device):
            raise InputError(f"The device is auto, cpu, cuda, cuda:N or mps, not {self.device!r}.")
        if self.gpu is not None and not self.gpu_layers:
            raise InputError(f"--gpu-layers 0 leaves nothing for --device {self.device}. Drop one.")
        if self.ray and ":" in self.device:
            raise InputError("Ray gives each worker its GPU. With --ray, write --device cuda.")

    @property
    def gpu(self) -> int | None:
        """The number of the one GPU that `device` names, if it names one."""
        return None if self.device in ("auto", "cpu") else int(self.device.partition(":")[2] or 0)

    @property
    def offloaded(self) -> int:
        """The layers to put on a GPU, if there is one; -1 is all."""
        return 0 if self.device == "cpu" else self.gpu_layers

    def part(self) -> tuple[int, int]:
        """Return the shard's number and the count of shards."""
        match = re.fullmatch(r"(\d+)\s*/\s*(\d+)", self.shard or "0/1")
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(f"Setting shard is {self.shard!r}. Write I/N, with I from 0 to N-1.")
        return int(match[1]), int(match[2])


def _check_server(url: str) -> None:
    """No message repeats the URL, which may hold a key."""
    if re.search("[@?#]", url):
        raise InputError(
            f"The server's URL may hold no password or query. Put a key in {KEY_VARIABLE}."
        )
    try:
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if not whole or re.search(r"[\x00-\x20]", url):
        raise InputError("The server is a URL, such as http://localhost:8080/v1.")


@dataclass(frozen=True)
class StageSettings(MachineSettings):
    """What all stages take."""

    seed: int = setting(0, "Seed of every random choice.", low=0)
    context: int = setting(8192, "Most tokens in a prompt, if the model allows as many.", low=256)


@dataclass(frozen=True)
class SummarizeSettings(StageSettings):
    """Stage I."""

    max_words: int = setting(30, "Most words in a summary.", low=5, high=200)
    excerpt: int = setting(
        48,
        "Tokens of captions that a summary is written from: an abnormal video's most abnormal, "
        "a normal video's evenly spaced. 0 is all, in parts if they exceed the context.",
        low=0,
    )
    ask: int = setting(ASK, _ASK_HELP, low=0)


@dataclass(frozen=True)
class LabelSettings(StageSettings):
    """Stage II."""

    samplings: int = setting(1, "Most random contexts that a caption is scored in.", low=1)
    examples: int | None = setting(
        None, "Summaries in a context. Default: enough to bring the domain's examples to 12.", low=2
    )
    tolerance: float = setting(
        0.08, "Stop sampling when a score's standard error is under this; 0 never stops.", low=0
    )
    calibrate: bool = setting(True, "Calibrate scores on summaries outside the contexts.")
    words: bool = setting(
        True, "When calibrating, add how often a text's words occur in each class of videos."
    )
    ask_normal: bool = setting(False, "Ask about normal videos' captions too, not score them 0.")
    ask: int = setting(ASK, _ASK_HELP, low=0)
    compare: bool = setting(True, "Weigh a caption's score against the others of its video.")
    stop: bool = setting(True, "Stop if the classes' summaries cannot be told apart.")


@dataclass(frozen=True)
class GenerateSettings(StageSettings):
    """Stage III."""

    count: int | None = setting(None, "Sentences to add. Default: balance the classes.", low=0)
    threshold: float = setting(0.7, "A text above this score is abnormal.", low=0, high=1)
    examples: int = setting(12, "Abnormal texts in a context.", low=1)
    example_words: int = setting(12, "Prefer examples of at most this many words.", low=1)
    per_context: int = setting(256, "Sentences written from one context.", low=1, high=4096)
    temperature: float = setting(1.0, "Sampling temperature.", low=0.05, high=5)
    max_words: int = setting(30, "Most words in a sentence.", low=5, high=200)
    verify: bool = setting(True, "Keep only sentences that stage II scores above the threshold.")


@dataclass(frozen=True)
class ImagineSettings(StageSettings):
    """`imagine`."""

    count: int | None = setting(
        None, "Sentences to write, half of them normal. Default: 12 for each event, or 48.", low=2
    )
    temperature: float = setting(0.9, "Sampling temperature.", low=0.05, high=5)
    max_words: int = setting(20, "Most words in a sentence.", low=5, high=200)
    verify: bool = setting(True, "Keep only sentences that the model puts in their own class.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shard:
            raise InputError("imagine takes no shard: each round depends on those before it.")


SUMMARIZE_PRESETS: Presets = {"default": {}, "paper": {"excerpt": 0}}
LABEL_PRESETS: Presets = {
    "default": {},
    "paper": {"samplings": 10, "examples": 80, "tolerance": 0, "ask": 0, "ask_normal": True}
    | {"calibrate": False, "compare": False, "stop": False},
}
GENERATE_PRESETS: Presets = {
    "default": {},
    "paper": {"examples": 80, "example_words": 10_000, "per_context": 1, "verify": False},
}
IMAGINE_PRESETS: Presets = {"default": {}}
