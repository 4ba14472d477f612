"""Inception I3D (Carreira and Zisserman, 2017), with the keys of piergiaj/pytorch-i3d."""

from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from .decode import Snippet, spread
from .flow import crop, snippet_flow
from .settings import SNIPPET, ExtractSettings
from .sources import fingerprint
from .weights import load_weights, placement

Size = tuple[int, int, int]

SHORT_SIDE, CROP = 256, 224


def _pad_same(x: Tensor, kernel: Size, stride: Size) -> Tensor:
    """TensorFlow's SAME padding, in which an odd cell goes at the end."""
    pads: list[int] = []
    for length, size, step in zip(x.shape[2:], kernel, stride, strict=True):
        total = max(size - (length % step or step), 0)
        pads = [total // 2, total - total // 2, *pads]
    return functional.pad(x, pads) if any(pads) else x


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int = 1, step: int = 1) -> None:
        super().__init__()
        self.kernel, self.stride = (size, size, size), (step, step, step)
        self.conv3d = nn.Conv3d(inputs, outputs, size, step, bias=False)
        self.bn = nn.BatchNorm3d(outputs, eps=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv3d(_pad_same(x, self.kernel, self.stride))).relu_()


class _Pool(nn.Module):
    def __init__(self, kernel: Size, stride: Size) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride

    def forward(self, x: Tensor) -> Tensor:
        padded = _pad_same(x, self.kernel, self.stride)  # zeros never win: x follows a ReLU
        return functional.max_pool3d(padded, self.kernel, self.stride)


class _Mixed(nn.Module):
    def __init__(self, inputs: int, *widths: int) -> None:
        super().__init__()
        self.b0 = _Unit(inputs, widths[0])
        self.b1a, self.b1b = _Unit(inputs, widths[1]), _Unit(widths[1], widths[2], 3)
        self.b2a, self.b2b = _Unit(inputs, widths[3]), _Unit(widths[3], widths[4], 3)
        self.b3a, self.b3b = _Pool((3, 3, 3), (1, 1, 1)), _Unit(inputs, widths[5])

    def forward(self, x: Tensor) -> Tensor:
        pairs = (self.b1a, self.b1b), (self.b2a, self.b2b), (self.b3a, self.b3b)
        return torch.cat([self.b0(x), *(second(first(x)) for first, second in pairs)], dim=1)


def i3d_network(channels: int) -> nn.Sequential:
    """(B, channels, frames, height, width) in -1..1, to (B, 1024)."""
    return nn.Sequential(
        OrderedDict(
            Conv3d_1a_7x7=_Unit(channels, 64, 7, 2),
            pool_2=_Pool((1, 3, 3), (1, 2, 2)),
            Conv3d_2b_1x1=_Unit(64, 64),
            Conv3d_2c_3x3=_Unit(64, 192, 3),
            pool_3=_Pool((1, 3, 3), (1, 2, 2)),
            Mixed_3b=_Mixed(192, 64, 96, 128, 16, 32, 32),
            Mixed_3c=_Mixed(256, 128, 128, 192, 32, 96, 64),
            pool_4=_Pool((3, 3, 3), (2, 2, 2)),
            Mixed_4b=_Mixed(480, 192, 96, 208, 16, 48, 64),
            Mixed_4c=_Mixed(512, 160, 112, 224, 24, 64, 64),
            Mixed_4d=_Mixed(512, 128, 128, 256, 24, 64, 64),
            Mixed_4e=_Mixed(512, 112, 144, 288, 32, 64, 64),
            Mixed_4f=_Mixed(528, 256, 160, 320, 32, 128, 128),
            pool_5=_Pool((2, 2, 2), (2, 2, 2)),
            Mixed_5b=_Mixed(832, 256, 160, 320, 32, 128, 128),
            Mixed_5c=_Mixed(832, 384, 192, 384, 48, 128, 128),
            mean=nn.AdaptiveAvgPool3d(1),
            flatten=nn.Flatten(),
        )
    )


class I3D:
    """The RGB or the flow stream as a backbone."""

    def __init__(self, path: Path, modality: str, settings: ExtractSettings) -> None:
        self.flow, self.crops = modality == "flow", settings.crops
        network = i3d_network(2 if self.flow else 3)
        load_weights(network, path, f"piergiaj/pytorch-i3d's {modality} stream")
        self.device, self.dtype = placement(settings.precision, settings.device)
        self.exact = self.dtype == torch.float32
        self.network = network.eval().to(self.device, self.dtype)
        self.identity: dict[str, Any] = {
            "model": f"i3d:{path.resolve()}",
            "weights": fingerprint(path),
            "crops": self.crops,
        }

    def prepare(self, snippet: Snippet) -> NDArray[Any]:
        """16 pictures or flow fields whose short side is 256."""
        aspect = min(max(snippet.footage.aspect, 1 / 4), 4)
        size = round(SHORT_SIDE * max(aspect, 1)), round(SHORT_SIDE / min(aspect, 1))
        positions = spread(SNIPPET, len(snippet.frames))
        if self.flow:
            return snippet_flow(snippet, positions, *size)
        return np.stack([snippet.frames[i].picture(*size) for i in positions])

    def encode(self, batch: list[NDArray[Any]]) -> NDArray[np.float32]:
        """A row for each crop of each snippet."""
        clips = np.concatenate([crop(clip, CROP, CROP, self.crops) for clip in batch])
        x = torch.from_numpy(clips).to(self.device).permute(0, 4, 1, 2, 3)
        x = x if self.flow else x / 127.5 - 1
        return self.network(x.to(self.dtype)).float().cpu().numpy()
