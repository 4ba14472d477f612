import av
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from msbt.video import frames
from msbt.video.decode import Footage, VideoError, snippets
from msbt.video.sound import Listener, Sound
from msbt.video.timing import Grid, choose_rate


def numbered(count, width=64, height=48):
    """Picture `i` has the brightness `6 * i`."""
    return [np.full((height, width, 3), 6 * i, np.uint8) for i in range(count)]


def numbers(shown):
    return [round(frame.picture(8, 8).mean() / 6) for frame in shown]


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
            for slack in (-1.01, 1.01 + steps.count(0.01))  # only a rush comes early
        )
        assert earliest <= number <= latest
    assert footage.count / footage.fps > times[-1] - 1 / footage.fps


def seen(footage):
    """The place at which each recorded frame first comes."""
    places = {}
    for place, frame in enumerate(footage):
        places.setdefault(frame.frame.pts, place)
    return np.array(list(places.values()))


@pytest.mark.parametrize(
    ("suffix", "codec", "pause"),
    [("mp4", "libx264", 300), ("mkv", "libx264", 900), ("ts", "libx264", 900),
     ("mp4", "mpeg4", 5000), ("flv", "flv", 70), ("avi", "mpeg4", 20)],
)  # fmt: skip
@pytest.mark.parametrize("before", [20, 38])
def test_a_pause_loses_no_frame_and_keeps_the_times(
    tmp_path, write_video, suffix, codec, pause, before
):
    times = np.arange(40) / 25 + pause * (np.arange(40) >= before)
    path = write_video(tmp_path / f"a.{suffix}", numbered(40), codec=codec, times=times)
    footage = Footage(path, 30)
    assert seen(footage) / 25 == pytest.approx(times, abs=0.001)
    assert (footage.fps, footage.count, footage.remarks) == (25, 40 + 25 * pause, [])


@pytest.mark.parametrize(
    ("gaps", "fps"),
    [([0.04] * 25 + [0.2] * 14, 25), ([0.04] * 19 + [0.08] + [0.04] * 19, 25),
     ([1 / 30] * 20 + [7] + [1 / 30] * 18, 30), ([1 / 240] * 39, 240),
     ([1 / 30] * 25 + [0.04] * 14, 30), ([0.5] * 22 + [0.05] * 17, 20)],
)  # fmt: skip
def test_the_rate_is_that_of_the_commonest_gap_or_of_a_lasting_burst(
    tmp_path, write_video, gaps, fps
):
    times = np.cumsum([0, *gaps])
    footage = Footage(write_video(tmp_path / "a.mp4", numbered(40), times=times), 7)
    assert seen(footage) / footage.fps == pytest.approx(times, abs=1 / fps)
    assert footage.fps == pytest.approx(fps, rel=0.005)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(fps=st.floats(5, 60), jitter=st.floats(0, 0.2), seed=st.integers(0, 999))
def test_jitter_and_pauses_cost_no_frame(fps, jitter, seed):
    chance = np.random.default_rng(seed)
    pauses = np.cumsum(chance.uniform(1, 100, 400) * (chance.random(400) < 0.01))
    times = (np.arange(400) + chance.uniform(-jitter, jitter, 400)) / fps + pauses
    rate = choose_rate(times, [400 / times[-1]], 0.001)
    assert rate == pytest.approx(fps, rel=0.05)
    stays = [stay for _, stay in Grid(rate, 3600, times[0]).fill(enumerate(times))]
    assert np.cumsum([0, *stays[:-1]]) == pytest.approx((times - times[0]) * rate, abs=2)


@pytest.mark.parametrize("gap", [0.004, 0.02])
def test_a_rush_after_a_stall_costs_no_frame_and_keeps_the_rate(tmp_path, write_video, gap):
    times = np.cumsum([0, *[0.04] * 15, 0.36 - 8 * gap, *[gap] * 8, *[0.04] * 15])
    footage = Footage(write_video(tmp_path / "a.mkv", numbered(40), times=times), 7)
    assert (numbers(footage), footage.fps, footage.remarks) == (list(range(40)), 25, [])


def test_a_brief_rush_with_no_room_is_counted(tmp_path, write_video):
    times = np.cumsum([0, *[0.04] * 16, *[0.004] * 8, *[0.04] * 15])
    footage = Footage(write_video(tmp_path / "a.mkv", numbered(40), times=times), 7)
    lost = 40 - len(seen(footage))
    assert footage.fps == 25
    assert footage.remarks[0].startswith(f"Skipped {lost} frames")


