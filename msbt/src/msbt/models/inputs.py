"""Check what a network is given."""

from collections.abc import Mapping

import torch
from torch import Tensor


def real_rows(
    widths: Mapping[str, int], features: Mapping[str, Tensor], mask: Tensor | None
) -> list[Tensor]:
    """Return the features in the order of `widths`, with zeros where `mask` is False."""
    if set(features) != set(widths):
        raise ValueError(f"Expected the modalities {list(widths)}, but got {list(features)}.")
    inputs = [features[name] for name in widths]
    for (name, width), x in zip(widths.items(), inputs, strict=True):
        if x.ndim != 3 or x.shape[2] != width or x.shape[1] == 0:
            raise ValueError(
                f"{name} is shaped {tuple(x.shape)}; expected (batch, rows, {width}), "
                "with at least one row."
            )
        if x.shape[:2] != inputs[0].shape[:2]:
            raise ValueError(
                f"{name} is shaped {tuple(x.shape)} and {next(iter(widths))} "
                f"{tuple(inputs[0].shape)}; all modalities need the same batch and rows."
            )
    if mask is None:
        return inputs
    if mask.dtype != torch.bool or mask.shape != inputs[0].shape[:2]:
        raise ValueError(
            f"The mask is {mask.dtype}, shaped {tuple(mask.shape)}; expected torch.bool, "
            f"shaped {tuple(inputs[0].shape[:2])} and True on real rows."
        )
    return [torch.where(mask[..., None], x, 0) for x in inputs]
