"""MSBT one equation at a time: a pair at a time, explicit softmax, no padding, nothing shared.

It borrows the weights of the modules under test and none of their code. The benchmark uses it as
the peer when the authors' code is not at hand.
"""

import math

import torch
import torch.nn.functional as F


def linear(x, module):
    return F.linear(x, module.weight, module.bias)


def norm(x, module):
    return F.layer_norm(x, x.shape[-1:], module.weight, module.bias)


def layer(weights, x, context=None, rows=0):
    """A pre-norm layer. The span, if any, holds among the first `rows` positions."""

    def drop(x, module):
        return F.dropout(x, module.p, weights.training)

    def by_head(x):
        return x.reshape(*x.shape[:2], weights.heads, -1).transpose(1, 2)

    normed = norm(x, weights.attention_norm)
    other = normed if context is None else norm(context, weights.attention_norm)
    matrices, biases = weights.qkv.weight.chunk(3), weights.qkv.bias.chunk(3)
    q, k, v = map(by_head, map(F.linear, (normed, other, other), matrices, biases))
    similarity = q @ k.transpose(2, 3) / math.sqrt(q.shape[-1])
    if weights.span is not None and rows:
        ones = torch.ones(rows, rows, dtype=torch.bool, device=x.device)
        far = ones.triu(weights.span + 1) | ones.tril(-weights.span - 1)
        similarity[:, :, :rows, :rows].masked_fill_(far, -math.inf)
    attended = drop(similarity.softmax(dim=-1), weights.inner_dropout) @ v
    attended = attended.transpose(1, 2).reshape(x.shape)
    x = x + drop(linear(attended, weights.attention_out), weights.dropout)
    hidden = drop(linear(norm(x, weights.mlp_norm), weights.mlp_in).relu(), weights.inner_dropout)
    return x + drop(linear(hidden, weights.mlp_out), weights.dropout)


def mlp(weights, x):
    first, _, first_dropout, second, second_dropout, third, _ = weights
    x = F.dropout(linear(x, first).relu(), first_dropout.p, weights.training)
    x = F.dropout(linear(x, second), second_dropout.p, weights.training)
    return linear(x, third)[..., 0]


def pair(weights, a, b):
    batch, rows, _ = a.shape
    carried = None
    for level, fresh in zip(weights.levels, weights.fresh, strict=True):
        tokens = fresh.repeat(batch, 1, 1)
        if carried is not None and weights.cross is not None:
            tokens = layer(weights.cross, tokens, carried)
        both = layer(level, torch.cat([a, tokens], dim=1), rows=rows)
        a, carried = both[:, :rows], both[:, rows:]
        b = layer(level, torch.cat([b, carried], dim=1), rows=rows)[:, :rows]
    return b, carried


def fuse(msbt, features):
    """Steps 1 to 3: the fused rows and the pair weights."""
    single = {}
    for name, embed in zip(msbt.widths, msbt.embed, strict=True):
        x = linear(features[name], embed)
        single[name] = layer(msbt.unimodal, x, rows=x.shape[1])
    names = [(a, b) for a in single for b in single if a != b or len(single) == 1]
    pairs = [pair(msbt.bottleneck, single[a], single[b]) for a, b in names]

    tokens = torch.stack([carried.mean(dim=1) for _, carried in pairs], dim=1)
    if msbt.weighting_layer is not None:
        tokens = layer(msbt.weighting_layer, tokens)
    if msbt.weighting is None:
        weights = torch.ones(tokens.shape[:2])
    else:
        weights = mlp(msbt.weighting, tokens).sigmoid()
    weighted = [weights[:, i, None, None] * b for i, (b, _) in enumerate(pairs)]
    return torch.cat(weighted, dim=-1), weights


def score(head, x):
    """Step 4, up to the sigmoid."""
    for weights in head.layers:
        x = layer(weights, x, rows=x.shape[1])
    return mlp(head.regressor, x)
