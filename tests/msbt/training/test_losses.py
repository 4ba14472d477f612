import math

import pytest
import torch

from msbt.models.detector import Detector, Output
from msbt.settings import fit_settings
from msbt.training.losses import detector_loss
from msbt.training.samples import Batch


def test_the_papers_loss_is_cross_entropy_on_the_mean_of_the_highest_scores():
    scores = torch.tensor([[0.9, 0.1, 0.7, 0.8], [0.2, 0.4, 0.99, 0.99]])
    mask = torch.tensor([[True] * 4, [True, True, False, False]])
    batch = Batch({}, mask, torch.tensor([1.0, 0.0]), torch.zeros(2, 4))
    settings = fit_settings("paper", top_k=3)
    loss = detector_loss(Output(scores.logit()[None]), batch, settings, taught=False)
    assert loss.item() == pytest.approx(-(math.log(0.8) + math.log(1 - 0.3)) / 2, rel=1e-5)


def test_tevads_loss_has_its_four_terms_and_chooses_rows_by_magnitude():
    scores = torch.tensor([[0.6, 0.9, 0.8], [0.3, 0.1, 0.5]])
    fused = torch.tensor([[[30.0, 0], [1, 0], [0, 40]], [[6, 0], [0, 8], [1, 1]]])
    batch = Batch({}, None, torch.tensor([1.0, 0.0]), torch.zeros(2, 3))
    settings = fit_settings(detector="tevad", top_k=2)
    loss = detector_loss(Output(scores.logit()[None], fused=fused), batch, settings, taught=False)
    expected = (
        -(math.log(0.7) + math.log(1 - 0.2)) / 2
        + 1e-4 * (100 - 25 + 5) ** 2
        + 8e-3 * math.hypot(0.6, 0.9, 0.8)
        + 8e-4 * (0.3**2 + 0.1**2)
    )
    assert loss.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_video_has_the_same_loss_alone_and_in_a_padded_batch(preset):
    torch.manual_seed(0)
    settings = fit_settings(preset, dim=8, teaching=1)
    detector = Detector(
        {"rgb": 5, "text": 3}, settings.network, places=settings.scoring.contrast
    ).eval()
    features = {"rgb": torch.randn(2, 20, 5), "text": torch.randn(2, 20, 3)}
    text_scores, labels = torch.rand(2, 20), torch.ones(2)
    mask = torch.arange(20) < torch.tensor([[20], [4]])

    def loss(videos, rows, mask=None):
        own = {name: x[videos, :rows] for name, x in features.items()}
        batch = Batch(own, mask, labels[videos], text_scores[videos, :rows])
        return detector_loss(detector(own, mask), batch, settings, taught=True).item()

    assert loss([0, 1], 20, mask) == pytest.approx((loss([0], 20) + loss([1], 4)) / 2, rel=1e-5)
