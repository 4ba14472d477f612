"""An image-text-to-text model that writes one sentence about a few pictures."""

import re
from typing import Any

import torch
import transformers

from .._common.errors import InputError
from ..models.kernels import use_fast_kernels
from ..models.pretrained import loading, pretrained
from .decode import Picture
from .settings import CaptionSettings
from .weights import model_identity, placement

_SENTENCE_END = re.compile(r"(?<=\w\w\w[.!?])\s|(?<=[。\n])")


class Captioner:
    """A chat model is asked the question; a plain captioner, such as BLIP-2, sees one picture."""

    def __init__(self, settings: CaptionSettings) -> None:
        self.settings = settings
        self.device, self.dtype = placement(settings.precision, settings.device)
        with loading(settings.model):
            # First, since it may lack a library, and the weights may be gigabytes away.
            self.processor = pretrained(transformers.AutoProcessor, settings.model)
            self.model = pretrained(
                transformers.AutoModelForImageTextToText, settings.model, dtype=self.dtype
            ).to(self.device)
        use_fast_kernels(self.model)
        self.identity = model_identity(settings.model)
        self.chat = bool(getattr(self.processor, "chat_template", None))
        if settings.frames > 1 and not self.chat:
            raise InputError(f"{settings.model} takes one picture at a time. Set frames to 1.")
        tokenizer = self.processor.tokenizer
        if held := [token for token in tokenizer.all_special_tokens if token in settings.question]:
            raise InputError(f"The question holds {held[0]}, a control token of the model.")
        tokenizer.padding_side = "left"
        pictures = self.processor.image_processor
        if getattr(pictures, "do_image_splitting", False):
            # Idefics and SmolVLM would enlarge each frame and see it as up to 17 tiles.
            pictures.do_image_splitting = False
            pictures.size = getattr(pictures, "max_image_size", pictures.size)

    @torch.inference_mode()
    def describe(self, windows: list[list[Picture]]) -> list[str]:
        """A caption for each list of pictures, by greedy decoding."""
        if self.chat:
            content = [{"type": "image"}] * self.settings.frames
            content.append({"type": "text", "text": self.settings.question})
            prompt = self.processor.apply_chat_template(
                [{"role": "user", "content": content}], add_generation_prompt=True
            )
            start = self.processor.tokenizer.bos_token
            inputs = self.processor(
                images=windows,
                text=[prompt] * len(windows),
                add_special_tokens=not (start and prompt.startswith(start)),
                padding=True,
                return_tensors="pt",
            )
        else:
            inputs = self.processor(images=[only for (only,) in windows], return_tensors="pt")
        tokens = self.model.generate(
            **inputs.to(device=self.device, dtype=self.dtype),
            max_new_tokens=self.settings.max_tokens,
            do_sample=False,
            num_beams=1,
        )
        if self.chat and not self.model.config.is_encoder_decoder:
            tokens = tokens[:, inputs["input_ids"].shape[1] :]
        answers: Any = self.processor.batch_decode(tokens, skip_special_tokens=True)
        return [first_sentence(answer) for answer in answers]


def first_sentence(answer: str) -> str:
    """Small models run on past their one sentence until the token limit cuts them off."""
    return " ".join(_SENTENCE_END.split(answer.strip(), maxsplit=1)[0].split())
