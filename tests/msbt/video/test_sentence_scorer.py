"""The sentences' scorer, on vectors in which each sentence is an axis of its own."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msbt import SentenceScorer, Snippets, find_events
from msbt._common.errors import InputError
from msbt.scoring.moments import best_moments
from msbt.scoring.sentences import Sentences

SECONDS = 0.5
SENTENCES = Sentences(
    {"fire": ["flames", "smoke"], "fight": ["a brawl"]},
    ["a street", "a shop"],
    ["a barbecue"],
    ["a flood"],
)
NAMES = [text for group in SENTENCES.groups for text in group]
SCORER = SentenceScorer(SENTENCES, np.eye(len(NAMES), len(NAMES) + 1, dtype=np.float32))
quick = settings(max_examples=25, deadline=None, derandomize=True)


def picture(**cosines):
    """A unit vector with these cosines, and 0.05 with each normal sentence."""
    cosines = {"a street": 0.05, "a shop": 0.05} | {
        k.replace("_", " "): v for k, v in cosines.items()
    }
    known = np.array([cosines.get(name, 0.0) for name in NAMES])
    return np.append(known, np.sqrt(1 - known @ known))


def video(count, *parts):
    """Calm snippets, but for each part's (rows, picture, activity in some cells)."""
    rgb, maps = np.tile(picture(), (count, 1)), np.zeros((count, 12, 16))
    for rows, shown, activity in parts:
        rgb[rows], maps[rows, 3:6, 8:12] = shown, activity
    return Snippets({"rgb": rgb, "activity": maps.reshape(count, -1)}, SECONDS)


def found(snippets):
    scores = SCORER.score(snippets)
    events = find_events(scores.blend, scores.threshold)
    return list(zip(events, SCORER.explain(snippets, scores, events), strict=True))


def test_sentences_say_what_and_activity_says_when_and_where():
    likely = picture(flames=0.04, smoke=0.06)
    ((event, why),) = found(video(80, (slice(10, 70), likely, 0), (slice(40, 50), likely, 0.05)))
    assert abs(event.start - 40) <= 1 and abs(event.end - 50) <= 1
    assert (why.kind, why.caption) == ("fire", "smoke")
    assert why.box == (7.5 / 16, 2.5 / 12, 5 / 16, 4 / 12)
    assert sum(why.modalities.values()) == pytest.approx(1)
    assert why.modalities["activity"] > why.modalities["text"] > 0


def test_no_movement_makes_an_event_of_a_picture_unlike_any():
    assert not found(video(80, (slice(40, 50), picture(), 5.0)))


def test_a_clear_picture_is_an_event_with_no_movement_and_its_box_is_all_of_it():
    ((event, why),) = found(video(200, (slice(100, 200), picture(a_brawl=0.13), 0)))
    assert (event.end, why.kind, why.box) == (200, "fight", (0, 0, 1, 1))


def test_a_video_may_start_with_its_event():
    ((event, _),) = found(video(40, (slice(0, 8), picture(a_brawl=0.05), 0.05)))
    assert event.start == 0


