"""Any image, video or audio encoder that `transformers` loads, as a backbone."""

from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor

from .._common.errors import InputError, some
from ..models.kernels import use_fast_kernels
from ..models.pretrained import loading, pretrained
from .decode import Snippet, spread
from .flow import crop, paint_flow, snippet_flow
from .settings import ExtractSettings
from .sound import Listener
from .weights import model_identity, placement

CROP_MARGIN = 256 / 224
AUDIO_SECONDS = 1  # heard around each snippet's middle
FREE_SIZE = 384  # for a model that takes pictures of any size


class _Encoder:
    """A model that turns each input into one vector."""

    def __init__(self, name: str, settings: ExtractSettings, kinds: tuple[str, ...]) -> None:
        self.device, self.dtype = placement(settings.precision, settings.device)
        self.model, report = pretrained(
            transformers.AutoModel, name, dtype=self.dtype, output_loading_info=True
        )
        self.identity = model_identity(name)
        # Weights that the file lacks are random. A pooler can be passed by; a mask is never used.
        missing = sorted(key for key in report["missing_keys"] if "mask" not in key)
        self.pooled = not missing
        if untrained := [key for key in missing if "pooler" not in key]:
            raise InputError(f"The model {name!r} has no weights for {some(untrained, 3)}.")
        use_fast_kernels(self.model.to(self.device))
        towers = (getattr(self.model, f"get_{kind}_features", None) for kind in kinds)
        whole = self.model.get_encoder() if self.model.config.is_encoder_decoder else self.model
        self.forward = next(filter(None, towers), whole)

    def vectors(self, inputs: Any) -> Tensor:
        """The model's own summary of each input, or else the mean of its tokens."""
        output = self.forward(**inputs.to(device=self.device, dtype=self.dtype))
        vectors = output if isinstance(output, Tensor) else output.get("pooler_output")
        if vectors is None or not self.pooled:
            vectors = output.last_hidden_state
        vectors = vectors.float().cpu()
        if vectors.ndim > 3:  # a convolutional network's (B, width, ...)
            return vectors.flatten(2).mean(dim=2)
        return vectors.mean(dim=1) if vectors.ndim == 3 else vectors


class PictureEncoder:
    """An image or video encoder, over RGB frames or over flow painted in colour.

    One crop is the whole frame, squeezed to the model's size: an event may be at the edge.
    """

    def __init__(self, name: str, modality: str, settings: ExtractSettings) -> None:
        self.flow, self.crops = modality == "flow", settings.crops
        with loading(name):
            self.clip_length = _clip_length(pretrained(transformers.AutoConfig, name))
            self.processor = _picture_processor(name, video=bool(self.clip_length))
            self.encoder = _Encoder(name, settings, ("video" if self.clip_length else "image",))
        self.exact = self.encoder.dtype == torch.float32
        self.frames = self.clip_length or settings.frames
        size = _input_size(self.processor)
        self.width, self.height = size or (FREE_SIZE, FREE_SIZE)
        self.options = {"do_resize": False, "do_center_crop": False} if size else {}
        self.identity = self.encoder.identity | {"crops": self.crops}
        if not self.clip_length:
            self.identity["frames"] = self.frames

    def prepare(self, snippet: Snippet) -> NDArray[Any]:
        """The pictures or flow fields that the model will see, not yet cropped."""
        margin = 1 if self.crops == 1 else CROP_MARGIN
        size = round(self.width * margin), round(self.height * margin)
        positions = spread(self.frames, len(snippet.frames))
        if self.flow:
            return snippet_flow(snippet, positions, *size)
        return np.stack([snippet.frames[i].picture(*size) for i in positions])

    def encode(self, batch: list[NDArray[Any]]) -> NDArray[np.float32]:
        """A row for each crop of each snippet."""
        clips = np.concatenate([crop(clip, self.width, self.height, self.crops) for clip in batch])
        clips = paint_flow(clips) if self.flow else clips
        if self.clip_length:
            return self._vectors([list(clip) for clip in clips]).numpy()
        moments = [self._vectors(list(clips[:, i])) for i in range(self.frames)]
        return torch.stack(moments).mean(dim=0).numpy()

    def _vectors(self, items: list[Any]) -> Tensor:
        known = {
            key: off for key, off in self.options.items() if getattr(self.processor, key, None)
        }
        return self.encoder.vectors(self.processor(items, return_tensors="pt", **known))


def _clip_length(config: Any) -> int | None:
    """The frames that a video model takes; None for an image model."""
    vision = getattr(config, "vision_config", config)
    return getattr(vision, "num_frames", None) or getattr(vision, "frames_per_clip", None)


def _picture_processor(name: str, *, video: bool) -> Any:
    try:
        return pretrained(transformers.AutoImageProcessor, name)
    except (OSError, ValueError):
        if not video:
            raise
        return pretrained(transformers.AutoVideoProcessor, name)


def _input_size(processor: Any) -> tuple[int, int] | None:
    settings = processor.to_dict()
    size = settings.get("crop_size" if settings.get("do_center_crop") else "size") or {}
    side = size.get("shortest_edge")
    width, height = size.get("width") or side, size.get("height") or side
    return (width, height) if width and height else None


class AudioEncoder:
    """An audio encoder, over the second of sound around each snippet."""

    crops = 1

    def __init__(self, name: str, settings: ExtractSettings) -> None:
        with loading(name):
            self.processor = pretrained(transformers.AutoFeatureExtractor, name)
            self.encoder = _Encoder(name, settings, ("audio",))
        self.exact = self.encoder.dtype == torch.float32
        rate = self.processor.sampling_rate
        self.listener = Listener(rate, rate * AUDIO_SECONDS)
        self.identity = self.encoder.identity
        self.options = {"sampling_rate": rate}
        if self.encoder.model.config.model_type == "whisper":
            self.options["max_length"] = self.listener.count
            _shorten_whisper(self.encoder.forward, self.listener.count // self.processor.hop_length)

    def prepare(self, snippet: Snippet) -> NDArray[np.float32]:
        """The snippet's samples."""
        return self.listener.around(snippet)

    def encode(self, batch: list[NDArray[Any]]) -> NDArray[np.float32]:
        """A row for each snippet."""
        inputs = self.processor(batch, return_tensors="pt", **self.options)
        return self.encoder.vectors(inputs).numpy()


def _shorten_whisper(encoder: Any, steps: int) -> None:
    """Whisper insists on 30 seconds, which would be 29 of padding. Keep its first positions."""
    encoder.config.max_source_positions = positions = steps // 2
    table = encoder.embed_positions.weight[:positions]
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(table)
