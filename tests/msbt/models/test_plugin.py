import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from msbt import MSBT, in_windows

WIDTHS = {"rgb": 6, "audio": 3}


def build(**settings):
    torch.manual_seed(0)
    return MSBT(WIDTHS, dim=8, heads=2, tokens=2, **settings).eval()


def inputs(batch, rows):
    mask = torch.arange(rows) < torch.linspace(rows, 2, batch)[:, None]
    return {name: torch.randn(batch, rows, width) for name, width in WIDTHS.items()}, mask


def test_the_examples_in_the_docs_learn_and_find_their_events():
    page = (Path(__file__).parents[3] / "docs/plugin.md").read_text(encoding="utf-8")
    torch.manual_seed(0)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert set(names["logits"][1].topk(3).indices.tolist()) == {4, 5, 6}
    assert set(names["scores"][0].topk(3).indices.tolist()) == {700, 701, 702}


def test_it_imports_nothing_heavier_than_torch():
    code = (
        "import sys, torch; before = set(sys.modules); from msbt import MSBT;"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["msbt"]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("span", [None, 2])
def test_autocast_changes_only_the_rounding(dtype, span):
    msbt, (x, mask) = build(span=span), inputs(3, 150)
    with torch.autocast("cpu", dtype):
        fused = msbt(x, mask)
    assert_close(fused.float(), msbt(x, mask), atol=0.06, rtol=0.03)
    fused.float().mean().backward()
    assert all(parameter.grad.isfinite().all() for parameter in msbt.parameters())


def test_it_compiles_to_one_graph_forward_and_backward():
    msbt, (x, mask) = build(span=2), inputs(3, 150)
    compiled = torch.compile(msbt, fullgraph=True, backend="aot_eager")
    ours, eager = compiled(x, mask), msbt(x, mask)
    assert_close(ours, eager)
    assert_close(*(torch.autograd.grad(out.mean(), msbt.parameters()) for out in (ours, eager)))


@pytest.mark.parametrize("span", [None, 2])
def test_an_exported_graph_takes_any_batch_and_length(span):
    msbt, axes = build(span=span), {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    shapes = (dict.fromkeys(WIDTHS, axes), axes)
    exported = torch.export.export(msbt, inputs(3, 9), dynamic_shapes=shapes).module()
    for x, mask in (inputs(2, 5), inputs(4, 200), inputs(1, 2)):
        assert_close(exported(x, mask), msbt(x, mask))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_torch_func_gives_each_videos_own_gradient():
    msbt, (x, _) = build(), inputs(2, 5)
    gradient = torch.func.grad(lambda video: msbt({k: v[None] for k, v in video.items()}).sum())
    each = torch.func.vmap(gradient)(x)
    x["rgb"].requires_grad_()
    assert_close(each["rgb"], torch.autograd.grad(msbt(x).sum(), x["rgb"])[0])


def test_with_a_span_the_work_is_linear_in_length():
    def work(rows):
        math = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
        with math, FlopCounterMode(display=False) as counter:
            build(span=4)(*inputs(1, rows))
        return counter.get_total_flops()

    assert 9 < work(2560) / work(256) <= 10


@pytest.mark.parametrize(("rows", "window"), [(5, 8), (9, 8), (100, 7), (5000, 32), (4, 1)])
def test_windows_put_every_row_back_in_its_place(rows, window):
    x, shown = inputs(3, rows)[0], []

    def network(features):
        shown.append(features["rgb"].shape[1])
        return features["rgb"] * features["audio"][..., :1]

    assert_close(in_windows(network, x, window), x["rgb"] * x["audio"][..., :1])
    assert set(shown) == {min(rows, window)}


@torch.no_grad()
def test_in_windows_an_event_comes_out_the_same_in_50_and_5000_rows():
    msbt, (short, _) = build(span=2), inputs(1, 50)
    long = inputs(1, 5000)[0]
    for name in WIDTHS:
        short[name][:, 22:28] += 3
        long[name][:, 2400:2450] = short[name]
    expected = in_windows(msbt, short, 16)[:, 22:28]
    assert_close(in_windows(msbt, long, 16)[:, 2422:2428], expected)
    assert (msbt(long)[:, 2422:2428] - msbt(short)[:, 22:28]).abs().max() > 1e-3
