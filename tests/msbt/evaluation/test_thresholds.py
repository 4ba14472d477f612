import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msbt._common.errors import InputError
from msbt.scoring.thresholds import Calm, set_threshold


def footage(generator, count, snippets=40):
    """Scenes differ, so a video's false alarms come together."""
    return [Calm(generator.normal() + generator.normal(size=snippets)) for _ in range(count)]


def test_the_rate_holds_on_new_videos_in_most_trials():
    generator = np.random.default_rng(0)
    new = np.concatenate([own.scores for own in footage(generator, 5000)])
    rates = [np.mean(new > set_threshold(footage(generator, 100), 0.05).value) for _ in range(20)]
    assert np.mean(np.array(rates) <= 0.05) > 0.65
    assert np.median(rates) > 0.03  # and the margin is no larger than it need be


def test_the_rate_is_a_share_of_time_even_if_short_videos_alarm_most():
    generator = np.random.default_rng(4)

    def mixed(count):
        clips = [Calm(own.scores + 2, 0.25) for own in footage(generator, count)]
        return clips + [own._replace(seconds=5.0) for own in footage(generator, count)]

    new, threshold = mixed(2000), set_threshold(mixed(200), 0.05).value
    above = [np.mean(own.scores > threshold) for own in new]
    assert 0.035 < np.average(above, weights=[own.seconds for own in new]) <= 0.055


def test_a_few_videos_weigh_alike_whatever_their_length():
    videos = footage(np.random.default_rng(5), 20)
    uneven = [Calm(np.tile(own.scores, 1 + i * i)) for i, own in enumerate(videos)]
    assert set_threshold(uneven, 0.1) == set_threshold(videos, 0.1)


def test_one_long_quiet_video_does_not_decide_for_the_others():
    videos = footage(np.random.default_rng(1), 100)
    usual = set_threshold(videos, 0.05).value
    assert set_threshold([*videos, Calm(np.full(50_000, -9.0))], 0.05).value > usual - 0.05


def test_a_camera_with_many_videos_does_not_decide_for_the_others():
    videos = footage(np.random.default_rng(2), 40)
    quiet = [Calm(np.full(40, -9.0), camera="yard")] * 400
    assert set_threshold(videos + quiet, 0.05).value > set_threshold(videos, 0.05).value - 0.05


def test_too_little_footage_gives_its_highest_score_and_the_rate_that_it_supports():
    clips = footage(np.random.default_rng(3), 9)
    assert set_threshold(clips, 0.01) == (max(own.scores.max() for own in clips), 0.1)
    hours = [own._replace(seconds=90.0) for own in clips]
    assert set_threshold(hours, 0.01).supported_rate == pytest.approx(1 / 541)


def test_dips_that_events_bridge_count_as_false_alarms():
    flicker = np.r_[np.tile([1.0, 0.0], 8), np.zeros(84)]  # 8 above, and 15 once joined
    assert set_threshold([Calm(flicker)] * 20, 0.1).value == 0
    assert set_threshold([Calm(flicker, 0.5)] * 20, 0.1).value == 1


def test_where_the_classes_separate_the_threshold_lies_halfway_to_a_weak_event():
    assert set_threshold([Calm(np.zeros(9))] * 200, 0.01, [0.8, 0.9, 1.0]).value == 0.4


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.lists(st.floats(0, 1), min_size=1, max_size=9), min_size=1, max_size=20),
    st.floats(0, 0.99),
)
def test_the_footage_itself_never_passes_the_rate(videos, rate):
    threshold = set_threshold([Calm(np.array(scores)) for scores in videos], rate).value
    assert np.mean([np.mean(np.array(scores) > threshold) for scores in videos]) <= rate + 1e-12


def test_no_footage_is_refused():
    with pytest.raises(InputError, match="at least one normal video"):
        set_threshold([], 0.01)