def test_a_scene_that_is_always_busy_alarms_only_when_it_is_busier():
    likely = picture(a_brawl=0.04)
    events = found(video(400, (slice(0, 400), likely, 0.05), (slice(300, 310), likely, 0.5)))
    assert [event.peak // 20 for event, _ in events if event.start > 40] == [15]


def test_an_exception_stops_only_what_is_nearer_to_it():
    grill, blaze = (picture(flames=0.1, smoke=0.1, a_barbecue=c) for c in (0.12, 0.08))
    ((event, _),) = found(video(80, (slice(10, 20), grill, 0.05), (slice(50, 60), blaze, 0.05)))
    assert 50 <= event.peak < 60


def test_a_picture_that_is_far_nearer_to_another_event_is_not_this_one():
    flood, brawl = (picture(a_brawl=0.08, a_flood=c) for c in (0.12, 0.09))
    ((event, _),) = found(video(80, (slice(10, 20), flood, 0.05), (slice(50, 60), brawl, 0.05)))
    assert 50 <= event.peak < 60
    assert "an explosion" in Sentences.chosen("a fall").rivals and not Sentences.chosen().rivals


@quick
@given(st.integers(0, 2**32), st.floats(0.03, 20), st.integers(1, 60))
def test_a_score_is_final_within_two_seconds(seed, seconds, cut):
    chance = np.random.default_rng(seed)
    whole = {"rgb": 5 * picture() + chance.normal(size=(120, 8)) / 5}
    whole["activity"] = chance.exponential(0.01, (120, 192)) * chance.random((120, 1))
    ahead = SCORER.lookahead(seconds)
    begun = {name: rows[: cut + ahead] for name, rows in whole.items()}
    early, late = (SCORER.score(Snippets(own, seconds)).blend[:cut] for own in (begun, whole))
    assert ahead * seconds <= 2
    np.testing.assert_allclose(early, late, atol=1e-5)


def test_features_of_another_kind_are_refused():
    with pytest.raises(InputError, match="activity features 192 wide"):
        SCORER.score(Snippets({"rgb": np.ones((3, 8))}, 1))
    with pytest.raises(InputError, match="how long a snippet lasts"):
        SCORER.score(Snippets(video(3).features))


def record(text, score, kind="generated", split="train", label=None, **more):
    return {"text": text, "score": score, "kind": kind, "split": split, "video_label": label} | more


def test_a_dataset_gives_its_kinds_and_never_a_test_videos_captions():
    records = [
        record("A pot boils over.", 1.0, event="spill"),
        record("A cook slips.", 1.0, event="fall"),
        record("A cook chops leeks.", 0.1, "caption", label=0),
        record("A cook hums.", 0.5, "caption", label=0),
        record("A guest reads.", 0.0, "caption", "test", 0),
    ]
    chosen, built_in = Sentences.chosen("a rat", "steam", records), Sentences.chosen()
    assert chosen.events == {
        "spill": ["A pot boils over."],
        "fall": ["A cook slips."],
        "a rat": ["a rat"],
    }
    assert (chosen.normal, chosen.excepted) == (
        [*built_in.normal, "A cook chops leeks."],
        ["steam"],
    )
    with pytest.raises(InputError, match="no training sentence"):
        Sentences.chosen(records=[record("A man hits another.", 1.0, "caption", "test", 1)])


@pytest.mark.parametrize(
    ("events", "normal", "message"),
    [([" "], [], "--for has no words"), ("A fight", "a  fight", "both an event and normal")],
)
def test_phrases_that_mean_nothing_are_refused(events, normal, message):
    with pytest.raises(InputError, match=message):
        Sentences.chosen(events, normal)


def test_neighbouring_snippets_are_one_moment_and_its_slopes_are_none():
    hill = np.array([0, 0, 0, 2, 5, 9, 10, 9, 5, 2, 0, 0, 0, 0, 0, 4, 0, 0, 0], np.float32)
    moments = best_moments([hill, np.array([0, 6, 6, 0], np.float32)], 3)
    assert [(place, *moment[:3]) for place, moment in moments] == [
        (0, 5, 8, 6),
        (1, 1, 3, 1),
        (0, 15, 16, 15),
    ]


@quick
@given(st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=40), min_size=1, max_size=3))
def test_moments_are_ranked_and_never_touch(values):
    moments = best_moments([np.array(own, np.float32) for own in values], 10)
    scores = [moment.score for _, moment in moments]
    assert scores == sorted(scores, reverse=True) and scores[0] == max(map(max, values))
    spans = sorted((place, moment.start, moment.end) for place, moment in moments)
    assert all(a[0] != b[0] or a[2] < b[1] for a, b in pairwise(spans))
