"""The three stages on SmolLM2, and on tiny models that misbehave on cue."""

import json
import os
import re

import pytest
from typer.testing import CliRunner

import msta
from msta.cli import app
from msta.llm.cache import Cache
from msta.prompts import built_in_prompt
from msta.sources import VERSIONS, parse_source


def of_kind(records, kind):
    return [r for r in records if r["kind"] == kind and r["split"] == "train"]


def test_each_training_video_gets_one_short_summary_scored_with_its_label(captions, smol):
    few = [r for r in captions if r["video"] in ("bad0", "calm0", "calm1", "unseen")]
    done = msta.summarize(few, excerpt=0, **smol)
    summaries = of_kind(done, "summary")
    assert done[: len(few)] == few
    assert {r["video"]: r["score"] for r in summaries} == {"bad0": 1, "calm0": 0, "calm1": 0}
    assert all(
        len(r["text"].split()) <= 30 and re.search(r"[.!]\W?$", r["text"]) for r in summaries
    )


def test_a_long_video_is_summarised_from_its_event(make_captions, smol, monkeypatch):
    calm = [
        f"A {who} in {colour} {does}"
        for who in ("man", "woman")
        for colour in ("red", "white", "green")
        for does in ("walks past the shop", "sits on a chair", "looks at a phone")
    ]
    event, read = "A robber stabs the guard with a knife", []

    def echo(batch, _, vocabulary):
        read.append(b"".join(map(vocabulary.piece, batch.texts[0])).decode())
        return [(event, True)]

    monkeypatch.setattr("msta.llm.writing.WriteBatch.run", echo)
    msta.summarize(make_captions({"long": (1, [*calm[:11], event, *calm[11:]])}), **smol)
    assert event in read[0]
    assert sum(text in read[0] for text in calm) < len(calm) / 3


def test_captions_past_the_context_are_all_read_in_parts(
    make_captions, saying, spelt, decoded, tmp_path
):
    texts = [f"A van with plate q{i}z stops here" for i in range(60)] + ["A van stops " * 200]
    model = saying("A van stops.")
    video = make_captions({"long": (1, texts)})
    done = msta.summarize(video, model, preset="paper", context=300, cache=tmp_path)
    prompts = [batch.shared + text for batch in decoded for text in batch.texts]
    read = "".join(spelt(prompt) for prompt in prompts)
    assert done[-1]["text"] == "A van stops."
    assert max(map(len, prompts)) + decoded[0].max_tokens <= 300
    assert all(text in read for text in texts[:60])
    assert read.count("van") >= 260


def test_a_refusal_never_enters_the_dataset(captions, saying, tmp_path, capsys):
    model = saying("I cannot tell you that.")
    summaries = of_kind(msta.summarize(captions, model, cache=tmp_path), "summary")
    own = {(r["video"], r["text"] + ".") for r in captions}
    assert len(summaries) == 14
    assert all((r["video"], r["text"]) in own for r in summaries)
    assert all(json.loads(r["source"])["copied"] for r in summaries)
    assert "14 summaries are taken from a caption" in capsys.readouterr().err


def test_smollm2_scores_events_above_the_calm_captions_of_their_videos(summarized, smol):
    done = msta.label(summarized, samplings=1, examples=2, words=False, **smol)
    abnormal = [r for r in of_kind(done, "caption") if r["video_label"]]
    calm, events = ([r["score"] for r in abnormal if r["start"] == s] for s in (0, 1))
    assert sum(events) / 6 > sum(calm) / 6 + 0.2


def test_smollm2_writes_new_whole_sentences(summarized, smol):
    scored = [r | {"score": float(bool(r["video_label"] and r["start"] != 0))} for r in summarized]
    done = msta.generate(scored, count=2, verify=False, per_context=8, **smol)
    texts = [r["text"] for r in of_kind(done, "generated")]
    assert len(set(texts)) == 2
    assert all(3 <= len(text.split()) <= 30 for text in texts)


