import copy

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from msbt.models.tevad import TEVAD, TemporalNetwork

WIDTHS = {"rgb": 16, "text": 10, "audio": 3}


def shaken(network):
    torch.manual_seed(0)
    with torch.no_grad():  # the non-local block starts switched off
        for parameter in network.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.1)
    return network


def features(batch, rows):
    return {name: torch.randn(batch, rows, width) for name, width in WIDTHS.items()}


def test_the_temporal_network_agrees_with_its_equations():
    network, x = shaken(TemporalNetwork(16)), torch.randn(3, 11, 16)

    def batch_norm(rows, module):
        return F.batch_norm(rows.mT, None, None, module.norm.weight, module.norm.bias, True).mT

    def convolve(rows, module, dilation):
        weight, bias = module.convolution.weight, module.convolution.bias
        out = F.conv1d(rows.mT, weight, bias, padding="same", dilation=dilation)
        return batch_norm(out.relu().mT, module.norm)

    branches = [convolve(x, m, d) for m, d in zip(network.dilated, (1, 2, 4), strict=True)]
    squeezed, block = network.squeeze(x).relu(), network.non_local
    query, key, value = block.qkv(squeezed).chunk(3, dim=-1)
    branches.append(squeezed + batch_norm(block.out((query @ key.mT / 11) @ value), block.norm))
    assert [branch.shape[-1] for branch in branches] == [4] * 4
    expected = x + convolve(torch.cat(branches, dim=-1), network.mix, 1)
    assert_close(network(x), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("fusion", "width"), [("concat", 29), ("add", 10), ("product", 10)])
def test_a_video_scores_the_same_alone_and_in_a_padded_batch(fusion, width):
    network, x = shaken(TEVAD(WIDTHS, fusion=fusion)).eval(), features(3, 9)
    logits, fused = network(x, torch.arange(9) < torch.tensor([[9], [4], [1]]))
    assert fused.shape == (3, 9, width)
    for i, length in enumerate([9, 4, 1]):
        alone = network({name: rows[i : i + 1, :length] for name, rows in x.items()})
        assert_close((logits[i : i + 1, :length], fused[i : i + 1, :length]), alone)
        assert not fused[i, length:].any()


def test_padding_reaches_no_batch_statistic():
    tight, x = shaken(TEVAD(WIDTHS, dropout=0)), features(2, 12)
    padded = copy.deepcopy(tight)
    expected = tight({name: rows[:, :7] for name, rows in x.items()})[0]
    logits = padded(x, (torch.arange(12) < 7).expand(2, -1))[0]
    assert_close(logits[:, :7], expected, atol=1e-4, rtol=1e-4)
    assert_close(padded.state_dict(), tight.state_dict())


@pytest.mark.parametrize(("fusion", "join"), [("add", torch.add), ("product", torch.mul)])
def test_without_its_temporal_network_text_joins_as_it_is(fusion, join):
    network = TEVAD({"rgb": 16, "text": 10}, fusion=fusion, text_temporal=False).eval()
    rgb, text = torch.randn(1, 5, 16), torch.randn(1, 5, 10)
    visual = network.to_text(network.temporal["0"](rgb))
    assert_close(network({"rgb": rgb, "text": text})[1], join(visual, text))


@pytest.mark.parametrize(("fusion", "message"), [("sum", "Choose from"), ("add", "needs text")])
def test_an_impossible_fusion_is_refused(fusion, message):
    with pytest.raises(ValueError, match=message):
        TEVAD({"rgb": 8}, fusion=fusion)
