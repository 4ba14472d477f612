"""Domain files, and how the stages and the card follow them."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import msta
from msta.domains import built_in_domains, described_domain, load_domain
from msta.prompts import built_in_prompt
from msta.texts import REPLY, SLOT

FARM = 'scene = "a hen house"\nevents = ["a fox coming in", "a stampede"]\n'
CRIME_WORDS = re.compile(r"crime|violen|attack|robber|thie|theft|\bgun|punch|smash|shove", re.I)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "farm.toml").write_bytes(text.encode())
        return tmp_path / "farm.toml"

    return save


def test_the_built_in_domains_load_and_no_shared_prompt_speaks_of_crime():
    assert built_in_domains() == ["care-home", "crime", "factory", "traffic"]
    for name in built_in_domains():
        assert len(load_domain(name).examples) == 12
    for file in Path(__file__).parents[3].glob("prompts/**/*.txt"):
        assert not CRIME_WORDS.search(file.read_text()), file


def test_every_stage_follows_the_domain_that_the_first_was_given(
    make_captions, saying, spelt, decoded, saved, tmp_path
):
    videos = {
        f"v{i}": (i % 2, [f"Hen {i} {'flaps' if i % 2 else 'naps'}", "Dust"]) for i in range(8)
    }
    llm = {"model": saying("A van stops."), "cache": tmp_path / "answers"}
    records = msta.summarize(make_captions(videos), domain=saved(FARM), excerpt=1, **llm)
    saved("The file is not needed again.")
    records = msta.generate(msta.label(records, **llm), count=1, threshold=0, **llm)
    prompts = {spelt(batch.shared) for batch in decoded}
    assert len(prompts) == 5  # two to summarise; to rank, to label and to generate
    assert all("a hen house" in text and not CRIME_WORDS.search(text) for text in prompts)
    assert sum("a fox coming in or a stampede" in text for text in prompts) == 4
    msta.push(records, "me/hens", dry_run=tmp_path / "dry")
    card = (tmp_path / "dry/README.md").read_text()
    assert "The scene is a hen house. Abnormal means: a fox coming in; a stampede." in card
    assert not CRIME_WORDS.search(card)
    assert str(tmp_path) not in card + json.dumps(records)


def test_the_card_names_no_domain_that_the_prompts_did_not_follow(deeds, teller, tmp_path):
    msta.push(msta.summarize(deeds, preset="paper", **teller), "me/data", dry_run=tmp_path)
    assert "Abnormal means" not in (tmp_path / "README.md").read_text()


def test_a_changed_domain_labels_again_and_its_prior_moves_the_scores(deeds, teller, saved):
    records = msta.summarize(deeds, **teller)
    for prior in (0.1, 0.9):
        before, records = (
            records,
            msta.label(records, domain=saved(f"{FARM}prior = {prior}"), **teller),
        )
    assert before[0]["score"] < records[0]["score"]


def test_an_event_takes_the_place_of_a_stock_phrase_and_examples_of_both_classes_are_shown(saved):
    text = 'scene = "rails"\nevents = ["a person walking on the tracks"]\n'
    domain = load_domain(saved(text + 'examples = [{text = "A train waits."}]'))
    assert "a person walking" not in domain.normal
    prompt = built_in_prompt("imagine.txt").render(
        "topic", domain=domain, abnormal=False, max_words=9
    )
    assert "Caption: A train waits.\n" in prompt


def test_a_file_saved_on_windows_reads_as_the_clean_one(saved):
    clean = load_domain(saved(FARM))
    assert load_domain(saved("\ufeff" + FARM.replace("\n", "\r\n").replace("sc", "Sc"))) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scene = a farm", "is not TOML.*line 1"),
        ('scene = "a farm"', "key events is missing"),
        (FARM.replace("events", "event"), "Did you mean 'events'"),
        ('scene = "a farm"\nevents = "a fox"', "events is 'a fox'. Write a list"),
        ('scene = " "\nevents = ["a fox"]', "scene has ' '"),
        (FARM + "prior = 30", "prior is 30"),
        (FARM + 'normal = ["A stampede"]', "both an event and normal"),
        (FARM + 'examples = ["A hen naps"]', "list of tables"),
        (FARM + 'examples = [{text = "Run", event = "stampede"}]', "Did you mean 'a stampede'"),
        (FARM + 'summaries = [{text = "Run"}]', "captions is missing in number 1 of summaries"),
    ],
)
def test_a_faulty_file_is_explained(saved, text, message):
    with pytest.raises(msta.InputError, match=f"farm.toml.*{message}"):
        load_domain(saved(text))


PHRASES = st.lists(st.sampled_from(["a", "人", "\n", "{{ reply }}", REPLY, SLOT, '"'])).map("".join)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(PHRASES, PHRASES)
def test_a_domains_text_stays_text_and_comes_back_from_a_source(scene, event):
    table = {"scene": f"x{scene}", "events": [f"y{event}"], "examples": [{"text": f"z{scene}"}]}
    domain = described_domain({"name": "mine", **table})
    assert described_domain(json.loads(json.dumps(domain.describe()))) == domain
    prompt = built_in_prompt("label.txt").render("caption", domain=domain, examples=[])
    assert (prompt.count(REPLY), prompt.count(SLOT), prompt.count("\n")) == (1, 1, 7)
