"""What turns snippets into rows of features, and how a name chooses it."""

from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from .._common.errors import InputError
from .decode import Snippet
from .motion import Motion
from .settings import ExtractSettings

# Part of every identity. Raise it when a change of preprocessing changes the features.
RECIPE = 1


class Backbone(Protocol):
    """`prepare` runs beside the decoder, and `encode` on batches in the main thread."""

    identity: dict[str, Any]  # all that decides the features
    crops: int
    exact: bool  # whether it computes in float32

    def prepare(self, snippet: Snippet) -> NDArray[Any]:
        """Take what the model needs from a snippet, so that its frames can be let go."""
        ...

    def encode(self, batch: list[NDArray[Any]]) -> NDArray[Any]:
        """(snippets * crops, width), with a snippet's crops together."""
        ...


def load_backbone(modality: str, settings: ExtractSettings) -> Backbone:
    """Load the backbone that the settings name for a modality."""
    backbone = _named(settings.models[modality], modality, settings)
    backbone.identity = backbone.identity | {"recipe": RECIPE}
    return backbone


def _named(name: str, modality: str, settings: ExtractSettings) -> Backbone:
    kind, _, file = name.partition(":")
    serves = {"motion": ["flow"], "i3d": ["rgb", "flow"], "vggish": ["audio"]}.get(kind.lower())
    if serves is None:
        from .encoders import AudioEncoder, PictureEncoder

        if modality == "audio":
            return AudioEncoder(name, settings)
        return PictureEncoder(name, modality, settings)
    kind = kind.lower()
    if modality not in serves:
        raise InputError(f"{kind} is a backbone for {' and '.join(serves)}, not for {modality}.")
    if kind == "motion":
        return Motion()
    if not file:
        raise InputError(f"{kind} needs its weights: --{modality} {kind}:FILE.")

    from .i3d import I3D
    from .vggish import VGGish

    path = Path(file).expanduser()
    return I3D(path, modality, settings) if kind == "i3d" else VGGish(path, settings)
