"""Real GGUFs for the stages: SmolLM2, and tiny ones with Llama 3's own tokenizer."""

from functools import cache
from itertools import pairwise

import gguf
import numpy as np
import pytest
from llama_models.llama3.tokenizer import Tokenizer

import msta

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


@cache
def _vocabulary():
    tokenizer = Tokenizer.get_instance()
    ranks = tokenizer.model._mergeable_ranks
    shown = [b for b in range(256) if chr(b).isprintable() and b != 32]
    hidden = [b for b in range(256) if b not in shown]
    letters = {b: b for b in shown} | {b: 256 + i for i, b in enumerate(hidden)}

    def spell(data):
        return data.decode("latin-1").translate(letters)

    ordered = sorted(ranks, key=ranks.get)
    merges = [
        f"{spell(token[:i])} {spell(token[i:])}"
        for token in ordered
        for i in range(1, len(token))
        if token[:i] in ranks and token[i:] in ranks
    ]
    special = sorted(tokenizer.special_tokens, key=tokenizer.special_tokens.get)
    return [spell(token) for token in ordered], special, merges


def _write(path, architecture="llama", template=TEMPLATE, script=(), seed=0, **options):
    """Write a one-layer model. With a `script`, it answers each of its tokens with the next."""
    plain, special, merges = _vocabulary()
    rng = np.random.default_rng(seed)
    writer = gguf.GGUFWriter(path, architecture, **options)
    writer.add_block_count(1)
    writer.add_context_length(2048)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(0 if architecture == "mamba" else 2)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list(plain + special)
    writer.add_token_types([1] * len(plain) + [3] * len(special))
    writer.add_token_merges(merges)
    writer.add_bos_token_id(128000)
    writer.add_eos_token_id(128001)  # as in the first Llama 3 files: not <|eot_id|>
    if template:
        writer.add_chat_template(template)

    def draw(*shape, scale=0.0 if script else 0.2):
        return scale * rng.standard_normal(shape, dtype=np.float32)

    embedding = draw(len(plain) + len(special), WIDTH, scale=1)
    output = draw(*embedding.shape)
    for token, following in pairwise(script):
        output[following] += embedding[token]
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
        for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
            tensors[f"blk.0.{name}.weight"] = draw(WIDTH, WIDTH)
    if architecture == "gemma2":
        writer.add_sliding_window(16)
        norms += ["blk.0.post_attention_norm", "blk.0.post_ffw_norm"]
    if architecture == "llama":
        tensors["output.weight"] = output.astype(np.float16)
    for name, tensor in (tensors | {f"{n}.weight": np.ones(WIDTH, "f4") for n in norms}).items():
        writer.add_tensor(name, tensor)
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
def summarized(captions, smol):
    return msta.summarize(captions, **smol)


@pytest.fixture(scope="session")
def labelled(summarized, smol):
    return msta.label(summarized, samplings=2, **smol)


@pytest.fixture(scope="session")
def generated(labelled, smol):
    return msta.generate(labelled, count=4, **smol)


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
