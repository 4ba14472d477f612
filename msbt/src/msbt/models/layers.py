"""The Transformer layer and the 3-layer MLP from which MSBT is built."""

import torch.nn.functional as F
from torch import Tensor, nn

from .attention import attend
from .kernels import Dropout, Linear


class Layer(nn.Module):
    """A pre-norm Transformer layer: `x += Attention(LN(x))`, then `x += MLP(LN(x))`.

    `dropout` acts on the two residual branches, and `inner_dropout` on the attention weights and
    inside the MLP. With a `span`, a row attends only to the rows at most that far away.
    """

    def __init__(
        self,
        dim: int,
        heads: int,
        *,
        span: int | None = None,
        dropout: float = 0.2,
        inner_dropout: float = 0.1,
    ) -> None:
        super().__init__()
        if heads < 1 or dim < 1 or dim % heads:
            raise ValueError(f"The width, {dim}, must be a multiple of the heads, {heads}.")
        if span is not None and span < 0:
            raise ValueError(f"The span is {span}; it must be at least 0, or None for all rows.")
        self.heads, self.span = heads, span
        self.attention_norm = nn.LayerNorm(dim)
        self.qkv = Linear(dim, 3 * dim)
        self.attention_out = Linear(dim, dim)
        self.mlp_norm = nn.LayerNorm(dim)
        self.mlp_in = Linear(dim, dim)
        self.mlp_out = Linear(dim, dim)
        self.dropout = Dropout(dropout)
        self.inner_dropout = Dropout(inner_dropout)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Run over time. `x` is (N, T, dim), and `mask` (N, T) is True on real rows."""
        return self.update(x, *self.project(x), rows=x.shape[1], mask=mask, span=self.span)

    def cross(self, x: Tensor, context: Tensor) -> Tensor:
        """Run as a cross layer, with keys and values from `context`. `x` may have a batch of 1."""
        query = self.project(x)[0].expand(context.shape[0], -1, -1)
        _, key, value = self.project(context)
        return self.update(x, query, key, value, rows=context.shape[1])

    def project(self, x: Tensor) -> tuple[Tensor, ...]:
        """The layer's first half: queries, keys and values, each shaped as `x`."""
        return self.qkv(self.attention_norm(x)).chunk(3, dim=-1)

    def update(
        self,
        x: Tensor,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        *,
        rows: int,
        mask: Tensor | None = None,
        span: int | None = None,
    ) -> Tensor:
        """The layer's second half, for the positions in `x`. The options are those of `attend`."""
        split = [t.unflatten(-1, (self.heads, -1)).transpose(1, 2) for t in (query, key, value)]
        dropout = self.inner_dropout.p if self.training else 0.0
        attended = attend(*split, rows=rows, mask=mask, span=span, dropout=dropout)
        x = x + self.dropout(self.attention_out(attended.transpose(1, 2).flatten(2)))
        hidden = self.inner_dropout(F.relu(self.mlp_in(self.mlp_norm(x))))
        return x + self.dropout(self.mlp_out(hidden))


class Regressor(nn.Sequential):
    """The 3-layer MLP that ends both the weighting and the scoring head: (..., dim) to logits."""

    def __init__(self, dim: int, hidden: int, dropout: float) -> None:
        super().__init__(
            Linear(dim, hidden),
            nn.ReLU(),
            Dropout(dropout),
            Linear(hidden, 32),
            Dropout(dropout),
            Linear(32, 1),
            nn.Flatten(-2),
        )
