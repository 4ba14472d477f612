"""From a detector's logits to the fused score `s`.

Labels for whole videos teach a network to raise every snippet of a scene that looks like trouble.
Contrast multiplies by a second factor, in which the scene cancels out, to say where the event is.
"""

import torch
from torch import Tensor

from ..models.detector import top_mean

# The calm level is the mean lead over these seconds, and over at least so many snippets each way.
PAST, AHEAD, FEWEST = 300.0, 30.0, 4
MARGIN = 1.0  # of lead over the calm level, at which a snippet gets half of its plain score
CEILING_QUANTILE = 0.999  # of normal snippets' leads
BRIEF = 3.0  # seconds; so short a clip shows no calm of its own, and one twice as long does


def against_calm(
    logits: Tensor, leads: Tensor, seconds: float, ceiling: float, usual: float | None = None
) -> Tensor:
    """Score (B, T) by each snippet's lead over the scene's calm level.

    That level is never above the `ceiling` of normal footage, so an event that lasts, or that is
    all that the video shows, does not become the calm. A brief clip is judged against the
    `usual` lead of normal footage instead.
    """
    count = leads.shape[-1]
    places = torch.arange(count)
    before, after = calm_reach(seconds)
    first, end = (places - before).clamp(min=0), (places + 1 + after).clamp(max=count)
    sums = torch.nn.functional.pad(leads.cpu().double().cumsum(dim=-1), (1, 0))
    calm = ((sums[:, end] - sums[:, first]) / (end - first)).clamp(max=ceiling).float()
    if usual is not None:
        calm += min(max(2 - count * seconds / BRIEF, 0), 1) * (usual - calm)
    return logits.sigmoid() * (leads - calm.to(leads.device) - MARGIN).sigmoid()


def calm_reach(seconds: float) -> tuple[int, int]:
    """How many earlier and later snippets count in the calm level. A video's start has no past."""
    return max(int(PAST / seconds), FEWEST), max(int(AHEAD / seconds), FEWEST)


def against_window(logits: Tensor, leads: Tensor, top_k: int | None) -> Tensor:
    """Score (B, T) by each snippet's lead within its window, as runs of format 1 do."""
    whether = top_mean(logits, None, top_k).sigmoid()
    level = (leads.mean(dim=-1) + top_mean(leads, None, top_k)) / 2
    return whether[:, None] * (leads - level[:, None]).sigmoid()
