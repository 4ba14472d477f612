import pytest
import torch
from torch.testing import assert_close

from msbt import MSBT
from msbt.models.head import ScoringHead

from . import equations

WIDTHS = {"rgb": 12, "audio": 5, "text": 7}
SETTINGS = [
    {},
    {"cross": False},
    {"weighting": False},
    {"weighting_layer": False},
    {"halving": False, "tokens": 4},
    {"halving": False, "tokens": 3, "levels": 2, "cross": False, "weighting": False},
    {"tokens": 1},
    {"tokens": 32},
    {"span": 0, "tokens": 2},
    {"span": 3, "tokens": 4},
    {"span": 11, "tokens": 2},
]


def build(widths=WIDTHS, **settings):
    torch.manual_seed(0)
    msbt = MSBT(widths, dim=16, **settings).eval()
    with torch.no_grad():  # so that no two norms are alike
        for parameter in msbt.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.05)
    return msbt


def features(batch, rows, widths=WIDTHS):
    return {name: torch.randn(batch, rows, width) for name, width in widths.items()}


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("rows", [1, 9, 150])
def test_values_and_gradients_agree_with_the_equations(settings, rows):
    msbt, x = build(**settings), features(2, rows)
    fast, slow = msbt(x, return_weights=True), equations.fuse(msbt, x)
    assert_close(fast, slow, atol=1e-5, rtol=1e-4)
    with torch.no_grad():
        assert_close(msbt(x), slow[0], atol=1e-5, rtol=1e-4)
    probe = torch.randn_like(slow[0]) / rows
    fast, slow = (torch.autograd.grad(out[0], msbt.parameters(), probe) for out in (fast, slow))
    assert_close(fast, slow, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("count", range(1, 7))
def test_one_to_six_modalities_agree_with_the_equations(count):
    widths = {f"sensor.{i}": 3 + i for i in range(count)}
    msbt, x = build(widths, tokens=2), features(2, 5, widths)
    fused = msbt(dict(reversed(x.items())))
    assert fused.shape == (2, 5, msbt.out_features) == (2, 5, 16 * max(count * (count - 1), 1))
    assert_close(fused, equations.fuse(msbt, x)[0], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("span", [None, 2])
def test_the_head_agrees_with_the_equations(span):
    head, x = ScoringHead(24, 3, span=span).eval(), torch.randn(2, 11, 24)
    assert_close(head(x), equations.score(head, x))


def test_the_defaults_are_the_papers():
    msbt = MSBT({"rgb": 1024, "flow": 1024, "audio": 128, "text": 768})
    assert [tuple(t.shape[1:]) for t in msbt.bottleneck.fresh] == [
        (n, 128) for n in (16, 8, 4, 2, 1)
    ]
    assert (msbt.out_features, msbt.unimodal.heads, len(set(msbt.pairs))) == (12 * 128, 4, 12)


@pytest.mark.parametrize("span", [None, 3])
@pytest.mark.parametrize("lengths", [(9, 4, 1, 0), (200, 70, 1, 0)])
def test_a_video_scores_the_same_alone_and_in_a_padded_batch(span, lengths):
    msbt = build(span=span, tokens=4)
    head = ScoringHead(msbt.out_features, 6, layers=1, span=span).eval()
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    x = {k: v.masked_fill(~mask[..., None], torch.nan) for k, v in features(*mask.shape).items()}
    fused = msbt(x, mask=mask)
    together = head(fused, mask)
    assert not fused[~mask].any()
    for i, length in enumerate(lengths[:-1]):
        alone = head(msbt({name: rows[i : i + 1, :length] for name, rows in x.items()}))
        assert_close(together[i, :length], alone[0], atol=1e-5, rtol=1e-4)
    together[mask].sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in msbt.parameters())


@pytest.mark.parametrize(
    ("change", "mask", "message"),
    [
        ({"flow": torch.zeros(2, 4, 3)}, None, "Expected the modalities"),
        ({"audio": torch.zeros(2, 4, 6)}, None, r"audio is shaped \(2, 4, 6\).*rows, 5"),
        ({"audio": torch.zeros(2, 5, 5)}, None, "same batch and rows"),
        ({}, torch.ones(2, 4), "torch.bool"),
        ({}, torch.ones(2, 3, dtype=torch.bool), r"shaped \(2, 4\)"),
    ],
)
def test_a_wrong_input_is_named(change, mask, message):
    with pytest.raises(ValueError, match=message):
        build()(features(2, 4) | change, mask=mask)


@pytest.mark.parametrize("settings", [{"heads": 3}, {"tokens": 0}, {"levels": 0}, {"span": -1}])
def test_an_impossible_setting_is_refused(settings):
    with pytest.raises(ValueError, match="must be"):
        build(**settings)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("span", [None, 3])
@pytest.mark.parametrize("mixed", [False, True])
def test_a_gpu_gives_the_cpus_results(span, mixed):
    msbt, x = build(span=span, heads=2), features(3, 150)
    mask = torch.arange(150) < torch.tensor([[150], [9], [0]])
    expected, tolerance = msbt(x, mask), 0.08 if mixed else 1e-4
    with torch.autocast("cuda", torch.bfloat16, mixed):
        fused = msbt.cuda()({name: rows.cuda() for name, rows in x.items()}, mask.cuda())
    assert_close(fused.float().cpu(), expected, atol=tolerance, rtol=tolerance)
    fused.float().mean().backward()
    assert all(parameter.grad.isfinite().all() for parameter in msbt.parameters())