def test_normal_and_test_captions_never_reach_the_model(
    summarized, make_captions, tiny, spelt, decoded, tmp_path
):
    extra = make_captions({"more": (0, ["A giraffe eats a leaf"])})
    done = msta.label(summarized + extra, tiny(), samplings=1, cache=tmp_path)
    read = "".join(spelt(b.shared + text) for b in decoded for text in b.texts)
    assert "knife" in read
    assert "giraffe" not in read
    assert "zebra" not in read
    assert (done[-1]["score"], done[-1]["source"]) == (0.0, "video_label")
    assert [r for r in done if r["split"] == "test"] == [summarized[28]]


def test_sampling_stops_once_a_score_has_settled(summarized, tiny, decoded, tmp_path):
    msta.label(summarized, tiny(), samplings=5, tolerance=1, cache=tmp_path / "a")
    early = {batch.shared for batch in decoded}
    msta.label(summarized, tiny(), samplings=5, tolerance=0, cache=tmp_path / "b")
    assert (len(early), len({batch.shared for batch in decoded})) == (2, 5)


def test_examples_that_do_not_fit_are_dropped_aloud(summarized, tiny, tmp_path, decoded, capsys):
    long = "A man walks and walks " * 300
    (score,) = msta.score_texts(
        [long], summarized, tiny(), preset="paper", samplings=1, context=300, cache=tmp_path
    )
    assert 0 <= score <= 1
    assert "of 14 examples fit in the context of 300 tokens" in capsys.readouterr().err
    assert max(len(b.shared + text) for b in decoded for text in b.texts) <= 300


def test_generated_sentences_are_new_and_pass_stage_two(labelled, generated, teller):
    texts = [r["text"] for r in generated[len(labelled) :]]
    assert generated[: len(labelled)] == labelled
    assert len(set(texts) - {r["text"] for r in labelled}) == len(texts) == 4
    assert all(re.match("A (thief|robber) (stabs|beats) the", text) for text in texts)
    assert min(msta.score_texts(texts, labelled, samplings=2, **teller)) > 0.7
    unchecked = msta.generate(labelled, count=40, verify=False, **teller)
    assert any("nurse helps" in r["text"] for r in of_kind(unchecked, "generated"))


def test_the_last_round_writes_no_more_than_it_needs(labelled, tiny, tmp_path, monkeypatch):
    written = []

    def run(batch, *_):
        written.append(number := batch.seed[1])
        return [(f"Fire w{number}x{i}.", i < 6) for i in range(len(batch.texts))]

    monkeypatch.setattr("msta.llm.writing.WriteBatch.run", run)
    msta.generate(labelled, tiny(), count=40, per_context=10, verify=False, cache=tmp_path)
    assert written == list(range(7))  # a round has six contexts, and each gives six sentences


def test_by_default_the_classes_end_balanced(labelled, teller):
    done = msta.generate(labelled, **teller)
    assert len(of_kind(done, "generated")) == 2 * (16 - 12)  # a caption and a summary a video
    assert sum(r["score"] > 0.7 for r in done) * 2 == len(done)


def test_a_model_that_repeats_itself_ends_with_a_message(labelled, saying, tmp_path):
    model = saying("A van stops.")
    with pytest.raises(msta.InputError, match=r"ran out of sentences at 1 of 200.*near-copies"):
        msta.generate(labelled, model, count=200, verify=False, cache=tmp_path)


def test_a_stage_leaves_its_own_output_alone_without_the_model(
    generated, teller, tmp_path, decoded
):
    bare = teller | {"cache": tmp_path}
    assert msta.summarize(generated, **bare) == generated
    assert msta.label(generated, samplings=2, **bare) == generated
    assert msta.generate(generated, count=4, **bare) == generated
    assert not decoded


def test_a_changed_stage_drops_what_was_derived_from_it_aloud(deeds, generated, teller, capsys):
    relabelled = msta.label(generated, samplings=1, **teller)
    assert not of_kind(relabelled, "generated")
    assert of_kind(relabelled, "summary") == of_kind(generated, "summary")
    assert "label: dropped 4 sentences" in capsys.readouterr().err
    again = msta.summarize(generated, seed=1, **teller)
    assert [r for r in again if r["kind"] != "summary"] == deeds
    assert "summarize: dropped 28 scores" in capsys.readouterr().err


