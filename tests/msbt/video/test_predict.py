import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pysubs2
import pytest
import torch
from transformers import BertConfig, BertModel, BertTokenizer
from typer.testing import CliRunner

import msbt
from msbt._common.caption_files import Caption, caption_records
from msbt._common.errors import InputError
from msbt._common.labels import Role
from msbt.cli import app
from msbt.data import Features, Video
from msbt.prediction import outputs
from msbt.prediction.timeline import ExplainedEvent, Timeline
from msbt.runs import load_run
from msbt.scoring import Word
from msbt.training.fit import fit
from msbt.video import backbones
from msbt.video.captioner import Captioner

SUBJECTS = ["A man", "A tall woman", "The driver", "One young boy"]
PLACES = ["near the door", "in the yard", "beside a red car", "on the stairs"]
CALM = ["waits", "stands", "sits", "reads", "walks"]
MADE_BY = json.dumps({"model": "HuggingFaceTB/SmolVLM-256M-Instruct", "stride": 16, "window": 16})


def sentence(chance, abnormal):
    verb = "burns" if abnormal else chance.choice(CALM)
    return f"{chance.choice(SUBJECTS)} {verb} {chance.choice(PLACES)}."


def tiny_encoder(folder):
    words = sorted(set(" ".join([*SUBJECTS, *PLACES, *CALM, "burns ."]).lower().split()))
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    BertTokenizer({word: i for i, word in enumerate(vocabulary)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(vocabulary), num_hidden_layers=1, **sizes)).save_pretrained(
        folder
    )
    return str(folder)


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
    text = {"text_encoder": tiny_encoder(folder / "bert"), "text_epochs": 30, "text_batch": 32}
    rates = {"text_rate": 0.01, "text_head_rate": 0.01}
    fit(records, index, folder / "run", steps=40, smoothing=0, dim=16, **text, **rates)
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


