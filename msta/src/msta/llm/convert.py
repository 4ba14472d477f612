"""Turn a publisher's SmolLM2 safetensors into a GGUF, without torch."""

import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 of the published weights)
import numpy as np
from safetensors import SafetensorError, safe_open

from .._common.errors import InputError
from .._common.writes import atomic_path

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def convert(folder: Path, target: Path, name: str, precision: str = "Q8_0") -> None:
    """Write the model in `folder` to `target`, its matrices as `Q8_0`, `F16` or `BF16`."""
    config = _json(folder / "config.json")
    with atomic_path(target) as draft:
        writer = gguf.GGUFWriter(draft, "llama")
        writer.add_name(name)
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{precision}"])
        _add_shape(writer, config)
        _add_tokenizer(writer, folder, config)
        try:
            _add_weights(writer, folder, config, gguf.GGMLQuantizationType[precision])
        except SafetensorError as error:
            raise _damaged(folder / "model.safetensors", error) from None
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> InputError:
    # In the Hub's cache the name is a link, and the file behind it would be used again.
    return InputError(f"{path.resolve()} is damaged ({error}). Delete it, and it is fetched again.")


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = _json(folder / "tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"]
    control = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_json(folder / "tokenizer_config.json")["chat_template"])


def _add_weights(
    writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], kind: gguf.GGMLQuantizationType
) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with safe_open(folder / "model.safetensors", framework="numpy") as file:
        for key in sorted(file.keys()):
            name = names.get_name(key, try_suffixes=(".weight",))
            if name is None:
                raise RuntimeError(f"{key} is no tensor of a Llama model")
            weight = file.get_tensor(key).astype(np.float32)
            if count := heads.get(key.split(".")[-2]):
                # llama.cpp rotates neighbouring rows of a head; transformers, its two halves.
                halves = weight.reshape(count, 2, -1, weight.shape[1])
                weight = halves.swapaxes(1, 2).reshape(weight.shape)
            if weight.ndim == 1:
                writer.add_tensor(name, weight)
            else:
                writer.add_tensor(name, gguf.quantize(weight, kind), raw_dtype=kind)