@pytest.mark.parametrize("version", [{}, {"version": 0}])  # the first release wrote none
@pytest.mark.parametrize(
    ("stage", "options"),
    [("summarize", {}), ("label", {"samplings": 2}), ("generate", {"count": 4})],
)
def test_the_output_of_an_older_method_is_made_again(generated, teller, stage, options, version):
    def older(record):
        described = parse_source(record["source"])
        if described.get("stage") != stage:
            return record
        rest = {key: value for key, value in described.items() if key != "version"}
        return record | {"score": 0.123, "source": json.dumps(rest | version, separators=",:")}

    old = list(map(older, generated))
    assert any(r["score"] == 0.123 for r in old)
    assert not any(r["score"] == 0.123 for r in getattr(msta, stage)(old, **options, **teller))


@pytest.mark.parametrize("stage", ["label", "generate"])
def test_a_new_way_of_scoring_reruns_both_stages_that_score(generated, teller, monkeypatch, stage):
    monkeypatch.setitem(VERSIONS, "label", VERSIONS["label"] + 1)
    options = {"samplings": 2} if stage == "label" else {"count": 4}
    assert getattr(msta, stage)(generated, **options, **teller) != generated


def test_a_caption_edited_to_read_like_another_gets_that_ones_score(summarized, tiny, tmp_path):
    options = {"model": tiny(), "preset": "paper", "samplings": 1, "cache": tmp_path}
    first, second, *rest = msta.label(summarized, **options)
    swapped = [first | {"text": second["text"]}, second | {"text": first["text"]}, *rest]
    scores = [r["score"] for r in msta.label(swapped, **options)[:2]]
    assert scores == [second["score"], first["score"]] != scores[::-1]


def test_generate_explains_a_source_that_it_cannot_follow(labelled, teller):
    odd = [r | {"source": '{"stage": "label"}'} for r in labelled]
    with pytest.raises(msta.InputError, match="msta label` again, or add --no-verify"):
        msta.generate(odd, **teller)


def test_an_old_cache_gives_no_stale_answer(summarized, tiny, tmp_path):
    prompt = tmp_path / "mine.txt"
    prompt.write_text(built_in_prompt("paper/label.txt").text.replace("Give", "Guess"))
    path = tmp_path / "model.gguf"
    path.write_bytes(tiny().read_bytes())

    def score(**changes):
        options = {"preset": "paper", "samplings": 1, "cache": tmp_path} | changes
        return tuple(msta.score_texts(["A cat", "A dog"], summarized, path, **options))

    seen = [score(), score(seed=1), score(prompt=prompt)]
    path.write_bytes(tiny(seed=1).read_bytes())
    assert len({*seen, score()}) == 4


def test_a_run_broken_off_repeats_one_batch_and_ends_the_same(
    summarized, tiny, tmp_path, decoded, monkeypatch
):
    options = {"model": tiny(), "samplings": 2}
    whole = msta.label(summarized, cache=tmp_path / "whole", **options)
    needed, real = len(decoded), Cache.put

    def die(cache, key, answer):
        if len(decoded) == needed + 2:
            raise KeyboardInterrupt
        return real(cache, key, answer)

    monkeypatch.setattr(Cache, "put", die)
    with pytest.raises(KeyboardInterrupt):
        msta.label(summarized, cache=tmp_path / "broken", **options)
    assert msta.label(summarized, cache=tmp_path / "broken", **options) == whole
    # The very same batches, because a text's batch-mates can move its logits.
    assert decoded[needed:] == decoded[:2] + decoded[1:needed]


def test_shards_fill_the_cache_for_a_run_that_needs_no_model(
    summarized, tiny, tmp_path, decoded, monkeypatch
):
    monkeypatch.setattr("msta.stages.question.BLOCK_TEXTS", 4)
    options = {"model": tiny(), "preset": "paper", "samplings": 1}
    whole = msta.label(summarized, cache=tmp_path / "whole", **options)
    needed = len(decoded)
    for shard in ("0/2", "1/2"):
        assert msta.label(summarized, cache=tmp_path / "parts", shard=shard, **options) == []
    assert len(decoded) == 2 * needed
    assert msta.label(summarized, cache=tmp_path / "parts", **options) == whole
    assert len(decoded) == 2 * needed