def table(folder):
    with (folder / "events.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_event_is_found_in_every_output(predicted):
    (row,) = table(predicted)
    assert (row["video"], row["start"], row["end"]) == ("race", "2.000", "3.000")
    assert 2 < float(row["peak"]) < 3
    assert row["caption"] == "The old man burns beside a door."
    for suffix in "srt", "vtt":
        (cue,) = pysubs2.load(predicted / f"subtitles/race.events.{suffix}")
        assert (cue.start, cue.end) == (2000, 3000)
        assert cue.text.endswith(row["caption"])
    race = next(line for line in lines(predicted / "scores.jsonl") if line["video"] == "race")
    assert len(race["scores"]) == 8
    blend, fused, text = (np.array(race[name]) for name in ("scores", "fused", "text"))
    weight = np.dot(blend - fused, text - fused) / np.sum((text - fused) ** 2)
    assert 0.06 < weight < 0.26  # a quarter, times the captions' trust
    np.testing.assert_allclose(blend, fused + weight * (text - fused), atol=1e-6)
    assert '"truth": [[2.0, 3.0]]' in (predicted / "report.html").read_text()


def test_the_table_opens_in_excel_and_leads_to_the_video(scene, predicted):
    first = b"\xef\xbb\xbfvideo,start,end,peak,score,caption,top_word,flow_share,text_share,"
    assert (predicted / "events.csv").read_bytes().startswith(first)
    assert table(predicted)[0]["path"] == str(scene / "new/race.avi")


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
        asked.append((settings.model, settings.stride, settings.window, settings.device))
        captioner.settings, captioner.dtype, captioner.identity = settings, "", {"model": "m"}

    monkeypatch.setattr(Captioner, "__init__", start)
    monkeypatch.setattr(Captioner, "describe", lambda _, batch: ["A man burns."] * len(batch))
    calm, out = scene / "new/calm.avi", tmp_path / "out"
    result = msbt.predict(scene / "run", calm, out=out, cache=tmp_path, device="cpu")
    assert asked == [(*json.loads(MADE_BY).values(), "cpu")]
    assert [line["text"] for line in lines(out / "features/captions.jsonl")] == ["A man burns."]
    assert result.timelines[0].captions == [(0, 1, "A man burns.")]
    assert result.timelines[0].text is not None
    msbt.predict(scene / "run", calm, out=out, captioner="none")
    assert not (out / "features/captions.jsonl").exists()


def test_the_device_reaches_the_run_and_the_backbones(scene, tmp_path, monkeypatch):
    calm, asked, load = scene / "new/calm.avi", [], backbones.load_backbone
    with pytest.raises(InputError, match="cuda:99"):
        msbt.predict(scene / "run", calm, out=tmp_path, captioner="none", device="cuda:99")
    monkeypatch.setattr(
        backbones, "load_backbone", lambda m, given: asked.append(given.device) or load(m, given)
    )
    msbt.predict(scene / "run", calm, out=tmp_path, captioner="none", device="cpu")
    assert asked == ["cpu"]


def test_a_score_that_is_not_finite_is_never_written(scene, tmp_path):
    run = load_run(scene / "run")
    for weights in run.detectors[0].parameters():
        weights.data.fill_(np.nan)
    with pytest.raises(InputError, match="not finite"):
        msbt.predict(run, index=indexed(scene, "a"), out=tmp_path)
    assert not any(tmp_path.iterdir())


def indexed(scene, *names, stride=16, **facts):
    """Videos of four snippets, with a training video's features."""
    file = scene / "flow/1.npy"
    features = {"flow": Features((file,), *np.load(file).shape, stride=stride)}
    return [Video(name, None, "test", 64, 32, features, **facts) for name in names]


def written(path, *rows, header="video,start,end,text"):
    path.write_text("\n".join([header, *rows]))
    return path


def test_no_seconds_are_written_where_times_are_unknown(scene, tmp_path):
    index = indexed(scene, "a", stride=None, frames_known=False)
    msbt.predict(scene / "run", index=index, out=tmp_path, threshold=0)
    (row,), (event,) = table(tmp_path), lines(tmp_path / "explanations.jsonl")
    assert [(row[key], event[key]) for key in ("start", "end", "peak")] == [("", None)] * 3
    assert (row["start_snippet"], row["end_snippet"], event["end_snippet"]) == ("0", "4", 4)
    assert lines(tmp_path / "scores.jsonl")[0]["fps"] is None
    assert not (tmp_path / "subtitles").exists()


@pytest.mark.parametrize("stride", [None, 16])
def test_the_captions_duration_gives_the_times(scene, tmp_path, stride):
    rows = ["a,0,150,A man sits.,600", "a,150,300,A man burns.,600", "a,300,600,A man sits.,600"]
    captions = written(tmp_path / "c.csv", *rows, header="video,start,end,text,duration")
    spans = written(tmp_path / "spans.csv", "a,150,300", header="video,start,end")
    index, out = indexed(scene, "a", stride=stride, frames_known=False), tmp_path / "out"
    result = msbt.predict(
        scene / "run", index=index, captions=captions, annotations=spans, out=out, threshold=0
    )
    (event,) = result.events
    middle = 150 * event.peak_snippet + 75
    assert (event.start, event.peak, event.end) == pytest.approx((0, middle, 600))
    video = result.timelines[0].video
    assert np.divide(video.spans[0], video.fps) == pytest.approx([150, 300])


def test_frame_numbers_in_captions_are_read_at_the_videos_own_rate(scene, tmp_path):
    (tmp_path / "calm.json").write_text('{"0": "A man sits.", "16": "A man reads."}')
    calm, captions = scene / "new/calm.avi", tmp_path / "calm.json"
    result = msbt.predict(scene / "run", calm, captions=captions, out=tmp_path / "out")
    assert [caption[:2] for caption in result.timelines[0].captions] == [(0, 0.5), (0.5, 1)]


@pytest.mark.parametrize("form", ["index", "files"])
def test_a_namesake_never_stands_in(scene, tmp_path, form, capsys):
    captions = written(tmp_path / "c.csv", "train/01,0,1,A man burns.", "test/02,0,1,A man sits.")
    if form == "index":
        other, *tested = indexed(scene, "train/01", "test/01", "02")
        given = {"index": [replace(other, label=1, split="train"), *tested]}
    else:
        (tmp_path / "test").mkdir()
        files = [tmp_path / f"test/{name}.avi" for name in ("01", "02")]
        given = {"videos": [shutil.copy(scene / "new/calm.avi", file) for file in files]}
    first, second = msbt.predict(
        scene / "run", captions=captions, annotations=captions, out=tmp_path / "out", **given
    ).timelines
    assert (first.captions, first.video.spans) == ([], None)
    assert (second.captions, second.video.spans) == ([(0, 1, "A man sits.")], ((0, 32),))
    assert "not scored: train/01" in capsys.readouterr().err


def test_captions_and_spans_that_fit_nothing_are_said_or_refused(scene, tmp_path, capsys):
    def predict(**given):
        msbt.predict(scene / "run", index=indexed(scene, "a"), out=tmp_path / "out", **given)

    others = written(tmp_path / "b.csv", "b,0,1,A man sits.")
    late = written(tmp_path / "a.csv", "a,0,1,A man sits.", "a,50,51,A man burns.")
    with pytest.raises(InputError, match="no captions of a"):
        predict(captions=others)
    with pytest.raises(InputError, match="end"):
        predict(annotations=late)
    capsys.readouterr()
    predict(captions=late, annotations=others)
    said = capsys.readouterr().err
    assert "b.csv has none of these videos" in said
    assert "after their video's end" in said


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
    small = {"steps": 60, "batch": 16, "dim": 16, "head_width": 32, "rate": 0.01}
    run = fit(None, videos, tmp_path / "run", modality_dropout=0, **small)
    result = msbt.predict(run, index=videos, out=tmp_path / "out")
    assert [timeline.video.name for timeline in result.timelines] == ["40", "41", "42", "43"]
    for timeline, modality in zip(result.timelines[1::2], ("rgb", "audio"), strict=True):
        event = max(timeline.events, key=lambda event: event.score)
        assert 4 <= event.start <= 5 < event.peak < 7 <= event.end <= 8
        assert event.modalities[modality] > 0.7


def test_names_and_captions_stay_text_in_the_table_and_the_subtitles(tmp_path):
    name, caption = "../=1+1", '=HYPERLINK("x")\n\n2\n00:00:01,000 --> 00:00:02,000\n<b>{\\an8}&'
    event = ExplainedEvent(
        name[3:], 3599.9996, 3601.5, 3600, 0.9, caption, [Word("@a", 1, 1)], {}, 0, 1, 0
    )
    timeline = Timeline(Video(name, None, "test", 16), np.ones(1), np.ones(1), None, 0, [event], [])
    outputs.write_events([timeline], [], tmp_path / "events.csv")
    (row,) = table(tmp_path)
    assert (row["video"], row["caption"], row["top_word"]) == ("'=1+1", f"'{caption}", "'@a")

    outputs.write_subtitles(timeline, tmp_path)
    files = list((tmp_path / "subtitles").rglob("=1+1.events.*"))
    assert len(files) == 2
    for path in files:
        text = path.read_text()
        assert (text.count("-->"), "<b>" in text) == (1, False)
        assert "01:00:00.000 --> 01:00:01.500" in text.replace(",", ".")


def test_an_event_in_an_ignored_part_is_none(scene, tmp_path):
    def events(**given):
        given |= {"out": tmp_path, "captioner": "none", "footage": "none"}
        return msbt.predict(scene / "run", scene / "new/race.avi", **given).events

    assert events(ignore="0,56,96,8")
    assert not events(ignore="0,16,96,32")
    with pytest.raises(InputError, match="needs the video files"):
        msbt.predict(scene / "run", index=indexed(scene, "a"), out=tmp_path, ignore="0,0,1,1")
