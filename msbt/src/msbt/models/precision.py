"""Which device computes, and in which precision."""

import torch

from .._common.errors import InputError


def choose_device(name: str | None = None) -> torch.device:
    """Return the named device. None or `auto` is a CUDA GPU if there is one, else the CPU."""
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError):  # a build without CUDA raises the latter
        raise InputError(f"This PyTorch has no device {name!r}. Try auto or cpu.") from None


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """A context that computes in bfloat16, if that is wanted and is quicker on this device."""
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and has_bfloat16(device))
