import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pysubs2
import pytest
from typer.testing import CliRunner

import msbt
from msbt._common.caption_files import Caption, caption_records
from msbt._common.errors import InputError
from msbt._common.labels import Role
from msbt.cli import app
from msbt.data import Features, Video
from msbt.prediction import outputs
from msbt.prediction.timeline import ExplainedEvent, Timeline, Word
from msbt.runs import load_run
from msbt.training.fit import fit
from msbt.video.captioner import Captioner

SUBJECTS = ["A man", "A tall woman", "The driver", "One young boy"]
PLACES = ["near the door", "in the yard", "beside a red car", "on the stairs"]
CALM = ["waits", "stands", "sits", "reads", "walks"]
MADE_BY = json.dumps({"model": "HuggingFaceTB/SmolVLM-256M-Instruct", "stride": 16, "window": 16})


def sentence(chance, abnormal):
    verb = "burns" if abnormal else chance.choice(CALM)
    return f"{chance.choice(SUBJECTS)} {verb} {chance.choice(PLACES)}."


@pytest.fixture(scope="module")
def scene(tmp_path_factory, write_video, moving):
    """A run on flow and text. Abnormal is a square that races, and the word `burns`."""
    folder, chance = tmp_path_factory.mktemp("scene"), np.random.default_rng(0)

    def film(name, fast, seed):
        parts = [moving(16, step=4 if racing else 1, seed=seed) for racing in fast]
        write_video(folder / name, np.concatenate(parts), fps=32, codec="mpeg4")

    records, labels = [], ["video,label"]
    for i in range(8):
        fast = [bool(i % 2) and row == i // 2 for row in range(4)]
        film(f"train/{i}.avi", fast, i)
        labels.append(f"{i},{i % 2}")
        captions = [
            Caption(row / 2, row / 2 + 0.5, sentence(chance, racing), 2, MADE_BY)
            for row, racing in [*enumerate(fast)] * 4
        ]
        for record in caption_records(captions, Role(str(i), "train", i % 2)):
            records.append(record | {"score": float("burns" in record["text"])})
    (folder / "labels.csv").write_text("\n".join(labels))
    film("new/race.avi", [False] * 4 + [True] * 2 + [False] * 2, 1)
    film("new/calm.avi", [False] * 2, 2)
    features = msbt.extract(folder / "train", folder, modalities="flow").features
    index = msbt.build_index(features, labels=folder / "labels.csv")
    fit(records, index, folder / "run", text_epochs=6, text_batch=32, steps=40, smoothing=0, dim=16)
    (folder / "captions.csv").write_text(
        "video,start,end,text\nrace,0,2,A man waits in the yard.\ncalm,0,1,A man sits.\n"
        "race,2,3,The old man burns beside a door.\nrace,3,4,A man reads on the stairs.\n"
    )
    return folder


@pytest.fixture(scope="module")
def predicted(scene):
    (scene / "spans.csv").write_text("video,start,end\nrace,2,3\n")
    arguments = [
        "predict",
        scene / "run",
        scene / "new",
        "--out",
        scene / "out",
        "--threshold",
        0.4,
    ]
    arguments += ["--captions", scene / "captions.csv", "--annotations", scene / "spans.csv"]
    CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return scene / "out"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_event_is_found_in_every_output(predicted):
    (row,) = csv.DictReader((predicted / "events.csv").read_text().splitlines())
    assert (row["video"], row["start"], row["end"]) == ("race", "2.000", "3.000")
    assert 2 < float(row["peak"]) < 3
    assert row["caption"] == "The old man burns beside a door."
    for suffix in "srt", "vtt":
        (cue,) = pysubs2.load(predicted / f"subtitles/race.events.{suffix}")
        assert (cue.start, cue.end) == (2000, 3000)
        assert cue.text.endswith(row["caption"])
    race = next(line for line in lines(predicted / "scores.jsonl") if line["video"] == "race")
    assert len(race["scores"]) == 8
    blend = 0.75 * np.array(race["fused"]) + 0.25 * np.array(race["text"])
    assert race["scores"] == pytest.approx(blend, abs=1e-6)
    assert '"truth": [[2.0, 3.0]]' in (predicted / "report.html").read_text()


def test_the_word_that_makes_a_caption_abnormal_gets_the_largest_share(predicted):
    (event,) = lines(predicted / "explanations.jsonl")
    shares = {word["text"]: word["share"] for word in event["words"]}
    assert shares["burns"] > 0.5
    assert sum(shares.values()) == pytest.approx(1)


def test_eval_reads_the_scores(scene, predicted):
    index = msbt.build_index({"flow": predicted / "features/flow"}, annotations=scene / "spans.csv")
    assert msbt.evaluate(videos=index, scores=predicted / "scores.jsonl")["auc"] == 1


def test_videos_are_captioned_as_the_runs_were(scene, tmp_path, monkeypatch):
    asked = []

    def start(captioner, settings):
        asked.append((settings.model, settings.stride, settings.window))
        captioner.settings, captioner.dtype, captioner.identity = settings, "", {"model": "m"}

    monkeypatch.setattr(Captioner, "__init__", start)
    monkeypatch.setattr(Captioner, "describe", lambda _, batch: ["A man burns."] * len(batch))
    result = msbt.predict(scene / "run", scene / "new/calm.avi", out=tmp_path, cache=tmp_path)
    assert asked == [tuple(json.loads(MADE_BY).values())]
    assert result.timelines[0].captions == [(0, 1, "A man burns.")]
    assert result.timelines[0].threshold == load_run(scene / "run").threshold


def test_a_damaged_video_does_not_lose_the_report(scene, tmp_path):
    shutil.copy(scene / "new/race.avi", tmp_path)
    (tmp_path / "bad.mp4").write_text("no")
    for _ in range(2):  # the second time, the report's own footage lies among the videos
        result = msbt.predict(scene / "run", tmp_path, out=tmp_path / "out", captioner="none")
        assert list(result.failed) == [tmp_path / "bad.mp4"]
        (timeline,) = result.timelines
    assert timeline.text is None
    assert timeline.blend.argmax() in (4, 5)


@pytest.mark.parametrize(
    ("change", "message"), [({"weights": "0"}, "came from .*'0'"), (None, "give --videos")]
)
def test_features_are_never_made_another_way_than_the_runs(scene, tmp_path, change, message):
    run = load_run(scene / "run")
    run = replace(run, extractors={"flow": change and run.extractors["flow"] | change})
    with pytest.raises(InputError, match=message):
        msbt.predict(run, scene / "new", out=tmp_path, captioner="none")
    assert not any(tmp_path.iterdir())


def test_the_modality_that_shows_the_event_gets_the_largest_share(tmp_path):
    chance, videos = np.random.default_rng(0), []
    for i in range(44):
        rows = {name: chance.normal(1, 0.05, size=(12, 8)) for name in ("rgb", "audio")}
        if i % 2:
            rows["rgb" if i % 4 == 1 else "audio"][5:7] += 6
        for name, values in rows.items():
            np.save(tmp_path / f"{i}{name}.npy", values)
        features = {name: Features((tmp_path / f"{i}{name}.npy",), 12, 8) for name in rows}
        videos.append(Video(str(i), i % 2, "train" if i < 40 else "test", 192, 16, features))
    run = fit(None, videos, tmp_path / "run", steps=100, dim=16, rate=3e-3, modality_dropout=0)
    result = msbt.predict(run, index=videos, out=tmp_path / "out")
    assert [timeline.video.name for timeline in result.timelines] == ["40", "41", "42", "43"]
    for timeline, modality in zip(result.timelines[1::2], ("rgb", "audio"), strict=True):
        event = max(timeline.events, key=lambda event: event.score)
        assert 4 <= event.start <= 5 < event.peak < 7 <= event.end <= 8
        assert event.modalities[modality] > 0.7


def test_names_and_captions_stay_text_in_the_table_and_the_subtitles(tmp_path):
    name, caption = "../=1+1", '=HYPERLINK("x")\n\n2\n00:00:01,000 --> 00:00:02,000\n<b>{\\an8}&'
    event = ExplainedEvent(name[3:], 3599.9996, 3601.5, 3600, 0.9, caption, [Word("@a", 1, 1)], {})
    outputs.write_events([event], [], tmp_path / "events.csv")
    with (tmp_path / "events.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["video"], row["caption"], row["top_word"]) == ("'=1+1", f"'{caption}", "'@a")

    timeline = Timeline(Video(name, None, "test", 16), np.ones(1), np.ones(1), None, 0, [event], [])
    outputs.write_subtitles(timeline, tmp_path / "subtitles")
    files = list((tmp_path / "subtitles").rglob("=1+1.events.*"))
    assert len(files) == 2
    for path in files:
        text = path.read_text()
        assert (text.count("-->"), "<b>" in text) == (1, False)
        assert "01:00:00.000 --> 01:00:01.500" in text.replace(",", ".")
