"""VGGish (Hershey et al., 2017), with the keys of harritaylor/torchvggish."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor, nn

from .decode import Snippet
from .settings import ExtractSettings
from .sound import Listener, Samples
from .sources import fingerprint
from .weights import load_weights, placement

RATE = 16_000
WINDOW, HOP, FFT = 400, 160, 512  # samples
STEPS, BANDS = 96, 64
LOW_HZ, HIGH_HZ = 125, 7500


def _mel_bands() -> NDArray[np.float64]:
    """(FFT bins, BANDS): triangles that are evenly spaced on the HTK mel scale."""
    bins, low, high = (
        np.log1p(hz / 700) for hz in (np.fft.rfftfreq(FFT, 1 / RATE), LOW_HZ, HIGH_HZ)
    )
    peaks, spacing = np.linspace(low, high, BANDS + 2, retstep=True)
    return np.maximum(1 - np.abs(bins[:, None] - peaks[1:-1]) / spacing, 0)


_MEL_BANDS = _mel_bands()


def log_mel(samples: Samples) -> NDArray[np.float32]:
    """(steps, 64) log mel magnitudes of 16 kHz sound, a step every 10 ms."""
    windows = sliding_window_view(samples, WINDOW)[::HOP] * np.hanning(WINDOW + 1)[:-1]
    return np.log(np.abs(np.fft.rfft(windows, FFT)) @ _MEL_BANDS + 0.01).astype(np.float32)


class VGGishNetwork(nn.Module):
    """(B, 96, 64) log mel patches to (B, 128), without AudioSet's whitening and 8-bit step."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for widths in (1, 64), (64, 128), (128, 256, 256), (256, 512, 512):
            for inputs, outputs in pairwise(widths):
                self.features.append(nn.Conv2d(inputs, outputs, 3, padding=1)).append(nn.ReLU())
            self.features.append(nn.MaxPool2d(2))
        self.embeddings = nn.Sequential()
        for inputs, outputs in (6 * 4 * 512, 4096), (4096, 4096), (4096, 128):
            self.embeddings.append(nn.Linear(inputs, outputs)).append(nn.ReLU())

    def forward(self, patches: Tensor) -> Tensor:
        # The weights come from TensorFlow, which flattens with the channels last.
        return self.embeddings(self.features(patches[:, None]).permute(0, 2, 3, 1).flatten(1))


class VGGish:
    """The network as a backbone: one patch of 0.96 seconds around each snippet's middle."""

    crops = 1

    def __init__(self, path: Path, settings: ExtractSettings) -> None:
        with torch.device("meta"):
            network = VGGishNetwork()
        load_weights(network, path, "harritaylor/torchvggish")
        self.device, self.dtype = placement(settings.precision, settings.device)
        self.exact = self.dtype == torch.float32
        self.network = network.eval().to(self.device, self.dtype)
        self.listener = Listener(RATE, WINDOW + (STEPS - 1) * HOP)
        self.identity: dict[str, Any] = {
            "model": f"vggish:{path.resolve()}",
            "weights": fingerprint(path),
        }

    def prepare(self, snippet: Snippet) -> NDArray[np.float32]:
        """The snippet's log mel patch."""
        return log_mel(self.listener.around(snippet))

    def encode(self, batch: list[NDArray[Any]]) -> NDArray[np.float32]:
        """A row for each patch."""
        patches = torch.from_numpy(np.stack(batch)).to(self.device, self.dtype)
        return self.network(patches).float().cpu().numpy()
