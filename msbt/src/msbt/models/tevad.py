"""TEVAD's network: a multi-scale temporal network for each modality, a fusion and an MLP."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._common.errors import InputError
from .inputs import real_rows
from .kernels import Dropout, Linear

FUSIONS = ("concat", "add", "product")


class TEVAD(nn.Module):
    """Score snippets as TEVAD does. The defaults are its authors'.

    The modality named `text` is the text side, and the others, side by side, the visual one.
    `fusion` joins the two: `concat`, or the visual side mapped to the text's width and then
    `add` or `product`. `text_temporal=False` drops the text's temporal network.
    """

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        fusion: str = "concat",
        text_temporal: bool = True,
        dropout: float = 0.7,
    ) -> None:
        super().__init__()
        if fusion not in FUSIONS:
            raise InputError(f"There is no fusion {fusion!r}. Choose from: {', '.join(FUSIONS)}.")
        text = widths.get("text", 0)
        visual = sum(widths.values()) - text
        if fusion != "concat" and not (text and visual):
            raise InputError(f"The fusion {fusion!r} needs text and another modality; use concat.")
        self.widths, self.fusion = dict(widths), fusion
        self.out_features = visual + text if fusion == "concat" else text
        self.temporal = nn.ModuleDict(
            {
                str(i): TemporalNetwork(width)
                for i, (name, width) in enumerate(widths.items())
                if name != "text" or text_temporal
            }
        )
        self.to_text = nn.Identity() if fusion == "concat" else Linear(visual, text)
        self.dropout = Dropout(dropout)
        self.mlp = nn.Sequential(
            Linear(self.out_features, 512),
            nn.ReLU(),
            Dropout(dropout),
            Linear(512, 128),
            nn.ReLU(),
            Dropout(dropout),
            Linear(128, 1),
        )

    def forward(
        self, features: Mapping[str, Tensor], mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return logits (B, T) and, for the magnitude loss, fused rows (B, T, `out_features`).

        Features are (B, T, width), and `mask` (B, T) is True on real rows. Padding affects no
        real row and no batch statistic, and its fused rows are zeros.
        """
        inputs = real_rows(self.widths, features, mask)
        sides = {}
        for i, (name, x) in enumerate(zip(self.widths, inputs, strict=True)):
            if str(i) in self.temporal:
                x = self.dropout(self.temporal[str(i)](x, mask))
            sides[name] = x
        if self.fusion == "concat":
            fused = torch.cat(list(sides.values()), dim=-1)
        else:
            text = sides.pop("text")
            visual = self.to_text(torch.cat(list(sides.values()), dim=-1))
            fused = _zero_padding(visual + text if self.fusion == "add" else visual * text, mask)
        return self.mlp(fused).squeeze(-1), fused


class TemporalNetwork(nn.Module):
    """Three dilated convolutions and a non-local block, mixed and added to the input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        branch = max(width // 4, 1)
        self.dilated = nn.ModuleList(_Convolution(width, branch, d) for d in (1, 2, 4))
        self.squeeze = Linear(width, branch, bias=False)
        self.non_local = _NonLocal(branch)
        self.mix = _Convolution(4 * branch, width, 1, bias=False)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """Map (B, T, width), whose padding must be zeros, to the same."""
        branches = [convolution(x, mask) for convolution in self.dilated]
        branches.append(self.non_local(F.relu(self.squeeze(x)), mask))
        return x + self.mix(torch.cat(branches, dim=-1), mask)


class _Convolution(nn.Module):
    def __init__(self, width: int, out: int, dilation: int, *, bias: bool = True) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(width, out, 3, padding=dilation, dilation=dilation, bias=bias)
        self.norm = _MaskedBatchNorm(out)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        return self.norm(F.relu(self.convolution(x.transpose(1, 2))).transpose(1, 2), mask)


class _NonLocal(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        inner = max(width // 2, 1)
        self.qkv = Linear(width, 3 * inner)
        self.out = Linear(inner, width)
        self.norm = _MaskedBatchNorm(width)
        nn.init.zeros_(self.norm.norm.weight)  # the block starts as the identity

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        query, key, value = _zero_padding(self.qkv(x), mask).chunk(3, dim=-1)
        rows = x.shape[1] if mask is None else mask.sum(dim=1).clamp(min=1)[:, None, None]
        # With no softmax, (Q K') V = Q (K' V), which is linear in the number of rows.
        attended = query @ ((key / rows).transpose(1, 2) @ value)
        return x + self.norm(self.out(attended), mask)


class _MaskedBatchNorm(nn.Module):
    """Batch norm over the real rows of (B, T, width). Padding comes out as zeros."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(width)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        if mask is None or not self.training:
            return _zero_padding(self.norm(x.flatten(0, 1)).reshape(x.shape), mask)
        normed = self.norm(x[mask])
        return normed.new_zeros(x.shape).index_put((mask,), normed)


def _zero_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    return x if mask is None else x * mask[..., None]
