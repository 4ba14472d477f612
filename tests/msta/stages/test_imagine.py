"""`imagine`, on a tiny model that tells of good and bad deeds at random."""

import json
from collections import Counter

import pytest
from typer.testing import CliRunner

import msta
from msta.cli import app
from msta.domains import described_domain
from msta.stages.imagine import EventWords


@pytest.fixture
def yard(tmp_path):
    (tmp_path / "yard.toml").write_text('scene = "a yard"\nevents = ["stabbing", "a beating"]')
    return tmp_path / "yard.toml"


@pytest.fixture
def imagined(yard, teller):
    return msta.imagine(yard, count=12, **teller)


def test_both_classes_and_every_event_get_their_share_of_distinct_sentences(imagined):
    kinds = Counter((r["kind"], r["score"], r.get("event")) for r in imagined)
    shares = {(1, "stabbing"): 3, (1, "a beating"): 3, (0, None): 6}
    assert kinds == {("generated", *kind): count for kind, count in shares.items()}
    assert len({r["id"] for r in imagined}) == 12
    assert all(" greets " in r["text"] or " helps " in r["text"] for r in imagined[6:])


def test_the_command_pipes_the_same_records_which_can_be_pushed(imagined, yard, teller, tmp_path):
    words = ["--domain", yard, "--model", teller["model"], "--cache", tmp_path / "new"]
    result = CliRunner().invoke(app, ["imagine", "--count", "12", *map(str, words)])
    assert list(map(json.loads, result.stdout.splitlines())) == imagined
    msta.push(imagined, "me/yard", dry_run=tmp_path / "dry")
    card = (tmp_path / "dry/README.md").read_text()
    assert "**All are model-written**" in card
    assert "Abnormal means: stabbing; a beating." in card


def test_the_other_stages_leave_imagined_sentences_in_a_dataset(imagined, deeds, teller):
    done = msta.label(msta.summarize(deeds + imagined, **teller), **teller)
    assert [r for r in msta.generate(done, count=0, **teller) if not r["video"]] == imagined


def test_a_sentence_that_the_model_puts_in_the_other_class_is_dropped(
    yard, teller, tmp_path, monkeypatch
):
    def write(batch, _, vocabulary):
        # Every third sentence is of the wrong class.
        calm = b"calm" in b"".join(map(vocabulary.piece, batch.shared))
        return [
            (f"A {'nurse' if calm == bool(i % 3) else 'thief'} w{calm}{batch.seed[1]}x{i}.", True)
            for i in range(len(batch.texts))
        ]

    def score(batch, _, vocabulary):
        return [float(b"thief" in b"".join(map(vocabulary.piece, text))) for text in batch.texts]

    monkeypatch.setattr("msta.llm.writing.WriteBatch.run", write)
    monkeypatch.setattr("msta.llm.scoring.ScoreBatch.run", score)

    def wrong(**options):
        done = msta.imagine(yard, teller["model"], count=12, cache=tmp_path, **options)
        return sum(("thief" in r["text"]) != r["score"] for r in done)

    assert wrong() == 0 < wrong(verify=False)


@pytest.mark.parametrize(
    ("text", "shares"),
    [
        ("A woman falls asleep", True),
        ("A man lies on the sofa", True),
        ("Two boys are fighting", True),
        ("A fight is on the screen", True),
        ("A man hits a nail", True),
        ("A person sweeps the floor", False),
        ("A car waits in the street", False),
    ],
)
def test_a_normal_sentence_may_share_a_thing_with_an_event_but_no_deed(text, shares):
    events = ["a person falling", "lying on the floor", "a fight", "a car hitting a cyclist"]
    domain = described_domain({"name": "town", "scene": "a street", "events": events})
    assert (text in EventWords(domain)) == shares


def test_another_languages_articles_are_no_deeds():
    domain = described_domain({"name": "casa", "scene": "casa", "events": ["una persona se cae"]})
    assert "Una persona lee un libro." not in EventWords(domain)
    assert "Una mujer se cae." in EventWords(domain)


def test_a_model_that_repeats_itself_ends_with_a_message(yard, saying, tmp_path):
    with pytest.raises(msta.InputError, match=r"ran out of sentences for .*near-copies"):
        msta.imagine(yard, saying("A van stops."), cache=tmp_path)
    with pytest.raises(msta.InputError, match="make --count 4"):
        msta.imagine(yard, saying("A van stops."), count=3, cache=tmp_path)
