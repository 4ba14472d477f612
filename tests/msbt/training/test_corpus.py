from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msbt._common.errors import InputError
from msbt.data import Video
from msbt.settings import fit_settings
from msbt.training.corpus import gather
from msbt.training.folds import held_out


@pytest.fixture(scope="module")
def videos(world):
    return world.videos()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 1), st.none() | st.sampled_from("abcdef")), max_size=40),
    st.none() | st.floats(0, 0.5),
    st.integers(0, 9),
)
def test_holding_out_keeps_groups_whole_and_both_classes_in_training(drawn, share, seed):
    listed = [(0, "a"), (1, None), *drawn]
    videos = [Video(str(i), label, "train", 16, group=g) for i, (label, g) in enumerate(listed)]
    chosen = fit_settings(validation=share, seed=seed).training
    folds = held_out(videos, chosen)
    for fold in folds:
        train = [video for video in videos if video not in fold]
        assert {video.label for video in train} == {0, 1}
        assert {v.group for v in train} & {v.group for v in fold} <= {None}
    if folds[1:]:
        assert sorted(v.name for fold in folds for v in fold) == sorted(v.name for v in videos)
    assert held_out(videos[::-1], chosen) == folds


def test_each_class_is_dealt_evenly_or_a_share_is_held_out_unless_the_index_names_its_own():
    videos = [Video(str(i), int(i < 30), "train", 16) for i in range(90)]

    def labels(**given):
        return [
            sorted(v.label for v in f) for f in held_out(videos, fit_settings(**given).training)
        ]

    assert labels() == [[0] * 20 + [1] * 10] * 3
    assert labels(validation=0.1) == labels(preset="paper") == [[0] * 6 + [1] * 3]
    own = Video("own", 0, "val", 16)
    assert held_out([*videos, own], fit_settings().training) == [[own]]


def test_the_encoder_reads_no_normal_caption_that_sets_the_threshold(world, videos):
    corpus = gather(videos, world.dataset(videos), fit_settings())
    read = {record["video"] for record in corpus.texts}
    unread = [video for video in corpus.videos if video.name not in read]
    assert unread == [video for video in corpus.folds[0] if not video.label] != []


@pytest.mark.parametrize(
    ("stages", "kinds"),
    [
        ("none", set()),
        ("summarize", {"summary"}),
        ("label", {"summary", "caption"}),
        ("generate", {"summary", "caption", "generated"}),
    ],
)
def test_stages_choose_the_records_that_train_the_encoder(world, videos, stages, kinds):
    corpus = gather(videos, world.dataset(videos), fit_settings(stages=stages))
    assert {record["kind"] for record in corpus.texts} == kinds


def test_training_videos_of_one_class_are_refused_with_how_labels_are_found(videos):
    with pytest.raises(InputError, match=r"All 12 training videos are normal.*--labels"):
        gather([video for video in videos if not video.label], None, fit_settings())


@pytest.mark.parametrize("tested", ["test/01", "01"])
def test_a_test_videos_captions_do_not_train_as_its_namesakes(world, tested):
    videos = [world.video(f"v{i}", "train", 8, (0, 4) * (i % 2)) for i in range(4)]
    videos.append(replace(world.video("t", "test", 8), name=tested))
    dataset = world.dataset(videos)
    videos.append(replace(videos[0], name="train/01"))
    corpus = gather(videos, dataset, fit_settings(validation=0))
    assert corpus.captions["train/01"] == []


def test_a_test_video_that_trains_in_the_dataset_is_refused(world, videos):
    dataset = world.dataset([replace(video, split="train") for video in videos])
    with pytest.raises(InputError, match="test in the index but train in the dataset: test0"):
        gather(videos, dataset, fit_settings())


def test_captions_of_other_videos_are_refused_with_names_from_both_sides(world, videos):
    dataset = world.dataset([replace(video, name=f"other-{video.name}") for video in videos])
    with pytest.raises(InputError, match=r"without: train.*name: other-train0"):
        gather(videos, dataset, fit_settings())


def test_an_unlabelled_dataset_is_refused_unless_the_encoder_is_frozen(world, videos):
    dataset = [r | {"score": None} for r in world.dataset(videos) if r["kind"] == "caption"]
    with pytest.raises(InputError, match="msta label"):
        gather(videos, dataset, fit_settings())
    assert gather(videos, dataset, fit_settings(stages="none")).captions


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"modalities": "rbg"}, "Did you mean 'rgb'"),
        ({"modalities": ["text", "rgb"]}, "needs a dataset"),
        ({"modalities": ","}, "at least one modality"),
        ({"fusion": "product"}, "Choose from: msbt, concat"),
        ({"dim": 30}, "multiple of heads"),
        ({"preset": "papr"}, "Did you mean 'paper'"),
    ],
)
def test_wrong_settings_name_the_remedy(videos, given, message):
    with pytest.raises(InputError, match=message):
        gather(videos, None, fit_settings(**given))
