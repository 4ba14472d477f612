"""From a detector's logits to the fused score `s`.

Labels for whole videos teach a network to raise every snippet of a scene that looks like trouble.
Contrast multiplies by a second factor, in which the scene cancels out, to say where the event is.
"""

from torch import Tensor

from ..models.detector import top_mean


def against_window(logits: Tensor, leads: Tensor, top_k: int | None) -> Tensor:
    """Score (B, T) by each snippet's lead over the others in its window."""
    whether = top_mean(logits, None, top_k).sigmoid()
    level = (leads.mean(dim=-1) + top_mean(leads, None, top_k)) / 2
    return whether[:, None] * (leads - level[:, None]).sigmoid()
