"""Scaled dot-product attention, by whichever way is fastest for the device and the length."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from . import kernels

# Query-key pairs in a head from which tiles through oneDNN beat torch's fused kernel.
TILED_FROM = 2**17
# Query-key pairs in a tile: small enough to stay in the cache.
TILE = 2**20
# Keys up to which two batched products beat the fused kernel.
FEW_KEYS = 64


def dot_product_attention(
    query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None, dropout: float
) -> Tensor:
    """`F.scaled_dot_product_attention`. Every query must be allowed at least one key."""
    if kernels.is_eager_cpu(query):
        # With dropout, a CPU has no fused kernel.
        if dropout or key.shape[2] <= FEW_KEYS:
            return _explicit(query, key, value, allowed, dropout)
        if (
            kernels.uses_onednn(query)
            and not (query.requires_grad or key.requires_grad or value.requires_grad)
            and (allowed is None or allowed.shape[2] == 1)
            and query.shape[2] * key.shape[2] >= TILED_FROM
            and (attended := _tiled(query, key, value, allowed)) is not None
        ):
            return attended
    return F.scaled_dot_product_attention(query, key, value, allowed, dropout_p=dropout)


def _explicit(
    query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None, dropout: float
) -> Tensor:
    similarity = (query * query.shape[3] ** -0.5) @ key.contiguous().mT
    if allowed is not None:
        similarity += torch.where(allowed, 0.0, -math.inf)
    return kernels.dropout(similarity.softmax(dim=-1), dropout) @ value


def _tiled(query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None) -> Tensor | None:
    """Attend a tile of queries at a time, or return None if float32 cannot hold the sums.

    A softmax subtracts each row's maximum only to keep its exponentials in range. Checking the
    sums afterwards does the same job without those two passes over the tile.
    """
    batch, heads, queries, width = query.shape
    tiles = math.ceil(queries * key.shape[2] / TILE)
    attended = query.new_empty(batch, queries, heads, width).transpose(1, 2)
    sums = query.new_empty(batch, heads, queries, 1)
    for i in range(batch):
        real = slice(None) if allowed is None else allowed[i, 0, 0]
        asking = query[i].contiguous() * (width**-0.5 / math.log(2))
        keys, values = key[i][:, real].mT.contiguous(), value[i][:, real].contiguous()
        for q, k, v, outs, totals in zip(asking, keys, values, attended[i], sums[i], strict=True):
            for tile, out, total in zip(*(x.chunk(tiles) for x in (q, outs, totals)), strict=True):
                weights = kernels.product(tile, k.T).exp2_()
                torch.sum(weights, dim=1, keepdim=True, out=total)
                torch.div(kernels.product(weights, v.T), total, out=out)
                del weights  # so that the next tile reuses its memory
    return attended if sums.log2().abs().max() < 80 else None
