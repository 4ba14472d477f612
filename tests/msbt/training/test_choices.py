"""Lengths of time, and the defaults that follow the training videos."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msbt._common.errors import InputError
from msbt.data import Features, Video
from msbt.settings import fit_settings
from msbt.training.choices import suit
from msbt.training.stretches import choose


def videos(snippets, fps=32.0, stride=16, **facts):
    features = {"rgb": Features((Path("unread.npy"),), snippets, 4, stride=stride)}
    return [Video(str(i), i % 2, "train", 16 * snippets, fps, features, **facts) for i in range(8)]


def chosen(videos, **given):
    return suit(fit_settings(**given), videos).settings.flat()


@pytest.mark.parametrize(
    ("written", "snippets"), [(2, 2), ("2", 2), ("2s", 4), (" 2.0 Sec", 4), ("0.1s", 1), ("0s", 0)]
)
def test_a_bare_number_counts_snippets_and_an_s_makes_it_seconds(written, snippets):
    assert chosen(videos(100), span=written)["span"] == snippets


@pytest.mark.parametrize("written", [-1, 1.5, "2 m", "nan", "s", 10**7])
def test_what_is_no_length_is_refused(written):
    with pytest.raises(InputError, match="Setting window"):
        fit_settings(window=written)


def test_seconds_are_refused_where_no_time_is_known():
    untimed = videos(32, stride=None, frames_known=False)
    assert chosen(untimed)["span"] == 2
    with pytest.raises(InputError, match="--frame-counts"):
        chosen(untimed, smoothing="2s")


def test_defaults_follow_the_videos_and_each_has_its_reason():
    long, fast, clips = chosen(videos(5000)), chosen(videos(100, fps=64.0)), chosen(videos(4))
    assert [own["window"] for own in (long, fast, clips)] == [200, 100, 4]
    assert [own["span"] for own in (long, fast)] == [2, 4]
    assert [own["smoothing"] for own in (long, clips)] == ["1s", 0.4]
    reasons = suit(fit_settings(window=7), videos(4)).reasons
    assert [reason.split()[0] for reason in reasons] == ["--span", "--smoothing", "--steps"]


@pytest.mark.parametrize("detector", ["msbt", "tevad"])
def test_the_papers_settings_leave_nothing_to_choose(detector):
    assert suit(fit_settings("paper", detector=detector), videos(4)).reasons == []


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 60), st.integers(1, 300), st.integers(0, 99))
def test_stretches_fit_the_sample_and_hold_what_is_most_suspicious(most, more, seed):
    suspicions = list(np.random.default_rng(seed).random((2, most + more)))
    taken = choose(suspicions, most)
    assert 0.85 * most <= len(taken) <= most
    assert {own.argmax() for own in suspicions[:most]} <= set(taken)
