"""Loading models without running code from their files, and telling one model from another."""

from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from .._common.errors import InputError, is_out_of_memory, some
from ..models.precision import choose_device, has_bfloat16
from .sources import fingerprint

_UNREADABLE = (
    UnpicklingError,
    SafetensorError,
    RuntimeError,
    EOFError,
    LookupError,
    AttributeError,
)


def placement(precision: str, device: str | None = None) -> tuple[torch.device, torch.dtype]:
    """The device, and bfloat16 if it is allowed and the device computes it natively."""
    place = choose_device(device)
    return place, torch.bfloat16 if precision == "auto" and has_bfloat16(place) else torch.float32


def load_weights(network: nn.Module, path: Path, layout: str) -> None:
    """Fill a network from a state dict, in safetensors or torch's format, read as weights only."""
    if not path.is_file():
        raise InputError(f"{path}: no such weights file. Name one in the layout of {layout}.")
    try:
        if path.suffix == ".safetensors":
            state = load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
        state = {key.removeprefix("module."): value for key, value in state.items()}
    except _UNREADABLE as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"{path} is not a plain file of weights: it is cut off, or holds other objects. "
            "Download it again, or save the model's state_dict alone."
        ) from None
    wanted = {k: v for k, v in network.state_dict().items() if "num_batches_tracked" not in k}
    wrong = [k for k, v in wanted.items() if getattr(state.get(k), "shape", None) != v.shape]
    if wrong:
        raise InputError(
            f"{path} is not in the layout of {layout}: {some(wrong, 3)} missing or misshapen."
        )
    network.load_state_dict({key: state[key] for key in wanted}, strict=False, assign=True)


def model_identity(name: str) -> dict[str, Any]:
    """Where a loaded `transformers` model comes from, and a digest of its weights."""
    from huggingface_hub import try_to_load_from_cache

    folder = Path(name).resolve()
    if folder.is_dir():
        name = str(folder)
    else:
        folder = Path(str(try_to_load_from_cache(name, "config.json"))).parent
    files = sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))
    return {"model": name, "weights": fingerprint(*files)}
