"""Synthetic videos with a planted event, and captions that tell of it."""

import string
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

from msbt.data import Features, Video

CALM = ["a man walks by", "a car waits", "two people talk", "a dog sits by a door"]
ALARMING = ["a man punches a woman", "two people fight", "a car explodes"]


def record(id, kind, text, score, video=None, start=None, end=None):
    trains = video is None or video.split == "train"
    return {
        "id": id,
        "kind": kind,
        "video": video and video.name,
        "split": video.split if video else "train",
        "video_label": video.label if video and trains else None,
        "start": start,
        "end": end,
        "duration": None,
        "text": text,
        "score": score if trains else None,
        "source": None,
    }


@dataclass
class World:
    """Makes videos of 16-frame rows at 16 frames a second, so that a row is a second."""

    folder: Path
    widths = (("flow", 6), ("rgb", 12))

    def video(self, name, split, rows, event=None, shows_in=("flow", "rgb"), seed=0, **facts):
        generator = np.random.default_rng([seed, *name.encode()])
        features = {}
        for modality, width in self.widths:
            x = generator.normal(size=(rows, width)).astype(np.float32)
            if event and modality in shows_in:
                x[slice(*event), :4] += 3
            path = self.folder / f"{name}-{modality}-{seed}.npy"
            np.save(path, x)
            features[modality] = Features((path,), rows, width)
        spans = ((event[0] * 16, event[1] * 16),) if event else ()
        return Video(name, int(bool(event)), split, rows * 16, 16.0, features, spans, **facts)

    def videos(self, train=24, test=8, **options):
        made = []
        for split, count in (("train", train), ("test", test)):
            for i in range(count):
                start = 4 * (i // 2 % 4)
                event = (start, start + 4) if i % 2 else None
                made.append(self.video(f"{split}{i}", split, 16 + 4 * (i % 3), event, **options))
        return made

    def dataset(self, videos):
        records = [record(f"g{i}", "generated", text, 1.0) for i, text in enumerate(ALARMING)]
        for n, video in enumerate(videos):
            for start in range(0, video.rows, 4):
                abnormal = any(first <= start * 16 < last for first, last in video.spans)
                texts = ALARMING if abnormal else CALM
                text, id = texts[(n + start // 4) % len(texts)], f"{video.name}:{start}"
                records.append(
                    record(id, "caption", text, float(abnormal), video, start, start + 4)
                )
            if video.split == "train":
                text = (ALARMING if video.label else CALM)[0]
                records.append(record(f"{video.name}:s", "summary", text, video.label, video))
        return records


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The folder of a real BERT, of one small layer and random weights."""
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("encoder")
    words = {word for text in CALM + ALARMING for word in text.split()} | {*string.ascii_lowercase}
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(words)]
    BertTokenizer({word: i for i, word in enumerate(vocabulary)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "max_position_embeddings": 64}
    config = BertConfig(
        vocab_size=len(vocabulary), num_hidden_layers=1, num_attention_heads=2, **sizes
    )
    BertModel(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def small(tiny_encoder):
    """Settings that learn the planted event in a second."""
    return {
        "text_encoder": tiny_encoder,
        "text_rate": 0.01,
        "dim": 8,
        "heads": 2,
        "tokens": 2,
        "head_width": 16,
        "batch": 12,
        "steps": 40,
        "rate": 0.02,
        "validation": 0.2,
        "device": "cpu",
    }
