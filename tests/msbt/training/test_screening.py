"""What `fit` settles from the training videos themselves."""

from dataclasses import replace

import pytest

import msbt
from msbt.settings import fit_settings
from msbt.training.corpus import gather


def scenes(world, seed, **options):
    """48 videos from 12 cameras."""
    videos = world.videos(train=48, test=0, seed=seed, **options)
    return [replace(video, group=str(i // 4)) for i, video in enumerate(videos)]


@pytest.fixture(scope="module")
def flow_only(world):
    return scenes(world, 1, shows_in=["flow"])


def test_a_modality_that_fails_on_new_groups_is_left_out_aloud(flow_only, capsys):
    corpus = gather(flow_only, None, fit_settings())
    assert (corpus.modalities, list(corpus.widths), list(corpus.extractors)) == (["flow"],) * 3
    assert "Leaving out rgb" in capsys.readouterr().err


def test_modalities_that_each_see_the_event_all_stay(world):
    videos = scenes(world, 2)
    assert gather(videos, world.dataset(videos), fit_settings()).modalities == [
        "flow",
        "rgb",
        "text",
    ]


def test_captions_that_say_nothing_are_left_out_too(world, flow_only):
    dataset = [r | {"text": "a man walks by"} for r in world.dataset(flow_only)]
    assert gather(flow_only, dataset, fit_settings()).modalities == ["flow"]


@pytest.mark.parametrize(
    "given", [{"modalities": "rgb,flow"}, {"screen": False}, {"preset": "paper"}]
)
def test_a_users_choice_stands(flow_only, given):
    assert gather(flow_only, None, fit_settings(**given)).modalities == ["flow", "rgb"]


def test_without_groups_nothing_is_left_out(flow_only):
    videos = [replace(video, group=None) for video in flow_only]
    assert gather(videos, None, fit_settings()).modalities == ["flow", "rgb"]


def test_a_run_trained_on_short_clips_places_an_event_in_a_long_video(world, small, tmp_path):
    clips = [world.video(f"clip{i}", "train", 4, (0, 4) if i % 2 else None) for i in range(24)]
    run = msbt.fit(None, clips, tmp_path, **small | {"top_k": 3})
    assert (run.settings.scoring.window, run.settings.training.top_k) == (4, 3)
    assert msbt.load_run(tmp_path).settings == run.settings
    (scored,) = msbt.score_videos(run, [world.video("long", "test", 200, (120, 124))])
    assert sorted(scored.blend.argsort()[-4:]) == [120, 121, 122, 123]
