import shutil

import pytest
import torch

from msbt._common.errors import InputError
from msbt.models.text import TextEncoder
from msbt.settings import Settings, fit_settings
from msbt.training.text import fine_tune
from msbt.training.workers import Workers

TEXTS = ["a dog", "a man walks by " * 12, "two people fight", "a dog", *["a car waits"] * 3, "é 中"]


@pytest.mark.parametrize("pooling", ["mean", "first"])
def test_grouping_by_length_gives_the_vectors_and_gradient_of_plain_padding(tiny_encoder, pooling):
    encoder = TextEncoder.pretrained(tiny_encoder, pooling).eval()
    padded = encoder.tokenizer(TEXTS, padding=True, return_tensors="pt")
    states, real = encoder.backbone(**padded).last_hidden_state, padded["attention_mask"][..., None]
    plain = states[:, 0] if pooling == "first" else (states * real).sum(1) / real.sum(1)
    vectors, logits = encoder(encoder.tokenize(TEXTS))
    torch.testing.assert_close(vectors, plain)
    torch.testing.assert_close(encoder.embed(TEXTS)[0], plain)
    words = encoder.backbone.get_input_embeddings().weight
    torch.testing.assert_close(
        torch.autograd.grad(logits.sum(), words)[0].to_dense(),
        torch.autograd.grad(encoder.head(plain).sum(), words)[0].to_dense(),
    )


def test_a_text_longer_than_the_encoder_takes_is_cut(tiny_encoder):
    vectors, _ = TextEncoder.pretrained(tiny_encoder).embed(["a dog " * 500, "a dog " * 900])
    torch.testing.assert_close(vectors[0], vectors[1])


def test_pickled_weights_are_not_loaded(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "pickled")
    (folder / "model.safetensors").unlink()
    weights = TextEncoder.pretrained(tiny_encoder).backbone.state_dict()
    torch.save(weights, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        TextEncoder.pretrained(folder)


def test_the_default_encoder_learns_soft_scores_and_carries_them_to_new_words(tmp_path):
    torch.manual_seed(0)
    encoder = TextEncoder.pretrained(Settings().text.text_encoder)
    texts = ["A man punches a clerk.", "A car explodes.", "A man waves.", "A car parks."]
    settings = fit_settings(text_epochs=15)
    fine_tune(encoder, texts, [0.9, 0.9, 0.0, 0.0], settings, Workers("cpu"), tmp_path)
    p = encoder.embed([*texts, "Someone hits a cashier.", "A van stops."])[1]
    assert p[:2].min() > p[2:4].max() + 0.2
    assert p[4] > p[5] + 0.1
