import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from msbt.models import dot_product, kernels
from msbt.models.dot_product import dot_product_attention


@pytest.fixture(autouse=True)
def onednn_on_any_processor(monkeypatch):
    monkeypatch.setattr(kernels, "_HAS_ONEDNN", hasattr(torch.ops.mkldnn, "_linear_pointwise"))
    torch.manual_seed(0)


@pytest.mark.parametrize("sizes", [(100, 300), (300, 100), (4000, 1), (1, 4000)])
@pytest.mark.parametrize("bias", [True, False])
def test_linear_has_torchs_values_and_first_and_second_gradients(sizes, bias):
    layer = nn.Linear(*sizes, bias=bias)
    x = torch.randn(90, 3, 2 * sizes[0]).transpose(0, 1)[..., ::2].requires_grad_()
    wrt, results = [x, *layer.parameters()], []
    for linear in (kernels.linear, F.linear):
        out = linear(x, layer.weight, layer.bias).tanh_()
        first = torch.autograd.grad(out.sum(), wrt, create_graph=True)
        results.append([out, *first, *torch.autograd.grad(first[0].square().sum(), wrt)])
    for ours, torchs in zip(*results, strict=True):
        assert_close(ours, torchs, atol=1e-4 * torchs.abs().max().item(), rtol=0)


@pytest.mark.parametrize("rate", [0.1, 0.7])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(rate):
    x = torch.ones(100_001, 3, requires_grad=True)
    out = kernels.dropout(x, rate)
    dropped = (out == 0).flatten().float()
    assert dropped.mean() == pytest.approx(rate, abs=0.003)
    assert (dropped[1:] * dropped[:-1]).mean() == pytest.approx(rate**2, abs=0.003)
    assert out.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-4)
    assert_close(torch.autograd.grad(out.sum(), x)[0], out)
    torch.manual_seed(0)
    assert kernels.dropout(x, rate).equal(out)
    assert not kernels.dropout(x, 1).any()


@pytest.mark.parametrize("rows", [7, 100, 1100])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (8, 0), (1, 7), (1, -7)])
def test_attention_is_torchs_even_when_exponentials_leave_float32(rows, masked, scale, shift):
    query, key, value = torch.randn(3, 2, rows, 2, 8).transpose(2, 3)
    query, key = query * scale + abs(shift), key * scale + shift
    allowed = (torch.rand(2, 1, 1, rows) < 0.5).index_fill(3, torch.tensor(1), True)
    allowed = allowed if masked else None
    exact = F.scaled_dot_product_attention(query.double(), key.double(), value.double(), allowed)
    ours = dot_product_attention(query, key, value, allowed, 0)
    assert_close(ours, exact.float(), atol=2e-4, rtol=0)


def test_any_model_keeps_its_weights_and_results_with_the_fast_kernels():
    plain = nn.Sequential(nn.Linear(128, 128), nn.Dropout(), nn.Sequential(nn.Linear(128, 64)))
    fast, x = copy.deepcopy(plain.eval()), torch.randn(200, 128)
    kernels.use_fast_kernels(fast)
    assert (type(fast[1]), type(fast[2][0])) == (kernels.Dropout, kernels.Linear)
    assert_close(fast.state_dict(), plain.state_dict())
    assert_close(fast(x), plain(x))


@pytest.mark.parametrize("shape", [None, (1, 1, 40, 48), (5, 1, 1, 48)])
def test_attention_with_dropout_has_the_gradients_of_the_plain_formula(shape, monkeypatch):
    monkeypatch.setattr(dot_product, "TILE", 4 * 3 * 40 * 48)  # two videos at a time
    query, key, value = (torch.randn(5, 3, n, 48, requires_grad=True) for n in (40, 48, 48))
    allowed = torch.rand(shape) < 0.7 if shape else None

    def attend(value):
        torch.manual_seed(1)
        return dot_product_attention(query, key, value, allowed, 0.25)

    kept = attend(torch.eye(48).expand(5, 3, -1, -1)) > 0  # these values show the weights
    similarity = query @ key.mT / 48**0.5
    similarity = similarity.masked_fill(~allowed, -torch.inf) if shape else similarity
    assert kept[similarity.isfinite()].float().mean() == pytest.approx(0.75, abs=0.015)
    ours, plain = attend(value), (similarity.softmax(dim=-1) * kept / 0.75) @ value
    probe = torch.randn_like(plain)
    assert_close(ours, plain)
    assert_close(*(torch.autograd.grad(out, (query, key, value), probe) for out in (ours, plain)))
