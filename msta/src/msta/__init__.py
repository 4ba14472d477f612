"""Turn captions into a balanced, pseudo-labelled dataset. Each name is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._common.errors import InputError as InputError
    from ._common.records import Record as Record
    from ._common.records import read_records as read_records
    from ._common.records import write_records as write_records
    from .captions import import_captions as import_captions
    from .hub.transfer import push as push
    from .report import stats as stats
    from .stages.generate import generate as generate
    from .stages.label import label as label
    from .stages.label import score_texts as score_texts
    from .stages.summarize import summarize as summarize

_EXPORTS = {
    "InputError": "_common.errors",
    "Record": "_common.records",
    "read_records": "_common.records",
    "write_records": "_common.records",
    "import_captions": "captions",
    "push": "hub.transfer",
    "stats": "report",
    "generate": "stages.generate",
    "label": "stages.label",
    "score_texts": "stages.label",
    "summarize": "stages.summarize",
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_EXPORTS[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS})
