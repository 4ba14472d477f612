"""The whole method in one call. The parts are in `msta` and `msbt`."""

from typing import TYPE_CHECKING

from ._common.exports import lazy_exports

if TYPE_CHECKING:
    from .pipeline import run as run
    from .sample import demo as demo

_EXPORTS = {"run": "pipeline", "demo": "sample"}

__all__ = list(_EXPORTS)
__getattr__, __dir__ = lazy_exports(__name__, _EXPORTS)
