"""The detector: from each modality's rows to a score for every row."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..modalities import TEXT
from ..settings import NetworkSettings
from .fusion import MSBT
from .head import ScoringHead
from .kernels import use_fast_kernels
from .tevad import TEVAD

# The weights of a snippet's two logits in its lead: the one that places it, and the plain one.
PLACE_WEIGHT, LOGIT_WEIGHT = 3.0, 0.5


class Output(NamedTuple):
    """What training needs. Each path through the detector has its own logits and its own loss."""

    logits: Tensor  # (paths, B, T): is this row abnormal?
    places: Tensor | None = None  # (paths, B, T): of this video's rows, which are?
    fused: Tensor | None = None  # (B, T, width), for TEVAD's magnitude loss

    @property
    def mean_logits(self) -> Tensor:
        """(B, T), over the paths."""
        return self.logits.mean(dim=0)

    @property
    def leads(self) -> Tensor:
        """(B, T): how far each snippet stands out. Only differences between snippets count."""
        if self.places is None:
            return self.mean_logits
        return LOGIT_WEIGHT * self.mean_logits + PLACE_WEIGHT * self.places.mean(dim=0)


class Scaler(nn.Module):
    """One modality's signed square root, if wanted, and then its columns' mean and deviation."""

    root: Tensor
    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("root", torch.tensor(False))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        if self.root:
            x = x.abs().sqrt().copysign(x)
        return (x - self.mean) / self.deviation

    def measure(self, blocks: Callable[[], Iterable[Tensor]]) -> None:
        """Set up a new scaler from blocks of snippets, which it goes through twice."""
        # Activations are never negative, and have long tails in which a few columns would drown
        # the rest. In other features, a root would magnify the noise around 0.
        self.root.fill_(all(block.min() >= 0 for block in blocks()))
        count, total, squares = 0, torch.zeros(()).double(), torch.zeros(()).double()
        for block in blocks():
            x = self(block).double()
            count, total, squares = count + len(x), total + x.sum(0), squares + x.square().sum(0)
        variance = (squares / count - (total / count).square()).clamp(min=0)
        self.mean.copy_(total / count)
        # A column that hardly varies in training must not be blown up when it does vary.
        self.deviation.copy_((variance + 0.01 * (variance.mean() or 100.0)).sqrt())


class Detector(nn.Module):
    """MSBT or TEVAD with its head, and the statistics of the features that it was trained on.

    With `places` it has second heads, which learn from caption scores where an event lies.
    """

    def __init__(
        self, widths: Mapping[str, int], settings: NetworkSettings, *, places: bool
    ) -> None:
        super().__init__()
        self.widths = dict(widths)
        self.scalers = nn.ModuleList(map(Scaler, widths.values()))
        outputs = 2 if places else 1
        own = sum(width for name, width in widths.items() if name != TEXT)
        self.tevad = self.fusion = None
        self.heads, self.direct = nn.ModuleList(), nn.ModuleList()
        if settings.detector == "tevad":
            self.tevad = TEVAD(
                widths,
                fusion=settings.fusion,
                text_temporal=settings.text_temporal,
                dropout=settings.head_dropout,
            )
        else:
            self.fusion = _fusion(widths, settings)
            self.heads.extend(_head(self.fusion.out_features, settings) for _ in range(outputs))
            if settings.direct and own:
                self.direct.extend(_mlp(own, settings) for _ in range(outputs))
        use_fast_kernels(self)

    def scaler(self, modality: str) -> Scaler:
        """The module that turns this modality's features into what `forward` takes."""
        scaler = self.scalers[list(self.widths).index(modality)]
        assert isinstance(scaler, Scaler)
        return scaler

    def forward(self, features: Mapping[str, Tensor], mask: Tensor | None = None) -> Output:
        """`features` are scaled and (B, T, width); zeros stand for a modality that is absent."""
        if self.tevad is not None:
            logits, fused = self.tevad(features, mask)
            return Output(logits[None].float(), fused=fused.float())
        assert self.fusion is not None
        fused = self.fusion(features, mask)
        paths = [[head(fused, mask) for head in self.heads]]
        if self.direct:
            own = torch.cat([features[name] for name in self.widths if name != TEXT], dim=-1)
            paths.append([mlp(own) for mlp in self.direct])
        return Output(*(torch.stack(each).float() for each in zip(*paths, strict=True)))


def top_rows(values: Tensor, mask: Tensor | None, k: int | None) -> Tensor:
    """Weights (..., B, T) that average each video's `k` highest real rows, or all if it has fewer.

    With no `k`, it is 1 + rows // 16.
    """
    if mask is None:
        mask = torch.ones_like(values, dtype=torch.bool)
    rows = mask.sum(dim=-1, keepdim=True)
    count = rows // 16 + 1 if k is None else rows.clamp(max=k)
    ranks = values.detach().masked_fill(~mask, -torch.inf).argsort(descending=True).argsort()
    return (ranks < count) / count


def top_mean(values: Tensor, mask: Tensor | None, k: int | None) -> Tensor:
    """The mean of each video's highest rows: (..., B, T) to (..., B)."""
    return (values * top_rows(values, mask, k)).sum(dim=-1)


class Concatenation(nn.Module):
    """The plainest fusion, to measure MSBT against: each modality's linear map, side by side."""

    def __init__(self, widths: Mapping[str, int], dim: int) -> None:
        super().__init__()
        self.names, self.out_features = list(widths), len(widths) * dim
        self.embed = nn.ModuleList(nn.Linear(width, dim) for width in widths.values())

    def forward(self, features: Mapping[str, Tensor], mask: Tensor | None = None) -> Tensor:
        rows = [embed(features[name]) for name, embed in zip(self.names, self.embed, strict=True)]
        return torch.cat(rows, dim=-1)


def _span(settings: NetworkSettings) -> int | None:
    """A span in seconds has become a count by the time that a network is built."""
    return int(settings.span or 0) or None


def _fusion(widths: Mapping[str, int], settings: NetworkSettings) -> MSBT | Concatenation:
    if settings.fusion == "concat":
        return Concatenation(widths, settings.dim)
    return MSBT(
        widths,
        settings.dim,
        heads=settings.heads,
        tokens=settings.tokens,
        levels=settings.levels,
        halving=settings.halving,
        cross=settings.cross,
        weighting=settings.weighting,
        weighting_layer=settings.weighting_layer,
        span=_span(settings),
        dropout=settings.dropout,
        inner_dropout=settings.inner_dropout,
    )


def _head(width: int, settings: NetworkSettings) -> ScoringHead:
    return ScoringHead(
        width,
        width // settings.dim,
        layers=settings.head_layers,
        hidden=settings.head_width,
        span=_span(settings),
        dropout=settings.dropout,
        inner_dropout=settings.inner_dropout,
        mlp_dropout=settings.head_dropout,
    )


def _mlp(width: int, settings: NetworkSettings) -> nn.Module:
    return nn.Sequential(
        nn.Linear(width, settings.head_width),
        nn.ReLU(),
        nn.Dropout(settings.head_dropout),
        nn.Linear(settings.head_width, 1),
        nn.Flatten(-2),
    )
