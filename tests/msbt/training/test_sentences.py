"""Sentences as a modality and a teacher, on RGB features that a tiny CLIP might have made."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import msbt
from msbt._common.errors import InputError
from msbt.data import Features, Video
from msbt.scoring.sentences import LEAD
from msbt.video.weights import model_identity

pytestmark = pytest.mark.usefixtures("own_cache")

EVENT = "zzzz!"
BLANK = dict.fromkeys(["video", "video_label", "start", "end", "duration", "source"])
IMAGINED = [
    BLANK
    | {"id": "a", "kind": "generated", "split": "train", "score": 1.0, "text": EVENT, "event": "z"}
]


@pytest.fixture(scope="module")
def videos(tiny_clip, tmp_path_factory):
    """In snippets 8 to 11 of the odd ones, the picture leans towards the sentence."""
    folder, extractor = tmp_path_factory.mktemp("rgb"), model_identity(tiny_clip)
    calm = msbt.embed_sentences(msbt.Sentences.chosen().texts, extractor, cache=folder).mean(axis=0)
    (event,) = msbt.embed_sentences([LEAD + EVENT], extractor, cache=folder)
    chance, made = np.random.default_rng(0), []
    for i in range(16):
        x = calm + chance.normal(0, 0.02, (20, 16))
        x[8:12] += i % 2 * (event - calm)
        np.save(folder / f"{i}.npy", x.astype(np.float32))
        rgb = Features((folder / f"{i}.npy",), 20, 16, extractor=extractor)
        made.append(Video(str(i), i % 2, "train" if i < 12 else "test", 320, 16.0, {"rgb": rgb}))
    return made


def test_a_run_on_sentences_alone_needs_no_model_and_no_captions_to_predict(
    videos, small, tmp_path, monkeypatch
):
    run = msbt.fit(IMAGINED, videos, tmp_path / "run", modalities="sentences", **small)
    assert (run.modalities, run.stored, run.taught) == (("sentences",), ["rgb"], True)
    monkeypatch.setattr("msbt.video.sentence_encoder.pretrained", None)
    found = msbt.predict(tmp_path / "run", index=videos, out=tmp_path / "out")
    assert [event.video for event in found.events if event.score > 0.3] == ["13", "15"]
    assert all(8 <= event.peak <= 12 for event in found.events if event.score > 0.3)
    for timeline, scores in zip(found.timelines, msbt.score_videos(run, videos[12:]), strict=True):
        np.testing.assert_allclose(timeline.blend, scores.blend, atol=1e-6)


@pytest.mark.parametrize(
    ("given", "modalities"),
    [
        ({}, ("rgb", "sentences")),
        ({"sentences": False}, ("rgb",)),
        ({"modalities": "rgb"}, ("rgb",)),
    ],
)
def test_sentences_join_and_teach_unless_they_are_left_out(
    videos, small, tmp_path, given, modalities
):
    run = msbt.fit(None, videos, tmp_path, **small | {"steps": 2} | given)
    assert (run.modalities, run.taught) == (modalities, "sentences" in modalities)


def test_features_whose_model_is_gone_still_train_and_say_so(
    videos, small, tiny_clip, tmp_path, capsys
):
    extractor = model_identity(str(shutil.copytree(tiny_clip, tmp_path / "gone")))
    shutil.rmtree(tmp_path / "gone")
    moved = [
        replace(v, features={"rgb": replace(v.features["rgb"], extractor=extractor)})
        for v in videos
    ]
    assert msbt.fit(None, moved, tmp_path / "run", **small | {"steps": 2}).modalities == ("rgb",)
    assert "Training without sentences" in capsys.readouterr().err
    with pytest.raises(InputError, match="cannot be loaded"):
        msbt.fit(IMAGINED, moved, tmp_path / "other", **small)


def test_other_features_are_refused_where_sentences_are_needed(world, small, tmp_path):
    for dataset, given in (IMAGINED, {}), (None, {"modalities": "sentences"}):
        with pytest.raises(InputError, match="image-text encoder"):
            msbt.fit(dataset, world.videos(), tmp_path, **small, **given)
