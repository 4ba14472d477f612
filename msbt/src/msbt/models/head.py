"""Step 4 of MSBT: from fused rows to one logit a snippet."""

from torch import Tensor, nn

from .layers import Layer, Regressor


class ScoringHead(nn.Module):
    """Layers over time, then an MLP. In the paper, `heads` is the number of pairs."""

    def __init__(
        self,
        width: int,
        heads: int,
        *,
        layers: int = 3,
        hidden: int = 512,
        span: int | None = None,
        dropout: float = 0.2,
        inner_dropout: float = 0.1,
        mlp_dropout: float = 0.6,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            Layer(width, heads, span=span, dropout=dropout, inner_dropout=inner_dropout)
            for _ in range(layers)
        )
        self.regressor = Regressor(width, hidden, mlp_dropout)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Map (B, T, width) to logits (B, T), whose sigmoid is the score. Ignore padded rows'."""
        for layer in self.layers:
            x = layer(x, mask)
        return self.regressor(x)
