"""Step 2 of MSBT: each ordered pair of modalities talks through ever fewer tokens."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from .layers import Layer

TOKEN_DEVIATION = 0.15


class Bottleneck(nn.Module):
    """All pairs (a -> b) at once, with shared weights.

    What the tokens gather from `a` does not depend on `b`, so a level costs one pass for each
    modality and one for each pair. Outputs that the equations discard are never computed.
    """

    sources: Tensor
    targets: Tensor

    def __init__(
        self,
        pairs: Sequence[tuple[int, int]],
        counts: Sequence[int],
        dim: int,
        new_layer: Callable[[], Layer],
        *,
        cross: bool,
    ) -> None:
        super().__init__()
        self.levels = nn.ModuleList(new_layer() for _ in counts)
        self.fresh = nn.ParameterList(torch.randn(1, n, dim) * TOKEN_DEVIATION for n in counts)
        self.cross = new_layer() if cross and len(counts) > 1 else None
        self.register_buffer("sources", torch.tensor([a for a, _ in pairs]), persistent=False)
        self.register_buffer("targets", torch.tensor([b for _, b in pairs]), persistent=False)

    def forward(self, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """Map (M, B, T, D) to the pairs' rows (P, B, T, D) and last tokens (P, B, n, D)."""
        modalities, batch, rows, _ = x.shape

        def for_pairs(side: Tensor, each: Tensor) -> Tensor:  # (M * B, ...) -> (P * B, ...)
            return each.unflatten(0, (modalities, batch)).index_select(0, side).flatten(0, 1)

        a = x.flatten(0, 1)
        b = for_pairs(self.targets, a)
        a_mask = None if mask is None else mask.repeat(modalities, 1)
        b_mask = None if mask is None else mask.repeat(self.sources.shape[0], 1)
        carried = None
        for level, (layer, fresh) in enumerate(zip(self.levels, self.fresh, strict=True)):
            assert isinstance(layer, Layer)
            if self.cross is None or carried is None:
                tokens = fresh.to(a.dtype).expand(a.shape[0], -1, -1)
            else:
                tokens = self.cross.cross(fresh.to(a.dtype), carried)

            # a, carried = split(layer([a ; tokens]))
            joined = torch.cat([a, tokens], dim=1)
            query, key, value = projected = layer.project(joined)
            if level == len(self.levels) - 1:
                carried = layer.update(tokens, query[:, rows:], key, value, rows=rows, mask=a_mask)
            else:
                joined = layer.update(joined, *projected, rows=rows, mask=a_mask, span=layer.span)
                a, carried = joined.split([rows, tokens.shape[1]], dim=1)

            # b, _ = split(layer([b ; carried]))
            if level == 0:  # `b` is still a modality's input, which was projected just now
                query, key, value = (for_pairs(self.targets, t[:, :rows]) for t in projected)
            else:
                query, key, value = layer.project(b)
            _, carried_key, carried_value = layer.project(carried)
            key = torch.cat([key, for_pairs(self.sources, carried_key)], dim=1)
            value = torch.cat([value, for_pairs(self.sources, carried_value)], dim=1)
            b = layer.update(b, query, key, value, rows=rows, mask=b_mask, span=layer.span)

        assert carried is not None
        last = for_pairs(self.sources, carried)
        return b.unflatten(0, (-1, batch)), last.unflatten(0, (-1, batch))
