"""The MSBT plug-in: steps 1 to 3 of the multi-scale bottleneck Transformer."""

from collections.abc import Mapping
from functools import partial
from itertools import permutations

import torch
from torch import Tensor, nn

from .bottleneck import Bottleneck
from .inputs import real_rows
from .kernels import Linear
from .layers import Layer, Regressor


class MSBT(nn.Module):
    """Fuse modalities that are aligned in time into (B, T, `out_features`).

    The defaults are the paper's. `pairs` names the ordered pairs (source, target) in the order of
    the output's `dim`-wide slices and of the weights. A lone modality is paired with itself.

    Args:
        widths: Each modality's name and feature width.
        dim: The width of every layer, and of each pair's output.
        heads: Attention heads.
        tokens: Bottleneck tokens at the first level.
        levels: By default `log2(tokens) + 1`, so that halving ends at one token.
        halving: Halve the tokens at each level. If off, their count is fixed.
        cross: Condense a level's tokens into the next. If off, each starts from its own.
        weighting: Learn a weight for each pair. If off, all are 1.
        weighting_layer: Let the pairs' tokens attend to each other before they are weighed.
        span: Let a row attend only to rows at most this far away, which makes time and memory
            linear in T. The tokens still see the whole input; see `in_windows`.
        dropout: On residual branches.
        inner_dropout: On attention weights and inside a layer's MLP.
        weighting_dropout: Inside the weighting's MLP.
    """

    def __init__(
        self,
        widths: Mapping[str, int],
        dim: int = 128,
        *,
        heads: int = 4,
        tokens: int = 16,
        levels: int | None = None,
        halving: bool = True,
        cross: bool = True,
        weighting: bool = True,
        weighting_layer: bool = True,
        span: int | None = None,
        dropout: float = 0.2,
        inner_dropout: float = 0.1,
        weighting_dropout: float = 0.3,
    ) -> None:
        super().__init__()
        if not widths or min(widths.values()) < 1:
            raise ValueError(f"Give each modality a width of at least 1, not {dict(widths)}.")
        levels = tokens.bit_length() if levels is None else levels
        if tokens < 1 or levels < 1:
            raise ValueError(f"Tokens ({tokens}) and levels ({levels}) must be at least 1.")
        names = list(widths)
        pairs = list(permutations(range(len(names)), 2)) or [(0, 0)]
        counts = [max(tokens >> level, 1) if halving else tokens for level in range(levels)]
        self.widths = dict(widths)
        self.pairs = [(names[a], names[b]) for a, b in pairs]
        self.out_features = len(pairs) * dim

        new_layer = partial(Layer, dim, heads, dropout=dropout, inner_dropout=inner_dropout)
        over_time = partial(new_layer, span=span)
        self.embed = nn.ModuleList(Linear(width, dim) for width in widths.values())
        self.unimodal = over_time()
        self.bottleneck = Bottleneck(pairs, counts, dim, over_time, cross=cross)
        self.weighting_layer = new_layer() if weighting and weighting_layer else None
        self.weighting = Regressor(dim, 64, weighting_dropout) if weighting else None

    def forward(
        self,
        features: Mapping[str, Tensor],
        mask: Tensor | None = None,
        *,
        return_weights: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Fuse features shaped (B, T, width). `mask` (B, T) is True on real rows.

        Padding may hold anything, affects nothing and comes out as zeros. With `return_weights`,
        the pair weights (B, P) are returned as well.
        """
        inputs = real_rows(self.widths, features, mask)
        x = torch.stack([embed(rows) for embed, rows in zip(self.embed, inputs, strict=True)])
        stacked_mask = None if mask is None else mask.repeat(len(inputs), 1)
        x = self.unimodal(x.flatten(0, 1), stacked_mask).unflatten(0, (len(inputs), -1))

        pairs, tokens = self.bottleneck(x, mask)

        weights = self._weigh(tokens.mean(dim=2).transpose(0, 1))
        scale = weights[:, None] if mask is None else weights[:, None] * mask[..., None]
        fused = (scale[..., None] * pairs.permute(1, 2, 0, 3)).flatten(2)
        return (fused, weights) if return_weights else fused

    def _weigh(self, tokens: Tensor) -> Tensor:
        """One token a pair (B, P, D) to one weight a pair (B, P)."""
        if self.weighting is None:
            return torch.ones_like(tokens[..., 0])
        if self.weighting_layer is not None:
            tokens = self.weighting_layer(tokens)
        return self.weighting(tokens).sigmoid()
