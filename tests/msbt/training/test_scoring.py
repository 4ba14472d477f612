from dataclasses import replace

import numpy as np
import pytest
import torch

import msbt
from msbt._common.errors import InputError
from msbt.data import Features
from msbt.scoring import Event, Snippets, find_events
from msbt.scoring.explain import Variant
from msbt.scoring.videos import snippets_of

from .conftest import ALARMING, CALM


@pytest.fixture(scope="module")
def run(world, small, tmp_path_factory):
    """Trained on videos of 96 rows, of which it takes 24."""
    videos = [
        world.video(f"long{i}", "train", 96, (i * 3, i * 3 + 12) if i % 2 else None)
        for i in range(24)
    ]
    out = tmp_path_factory.mktemp("scoring")
    return msbt.fit(world.dataset(videos), videos, out, **small | {"rows": 24, "steps": 80})


def captioned(world, video):
    captions = [record for record in world.dataset([video]) if record["kind"] == "caption"]
    return snippets_of(video, captions)


def test_one_event_scores_alike_in_50_and_in_5000_snippets(run, world):
    peaks = []
    for rows, start in ((50, 20), (5000, 3020)):
        video = world.video(f"rows{rows}", "test", rows, (start, start + 8))
        (scored,) = msbt.score_videos(run, [video])
        inside = scored.fused[start : start + 8]
        outside = np.delete(scored.fused, np.s_[start - 3 : start + 11])
        assert inside.min() > np.quantile(outside, 0.99)
        assert start <= scored.fused.argmax() < start + 8
        peaks.append(inside.mean())
    assert min(peaks) > 0.5
    assert abs(peaks[0] - peaks[1]) < 0.2


def test_an_event_does_not_raise_an_alarm_over_its_whole_video(run, world):
    inputs = captioned(world, world.video("once", "test", 96, (40, 48)))
    events = find_events(msbt.RunScorer(run).score(inputs).blend, run.threshold)
    main = max(events, key=lambda event: event.score)
    assert 38 <= main.start <= 41 and 47 <= main.end <= 50


def test_an_event_longer_than_a_window_is_found_throughout(run, world):
    (scored,) = msbt.score_videos(run, [world.video("lasting", "test", 300, (100, 200))])
    assert scored.blend[100:200].min() > run.threshold_without_captions


