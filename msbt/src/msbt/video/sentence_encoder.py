"""Sentences as vectors in the space of an image-text encoder's pictures. No video extra needed."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from .._common.errors import InputError
from .._common.progress import note, progress
from .._common.text_files import shown
from ..caches import open_cache
from ..models.kernels import use_fast_kernels
from ..models.precision import choose_device
from ..models.pretrained import loading, pretrained
from .weights import model_identity

BATCH = 16
MOST_UNREAD = 0.25  # share of a text's tokens that may be unknown, or bare bytes


def reads_sentences(name: str) -> bool:
    """Whether this model of `transformers` has a tower for pictures and one for text."""
    with loading(name):
        config = pretrained(transformers.AutoConfig, name)
    kind = transformers.MODEL_MAPPING.get(type(config), None)
    sees = hasattr(kind, "get_image_features") or hasattr(kind, "get_video_features")
    return sees and hasattr(kind, "get_text_features")


def matches_sentences(extractor: Mapping[str, Any]) -> bool:
    """Whether the RGB features that `extractor` describes can be compared with sentences."""
    name = str(extractor.get("model"))
    return "weights" in extractor and not name.startswith("i3d:") and reads_sentences(name)


def embed_sentences(
    texts: Sequence[str],
    extractor: Mapping[str, Any],
    *,
    device: str | None = None,
    cache: str | Path | None = None,
) -> NDArray[np.float32]:
    """A unit vector for each text, to compare with the features that `extractor` describes.

    The model is loaded only if the cache lacks a text.
    """
    keys = {
        text: hashlib.sha256(ascii((extractor["weights"], text)).encode()).hexdigest()
        for text in texts
    }
    with open_cache(cache, "sentences") as database:
        database.execute("CREATE TABLE IF NOT EXISTS vectors_1 (key TEXT PRIMARY KEY, vector BLOB)")
        query = "SELECT vector FROM vectors_1 WHERE key = ?"
        found = {text: database.execute(query, (key,)).fetchone() for text, key in keys.items()}
        known = {text: row[0] for text, row in found.items() if row and _is_unit(row[0])}
        if new := [text for text in keys if text not in known]:
            for text, vector in _encoded(new, extractor, device):
                known[text] = vector.astype("<f4").tobytes()
                with database:
                    database.execute(
                        "REPLACE INTO vectors_1 VALUES (?, ?)", (keys[text], known[text])
                    )
    return np.stack([np.frombuffer(known[text], "<f4") for text in texts])


def _is_unit(stored: bytes) -> bool:
    return len(stored) % 4 == 0 and math.isclose(
        np.linalg.norm(np.frombuffer(stored, "<f4")), 1, abs_tol=1e-3
    )


def _encoded(
    texts: Sequence[str], extractor: Mapping[str, Any], device: str | None
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    name, place = extractor["model"], choose_device(device)
    with loading(name):
        model = pretrained(transformers.AutoModel, name, dtype=torch.float32)
        tokenizer = pretrained(transformers.AutoTokenizer, name)
    if model_identity(name)["weights"] != extractor["weights"]:
        raise InputError(
            f"The model {name!r} has other weights than those that encoded the pictures. Name "
            "that one, or encode the pictures again."
        )
    use_fast_kernels(model.to(place))
    length = min(model.config.get_text_config().max_position_embeddings, tokenizer.model_max_length)
    with progress("Reading sentences", len(texts)) as advance:
        for start in range(0, len(texts), BATCH):
            batch = texts[start : start + BATCH]
            # These models learned from lower case, and SigLIP from texts padded to full length.
            tokens = tokenizer(
                [text.lower() for text in batch],
                padding="max_length",
                truncation=True,
                max_length=length,
                split_special_tokens=True,
                return_tensors="pt",
            )
            _check(batch, tokens["input_ids"], tokenizer)
            with torch.inference_mode():
                output = model.get_text_features(**tokens.to(place))
            vectors = output if isinstance(output, torch.Tensor) else output.pooler_output
            yield from zip(batch, torch.nn.functional.normalize(vectors).cpu().numpy(), strict=True)
            advance(len(batch))


def _check(texts: Sequence[str], tokens: torch.Tensor, tokenizer: Any) -> None:
    for text, row in zip(texts, tokens.tolist(), strict=True):
        pieces = tokenizer.convert_ids_to_tokens([i for i in row if i != tokenizer.pad_token_id])
        unread = [p for p in pieces if p == tokenizer.unk_token or re.fullmatch("<0x..>", p)]
        if len(unread) > MOST_UNREAD * len(pieces):
            raise InputError(
                f"The encoder cannot read {shown(text)}. Write it in English, or use an encoder "
                "that knows its language."
            )
        if row[-2] not in tokenizer.all_special_ids:
            note(f"The encoder reads only the first {len(row)} tokens of {shown(text)}.")
