"""Attention over a video's rows and the bottleneck tokens that follow them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .dot_product import dot_product_attention

# The fewest rows that share one set of keys in local attention. Smaller blocks waste less work on
# keys outside the span, but make for less efficient products.
SMALLEST_BLOCK = 16


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    rows: int,
    mask: Tensor | None = None,
    span: int | None = None,
    dropout: float = 0.0,
) -> Tensor:
    """Attend with tensors shaped (N, heads, length, width).

    The first `rows` keys are a video's rows, and any others are tokens. `mask` (N, rows) is True
    on real rows. With a `span`, the first `rows` queries are those same rows, and each sees the
    tokens and the rows at most `span` away; any further query sees everything.
    """
    tokens = key.shape[2] - rows
    if span is None:
        allowed = None
        if mask is not None:
            # A video that is all padding sees its padding: an empty softmax has no value.
            allowed = mask | ~mask.any(dim=1, keepdim=True)
            allowed = F.pad(allowed, (0, tokens), value=True)[:, None, None]
        return dot_product_attention(query, key, value, allowed, dropout)

    block = max(SMALLEST_BLOCK, 2 * span)
    # An exported graph must hold for every length, so it cannot choose by length.
    if torch.compiler.is_exporting() or rows <= 2 * (block + 2 * span):
        place = torch.arange(rows, device=query.device)
        allowed = ((place[:, None] - place).abs() <= span)[None]
        asking = query.shape[2] - rows
        allowed = F.pad(allowed, (0, 0, 0, asking), value=True)
        if mask is not None:
            allowed = allowed & (mask[:, None] | ~F.pad(mask, (0, asking), value=True)[..., None])
        allowed = F.pad(allowed, (0, tokens), value=True)[:, None]
        return dot_product_attention(query, key, value, allowed, dropout)

    local = _in_blocks(query[:, :, :rows], key, value, mask, span, block, dropout)
    if query.shape[2] == rows:
        return local
    gathered = attend(query[:, :, rows:], key, value, rows=rows, mask=mask, dropout=dropout)
    return torch.cat([local, gathered], dim=2)


def _in_blocks(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    span: int,
    block: int,
    dropout: float,
) -> Tensor:
    """Local attention in linear time: each block of rows gets only the keys within its reach."""
    batch, _, rows, _ = query.shape
    tokens, spare, reach = key.shape[2] - rows, -rows % block, block + 2 * span
    blocks = (rows + spare) // block

    def within_reach(x: Tensor) -> Tensor:  # -> (N * blocks, heads, reach + tokens, width)
        near = F.pad(x[:, :, :rows], (0, 0, span, span + spare)).unfold(2, reach, block)
        shared = x[:, None, :, rows:].expand(-1, blocks, -1, -1, -1)
        return torch.cat([near.permute(0, 2, 1, 4, 3), shared], dim=3).flatten(0, 1)

    if mask is None:
        mask = torch.ones(batch, rows, dtype=torch.bool, device=query.device)
    real_keys = F.pad(mask, (span, span + spare)).unfold(1, reach, block).flatten(0, 1)
    real_queries = F.pad(mask, (0, spare)).reshape(-1, block)
    place = torch.arange(reach, device=query.device)
    allowed = (place[:block, None] + span - place).abs() <= span
    allowed = allowed & (real_keys[:, None] | ~real_queries[..., None])
    allowed = F.pad(allowed, (0, tokens), value=True)[:, None]

    query = F.pad(query, (0, 0, 0, spare)).unflatten(2, (blocks, block)).transpose(1, 2)
    out = dot_product_attention(
        query.flatten(0, 1), within_reach(key), within_reach(value), allowed, dropout
    )
    return out.unflatten(0, (batch, blocks)).transpose(1, 2).flatten(2, 3)[:, :, :rows]
