"""The settings of the network."""

from dataclasses import dataclass
from typing import Literal

from .._common.errors import InputError
from .._common.settings import setting
from .lengths import HELP, check_length


@dataclass(frozen=True)
class NetworkSettings:
    """The detector's layers. The defaults are those of the default preset with MSBT."""

    detector: Literal["msbt", "tevad"] = setting("msbt", "The network and its loss.")
    standardize: bool = setting(
        True, "Centre and scale each column, after a root if none is negative."
    )
    fusion: Literal["msbt", "concat", "add", "product"] = setting(
        "msbt", "How modalities join: msbt or concat; for TEVAD, concat, add or product."
    )
    dim: int = setting(64, "MSBT's width.", low=1, high=4096)
    heads: int = setting(4, "MSBT's attention heads.", low=1)
    tokens: int = setting(4, "Bottleneck tokens at the first level.", low=1, high=1024)
    levels: int | None = setting(None, "By default log2(tokens) + 1.", low=1, high=64)
    halving: bool = setting(True, "Halve the tokens at each level.")
    cross: bool = setting(True, "Condense each level's tokens into the next.")
    weighting: bool = setting(True, "Learn a weight for each pair of modalities.")
    weighting_layer: bool = setting(True, "Let the pairs attend to each other before weighting.")
    span: float | str | None = setting(
        None, f"How far a snippet attends; 0 for no limit. {HELP} By default 1s, and at least 2."
    )
    head_layers: int = setting(0, "Transformer layers between fusion and scores.", low=0, high=64)
    head_width: int = setting(128, "Width of the scoring MLP.", low=1, high=16_384)
    direct: bool = setting(True, "Also score each snippet from its own features, past the fusion.")
    text_temporal: bool = setting(True, "Give text its temporal network, in TEVAD.")
    dropout: float = setting(0.2, "On MSBT's residual branches.", low=0, high=0.99)
    inner_dropout: float = setting(0.0, "Inside MSBT's layers.", low=0, high=0.99)
    head_dropout: float = setting(0.5, "In the scoring MLP, and all of TEVAD.", low=0, high=0.99)

    def __post_init__(self) -> None:
        check_length(self, "span", whole=True)
        fusions = ("msbt", "concat") if self.detector == "msbt" else ("concat", "add", "product")
        if self.fusion not in fusions:
            raise InputError(
                f"The {self.detector} detector has no fusion {self.fusion!r}. "
                f"Choose from: {', '.join(fusions)}."
            )
        if self.dim % self.heads:
            raise InputError(f"Setting dim, {self.dim}, must be a multiple of heads, {self.heads}.")
