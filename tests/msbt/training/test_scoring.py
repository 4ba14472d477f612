from dataclasses import replace

import numpy as np
import pytest

import msbt
from msbt._common.errors import InputError
from msbt.data import Features
from msbt.evaluation.events import find_events
from msbt.scoring import read_inputs, score_inputs, score_variants


@pytest.fixture(scope="module")
def run(world, small, tmp_path_factory):
    """Trained on videos of 96 rows, shortened to 24."""
    videos = [
        world.video(f"long{i}", "train", 96, (i * 3, i * 3 + 12) if i % 2 else None)
        for i in range(24)
    ]
    out = tmp_path_factory.mktemp("scoring")
    return msbt.fit(world.dataset(videos), videos, out, **small | {"rows": 24, "steps": 80})


def inputs_of(run, world, video):
    captions = [record for record in world.dataset([video]) if record["kind"] == "caption"]
    return read_inputs(run, video, captions)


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
    assert abs(peaks[0] - peaks[1]) < 0.1


def test_an_event_does_not_raise_an_alarm_over_its_whole_video(run, world):
    inputs = inputs_of(run, world, world.video("once", "test", 96, (40, 48)))
    events = find_events(score_inputs(run, inputs).blend, run.threshold)
    main = max(events, key=lambda event: event.score)
    assert 38 <= main.start <= 41 and 47 <= main.end <= 50


def test_an_event_longer_than_a_window_is_found_throughout(run, world):
    (scored,) = msbt.score_videos(run, [world.video("lasting", "test", 300, (100, 200))])
    assert scored.blend[100:200].min() > run.threshold_without_captions


@pytest.mark.parametrize("rows", [slice(0, 3), slice(131, 140), slice(290, 301)])
def test_some_rows_score_as_they_do_in_the_whole_video(run, world, rows):
    inputs = inputs_of(run, world, world.video("part", "test", 301, (128, 136)))
    changed = [text.replace("a", run.encoder.mask_token, 1) for text in inputs.texts]
    parts = score_variants(run, inputs, [inputs.texts, changed], rows=rows)
    for part, texts in zip(parts, [inputs.texts, changed], strict=True):
        whole = score_inputs(run, replace(inputs, texts=texts))
        np.testing.assert_allclose(part.blend, whole.blend[rows], atol=1e-5)


def test_a_dropped_modality_counts_for_nothing(run, world):
    one, calm = world.video("drop", "test", 24, (8, 12)), world.video("calm", "test", 24)
    other = replace(one, features=one.features | {"rgb": calm.features["rgb"]})
    first, second = (inputs_of(run, world, video) for video in (one, other))
    assert not np.allclose(score_inputs(run, first).blend, score_inputs(run, second).blend)
    dropped = [score_inputs(run, inputs, drop=["rgb"]).blend for inputs in (first, second)]
    np.testing.assert_array_equal(*dropped)
    bare = score_inputs(run, read_inputs(run, other))
    np.testing.assert_array_equal(score_inputs(run, second, drop=["text"]).blend, bare.blend)
    assert bare.text is None


def test_the_blend_weighs_the_two_scores_by_alpha(run, world):
    scored = score_inputs(run, inputs_of(run, world, world.video("mix", "test", 24, (8, 12))))
    alpha = run.settings.scoring.alpha
    expected = alpha * scored.fused + (1 - alpha) * scored.text
    np.testing.assert_allclose(scored.blend, expected, atol=1e-6)
    assert scored.captioned.all()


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
        read_inputs(
            replace(run, extractors={"rgb": {"model": "ours"}}),
            replace(video, features=video.features | {"rgb": named}),
        )
