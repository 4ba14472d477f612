"""What stage II adds to the model's answers: the word model, the video, and the check."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import msta
from msta.stages.in_video import compared
from msta.stages.student import evenly
from msta.stages.summarize import summary_record


@pytest.fixture
def knowing(tiny, tmp_path, monkeypatch):
    """Arguments for a model that finds "jams" abnormal, and the texts that it is asked about."""
    asked = []

    def run(batch, _, vocabulary):
        texts = [b"".join(map(vocabulary.piece, text)).decode() for text in batch.texts]
        asked.extend(texts)
        return [4.0 * ("jams" in text) for text in texts]

    monkeypatch.setattr("msta.llm.scoring.ScoreBatch.run", run)
    return {"model": tiny(), "cache": tmp_path}, asked


@pytest.fixture(scope="module")
def mill(make_captions):
    """Return a function that makes 60 videos, with summaries in these two classes' words."""

    def make(normal="runs", abnormal="jams", count=60):
        videos = {
            f"v{i}": (i % 2, [f"Belt n{i} runs", f"Belt n{i} {abnormal if i % 2 else normal} now"])
            for i in range(count)
        }
        told = [summary_record(v, y, f"Sum: {t[1]}", None) for v, (y, t) in videos.items()]
        return make_captions(videos) + told

    return make


def test_the_word_model_scores_the_captions_that_the_model_is_not_asked_about(
    mill, knowing, capsys
):
    llm, asked = knowing
    done = msta.label(mill(), ask=20, **llm)
    assert sum("Sum:" not in text for text in asked) == 20
    assert "asked about 20 of 60" in capsys.readouterr().err
    for record in done[:120]:
        assert (record["score"] > 0.7) == ("jams" in record["text"]), record


def test_label_finds_in_the_cache_what_summarize_asked_to_rank(mill, knowing):
    llm, asked = knowing
    captions = mill(count=8)[:16]
    summarized = msta.summarize(captions, excerpt=1, max_words=5, **llm)
    assert len(asked) == 8
    assert all("jams" in r["text"] for r in summarized[16:] if r["video_label"])
    msta.label(summarized, **llm)
    assert len(asked) == 8 + 8  # and the summaries, to calibrate


def test_generate_asks_only_about_what_the_word_model_does_not_pass(mill, knowing, monkeypatch):
    llm, asked = knowing
    written = [("A belt jams now.", True), ("The new thing runs.", True)]
    monkeypatch.setattr("msta.llm.writing.WriteBatch.run", lambda *_: written)
    labelled = msta.label(mill(), **llm)
    asked.clear()
    done = msta.generate(labelled, count=1, per_context=2, **llm)
    assert done[-1]["text"] == "A belt jams now."
    assert ["new thing" in text for text in asked] == [True]


def test_labelling_stops_when_nothing_tells_the_summaries_apart(mill, knowing, capsys):
    llm, _ = knowing
    noise = mill(abnormal="runs")
    with pytest.raises(msta.InputError, match=r"Labelling has failed.* 60 held-out.*--no-stop"):
        msta.label(noise, **llm)
    msta.label(noise, preset="paper", examples=4, samplings=1, **llm)
    assert "Labelling has failed" in capsys.readouterr().err
    msta.label(mill(abnormal="runs", count=38), **llm)  # too few to tell
    msta.label(mill(abnormal="stalls"), **llm)  # the words can
    msta.label(mill(), words=False, **llm)  # the model can
    assert "failed" not in capsys.readouterr().err


def test_labelling_stops_on_a_guessing_model_whose_guesses_chose_the_summaries(
    make_captions, tiny, tmp_path, monkeypatch
):
    def guess(batch, *_):
        return [random.Random(str(text)).gauss() for text in batch.texts]

    monkeypatch.setattr("msta.llm.scoring.ScoreBatch.run", guess)
    monkeypatch.setattr(
        "msta.llm.writing.WriteBatch.run", lambda b, *_: [("", False)] * len(b.texts)
    )
    videos = {f"v{i}": (i % 2, [f"Belt n{i}x{j} runs" for j in range(8)]) for i in range(100)}
    llm = {"model": tiny(), "cache": tmp_path}
    summarized = msta.summarize(make_captions(videos), excerpt=1, **llm)
    with pytest.raises(msta.InputError, match="cannot tell the captions of 100 videos"):
        msta.label(summarized, **llm)


def test_a_caption_gains_beside_an_event_and_loses_in_a_long_video(make_captions):
    captions = make_captions({"short": (1, "ab"), "long": (1, "abcdefgh")})
    odds = np.array([0.0, 0, 0, 0, 0, 0, 5, 0, 0, 0])
    found = compared(captions, odds)
    assert found[5] == found[7] > found[2]
    assert found[0] > found[2]
    assert found.argmax() == 6
    order = random.Random(0).sample(range(10), 10)
    assert compared([captions[i] for i in order], odds[order]) == pytest.approx(found[order])


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(1, 6), max_size=8), st.integers(1, 30))
def test_no_video_gives_a_further_caption_before_each_has_given_its_share(sizes, most):
    videos = [[f"{v} {i}" for i in range(size)] for v, size in enumerate(sizes)]
    drawn = evenly(videos, most, 0)
    counts = [len(set(drawn) & set(video)) for video in videos]
    assert sum(counts) == len(drawn) == min(most, sum(sizes))
    assert all(n >= min(size, max(counts) - 1) for n, size in zip(counts, sizes, strict=True))
    assert drawn == evenly([video[::-1] for video in videos[::-1]], most, 0)
