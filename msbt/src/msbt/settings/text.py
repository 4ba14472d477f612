"""The settings of the text encoder."""

from dataclasses import dataclass
from typing import Literal

from .._common.settings import setting


@dataclass(frozen=True)
class TextSettings:
    """The text encoder and its fine-tuning."""

    text_encoder: str = setting(
        "sentence-transformers/all-MiniLM-L6-v2", "A model on the Hub, or a folder."
    )
    text_pooling: Literal["mean", "first"] = setting("mean", "Which tokens make a text's vector.")
    stages: Literal["none", "summarize", "label", "generate"] = setting(
        "generate", "The last msta stage whose records train the encoder; none leaves it frozen."
    )
    sentences: bool = setting(
        True, "With RGB features from an image-text encoder, sentences are a modality and teach."
    )
    text_epochs: int | None = setting(
        None, "Passes over the texts. By default 1, or enough for 30 steps.", low=1
    )
    text_layers: int = setting(
        2, "Top layers to fine-tune. As many as it has, or more, is the whole encoder.", low=0
    )
    text_batch: int = setting(64, "Texts a step.", low=1)
    text_rate: float = setting(2e-4, "The encoder's learning rate.", low=0)
    text_head_rate: float = setting(1e-3, "The learning rate of the encoder's MLP.", low=0)
    text_seed: int | None = setting(
        None, "The encoder's own seed, so that a grid's seeds can share it.", low=0, high=2**32
    )
