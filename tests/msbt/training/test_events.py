"""Events as a user gets them, from one run on videos far longer than a training sample."""

import numpy as np
import pytest
import torch

import msbt
from msbt.models.phrases import LEAST_TRUST, Phrases
from msbt.scoring.contrast import against_calm


@pytest.fixture(scope="module")
def run(world, small, tmp_path_factory):
    """Averaged down to 32 snippets, these events would be a tenth of one."""
    videos = [
        world.video(f"hour{i}", "train", 2000, (40 * i, 40 * i + 6) if i % 2 else None)
        for i in range(36)
    ]
    settings = small | {"rows": 32, "steps": 60, "validation": None}
    return msbt.fit(None, videos, tmp_path_factory.mktemp("events"), **settings)


@pytest.mark.parametrize(
    ("snippets", "span"), [(100, (50, 54)), (100, (0, 30)), (700, (50, 650)), (200, (0, 200))]
)
def test_an_event_of_any_length_comes_out_whole(run, world, snippets, span):
    (scores,) = msbt.score_videos(run, [world.video(f"whole{span}", "test", snippets, span)])
    (event,) = msbt.find_events(scores.blend, scores.threshold, gap=1)
    assert (event.start, event.end) == pytest.approx(span, abs=2)


def test_every_video_validates_one_detector(run):
    assert len(run.detectors) == len(run.ceilings) == 3
    assert sorted(run.training["validation_videos"]) == run.training["training_videos"]


def test_captions_in_unknown_phrases_get_the_least_trust():
    generator = np.random.default_rng(0)
    usual, alien = (
        [[*generator.integers(low, low + 9, 12)] for _ in range(400)] for low in (0, 50)
    )
    phrases = Phrases.learn(usual[i : i + 4] for i in range(0, 400, 4))
    assert phrases.trust(usual[:4]) == 1
    assert phrases.trust(alien[:4]) == phrases.trust([[1]]) == LEAST_TRUST


def test_a_clip_that_is_all_event_stands_out_though_it_is_under_the_ceiling():
    def score(lead, count):
        leads = torch.full((1, count), lead)
        return float(against_calm(torch.full_like(leads, 9), leads, 0.5, 5.0, -3.0).max())

    assert score(2.0, 4) > 0.9 > 0.3 > score(-3.0, 4)
    assert score(2.0, 12) == pytest.approx(score(-3.0, 12))  # it has become the scene's calm