def test_joined_recordings_play_one_after_the_other(tmp_path, write_video):
    parts = [write_video(tmp_path / f"{i}.ts", numbered(20)[i : i + 10]) for i in (0, 10)]
    (tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    footage = Footage(tmp_path / "a.ts", 7)
    assert (numbers(footage), footage.fps) == (list(range(20)), 25)
    assert "clock was reset" in footage.remarks[0]


def test_a_picture_that_starts_after_the_sound_keeps_the_players_time(tmp_path, write_video):
    times = 2 + np.arange(10) / 25
    path = write_video(tmp_path / "a.mkv", numbered(10), times=times, sound=np.zeros(40000))
    assert seen(Footage(path, 7))[1:] / 25 == pytest.approx(times[1:], abs=0.1)


@pytest.mark.parametrize(
    ("name", "codec", "options", "fps"),
    [("a.h264", "libx264", {}, 12), ("a.h265", "libx265", {}, 12), ("a.m2v", "mpeg2video", {}, 12),
     ("a.h265", "libx265", {"x265-params": "log-level=none:vui-timing-info=0"}, 7),
     ("a.mjpeg", "mjpeg", {}, 7)],
)  # fmt: skip
def test_a_bare_stream_has_its_own_rate_or_the_given_one(
    tmp_path, write_video, name, codec, options, fps
):
    path = write_video(tmp_path / name, numbered(24), fps=12, codec=codec, options=options)
    footage = Footage(path, 7)
    assert (len(list(footage)), footage.fps, footage.timed) == (24, fps, fps == 12)
    assert ("--fps 7" in "".join(footage.remarks)) == (fps == 7)


def write_planes(path, planes, form, **tags):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 25)
        stream.height, stream.width, stream.pix_fmt = *planes[0].shape[-2:], form
        for tag, value in tags.items():
            setattr(stream.codec_context, tag, value)
        for picture in planes:
            frame = av.VideoFrame.from_ndarray(picture, form)
            for tag, value in tags.items():
                setattr(frame, tag, value)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def test_ycgco_video_has_its_true_colours(tmp_path):
    red, green, blue = 200, 120, 40
    values = (
        (red + 2 * green + blue) / 4,
        (2 * green - red - blue) / 4 + 128,
        (red - blue) / 2 + 128,
    )
    planes = np.ones((3, 16, 16), np.uint8) * np.array(values, np.uint8)[:, None, None]
    path = write_planes(tmp_path / "a.mkv", [planes], "yuv444p", colorspace=8, color_range=2)
    (frame,) = Footage(path, 30)
    assert frame.frame.colorspace == 8
    assert frame.picture(8, 8)[4, 4] == pytest.approx([red, green, blue], abs=2)
    assert frame.picture(8, 8, gray=True)[4, 4] == pytest.approx(120, abs=2)


@pytest.mark.parametrize("kind", ["tif", "png", "colour png", "float tif", "mkv"])
def test_a_thermal_cameras_narrow_range_is_stretched_once_for_the_video(tmp_path, kind):
    pictures = np.tile(np.linspace(7700, 7900, 64).astype(np.uint16), (4, 48, 1))
    pictures[::2, :16, :16], pictures[:, 41, 41] = 8100, 65535  # a warm body, a dead pixel
    path = tmp_path
    if kind == "mkv":
        path = write_planes(tmp_path / "a.mkv", pictures, "gray16le")
    else:
        for i, picture in enumerate(pictures):
            stored = {"colour png": np.dstack([picture] * 3), "float tif": picture / np.float32(99)}
            cv2.imwrite(str(tmp_path / f"{i}.{kind[-3:]}"), stored.get(kind, picture))
    for gray in True, False:
        warm, empty, *_ = (frame.picture(64, 48, gray=gray) for frame in Footage(path, 30))
        assert len(np.unique(warm[24])) > 50
        assert warm[8, 8].mean() - empty[8, 8].mean() > 150
        assert np.array_equal(warm[24], empty[24])


def test_ordinary_ten_bit_video_is_not_stretched(tmp_path):
    ramp = np.tile(np.linspace(200, 800, 64).astype(np.uint16), (48, 1))
    (frame,) = Footage(write_planes(tmp_path / "a.mkv", [ramp], "gray10le"), 30)
    assert frame.picture(64, 48, gray=True) == pytest.approx(ramp / 4, abs=2)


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
    monkeypatch.setattr(frames, "MAX_PIXELS", 1000)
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
