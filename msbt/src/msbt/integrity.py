"""Whether a run's files are still as they were written.

A copy that was cut short often has the right length and ends in zeros, which safetensors reads
as weights.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from torch import nn

from ._common.file_sets import digest
from .models.detector import Detector

SECTOR = 512  # bytes
LAST_COLUMNS = 8


def changed_files(folder: Path, digests: Mapping[str, str]) -> list[str]:
    """The files that do not have their digests."""
    return [name for name, stated in digests.items() if digest(folder / name) != stated]


def is_finite(model: nn.Module) -> bool:
    """Whether every weight is."""
    return all(tensor.isfinite().all() for tensor in model.state_dict().values())


def zeroed_files(detector: Detector, own_file: Path, others: Iterable[Path]) -> list[Path]:
    """The weight files that end in zeros, for a run that has no digests."""
    found = [file for file in others if _ends_in_zeros(file)]
    # Tensors lie in order of name, so the scalers end MSBT's file, and its weights end TEVAD's.
    if _scalers_zeroed(detector) or (detector.tevad is not None and _ends_in_zeros(own_file)):
        found.append(own_file)
    return found


def _ends_in_zeros(file: Path) -> bool:
    with file.open("rb") as stream:
        stream.seek(-min(SECTOR, file.stat().st_size), os.SEEK_END)
        return not any(stream.read())


def _scalers_zeroed(detector: Detector) -> bool:
    for scaler in map(detector.scaler, detector.widths):
        # Means are truly 0 without `standardize`, and in columns that never vary. Both have the
        # lowest deviation.
        varies = scaler.deviation[-LAST_COLUMNS:] > scaler.deviation.min()
        if scaler.deviation.min() <= 0 or (varies.any() and not scaler.mean[-LAST_COLUMNS:].any()):
            return True
    return False
