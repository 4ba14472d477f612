"""Fuse text, RGB, flow and audio into frame scores. Each name is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .models.fusion import MSBT as MSBT
    from .models.windows import in_windows as in_windows

_EXPORTS = {
    "MSBT": "models.fusion",
    "in_windows": "models.windows",
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_EXPORTS[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS})
