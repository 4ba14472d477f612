"""The three stages on SmolLM2, and on tiny models that misbehave on cue."""

import json

import pytest
from typer.testing import CliRunner

import msta
from msta.cli import app
from msta.llm.cache import Cache
from msta.prompts import built_in_prompt


def of_kind(records, kind):
    return [r for r in records if r["kind"] == kind and r["split"] == "train"]


def said(llama3, text):
    return tuple(llama3.encode(text, bos=False, eos=False))


def test_each_training_video_gets_one_short_summary_scored_with_its_label(captions, summarized):
    labels = {r["video"]: r["video_label"] for r in of_kind(captions, "caption")}
    summaries = of_kind(summarized, "summary")
    assert summarized[: len(captions)] == captions
    assert sorted((r["video"], r["score"]) for r in summaries) == sorted(labels.items())
    assert all(len(r["text"].split()) <= 30 and r["text"].endswith(".") for r in summaries)


def test_the_summary_of_a_long_video_keeps_its_event(make_captions, smol):
    calm = [
        f"A {who} in {colour} {does}"
        for who in ("man", "woman", "boy")
        for colour in ("red", "white", "green", "black")
        for does in ("walks past the shop", "sits on a chair", "looks at a phone")
    ]
    texts = [*calm[:23], "A robber stabs the guard with a knife", *calm[23:]]
    summary = msta.summarize(make_captions({"long": (1, texts)}), **smol)[-1]
    assert "stab" in summary["text"]


def test_captions_past_the_context_are_all_read_in_parts(
    make_captions, tiny, llama3, decoded, tmp_path
):
    texts = [f"A van with plate q{i}z stops here" for i in range(60)] + ["A van stops " * 200]
    model = tiny(script=said(llama3, ": A van stops."))
    video = make_captions({"long": (1, texts)})
    done = msta.summarize(video, model, preset="paper", context=300, cache=tmp_path)
    prompts = [batch.shared + text for batch in decoded for text in batch.texts]
    read = "".join(llama3.decode(list(prompt)) for prompt in prompts)
    assert done[-1]["text"] == "A van stops."
    assert max(map(len, prompts)) + decoded[0].max_tokens <= 300
    assert all(text in read for text in texts[:60])
    assert read.count("van") >= 260


def test_a_refusal_never_enters_the_dataset(captions, tiny, llama3, tmp_path, capsys):
    model = tiny(script=said(llama3, ": I cannot help with that."))
    summaries = of_kind(msta.summarize(captions, model, cache=tmp_path), "summary")
    own = {(r["video"], r["text"] + ".") for r in captions}
    assert len(summaries) == 14
    assert all((r["video"], r["text"]) in own for r in summaries)
    assert all(json.loads(r["source"])["copied"] for r in summaries)
    assert "14 summaries are taken from a caption" in capsys.readouterr().err


def test_events_score_above_the_calm_captions_of_their_videos(labelled):
    abnormal = [r for r in of_kind(labelled, "caption") if r["video_label"]]
    calm, events = ([r["score"] for r in abnormal if r["start"] == s] for s in (0, 1))
    assert max(calm) < 0.7
    assert sum(events) / 6 > max(calm)


def test_normal_and_test_captions_never_reach_the_model(
    summarized, make_captions, tiny, llama3, decoded, tmp_path
):
    extra = make_captions({"more": (0, ["A giraffe eats a leaf"])})
    done = msta.label(summarized + extra, tiny(), samplings=1, cache=tmp_path)
    read = "".join(llama3.decode([*b.shared, *text]) for b in decoded for text in b.texts)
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


def test_generated_sentences_are_new_and_pass_stage_two(labelled, generated, smol):
    texts = [r["text"] for r in generated[len(labelled) :]]
    assert generated[: len(labelled)] == labelled
    assert len(set(texts) - {r["text"] for r in labelled}) == len(texts) == 4
    assert min(msta.score_texts(texts, labelled, samplings=2, **smol)) > 0.68


def test_by_default_the_classes_end_balanced(labelled, smol):
    # Without most normal videos' captions, few sentences are needed.
    fewer = [r for r in labelled if r["video_label"] != 0 or r["kind"] == "summary"]
    done = msta.generate(fewer, threshold=0.6, **smol)
    scores = [r["score"] for r in done if r["split"] == "train"]
    assert of_kind(done, "generated")
    assert sum(score > 0.6 for score in scores) * 2 == len(scores)


def test_a_model_that_repeats_itself_ends_with_a_message(labelled, tiny, llama3, tmp_path):
    model = tiny(script=said(llama3, ": A van stops."))
    with pytest.raises(msta.InputError, match=r"ran out of sentences at 1 of 200.*near-copies"):
        msta.generate(labelled, model, count=200, verify=False, cache=tmp_path)


def test_a_stage_leaves_its_own_output_alone_without_the_model(generated, tmp_path, decoded):
    bare = {"model": "smollm2-135m", "cache": tmp_path}
    assert msta.summarize(generated, **bare) == generated
    assert msta.label(generated, samplings=2, **bare) == generated
    assert msta.generate(generated, count=4, **bare) == generated
    assert not decoded


def test_a_changed_stage_drops_what_was_derived_from_it(captions, generated, smol):
    relabelled = msta.label(generated, samplings=1, **smol)
    assert not of_kind(relabelled, "generated")
    assert of_kind(relabelled, "summary") == of_kind(generated, "summary")
    again = msta.summarize(generated, seed=1, **smol)
    assert [r for r in again if r["kind"] != "summary"] == captions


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
    summarized, labelled, tmp_path, decoded, monkeypatch
):
    # Quantised arithmetic, in which a text's batch-mates move its logits.
    options = {"model": "smollm2-135m", "samplings": 1, "widen": False}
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
    assert len(decoded) == 2 * needed + 1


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
    assert tmp_path.parent.name not in json.dumps(done)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Score {caption}:", r"must hold \{\{ caption \}\} exactly once"),
        ("one\n{% for %}", "mine.txt, line 2"),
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


def test_the_command_can_write_over_its_input(summarized, labelled, smol, tmp_path):
    path = tmp_path / "data.jsonl"
    msta.write_records(summarized, path)
    arguments = ["--model", smol["model"], "--cache", str(smol["cache"]), "--samplings", "2"]
    result = CliRunner().invoke(app, ["label", str(path), "-o", str(path), *arguments])
    assert (result.exit_code, result.stdout) == (0, "")
    assert msta.read_records(path) == labelled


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
