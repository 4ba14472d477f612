import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from msbt._common.errors import InputError
from msbt.video import decode
from msbt.video.decode import Footage, VideoError, snippets
from msbt.video.sound import Listener, Sound
from msbt.video.sources import find_videos


def numbered(count, width=64, height=48):
    """Picture `i` has the brightness `6 * i`."""
    return [np.full((height, width, 3), 6 * i, np.uint8) for i in range(count)]


def numbers(frames):
    return [round(frame.picture(8, 8).mean() / 6) for frame in frames]


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("mp4", "libx264"), ("mp4", "libx265"), ("avi", "mpeg4"), ("avi", "libx264"),
     ("mkv", "libx264"), ("ts", "libx264"), ("h264", "libx264")],
)  # fmt: skip
def test_every_frame_arrives_once_and_in_order(tmp_path, write_video, suffix, codec):
    footage = Footage(write_video(tmp_path / f"a.{suffix}", numbered(40), codec=codec), 30)
    assert numbers(footage) == list(range(40))
    assert (footage.count, footage.fps) == (40, 25)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    steps=st.lists(st.sampled_from([0.01, 0.04, 0.04, 0.1, 0.7]), min_size=4, max_size=30),
    suffix=st.sampled_from(["mp4", "mkv"]),
)
def test_a_variable_rate_keeps_each_frame_at_its_time(tmp_path_factory, write_video, steps, suffix):
    times = np.cumsum([0, *steps])
    path = tmp_path_factory.mktemp("v") / f"a.{suffix}"
    footage = Footage(write_video(path, numbered(len(times)), times=times), 30)
    for position, number in enumerate(numbers(footage)):
        earliest, latest = (
            np.searchsorted(times, (position + slack) / footage.fps, "right") - 1
            for slack in (-1.01, 1.01)
        )
        assert earliest <= number <= latest
    assert footage.count / footage.fps > times[-1] - 1 / footage.fps


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_a_rotated_video_comes_out_upright(tmp_path, write_video, degrees):
    upright = np.zeros((48, 96, 3), np.uint8)
    upright[:24, :48] = 255
    stored = np.rot90(upright, -degrees // 90)
    footage = Footage(write_video(tmp_path / "a.mp4", [stored] * 2, rotation=degrees), 30)
    assert np.abs(next(iter(footage)).picture(96, 48) - upright.astype(int)).mean() < 3
    assert footage.aspect == pytest.approx(2)


@pytest.mark.parametrize(
    ("count", "firsts"), [(1, [0]), (5, [0]), (32, [0, 16]), (35, [0, 16, 19])]
)
def test_snippets_cover_the_video_with_real_frames(tmp_path, write_video, count, firsts):
    found = list(snippets(Footage(write_video(tmp_path / "a.mp4", numbered(count, 33, 17)), 30)))
    assert [numbers(s.frames) for s in found] == [
        list(range(f, min(f + 16, count))) for f in firsts
    ]


def test_a_folder_of_frames_plays_in_the_order_of_its_numbers(tmp_path):
    for i, picture in enumerate(numbered(12)):
        Image.fromarray(picture).save(tmp_path / f"frame{i}.{'PNG' if i % 2 else 'tif'}")
    (tmp_path / "._frame0.png").write_bytes(b"a resource fork")
    assert numbers(Footage(tmp_path, 10)) == list(range(12))


def test_sixteen_bit_frames_keep_their_brightness(tmp_path):
    Image.fromarray(np.full((8, 8), 60 * 256, np.uint16)).save(tmp_path / "1.png")
    assert numbers(Footage(tmp_path, 10)) == [10]


@pytest.mark.parametrize("suffix", ["mp4", "avi", "mkv"])
def test_a_cut_off_file_is_not_taken_for_a_short_one(tmp_path, write_video, moving, suffix):
    path = write_video(tmp_path / f"a.{suffix}", moving(150), codec="mpeg4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(VideoError, match=r"cut off|cannot be read"):
        list(Footage(path, 30))


@pytest.mark.parametrize(
    ("suffix", "codec"), [("mp4", "libx264"), ("ts", "libx264"), ("flv", "flv")]
)
def test_random_damage_is_survived_or_reported(tmp_path, write_video, moving, suffix, codec):
    chance, outcomes = np.random.default_rng(0), set()
    path = write_video(tmp_path / f"a.{suffix}", moving(30), codec=codec, sound=np.ones(9000))
    whole = np.fromfile(path, np.uint8)
    for count in [1, 10, 100, 3000] * 4:
        damaged = whole.copy()
        damaged[chance.integers(len(whole), size=count)] = chance.integers(256, size=count)
        damaged.tofile(path)
        listener = Listener(8000, 800)
        try:
            for snippet in snippets(Footage(path, 30)):
                assert np.isfinite(listener.around(snippet)).all()
            outcomes.add("read")
        except VideoError:
            outcomes.add("reported")
    assert outcomes == {"read", "reported"}


def test_a_frame_past_the_limit_is_refused(tmp_path, write_video, monkeypatch):
    monkeypatch.setattr(decode, "MAX_PIXELS", 1000)
    with pytest.raises(VideoError, match="64 by 48; the limit is 1,000 pixels"):
        list(Footage(write_video(tmp_path / "a.mp4", numbered(2)), 30))


def test_a_file_with_sound_alone_is_refused(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("aac", 16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 4000), np.float32), "fltp", "mono")
        frame.sample_rate = 16000
        container.mux(stream.encode(frame) + stream.encode())
    with pytest.raises(VideoError, match="no video track"):
        list(Footage(tmp_path / "a.mp4", 30))


def test_sound_that_starts_late_stays_in_step(tmp_path, write_video):
    tone = 0.5 * np.sin(np.arange(8000) * 0.2)
    footage = Footage(write_video(tmp_path / "a.mkv", numbered(40), sound=tone, sound_at=0.6), 30)
    list(footage)
    sound = Sound(footage, 8000)
    heard = np.concatenate([sound.read(first, 4000) for first in range(0, 16000, 4000)])
    loud = np.flatnonzero(np.abs(heard) > 0.25) / 8000
    assert (loud[0], loud[-1]) == pytest.approx((0.6, 1.1), abs=0.03)


def test_folders_are_searched_for_videos_and_frames(tmp_path):
    files = "cam1/0001.mp4 cam2/0001.MP4 cam2/cover.jpg b.avi notes.txt ._b.avi ped/1.tif ped/2.tif"
    for name in [*files.split(), "out/report_files/0.mp4"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert set(find_videos([tmp_path, tmp_path / "b.avi"])) == {
        "cam1/0001",
        "cam2/0001",
        "b",
        "ped",
    }
    with pytest.raises(InputError, match=r"no such video or folder: .*c\.avi"):
        find_videos(tmp_path / "c.avi")
