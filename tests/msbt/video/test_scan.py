"""`scan`, `search` and `--ignore` on video files: with a tiny CLIP, and with the real encoder."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import msbt
from msbt._common.errors import InputError
from msbt.cli import app
from msbt.video.decode import Footage, VideoError
from msbt.video.encoders import PictureEncoder
from msbt.video.masks import read_mask

pytestmark = pytest.mark.usefixtures("own_cache")


def noisy(picture, count, seed=0):
    noise = np.random.default_rng(seed).normal(0, 5, (count, *picture.shape[:2], 1))
    return (picture + noise).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def yard(tmp_path_factory, write_video, moving):
    """Twelve still seconds, but for the ninth and tenth, in which the top right corner churns."""
    ground = np.kron(moving(1, step=0)[0], np.ones((3, 3, 1)))
    pictures = noisy(ground, 16 * 24)
    for i in range(16 * 16, 16 * 20):
        churn = moving(1, seed=i // 2)[0][:40, :40]
        pictures[i, 8:88, 200:280] = np.kron(churn, np.ones((2, 2, 1)))
    return write_video(tmp_path_factory.mktemp("in") / "yard.mp4", pictures, fps=32)


@pytest.fixture
def scan(tiny_clip, tmp_path):
    def run(videos, **given):
        given = {"out": tmp_path / "out", "encoder": tiny_clip, "footage": "none"} | given
        return msbt.scan(videos, **given)

    return run


@pytest.fixture
def encoded(monkeypatch):
    """The size of each batch that the picture encoder has been given."""
    sizes, encode = [], PictureEncoder.encode
    monkeypatch.setattr(
        PictureEncoder,
        "encode",
        lambda self, batch: sizes.append(len(batch)) or encode(self, batch),
    )
    return sizes


def stored(out, modality):
    return np.load(out / f"features/{modality}/yard.npy")


def test_only_changed_pictures_are_encoded_and_other_sentences_encode_none(
    scan, yard, encoded, tmp_path
):
    first = scan(yard)
    fresh = np.flatnonzero(np.diff(stored(tmp_path / "out", "rgb"), axis=0).any(axis=1)) + 1
    assert sum(encoded) == len(fresh) + 1 <= 6
    assert fresh.min() in (16, 17)
    encoded.clear()
    second = scan(yard, events="a dog")
    assert not encoded
    assert not np.allclose(first.timelines[0].text, second.timelines[0].text)
    scan(yard, spare=False)
    assert sum(encoded) == 24


@pytest.mark.parametrize(("fps", "first", "end"), [(32, 160, 192), (1, 17, 21)])
def test_something_brief_in_a_still_scene_is_seen_at_any_rate(
    scan, write_video, moving, tmp_path, fps, first, end
):
    pictures = moving(2 * end, step=0)
    pictures[first:end, :16, :24] = 255, 128, 0
    (timeline,) = scan(write_video(tmp_path / "yard.mp4", pictures, fps=fps)).timelines
    rgb, stride = stored(tmp_path / "out", "rgb"), int(timeline.video.stride)
    assert stride / fps <= 2
    assert (rgb[first // stride] != rgb[0]).any()


def test_a_change_before_a_pause_is_seen_in_it(scan, write_video, moving, tmp_path):
    pictures = moving(66, step=0)
    pictures[64:, :8, :8] = 255, 128, 0
    times = [*np.arange(65) / 32, 6]
    scan(write_video(tmp_path / "yard.mp4", pictures, fps=32, times=times))
    rgb = stored(tmp_path / "out", "rgb")
    assert (rgb[3] == rgb[0]).all() and (rgb[5] != rgb[0]).any()


def test_an_event_has_its_kind_sentence_and_box_in_every_output(tiny_clip, yard, tmp_path):
    words = ["scan", yard, "-o", tmp_path, "--encoder", tiny_clip, "--threshold", 0]
    words += ["--for", "=a dog", "--ignore", "0,96,144,96"]
    CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    with (tmp_path / "events.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["kind"] == row["caption"] == "'=a dog"
    event = json.loads((tmp_path / "explanations.jsonl").read_text())
    assert event["box"][2] == pytest.approx(float(row["box_width"]), abs=1e-3)
    assert '"kind": "=a dog"' in (tmp_path / "report.html").read_text()
    assert "=a dog" in (tmp_path / "subtitles/yard.events.srt").read_text()
    still = np.asarray(Image.open(next(tmp_path.glob("report_files/*.jpg"))))
    assert np.abs(still[-40:, :80] - 128.0).max() < 8 < still[:40, :80].std()
    curves = json.loads((tmp_path / "scores.jsonl").read_text())
    assert 16 <= np.argmax(curves["activity"]) < 20


def test_activity_lies_where_the_picture_churns(scan, yard, tmp_path):
    scan(yard)
    maps = stored(tmp_path / "out", "activity").reshape(-1, 12, 16)
    assert maps[16:20, :6, 11:].sum() > 0.9 * maps.sum() > 0


def test_what_is_ignored_leaves_no_trace_and_another_mask_is_read_again(
    scan, yard, encoded, tmp_path
):
    scan(yard)
    encoded.clear()
    scan(yard, ignore="196,4,88,88")
    assert sum(encoded) == 1
    assert stored(tmp_path / "out", "activity")[16:20].max() < 1e-3
    scan(yard)
    assert stored(tmp_path / "out", "activity")[16:20].max() > 1e-2


def test_a_rectangle_however_typed_and_a_mask_however_painted_hide_the_same(yard, tmp_path):
    white = np.zeros((96, 144), np.uint8)  # half of the video's size
    white[10:30, 20:70] = 255
    Image.fromarray(white).save(tmp_path / "white.png")
    Image.fromarray(white).convert("1").save(tmp_path / "bits.bmp")
    Image.fromarray(np.dstack([0 * white] * 3 + [white])).save(tmp_path / "layer.png")
    framed = np.dstack([white] * 3 + [np.pad(np.full((90, 138), 255, np.uint8), 3)])
    Image.fromarray(framed).save(tmp_path / "framed.png")
    forms = ["40,20,100,40", "(40, 20, 100, 40)", "40 20 100 40", (40, 20, 100, 40)]
    forms += [[(40, 20, 50, 40), "90;20;50;40"], *tmp_path.glob("*.*")]
    forms += [np.array([40, 20, 100, 40]), tmp_path.glob("white.*")]
    first, *others = (
        next(iter(Footage(yard, 30, read_mask(form)))).picture(144, 96) for form in forms
    )
    plain = next(iter(Footage(yard, 30))).picture(144, 96)
    assert (first[10:30, 20:70] == 128).all() and (first[32:] == plain[32:]).all()
    assert len(others) == 10 and all((other == first).all() for other in others)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("1,2,3", "no rectangle"),
        ("0.1,0.1,0.5,0.5", "whole pixels"),
        ("-5,0,9,9", "no rectangle"),
        ("5,5,0,9", "no width"),
        ("absent.png", "No such file"),
        ("black.png", "marks none"),
        ("photo.png", "a picture, not a mask"),
    ],
)
def test_a_part_that_is_unclear_is_refused(part, message, tmp_path, monkeypatch, moving):
    monkeypatch.chdir(tmp_path)
    Image.new("L", (8, 8)).save("black.png")
    Image.fromarray(moving(1)[0]).save("photo.png")
    with pytest.raises(InputError, match=message):
        read_mask([part])


@pytest.mark.parametrize(
    ("part", "message"), [("300,0,9,9", "288 by 192"), ("0,0,999,999", "whole")]
)
def test_a_rectangle_that_misses_or_fills_the_picture_is_refused(yard, part, message):
    with pytest.raises(VideoError, match=message):
        next(iter(Footage(yard, 30, read_mask(part)))).picture(32, 32)


def test_a_model_with_no_text_tower_is_refused(scan, yard, tmp_path):
    from transformers import ViTConfig

    ViTConfig().save_pretrained(tmp_path / "vit")
    with pytest.raises(InputError, match="no image-text encoder"):
        scan(yard, encoder=str(tmp_path / "vit"))


def test_sentences_come_through_a_pipe(tiny_clip, yard, tmp_path):
    blank = dict.fromkeys(["video", "video_label", "start", "end", "duration", "source"])
    record = blank | {"id": "a", "kind": "generated", "split": "train", "score": 1.0}
    line = json.dumps(record | {"text": "A dog digs.", "event": "digging"})
    words = ["scan", yard, "-o", tmp_path, "--encoder", tiny_clip, "--sentences", "-"]
    words += ["--threshold", 0, "--footage", "none"]
    CliRunner().invoke(app, list(map(str, words)), input=line, catch_exceptions=False)
    event = json.loads((tmp_path / "explanations.jsonl").read_text())
    assert (event["kind"], event["caption"]) == ("digging", "A dog digs.")


def test_results_with_no_vectors_for_sentences_say_how_to_make_them(yard, tmp_path):
    msbt.extract(yard, tmp_path / "features", modalities="flow")
    for folder in tmp_path, tmp_path / "absent":
        with pytest.raises(InputError, match="msbt scan VIDEO"):
            msbt.search("a dog", folder)


def test_search_refuses_other_weights_and_follows_a_model_that_moved(
    scan, tiny_clip, yard, tmp_path
):
    model = shutil.copytree(tiny_clip, tmp_path / "model")
    scan(yard, encoder=str(model))
    moved = model.rename(tmp_path / "moved")
    assert msbt.search("a cat", tmp_path / "out", encoder=str(moved))[0].path == yard
    with (moved / "model.safetensors").open("r+b") as file:
        file.seek(-4, 2)
        file.write(b"\0\0\0\1")
    with pytest.raises(InputError, match="other weights"):
        msbt.search("a hen", tmp_path / "out", encoder=str(moved))


def test_the_real_encoder_finds_a_moment_with_the_video_gone(write_video, tmp_path):
    colours = [(20, 40, 220)] * 2 + [(220, 20, 20)] * 3 + [(20, 40, 220)]
    pictures = np.concatenate([np.full((16, 64, 64, 3), c, np.uint8) for c in colours])
    path = write_video(tmp_path / "wall.mp4", pictures, fps=16)
    msbt.extract(path, tmp_path / "features", modalities="rgb")
    path.unlink()
    words = ["search", "The Colour RED", str(tmp_path), "--json", "--top", "1"]
    moment = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
    assert (moment["video"], moment["start"], moment["end"]) == ("wall", 2, 5)
    with pytest.raises(InputError, match="Write it in English"):
        msbt.search("cctv footage of 有人摔倒", tmp_path)


@pytest.mark.skipif("TGMVAD_DATA" not in os.environ, reason="TGMVAD_DATA is not set")
def test_one_phrase_finds_a_real_fall_and_passes_a_calm_clip(tmp_path):
    folder = Path(os.environ["TGMVAD_DATA"]) / "videos"
    with (folder / "falls.csv").open() as file:
        rows = list(csv.DictReader(file))
    calm, fall = rows[0], max(rows, key=lambda row: float(row["start"] or 0))
    clips = [folder / "falls" / f"{row['video']}.mp4" for row in (calm, fall)]
    (event,) = msbt.scan(clips, out=tmp_path, events="a person falling down").events
    assert event.video == fall["video"]
    assert float(fall["start"]) <= event.peak <= float(fall["end"])
