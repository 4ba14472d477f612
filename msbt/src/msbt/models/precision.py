"""Which device computes, and in which precision."""

import re

import torch

from .._common.errors import InputError
from .._common.progress import note


def choose_device(name: str | None = None) -> torch.device:
    """Return the named device. None or `auto` is a CUDA GPU that this torch runs on, else the CPU.

    Apple's GPU has to be named, as `mps`: nothing here has been tested on one.
    """
    name = (name or "auto").strip().lower()
    if name == "auto":
        if not torch.cuda.is_available():
            return torch.device("cpu")
        device = _named("cuda")
        if fault := _unsupported(device):
            note(f"{fault} Until then, the CPU is used.")
            return torch.device("cpu")
        return device
    device = _named(name)
    if device.type == "cuda" and (fault := _unsupported(device)):
        raise InputError(f"{fault} Or give --device cpu.")
    return device


def _named(name: str) -> torch.device:
    try:
        device = torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError):  # which one depends on the kind of device
        device = None
    if device is None or device.type == "meta":
        raise InputError(f"This PyTorch has no device {name!r}. Try auto or cpu.")
    return device


def _unsupported(device: torch.device) -> str | None:
    """Why this torch cannot run on an NVIDIA card. It calls one available all the same."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    card = torch.cuda.get_device_capability(device)
    # Machine code (sm) serves later cards of its own generation, and PTX (compute) all later ones.
    if not built or any(
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in built
    ):
        return None
    return (
        f"PyTorch {torch.__version__} was not built for the {torch.cuda.get_device_name(device)} "
        f"(compute capability {card[0]}.{card[1]}). Install a build that was: see docs/install.md."
    )


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """A context that computes in bfloat16, if that is wanted and is quicker on this device."""
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and has_bfloat16(device))
