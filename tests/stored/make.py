"""Store what the installed version writes, for every later version to open.

    python tests/stored/make.py tests/stored/VERSION

All input is synthetic, and both models are tiny ones with drawn weights. Run it with the last
release before a format changes, and never again on a folder that is committed.
"""

import csv
import json
import shutil
import string
import sys
from contextlib import chdir, closing
from pathlib import Path

import gguf
import numpy as np
import torch
from transformers import BertConfig, BertModel, BertTokenizer

import msbt
import msta
import tgmvad
from msbt.video.writer import Writer

FPS, SIZE, SCENE = 16, 64, 4  # a snippet lasts a second, and a scene four
CALM = ["A woman walks her dog.", "A bus stops at the gate.", "A clerk fills a shelf."]
BAD = ["A man stabs a guard.", "A thief beats a boy."]
# The LLM's sentences: it takes one phrase of each list in turn.
PHRASES = [
    [" A robber", " A driver", " A gang"],
    [" hits", " shoots", " chases"],
    [" a cashier", " two tourists", " an officer"],
    ["."],
]
# Prompts of its own, so that the cached answers outlast a change of the built-in ones.
PROMPTS = {
    "summarize": "Sum up:\n{{ captions }}\n{{ reply }}Summary:",
    "label": "Score these.{{ reply }}{% for e in examples %}{{ e.text }}: "
    "{{ 1.0 if e.abnormal else 0.0 }}\n{% endfor %}{{ caption }}:",
    "generate": "Go on.{{ reply }}{% for e in examples %}Event: {{ e }}\n{% endfor %}Event:",
}
CONFIG = """\
out = "out"
cache = "cache"

[data]
videos = "videos"
labels = "labels.csv"
captions = "captions.jsonl"
annotations = "spans.csv"

[msta]
model = "llm.gguf"

[extract]
modalities = "flow"

[summarize]
prompt = "summarize.txt"
excerpt = 0

[label]
prompt = "label.txt"
samplings = 2
examples = 2

[generate]
prompt = "generate.txt"
count = 2
threshold = 0.0
examples = 2
per_context = 8
verify = false

[fit]
text_encoder = "encoder"
text_rate = 0.01
dim = 8
heads = 2
tokens = 2
head_width = 16
batch = 8
steps = 20
rate = 0.01
validation = 0.25

[eval]
bootstrap = 0
"""


def write_videos() -> None:
    """Eight training videos of 12 seconds, and two test videos, the second of 40."""
    Path("videos").mkdir()
    labels, captions = [("video", "label", "split")], []
    for n in range(10):
        name, chance, scenes = f"v{n}", np.random.default_rng(n), 10 if n == 9 else 3
        event = (6 if n == 9 else n % 3) if n % 2 else None
        labels.append((name, n % 2, "train" if n < 8 else "test"))
        with closing(Writer(Path(f"videos/{name}.mp4"), FPS, (SIZE, SIZE))) as writer:
            for frame in range(scenes * SCENE * FPS):
                x, y = (frame // 2 + 5 * n) % 48, 8 + 3 * n
                if frame // (SCENE * FPS) == event:
                    x, y = chance.integers(18, 30, 2)
                picture = np.full((SIZE, SIZE, 3), 60, np.uint8)
                picture[y : y + 16, x : x + 16] = 220
                writer.add(picture)
        for i in range(scenes):
            text = BAD[n // 2 % 2] if i == event else CALM[(n + i) % 3]
            times = {"start": i * SCENE, "end": (i + 1) * SCENE}
            captions.append({"video": name, **times, "text": text})
    spans = [("video", "start_seconds", "end_seconds"), ("v9", 6 * SCENE, 7 * SCENE)]
    for file_name, rows in ("labels.csv", labels), ("spans.csv", spans):
        with open(file_name, "w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
    Path("captions.jsonl").write_text("".join(json.dumps(line) + "\n" for line in captions))


def write_encoder() -> None:
    words = {word for text in CALM + BAD for word in text.lower().strip(".").split()}
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *sorted(words)]
    BertTokenizer({word: i for i, word in enumerate(vocabulary)}).save_pretrained("encoder")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "max_position_embeddings": 64}
    config = BertConfig(
        vocab_size=len(vocabulary), num_hidden_layers=1, num_attention_heads=2, **sizes
    )
    BertModel(config).save_pretrained("encoder")


def write_llm(width: int = 32) -> None:
    """A one-layer Llama that reads letters, and writes PHRASES by wide margins."""
    letters = [*(string.ascii_letters + string.digits + string.punctuation), "Ġ", "Ċ", "ĠĠ"]
    steps = [[phrase.replace(" ", "Ġ") for phrase in step] for step in PHRASES]
    tokens = [*dict.fromkeys(letters + [token for step in steps for token in step]), "<s>", "</s>"]
    writer = gguf.GGUFWriter("llm.gguf", "llama")
    writer.add_block_count(1)
    writer.add_context_length(2048)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([1] * (len(tokens) - 2) + [3, 3])
    writer.add_token_merges(["Ġ Ġ"])
    writer.add_bos_token_id(len(tokens) - 2)
    writer.add_eos_token_id(len(tokens) - 1)

    chance = np.random.default_rng(0)
    embedding, output = 0.2 * chance.standard_normal((2, len(tokens), width), np.float32)
    embedding[:, : len(steps)] = output[:, : len(steps)] = 0
    for row, token in enumerate(tokens):
        step = next((i for i, own in enumerate(steps) if token in own), -1)
        embedding[row, (step + 1) % len(steps)] = 4  # the list that comes next
        if step >= 0:
            output[row] = 8 * np.eye(width)[step]
    writer.add_tensor("token_embd.weight", embedding)
    writer.add_tensor("output.weight", output)
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        weight = chance.standard_normal((width, width), np.float32)
        writer.add_tensor(f"blk.0.{name}.weight", weight * (0.2 if "attn" in name else 0.02))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def store() -> None:
    write_videos()
    write_encoder()
    write_llm()
    for stage, text in PROMPTS.items():
        Path(f"{stage}.txt").write_text(text + "\n")
    Path("run.toml").write_text(CONFIG)
    tgmvad.run("run.toml")

    index, dataset = "out/videos.jsonl", "out/dataset.jsonl"
    msbt.predict("out/run", ["videos/v8.mp4", "videos/v9.mp4"], out="predictions", captions=dataset)
    msbt.evaluate("out/run", index, captions=dataset, plots="plots", bootstrap=0)
    msta.push(msta.read_records(dataset), "me/data", dry_run="preview")
    msbt.grid(
        None, index, "grid", rows=[""], seeds=1, epochs=1, dim=4, heads=1, tokens=1, head_width=4
    )

    run, videos = msbt.load_run("out/run", "cpu"), msbt.read_index(index)
    scores = {
        case: {
            own.video: {
                curve: [round(float(score), 7) for score in values]
                for curve in ("blend", "fused", "text")
                if (values := getattr(own, curve)) is not None
            }
            for own in msbt.score_videos(run, videos, records)
        }
        for case, records in [("captions", msta.read_records(dataset)), ("no captions", None)]
    }
    Path("scores.json").write_text(json.dumps(scores) + "\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    try:
        with chdir(folder):
            store()
    except BaseException:
        shutil.rmtree(folder)
        raise
