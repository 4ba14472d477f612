"""Scaled dot-product attention, by whichever way is fastest for the device and the length."""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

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
        if dropout:  # for which a CPU has no fused kernel
            return _WithDropout.apply(query, key, value, allowed, dropout)
        if key.shape[2] <= FEW_KEYS:
            return _weights(query * query.shape[3] ** -0.5, key.contiguous(), allowed) @ value
        if (
            kernels.uses_onednn(query)
            and not (query.requires_grad or key.requires_grad or value.requires_grad)
            and (allowed is None or allowed.shape[2] == 1)
            and query.shape[2] * key.shape[2] >= TILED_FROM
            and (attended := _tiled(query, key, value, allowed)) is not None
        ):
            return attended
    return F.scaled_dot_product_attention(query, key, value, allowed, dropout_p=dropout)


def _weights(scaled_query: Tensor, key: Tensor, allowed: Tensor | None) -> Tensor:
    similarity = scaled_query @ key.mT
    if allowed is not None:
        similarity += torch.where(allowed, 0.0, -math.inf)
    return similarity.softmax(dim=-1)


class _WithDropout(torch.autograd.Function):
    """Attend to a few videos at a time, so that their weights never leave the cache.

    Only the dropout masks are kept, at a byte a weight; the backward pass recomputes the rest.
    """

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None, rate: float
    ) -> Tensor:
        attended, masks = _like(query), []
        for part, _, _, v, weights in _few_at_a_time(query, key, value, allowed):
            mask, ctx.scale = kernels.survivors(weights.shape, rate)
            masks.append(mask.to(torch.int8))
            torch.mul(weights.mul_(mask) @ v, ctx.scale, out=attended[part])
        ctx.save_for_backward(query, key, value, allowed, attended, *masks)
        return attended

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, allowed, attended, *masks = ctx.saved_tensors
        query_grad, key_grad, value_grad = _like(query), _like(key), _like(value)
        parts = _few_at_a_time(query, key, value, allowed)
        for (part, q, k, v, weights), mask in zip(parts, masks, strict=True):
            kept, out_grad = mask.float().mul_(weights), grad[part].contiguous() * ctx.scale
            value_grad[part] = kept.mT @ out_grad
            # Through the softmax: w * (g - sum(w * g)), in which that sum is grad . attended.
            mean = (grad[part] * attended[part]).sum(dim=-1, keepdim=True)
            similarity_grad = kept.mul_(out_grad @ v.mT).addcmul_(weights, mean, value=-1)
            torch.mul(similarity_grad @ k, query.shape[3] ** -0.5, out=query_grad[part])
            key_grad[part] = similarity_grad.mT @ q
        return query_grad, key_grad, value_grad, None, None


def _few_at_a_time(
    query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None
) -> Iterator[tuple[slice, Tensor, Tensor, Tensor, Tensor]]:
    """Yield a slice of the batch, with its scaled queries, keys, values and attention weights."""
    batch, heads, queries, width = query.shape
    step = max(TILE // 2 // (heads * queries * max(key.shape[2], width)), 1)
    for start in range(0, batch, step):
        part = slice(start, start + step)
        q, k, v = (x[part].contiguous() for x in (query, key, value))
        q = q * width**-0.5
        own = allowed if allowed is None or len(allowed) == 1 else allowed[part]
        yield part, q, k, v, _weights(q, k, own)


def _like(x: Tensor) -> Tensor:
    """An empty (N, heads, length, width), laid out so that joining its heads needs no copy."""
    batch, heads, length, width = x.shape
    return x.new_empty(batch, length, heads, width).transpose(1, 2)


def _tiled(query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None) -> Tensor | None:
    """Attend a tile of queries at a time, or return None if float32 cannot hold the sums.

    A softmax subtracts each row's maximum only to keep its exponentials in range. Checking the
    sums afterwards does the same job without those two passes over the tile.
    """
    batch, heads, queries, width = query.shape
    tiles = math.ceil(queries * key.shape[2] / TILE)
    attended = _like(query)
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