def test_arrays_in_memory_score_as_their_files_do(run, world):
    video = world.video("notebook", "test", 24, (8, 12))
    on_disk = captioned(world, video)
    arrays = {name: np.load(own.files[0]) for name, own in video.features.items()}
    texts = [text for text in on_disk.texts for _ in range(4)]
    scorer = msbt.RunScorer(run)
    found = scorer.score(Snippets(arrays, 1.0, texts))
    np.testing.assert_allclose(found.blend, scorer.score(on_disk).blend, atol=1e-5)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"features": {"flow": np.ones((5, 6))}}, "needs rgb features 12 wide.*has none"),
        ({"features": {"flow": np.ones((5, 6)), "rgb": np.ones((5, 3))}}, "them 3 wide"),
        ({"features": {"flow": np.ones((5, 6)), "rgb": np.ones((4, 12))}}, "one length"),
        ({"features": {"flow": np.ones((5, 6))}, "texts": ["a"]}, "one length"),
        ({"features": {"flow": np.ones(6)}}, "not an array shaped"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(run, given, message):
    with pytest.raises(InputError, match=message):
        msbt.RunScorer(run).score(Snippets(**given))


def test_a_score_depends_on_nothing_past_the_stated_lookahead(run, world):
    video, scorer = world.video("ahead", "test", 400, (300, 320)), msbt.RunScorer(run)
    arrays = {name: np.load(own.files[0]) for name, own in video.features.items()}
    whole = scorer.score(Snippets(arrays, 1.0)).blend
    for seen in (150, 311):
        early = scorer.score(Snippets({name: x[:seen] for name, x in arrays.items()}, 1.0)).blend
        settled = seen - scorer.lookahead(1.0)
        assert settled > 50
        np.testing.assert_allclose(early[:settled], whole[:settled], atol=1e-5)


def test_a_variant_scores_as_the_video_that_it_stands_for(run, world):
    snippets, scorer = (
        captioned(world, world.video("part", "test", 60, (8, 16))),
        msbt.RunScorer(run),
    )
    variants = [Variant(texts={2: "a car waits"}), Variant(without=["text"])]
    reworded, bare = scorer.score_variants(snippets, variants, slice(0, 60))
    texts = [*snippets.texts[:2], "a car waits", *snippets.texts[3:]]
    expected = scorer.score(replace(snippets, texts=texts))
    np.testing.assert_allclose(reworded.blend, expected.blend, atol=1e-5)
    expected = scorer.score(replace(snippets, texts=None, cover=None))
    np.testing.assert_allclose(bare.fused, expected.blend, atol=1e-5)
    assert expected.text is None


def test_a_dropped_modality_counts_for_nothing(run, world):
    one, calm = world.video("drop", "test", 24, (8, 12)), world.video("calm", "test", 24)
    other = replace(one, features=one.features | {"rgb": calm.features["rgb"]})
    variants = [Variant(), Variant(without=["rgb"])]
    first, second = (
        msbt.RunScorer(run).score_variants(captioned(world, video), variants, slice(0, 24))
        for video in (one, other)
    )
    assert not np.allclose(first[0].blend, second[0].blend)
    np.testing.assert_allclose(first[1].blend, second[1].blend, atol=1e-6)


def test_the_blend_weighs_the_two_scores_by_alpha(run, world):
    scored = msbt.RunScorer(run).score(captioned(world, world.video("mix", "test", 24, (8, 12))))
    alpha = run.settings.scoring.alpha
    expected = alpha * scored.fused + (1 - alpha) * scored.text
    np.testing.assert_allclose(scored.blend, expected, atol=1e-6)


def test_strange_captions_move_the_scores_less_than_familiar_ones(run, world):
    snippets, scorer = captioned(world, world.video("odd", "test", 24)), msbt.RunScorer(run)
    bare = scorer.score(replace(snippets, texts=None, cover=None))
    told = [
        scorer.score(replace(snippets, texts=[text] * 6))
        for text in (ALARMING[1], "fight people two")
    ]
    familiar, strange = (np.abs(scores.blend - bare.blend).max() for scores in told)
    assert strange < familiar / 2
    assert (bare.threshold, told[0].threshold) == (run.threshold_without_captions, run.threshold)
    assert told[1].threshold == pytest.approx(0.75 * bare.threshold + 0.25 * run.threshold)


def test_crops_are_averaged(run, world):
    crops = [world.video("crop", "test", 24, (8, 12), seed=seed).features for seed in (1, 2)]
    video = world.video("crop", "test", 24, (8, 12))
    singles = [replace(video, features=video.features | {"rgb": crop["rgb"]}) for crop in crops]
    both = Features(crops[0]["rgb"].files + crops[1]["rgb"].files, 24, 12, crops=2)
    joined = replace(video, features=video.features | {"rgb": both})
    *each, together = (scored.blend for scored in msbt.score_videos(run, [*singles, joined]))
    np.testing.assert_allclose(together, np.mean(each, axis=0), atol=1e-6)


def test_features_of_another_width_or_extractor_are_refused(run, world):
    video = world.video("alien", "test", 24)
    narrow = replace(video, features=video.features | {"rgb": video.features["flow"]})
    with pytest.raises(InputError, match=r"12 wide.*is 6 wide"):
        list(msbt.score_videos(run, [narrow]))
    named = replace(video.features["rgb"], extractor={"model": "theirs"})
    with pytest.raises(InputError, match=r"ours.*theirs"):
        ours = replace(run, extractors={"rgb": {"model": "ours"}})
        list(msbt.score_videos(ours, [replace(video, features=video.features | {"rgb": named})]))


def test_an_explanation_starts_from_the_very_score_that_it_explains(run, world):
    snippets = captioned(world, world.video("late", "test", 900, (500, 760)))
    scorer = msbt.RunScorer(run)
    whole = scorer.score(snippets).blend
    for place in (5, 740, 800):
        rows = scorer.surroundings(snippets, place)
        (part,) = scorer.score_variants(snippets, [Variant()], rows)
        assert len(part.blend) < 500
        assert part.blend[place - rows.start] == pytest.approx(whole[place], rel=1e-3)


def test_a_long_caption_has_only_its_likeliest_words_masked_and_their_falls_are_true(run, world):
    snippets = captioned(world, world.video("wordy", "test", 24, (8, 12)))
    words = f"{CALM[3]} {CALM[1]} a car explodes by a door".split()

    def worded(words):
        return replace(snippets, texts=[*snippets.texts[:2], " ".join(words), *snippets.texts[3:]])

    def explained(most):
        scoring = replace(run.settings.scoring, masked_words=most)
        scorer = msbt.RunScorer(replace(run, settings=replace(run.settings, scoring=scoring)))
        with torch.inference_mode():  # as a notebook may be
            (why,) = scorer.explain(
                worded(words), scorer.score(worded(words)), [Event(9, 10, 9, 1)]
            )
        assert [word.text for word in why.words] == words
        return np.array([word.fall for word in why.words])

    run = replace(run, phrases=None)  # or else a mask would change the trust
    every, few = explained(0), explained(3)
    masked = [[*words[:i], "[MASK]", *words[i + 1 :]] for i in range(len(words))]
    whole, *others = (msbt.RunScorer(run).score(worded(own)).blend[9] for own in [words, *masked])
    np.testing.assert_allclose(every, whole - np.array(others), atol=1e-5)
    assert np.count_nonzero(few) == 3
    np.testing.assert_allclose(few[few != 0], every[few != 0], atol=1e-5)
    assert words[few.argmax()] == words[every.argmax()] == "explodes"


def test_expected_captions_are_embedded_together_and_score_the_same(run, world):
    snippets, calls = captioned(world, world.video("soon", "test", 24, (8, 12))), []
    videos = [replace(snippets, texts=[text] * 6) for text in (*CALM, ALARMING[0], CALM[0])]
    scorer = msbt.RunScorer(run, lambda texts: calls.append(texts) or run.encoder.embed(texts))
    scorer.expect(CALM)
    for video in videos:
        alone = msbt.RunScorer(run).score(video)
        np.testing.assert_allclose(scorer.score(video).blend, alone.blend, atol=1e-5)
    assert calls == [CALM, ALARMING[:1], CALM[:1]]  # and nothing is kept past its video
