import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from msta.sentences import Copies, short_sentences, support, tokens_for, whole_sentence
from msta.stages.calibration import auc, calibrate, sigmoid
from msta.texts import halves


@pytest.mark.parametrize(
    "text",
    [
        "Here is a summary: a man runs.",
        "Sure, a man runs away.",
        "I cannot help with that request.",
        "I\u2019m sorry, but that is violent.",
        "<think> The captions show a fight.",
        "Okay, so the video shows a fight.",
        "A man runs. Then he falls.",
        "A man hits a woman and",
        "A man opens the",
        "A man runs,",
        "A man (in red runs away.",
        "1. A man runs away. 2. A car",
        "A man a man a man a man a man.",
        "Fire.",
        "Sure, I can help.",
        "Okay, let's continue.",
        "I see two men fighting.",
        "Two men run into a",
        "A man " + " ".join(f"w{i}" for i in range(29)),
    ],
)
def test_what_is_not_one_whole_sentence_is_rejected(text):
    assert whole_sentence(text, 30) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a man breaks in", "A man breaks in."),
        ('"A car hits Mr. Lee at 10:30."', "A car hits Mr. Lee at 10:30."),
        ("A 2.5 m wall falls on a van!", "A 2.5 m wall falls on a van!"),
    ],
)
def test_a_whole_sentence_is_kept(text, expected):
    assert whole_sentence(text, 30) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Ein Mann greift eine Frau an.",
        "Un uomo rompe i vetri di un'auto.",
        "Mężczyzna kopie drzwi i ucieka.",
        "¡Un hombre roba un coche!",
        "Adam düştü.",
        "Мужчина разбивает окно и убегает.",
        "एक आदमी दुकान में चोरी करता है।",
        "남자가 차를 훔친다.",
        "一名男子砸碎车窗后逃跑。",
        "男が店で女性を殴って逃げる。",
        "ชายคนหนึ่งทุบกระจกรถแล้ววิ่งหนี",
    ],
)
def test_a_sentence_of_another_language_is_whole_true_to_itself_and_no_copy(text):
    assert whole_sentence(text, 30) == text
    assert support(text, [text]) == 1
    assert support(text, ["A bus stops."]) < 0.6
    assert text in Copies([text])


def test_text_without_spaces_is_measured_and_compared_by_its_parts():
    theft, walk = "一名男子砸碎车窗后拿走一个黑色的包", "一名女子牵着狗沿街慢慢散步"
    assert whole_sentence(theft, 30) == theft + "。"
    assert whole_sentence(theft, 5) is None
    assert whole_sentence(f"{theft}。{walk}。", 30) is None
    assert short_sentences(f"{theft}。{walk}。", 10) == [theft + "。", walk + "。"]
    assert support("男子砸窗拿包", [theft]) == 1 > 0.6 > support(walk, [theft])
    assert theft + "了" in Copies([theft])
    assert walk not in Copies([theft])


def test_a_language_that_takes_more_tokens_gets_more():
    assert tokens_for(30, ["A man runs"], lambda _: 3) == 49
    assert tokens_for(30, ["一名男子逃跑"], lambda _: 15) > 30 * 5


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 4), min_size=2, max_size=20))
def test_auc_is_scikit_learns(odds):
    abnormal = np.arange(len(odds)) % 2 == 1
    assert auc(np.array(odds, float), abnormal) == pytest.approx(roc_auc_score(abnormal, odds))


def test_a_long_caption_is_cut_only_at_the_end_of_a_clause():
    caption = "A man in a red hat breaks the door, and then he runs far away. He is caught"
    assert short_sentences(caption, 10) == ["A man in a red hat breaks the door.", "He is caught."]
    assert short_sentences(caption, 5) == ["He is caught."]


def test_an_invented_event_has_no_support():
    captions = ["Two men carried a box to the car"]
    assert support("The men carry a box.", captions) == 1
    assert support("A man grabs a woman by the hair.", captions) == 0


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.frozensets(st.sampled_from("abcdefghijkl"), min_size=1), max_size=30))
def test_near_copies_are_those_that_comparing_every_pair_finds(sets):
    copies, kept = Copies(), []
    for own in sets:
        new = all(5 * len(own & other) < 4 * len(own | other) for other in kept)
        assert copies.admit(" ".join(own)) == new
        kept += [own] * new


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("ab 人"), st.integers(1, 9))
def test_halving_loses_nothing(text, most):
    pieces = halves(text, lambda piece: len(piece) <= most)
    assert max(map(len, pieces)) <= most
    assert "".join(pieces).replace(" ", "") == text.replace(" ", "")


def test_calibration_matches_a_balanced_logistic_regression():
    rng = np.random.default_rng(0)
    abnormal = rng.random(5000) < 0.2
    odds = 0.3 + 0.05 * abnormal + 0.04 * rng.standard_normal(5000)
    peer = LogisticRegression(C=1e9, class_weight="balanced").fit(100 * odds[:, None], abnormal)
    expected = peer.predict_proba(100 * odds[:, None])[:, 1]
    assert sigmoid(calibrate(odds, abnormal)(odds)) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("odds", [[1.0, 1.0, 1.0, 1.0], [-2.0, -1.0, 1.0, 2.0]])
def test_a_model_that_knows_nothing_calls_nothing_abnormal(odds):
    line = calibrate(np.array(odds), np.array([True, True, False, False]))
    assert sigmoid(line(np.array([-9.0, 9.0]))).tolist() == [0.5, 0.5]
