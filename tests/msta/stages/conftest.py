"""Real GGUFs for the stages: SmolLM2, and tiny ones that say what a test needs.

A trained model's choices turn on roundings, which differ from CPU to CPU. So SmolLM2 is asked only
what it gets right by a wide margin, and nothing that it writes is another test's input.
"""

import re
from functools import cache
from itertools import pairwise, product
from pathlib import Path

import gguf
import numpy as np
import pytest
from llama_models.llama3.tokenizer import Tokenizer

import msta
from msta.stages.summarize import summary_record

WIDTH = 64
# Llama 3's format, start token included. A test holds it against Meta's own formatter.
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>"
    "{{ '\\n\\n' + m.content | trim }}<|eot_id|>{% endfor %}{% if add_generation_prompt %}"
    "<|start_header_id|>assistant<|end_header_id|>{{ '\\n\\n' }}{% endif %}"
)
CALM = [
    "A woman walks down the street with her dog",
    "A man in a blue coat reads a newspaper on a bench",
    "Two cars wait at the traffic light",
    "A worker sweeps the floor of the hall",
    "A customer pays at the counter and leaves",
    "A bus stops and three people get on",
    "A girl rides her bicycle past the gate",
    "The clerk puts some boxes on the shelf",
]
BAD = [
    "A man stabs another man with a knife",
    "A truck crashes into a car and explodes",
    "Two robbers threaten the cashier with guns",
    "A man sets fire to a parked van",
    "Three men beat a boy lying on the ground",
    "A thief smashes the door and steals a safe",
]


EVIL = (" thief", " robber"), (" stabs", " beats")
KIND = (" worker", " nurse"), (" greets", " helps")
WHOM = (" guard", " clerk", " driver", " cook", " pilot", " judge")
STORY = (":", " A", EVIL[0] + KIND[0], EVIL[1] + KIND[1], " the", WHOM, ".")
CONTROL = ["<s>", "</s>", "<unk>"] + [
    f"<|{name}|>"
    for family in (
        "begin_of_text end_of_text start_header_id end_header_id eot_id",  # Llama 3
        "start channel message end return call",  # gpt-oss
        "user assistant endoftext",  # Phi-3
    )
    for name in family.split()
]


def _spell(data):
    """Write bytes as a GPT-2 vocabulary does."""
    return data.decode("latin-1").translate(_letters())


@cache
def _letters():
    shown = [b for b in range(256) if chr(b).isprintable() and b != 32]
    hidden = [b for b in range(256) if b not in shown]
    return {b: b for b in shown} | {b: 256 + i for i, b in enumerate(hidden)}


def _llama3_vocabulary():
    tokenizer = Tokenizer.get_instance()
    ranks = tokenizer.model._mergeable_ranks
    ordered = sorted(ranks, key=ranks.get)
    merges = [
        f"{_spell(token[:i])} {_spell(token[i:])}"
        for token in ordered
        for i in range(1, len(token))
        if token[:i] in ranks and token[i:] in ranks
    ]
    return ordered, sorted(tokenizer.special_tokens, key=tokenizer.special_tokens.get), merges


@cache
def _word_vocabulary():
    """The words of the prompts and of this file, and bytes for the rest. It loads at once."""
    files = [Path(__file__), *Path(__file__).parents[3].glob("prompts/**/*.t*")]
    words = {word for file in files for word in re.findall(rb" ?[A-Za-z]+", file.read_bytes())}
    words |= {b"in", b" I", b" cannot", b" tell", b" you", b" runs"}
    return sorted(words | {bytes([b]) for b in range(256)}), CONTROL, ["i n"]