def test_no_source_holds_a_local_path(summarized, tiny, tmp_path):
    prompt = tmp_path / "mine.txt"
    prompt.write_text("{{ caption }} =")
    done = msta.label(summarized, tiny(), prompt=prompt, samplings=1, cache=tmp_path)
    source = json.loads(done[0]["source"])
    assert (source["model"], source["prompt"]["name"]) == ("tiny.gguf", "mine.txt")
    assert str(tmp_path.parent) not in json.dumps(done)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Score {caption}:", r"must hold \{\{ caption \}\} exactly once"),
        ("one\n{% for %}", "mine.txt, line 2"),
        ("{{ caption + 1 }}", "mine.txt: can only concatenate"),
        ("{{ captoin }}", "'captoin' is undefined"),
        ("{{ caption.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_a_faulty_prompt_is_explained(summarized, tiny, tmp_path, text, message):
    (tmp_path / "mine.txt").write_text(text)
    with pytest.raises(msta.InputError, match=message):
        msta.label(summarized, tiny(), prompt=tmp_path / "mine.txt", cache=tmp_path)


def test_a_stage_out_of_order_names_the_one_to_run(captions, summarized, smol):
    with pytest.raises(msta.InputError, match="msta summarize"):
        msta.label(captions, **smol)
    with pytest.raises(msta.InputError, match="msta label"):
        msta.generate(summarized, **smol)
    with pytest.raises(msta.InputError, match="--train-list or --labels"):
        msta.summarize(captions[-1:], **smol)
    with pytest.raises(msta.InputError, match="Every training video is abnormal"):
        msta.label([r for r in summarized if r["video_label"]], **smol)


@pytest.fixture
def command(labelled, teller, tmp_path, monkeypatch):
    """Run a stage on in.jsonl, in a folder that also holds a prompt, a model and a user's file."""
    monkeypatch.chdir(tmp_path)
    msta.write_records(labelled, "in.jsonl")
    os.link("in.jsonl", "linked.jsonl")
    (tmp_path / "prompt.txt").write_text(built_in_prompt("label.txt").text)
    (tmp_path / "m.gguf").write_bytes(teller["model"].read_bytes())
    (tmp_path / "notes.jsonl").write_text('{"text": "mine"}')
    fixed = ["in.jsonl", "--model", "m.gguf", "--prompt", "prompt.txt", "--cache", "answers"]
    return lambda stage, *words: CliRunner().invoke(app, [stage, *fixed, *words])


@pytest.mark.parametrize("stage", ["summarize", "label", "generate"])
@pytest.mark.parametrize(
    "output", ["in.jsonl", "linked.jsonl", "prompt.txt", "m.gguf", "notes.jsonl"]
)
def test_a_stage_refuses_an_input_or_a_strangers_file_before_any_work(
    command, tmp_path, stage, output
):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    error = command(stage, "-o", output).exception
    assert isinstance(error, msta.InputError)
    assert ("Will not replace" if output == "notes.jsonl" else "input") in str(error)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_stage_replaces_its_earlier_output(command):
    for samplings in (1, 2):
        result = command("label", "-o", "out.jsonl", "--samplings", str(samplings))
        assert (result.exit_code, result.stdout) == (0, "")
        source = json.loads(msta.read_records("out.jsonl")[0]["source"])
        assert source["settings"]["samplings"] == samplings


def test_stats_count_the_classes_and_pick_the_captions(make_captions, tmp_path):
    records = make_captions({"a": (1, ["high", "un\x1b[2Jsure", "low"]), "b": (0, ["calm"])})
    for record, score in zip(records, [1.0, 0.55, 0.05, 0.0], strict=True):
        record["score"] = score
    found = msta.stats(records, show=1)
    assert (found["abnormal"], found["normal"]) == (1, 3)
    assert found["histogram"] == [1, 0, 0, 0, 0, 1, 0, 0, 0, 1]
    picked = [found[key][0]["id"] for key in ("highest", "least_certain", "lowest")]
    assert picked == ["a:0", "a:1", "a:2"]
    msta.write_records(records, tmp_path / "data.jsonl")
    shown = CliRunner().invoke(app, ["stats", str(tmp_path / "data.jsonl")], color=True).stdout
    assert "25.0% abnormal" in shown
    assert "un [2Jsure" in shown
