"""An image-text encoder that costs nothing, and a cache that is not the user's."""

import string

import pytest


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    """A real CLIP with random weights, which reads letter by letter."""
    import torch
    import transformers as hf

    folder = tmp_path_factory.mktemp("clip")
    letters = [*string.printable[:94]]
    tokens = [*letters, *(f"{c}</w>" for c in letters), "<|startoftext|>", "<|endoftext|>"]
    hf.CLIPTokenizer({token: i for i, token in enumerate(tokens)}, []).save_pretrained(folder)
    tiny = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    tiny |= {"intermediate_size": 16}
    text = {"vocab_size": len(tokens), "bos_token_id": 188, "eos_token_id": 189}
    eye = {"image_size": 32, "patch_size": 16}
    torch.manual_seed(0)
    config = hf.CLIPConfig(text_config=tiny | text, vision_config=tiny | eye, projection_dim=16)
    hf.CLIPModel(config).save_pretrained(folder)
    sizes = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
    hf.CLIPImageProcessorPil(**sizes).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def own_cache(tmp_path_factory):
    from huggingface_hub import constants  # it reads the variable once, and keeps the models

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
