"""Turn captions into a balanced, pseudo-labelled dataset. Each name is imported on first use."""

from typing import TYPE_CHECKING

from ._common.exports import lazy_exports

if TYPE_CHECKING:
    from ._common.errors import InputError as InputError
    from ._common.records import Record as Record
    from ._common.records import read_records as read_records
    from ._common.records import write_records as write_records
    from .captions import import_captions as import_captions
    from .hub.transfer import push as push
    from .report import stats as stats
    from .stages.generate import generate as generate
    from .stages.imagine import imagine as imagine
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
    "imagine": "stages.imagine",
    "label": "stages.label",
    "score_texts": "stages.label",
    "summarize": "stages.summarize",
}

__all__ = list(_EXPORTS)
__getattr__, __dir__ = lazy_exports(__name__, _EXPORTS)
