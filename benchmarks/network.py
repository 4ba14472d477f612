"""Time the MSBT network beside its authors' code, in training and in inference.

    python benchmarks/network.py --peer path/to/a/checkout/of/shengyangsun/MSBT

Both sides have the paper's sizes, three modalities (the authors' code takes no other number),
attention over all rows and the same dropout, loss, optimiser and precision. Without `--peer`, the
peer is the equation-by-equation version from the tests.
"""

import argparse
import multiprocessing
import runpy
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from msbt import MSBT
from msbt.models.head import ScoringHead

WIDTHS = {"audio": 128, "rgb": 1024, "flow": 1024}
BATCH, TOP_K, HEAD_LAYERS = 32, 9, 3
SIDES = ("peer", "msbt")
CASES = ["train:32", "train:200", "infer:32", "infer:200", "infer:2000"]
EQUATIONS = Path(__file__).parents[1] / "tests/msbt/models/equations.py"


class Ours(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fusion = MSBT(WIDTHS)
        self.head = ScoringHead(self.fusion.out_features, 6, layers=HEAD_LAYERS)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        return self.head(self.fusion(features)).sigmoid()


class Equations(Ours):
    def __init__(self) -> None:
        super().__init__()
        self.slow = SimpleNamespace(**runpy.run_path(str(EQUATIONS)))

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        return self.slow.score(self.head, self.slow.fuse(self.fusion, features)[0]).sigmoid()


class Authors(nn.Module):
    def __init__(self, checkout: Path, device: str) -> None:
        super().__init__()
        if device == "cpu":
            Tensor.cuda = lambda self: self  # type: ignore[assignment, method-assign, misc]
        sys.path.insert(0, str(checkout))
        from MultimodalTransformer import MultimodalTransformer

        sizes = {"a_feature_size": 128, "v_feature_size": 1024, "f_feature_size": 1024}
        sizes |= {"hid_dim": 128, "ffn_dim": 128, "nhead": 4, "n_bottleneck": 16}
        self.model = MultimodalTransformer(
            SimpleNamespace(
                **sizes, n_transformer_layer=HEAD_LAYERS, dropout=0.2, bottleneck_std=0.15
            )
        )

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        # Given no lengths, it skips its contrastive loss, which msbt does not compute either.
        return self.model(*features.values(), None)[0]


def prepare(side: str, case: str, options: argparse.Namespace) -> Callable[[], object]:
    """Build one side's model and input, and return the work to be timed."""
    torch.manual_seed(0)
    device, (work, rows) = options.device, case.split(":")
    model: nn.Module
    if side == "msbt":
        model = Ours()
    else:
        model = Authors(options.peer, device) if options.peer else Equations()
    model.to(device).train(work == "train")
    batch = BATCH if work == "train" else options.crops
    features = {k: torch.randn(batch, int(rows), w, device=device) for k, w in WIDTHS.items()}
    labels = (torch.arange(batch, device=device) % 2).float()
    optimiser = torch.optim.SGD(model.parameters(), lr=4e-4, weight_decay=5e-4)
    network: Callable[[dict[str, Tensor]], Tensor] = model
    if side in options.compile:
        network = torch.compile(model, mode="reduce-overhead" if device == "cuda" else None)

    @contextmanager
    def precision() -> Iterator[None]:
        torch.backends.mkldnn.enabled = not options.no_onednn  # type: ignore[assignment]
        with torch.autocast(device, torch.bfloat16, enabled=options.bf16):
            yield

    def train() -> None:
        optimiser.zero_grad()
        with precision():
            scores = network(features)
        F.binary_cross_entropy(scores.float().topk(TOP_K).values.mean(dim=1), labels).backward()
        optimiser.step()

    def infer() -> Tensor:
        with torch.no_grad(), precision():
            return network(features)

    return train if work == "train" else infer


def seconds(work: Callable[[], object], device: str) -> float:
    start = time.perf_counter()
    work()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def time_both(case: str, options: argparse.Namespace) -> list[float]:
    """Median seconds of the peer and of msbt, taking turns so that both meet the same noise."""
    sides = [prepare(side, case, options) for side in SIDES]
    for work in sides * 2:  # the first steps pay for fresh memory and for building kernels
        seconds(work, options.device)
    turns: list[list[float]] = []
    while len(turns) < options.turns or sum(map(sum, turns)) < options.seconds:
        turns.append([seconds(work, options.device) for work in sides])
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def working_memory(side: str, case: str, options: argparse.Namespace) -> int:
    """Peak bytes above what the process holds once its model and input exist. Linux only."""
    work = prepare(side, case, options)
    if options.device == "cuda":
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before

    def peak() -> int:
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024

    Path("/proc/self/clear_refs").write_text("5")  # lower the recorded peak to the present size
    before = peak()
    work()
    return peak() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="a checkout of shengyangsun/MSBT")
    parser.add_argument("--cases", nargs="+", default=CASES, help="train:ROWS or infer:ROWS")
    parser.add_argument("--memory", nargs="*", default=["infer:2000"], help="cases to weigh")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--bf16", action="store_true", help="autocast, on both sides")
    parser.add_argument("--compile", nargs="+", default=[], choices=SIDES, help="use torch.compile")
    parser.add_argument("--no-onednn", action="store_true", help="keep msbt's products in MKL")
    parser.add_argument("--crops", type=int, default=1, help="the batch in inference")
    parser.add_argument("--turns", type=int, default=3, help="at least this many for each case")
    parser.add_argument("--seconds", type=float, default=4, help="at least this long for each")
    options = parser.parse_args()

    peer = "the authors' code" if options.peer else "the tests' equation-by-equation version"
    cuda = options.device == "cuda"
    where = torch.cuda.get_device_name() if cuda else f"{torch.get_num_threads()} threads"
    precision = "bfloat16" if options.bf16 else "float32"
    print(f"Peer: {peer}. {where}, {precision}, torch {torch.__version__}.\n")
    print("| Work | Peer | msbt | Ratio |\n|---|---|---|---|")
    # A process for each case: how much freed memory an earlier one leaves behind changes the times.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
        for case in options.cases:
            slow, fast = (1e3 * s for s in fresh.submit(time_both, case, options).result())
            print(f"| {case} | {slow:,.1f} ms | {fast:,.1f} ms | {slow / fast:.2f}x |", flush=True)
        for case in options.memory:
            big, small = (
                fresh.submit(working_memory, side, case, options).result() / 1e6 for side in SIDES
            )
            print(f"| {case}, memory | {big:,.0f} MB | {small:,.0f} MB | {big / small:.1f}x |")


if __name__ == "__main__":
    main()
