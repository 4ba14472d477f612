"""The settings of `extract` and `caption`."""

from dataclasses import dataclass
from typing import Literal

from .._common.errors import InputError, suggest
from .._common.settings import Presets, setting
from ..modalities import ACTIVITY, parse_modalities

SNIPPET = 16  # frames
LONGEST = "longest_snippet"  # in an extractor's identity: seconds, if slow footage has fewer frames
MODALITIES = ("rgb", "flow", "audio")
ENCODER = "google/siglip-base-patch16-224"
STORED = (*MODALITIES, ACTIVITY)


@dataclass(frozen=True)
class VideoSettings:
    """What every command that runs a model over videos shares."""

    fps: float = setting(
        30.0, "Frame rate of a folder of frames, or a file that states none.", low=0.01, high=1000
    )
    batch_size: int = setting(8, "Pictures or clips that a model takes at once.", low=1)
    precision: Literal["auto", "float32"] = setting(
        "auto", "Arithmetic of the models; auto is bfloat16 where the hardware has it."
    )
    device: str = setting(
        "auto", "Such as cpu, cuda:1 or mps. auto is a CUDA GPU if one can be used."
    )


@dataclass(frozen=True)
class ExtractSettings(VideoSettings):
    """Which features `extract` writes, and with what."""

    modalities: str = setting("rgb,flow,audio", "Modalities to extract, with commas between.")
    rgb: str = setting(ENCODER, "An image or video encoder (Hub name or folder), or i3d:WEIGHTS.")
    flow: str = setting(
        "motion", "motion (statistics of the flow), an image or video encoder, or i3d:WEIGHTS."
    )
    audio: str = setting(
        "openai/whisper-base", "An audio encoder (Hub name or folder), or vggish:WEIGHTS."
    )
    crops: int = setting(1, "Crops of each picture: 1, 5 or 10.")
    frames: int = setting(
        1, "Frames of each snippet that an image encoder sees.", low=1, high=SNIPPET
    )

    def __post_init__(self) -> None:
        if self.crops not in (1, 5, 10):
            raise InputError(f"Setting crops is {self.crops}; it must be 1, 5 or 10.")
        for modality in self.models or [""]:
            if modality not in MODALITIES:
                raise InputError(
                    f"{modality!r} cannot be extracted. {suggest(modality, MODALITIES)}"
                )

    @property
    def models(self) -> dict[str, str]:
        """The backbone named for each chosen modality."""
        chosen = parse_modalities(self.modalities)
        return {modality: getattr(self, modality, "") for modality in chosen}


@dataclass(frozen=True)
class CaptionSettings(VideoSettings):
    """How `caption` describes a video."""

    model: str = setting(
        "HuggingFaceTB/SmolVLM-256M-Instruct", "An image-text-to-text model: Hub name or folder."
    )
    question: str = setting(
        "What is happening in this scene? Answer in one short sentence.",
        "What a chat model is asked. A plain captioner such as BLIP-2 is asked nothing.",
    )
    stride: int = setting(64, "Frames from one caption to the next.", low=1)
    window: int = setting(64, "Frames that a caption describes, from its start on.", low=1)
    frames: int = setting(1, "Frames of each window that a chat model sees.", low=1, high=64)
    max_tokens: int = setting(40, "Longest caption, in tokens.", low=1, high=1000)
    min_change: float = setting(
        0.002,
        "Share of the picture that must change for a new caption; 0 captions every window.",
        low=0,
        high=1,
    )


EXTRACT_PRESETS: Presets = {"default": {}}
CAPTION_PRESETS: Presets = {
    "default": {},
    "paper": {"model": "Salesforce/blip2-opt-2.7b", "stride": SNIPPET, "min_change": 0},
}
