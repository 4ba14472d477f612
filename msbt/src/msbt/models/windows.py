"""Run a network over a long video in windows as long as the videos that it was trained on."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

ROWS_AT_ONCE = 2048


def in_windows(
    network: Callable[[dict[str, Tensor]], Tensor], features: Mapping[str, Tensor], window: int
) -> Tensor:
    """Apply `network` to overlapping windows of one video, and cross-fade the results.

    Bottleneck tokens and pair weights summarise all that they are shown, so in a video 100 times
    longer than in training an event would count for 100 times less. In windows, a row's result
    depends on its surroundings alone, time is linear in length, and under `torch.no_grad` the
    working memory is constant.

    `features` are (B, T, width) with no padding, B being for instance the crops. `network` maps
    such features to (B, T, ...), and so does this function.
    """
    if window < 1:
        raise ValueError(f"The window is {window}; it must be at least 1.")
    first = next(iter(features.values()))
    batch, rows = first.shape[:2]
    if rows <= window:
        return network(dict(features))

    offsets = torch.arange(window, device=first.device)
    starts = [*range(0, rows - window, max(window // 2, 1)), rows - window]
    places = torch.tensor(starts, device=first.device)[:, None] + offsets
    # A row counts most in the window that shows it the most context on both sides.
    fade = torch.minimum(offsets + 1, window - offsets).float().expand_as(places)
    total = torch.zeros(rows, device=first.device).index_add_(0, places.flatten(), fade.flatten())
    shares = fade / total[places]

    result = None
    step = max(ROWS_AT_ONCE // (batch * window), 1)
    for place, share in zip(places.split(step), shares.split(step), strict=True):
        out = network({name: x[:, place].flatten(0, 1) for name, x in features.items()})
        out = out.reshape(batch, place.numel(), *out.shape[2:])
        out = out * share.reshape(-1, *[1] * (out.ndim - 2))
        if result is None:
            result = out.new_zeros(batch, rows, *out.shape[2:])
        result.index_add_(1, place.flatten(), out)
    assert result is not None
    return result