def _write(
    path, architecture="llama", template=TEMPLATE, script=(), seed=0, name="tiny", **options
):
    """Write a one-layer model, with Llama 3's own tokenizer if that is its `name`.

    With a `script`, it answers each of its tokens with the next, or with any of a tuple of them.
    """
    plain, special, merges = _llama3_vocabulary() if name == "llama3" else _word_vocabulary()
    tokens = [*map(_spell, plain), *special]
    rng = np.random.default_rng(seed)
    writer = gguf.GGUFWriter(path, architecture, **options)
    writer.add_name(name)
    writer.add_block_count(1)
    writer.add_context_length(2048)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(0 if architecture == "mamba" else 2)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list(tokens)
    writer.add_token_types([1] * len(plain) + [3] * len(special))
    writer.add_token_merges(merges)
    writer.add_bos_token_id(tokens.index("<|begin_of_text|>"))
    # As in the first Llama 3 files: not <|eot_id|>.
    writer.add_eos_token_id(tokens.index("<|end_of_text|>"))
    if template:
        writer.add_chat_template(template)

    def draw(*shape, scale=0.0 if script else 0.2):
        return scale * rng.standard_normal(shape, dtype=np.float32)

    embedding = draw(len(tokens), WIDTH, scale=1)
    output = draw(*embedding.shape)
    steps = [[tokens.index(_spell(word.encode())) for word in np.ravel(step)] for step in script]
    for place, (step, following) in enumerate(pairwise(steps)):
        embedding[step] = np.eye(WIDTH)[place]
        output[following, place] = 4  # a logit of 32, where all others have 0
    tensors = {"token_embd.weight": embedding.astype(np.float16)}
    norms = ["output_norm", "blk.0.attn_norm"]
    if architecture == "mamba":
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(2 * WIDTH)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(8)
        inner = 2 * WIDTH
        shapes = {"in.weight": (2 * inner, WIDTH), "conv1d.weight": (inner, 4), "d": (inner,)}
        shapes |= {"conv1d.bias": (inner,), "x.weight": (40, inner), "dt.weight": (inner, 8)}
        shapes |= {"dt.bias": (inner,), "a": (inner, 16), "out.weight": (WIDTH, inner)}
        tensors |= {f"blk.0.ssm_{name}": draw(*shape) for name, shape in shapes.items()}
    else:
        norms.append("blk.0.ffn_norm")
        for part in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
            tensors[f"blk.0.{part}.weight"] = draw(WIDTH, WIDTH)
    if architecture == "gemma2":
        writer.add_sliding_window(16)
        norms += ["blk.0.post_attention_norm", "blk.0.post_ffw_norm"]
    if architecture == "llama":
        tensors["output.weight"] = output.astype(np.float16)
    for key, tensor in (tensors | {f"{n}.weight": np.ones(WIDTH, "f4") for n in norms}).items():
        writer.add_tensor(key, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Return a function that makes a tiny GGUF, once for each set of arguments."""

    @cache
    def make(**options):
        return _write(tmp_path_factory.mktemp("model") / "tiny.gguf", **options)

    return make


@pytest.fixture(scope="session")
def saying(tiny):
    """Return a function that makes a model which, after a colon, always says one sentence."""
    return lambda sentence: tiny(script=tuple(re.findall(r" \w+|<.*?>|\S", f": {sentence}")))


@pytest.fixture(scope="session")
def spelt():
    """Return a function that turns a tiny model's tokens back into text."""
    plain, special, _ = _word_vocabulary()
    pieces = [*plain, *map(str.encode, special)]
    return lambda tokens: b"".join(pieces[token] for token in tokens).decode()


@pytest.fixture(scope="session")
def llama3():
    return Tokenizer.get_instance()


@pytest.fixture(scope="session")
def make_captions():
    def make(videos, split="train"):
        """`videos` maps a name to its label and its captions."""
        return [
            {
                "id": f"{name}:{i}",
                "kind": "caption",
                "video": name,
                "split": split,
                "video_label": label if split == "train" else None,
                "start": float(i),
                "end": i + 1.0,
                "duration": None,
                "text": text,
                "score": None,
                "source": None,
            }
            for name, (label, texts) in videos.items()
            for i, text in enumerate(texts)
        ]

    return make


@pytest.fixture(scope="session")
def captions(make_captions):
    videos = {f"bad{i}": (1, [CALM[i], text]) for i, text in enumerate(BAD)}
    videos |= {f"calm{i}": (0, [text, CALM[i - 1]]) for i, text in enumerate(CALM)}
    unseen = make_captions({"unseen": (None, ["A zebra juggles in the lobby"])}, split="test")
    return [*make_captions(videos), unseen[0] | {"camera": 7}]


@pytest.fixture(scope="session")
def smol(tmp_path_factory):
    """Arguments for a stage on SmolLM2, with a cache that the tests share."""
    return {"model": "smollm2-135m", "cache": tmp_path_factory.mktemp("answers")}


@pytest.fixture(scope="session")
def summarized(captions):
    """The captions, with each training video's last one for its summary."""
    last = [r for r in captions if r["start"] == 1]
    return captions + [summary_record(r["video"], r["video_label"], r["text"], None) for r in last]


@pytest.fixture(scope="session")
def teller(tiny, tmp_path_factory):
    """Arguments for a stage on a model that tells of good and bad deeds alike, and judges none.

    Stage II's scores are then those of the words, which no rounding in llama.cpp can move.
    """
    return {"model": tiny(script=STORY), "cache": tmp_path_factory.mktemp("answers")}


@pytest.fixture(scope="session")
def deeds(make_captions):
    """Captions of 12 abnormal and 16 normal videos, in the teller's words."""
    told = [(1, *words) for words in product(*EVIL)] * 3
    told += [(0, *words) for words in product(*KIND)] * 4
    videos = {f"v{i}": (y, [f"A{who}{does} a man"]) for i, (y, who, does) in enumerate(told)}
    return make_captions(videos)


@pytest.fixture(scope="session")
def labelled(deeds, teller):
    return msta.label(msta.summarize(deeds, **teller), samplings=2, **teller)


@pytest.fixture(scope="session")
def generated(labelled, teller):
    return msta.generate(labelled, count=4, **teller)


@pytest.fixture
def decoded(monkeypatch):
    """Collect every batch that reaches the model's weights."""
    from msta.llm.scoring import ScoreBatch
    from msta.llm.writing import WriteBatch

    batches = []
    for kind in (ScoreBatch, WriteBatch):

        def run(batch, *args, real=kind.run):
            batches.append(batch)
            return real(batch, *args)

        monkeypatch.setattr(kind, "run", run)
    return batches
