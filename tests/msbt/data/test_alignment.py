from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msbt._common.errors import InputError
from msbt.data import (
    Features,
    Video,
    caption_overlap,
    captions_by_video,
    rows_to_frames,
)

seeded = settings(max_examples=80, derandomize=True, deadline=None)


def video(frames=160, rows=10, stride=16, name="a", split="train", **facts):
    features = {"rgb": Features((Path("unused.npy"),), rows, 4, stride=stride)}
    return Video(name, 1, split, frames, 30.0, features, **facts)


def caption(start=0.0, end=1.0, name="a", **changes):
    facts = {"kind": "caption", "video": name, "split": "train", "video_label": 1, "duration": None}
    return facts | {"start": start, "end": end} | changes


def test_62_snippets_give_1000_frames_their_scores():
    expected = [*np.repeat(np.arange(62), 16), *[61] * 8]
    assert rows_to_frames(np.arange(62), 1000, 16).tolist() == expected


@seeded
@given(st.integers(1, 40), st.integers(1, 200))
def test_equal_segments_share_out_all_frames_in_order(rows, frames):
    expected = [int(Fraction(frame, frames) * rows) for frame in range(frames)]
    assert rows_to_frames(np.arange(rows), frames).tolist() == expected


@seeded
@given(
    st.integers(1, 150),
    st.integers(-1, 2),
    st.lists(st.tuples(st.integers(0, 160), st.integers(1, 60)), max_size=5),
)
def test_overlap_is_the_share_of_a_rows_frames_that_a_caption_covers(frames, spare, spans):
    clip = video(frames, max(frames // 16 + spare, 1))
    captions = [caption(round(at / 30, 6), round((at + length) / 30, 6)) for at, length in spans]
    row_of = [min(frame // 16, clip.rows - 1) for frame in range(frames)]
    expected = np.zeros((clip.rows, len(spans)))
    for column, (at, length) in enumerate(spans):
        for frame in range(at, min(at + length, frames)):
            expected[row_of[frame], column] += 1 / row_of.count(row_of[frame])
    overlap = caption_overlap(clip, captions)
    np.testing.assert_allclose(overlap.toarray(), expected, atol=1e-6)
    assert overlap.nnz == np.count_nonzero(expected)


def test_a_stated_duration_places_captions_whatever_the_frame_rate():
    overlap = caption_overlap(video(1000, 4, None), [caption(50, 75, duration=100.0)])
    assert overlap.toarray().ravel().tolist() == [0, 0, 1, 0]


def test_captions_are_not_placed_on_a_guessed_length():
    with pytest.raises(InputError, match="--frame-counts"):
        caption_overlap(video(512, 32, None, frames_known=False), [caption()])


@pytest.mark.parametrize(
    ("split", "record", "message"),
    [
        ("train", caption(name="v0"), r"Only 1 of 9 .* v1, v2, v3 .* name: v0"),
        ("train", caption(name="other"), r"Only 0 of 9 .* v0, .* name: other"),
        ("test", caption(name="v3"), "test in the index but train in the dataset: v3"),
        ("train", caption(name="v3", video_label=0), "other labels: v3"),
    ],
)
def test_captions_that_do_not_belong_to_the_videos_are_refused(split, record, message):
    with pytest.raises(InputError, match=message):
        captions_by_video([video(name=f"v{n}", split=split) for n in range(9)], [record])


def test_times_in_milliseconds_are_noticed():
    with pytest.raises(InputError, match="must be in seconds"):
        captions_by_video([video()], [caption(t, t + 1000) for t in (0, 1000, 2000)])
