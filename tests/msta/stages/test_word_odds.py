"""The words' part in stage II's score."""

import math

import numpy as np
import pytest

import msta
from msta.stages.calibration import Blend
from msta.stages.word_odds import WordOdds


@pytest.fixture(scope="module")
def yard(make_captions):
    """Both classes have 12 words in all, so neither is scaled."""
    videos = {f"bad{i}": (1, ["Man climbs", f"odd{i}", "man climbs"]) for i in range(4)}
    videos |= {f"calm{i}": (0, ["Man waits", f"rare{i}"]) for i in range(4)}
    return make_captions(videos)


def test_a_word_counts_once_for_each_video_that_has_it(yard):
    odds = WordOdds(yard)(["climbs", "waits", "man", "zebra", "Man, climbs!", "..."], {})
    three = math.log((4 + 2) / (0 + 2))
    assert odds == pytest.approx([three, -three, 0, 0, three / math.sqrt(2), 0])


def test_a_training_text_does_not_vouch_for_its_own_video(yard):
    words, texts = WordOdds(yard), ["odd1", "rare1"]
    assert words(texts, {"odd1": True, "rare1": False}).tolist() == [0, 0]
    assert np.sign(words(texts, {})).tolist() == [1, -1]


def test_counting_only_some_texts_words_changes_none_of_their_odds(yard):
    uneven, texts = yard[2:], ["man climbs", "rare1 zebra"]
    some, every = WordOdds(uneven, texts), WordOdds(uneven)
    assert some(texts, {}).tolist() == every(texts, {}).tolist()
    assert "waits" in str(every.counts())
    assert "waits" not in str(some.counts())


def test_test_videos_and_generated_sentences_are_not_counted(yard, make_captions):
    unseen = make_captions({"unseen": (None, ["waits"])}, split="test")
    generated = yard[0] | {"kind": "generated", "video": None, "text": "waits"}
    assert WordOdds([*yard, *unseen, generated]).counts() == WordOdds(yard).counts()


def test_a_source_that_gets_the_known_texts_backwards_has_no_say():
    abnormal = np.arange(40) % 2 == 1
    right = abnormal + np.random.default_rng(0).normal(size=40)
    blend = Blend.fit([right, -right], (1, 1), abnormal)
    first, second, third = blend([np.array([0.0, 0, 1]), np.array([-9.0, 9, 0])])
    assert first == second < third


def test_words_find_an_event_that_the_model_knows_nothing_of(make_captions, teller):
    videos = {f"v{i}": (i % 2, [f"Belt {i} {'jams' if i % 2 else 'runs'}"]) for i in range(40)}
    captions = make_captions(videos)
    summaries = [r | {"id": f"s{r['id']}", "kind": "summary"} for r in captions]

    def gap(**options):
        texts, records = ["Belt 77 jams", "Belt 77 runs"], captions + summaries
        jams, runs = msta.score_texts(texts, records, **teller, **options)
        return jams - runs

    assert gap(samplings=1) > 0.7
    assert gap(samplings=1, words=False, ask=0, stop=False) == 0


def test_a_normal_videos_changed_caption_makes_label_run_again(summarized, tiny, tmp_path):
    first = msta.label(summarized, tiny(), samplings=1, cache=tmp_path)
    calm = next(r for r in first if r["video_label"] == 0)
    edited = [r | {"text": "A man with a knife"} if r is calm else r for r in first]
    assert (
        msta.label(edited, tiny(), samplings=1, cache=tmp_path)[0]["source"] != first[0]["source"]
    )
