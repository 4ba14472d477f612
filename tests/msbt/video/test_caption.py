import json

import numpy as np
import pytest
import transformers as hf
from typer.testing import CliRunner

import msbt
from msbt._common.errors import InputError
from msbt.cli import app
from msbt.video.captioner import Captioner, first_sentence
from msbt.video.decode import Footage
from msbt.video.settings import CaptionSettings
from msbt.video.windows import windows


@pytest.fixture(scope="module")
def blip2(tmp_path_factory):
    """BLIP-2's architecture and processor, tiny and with random weights."""
    folder = tmp_path_factory.mktemp("models") / "blip2"
    tiny = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokenizer = hf.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    pictures = hf.BlipImageProcessorPil(size={"height": 32, "width": 32})
    hf.Blip2Processor(pictures, tokenizer, num_query_tokens=2).save_pretrained(folder)
    config = hf.Blip2Config(
        vision_config={**tiny, "image_size": 32, "patch_size": 16, "intermediate_size": 16},
        qformer_config={**tiny, "intermediate_size": 16},
        text_config={**tiny, "model_type": "opt", "ffn_dim": 16, "vocab_size": len(tokenizer)},
        num_query_tokens=2,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    hf.set_seed(0)
    hf.Blip2ForConditionalGeneration(config).save_pretrained(folder)
    return str(folder)


def test_a_real_model_describes_each_scene_once(tmp_path, write_video):
    scenes = np.zeros((100, 48, 64, 3), np.uint8)
    scenes[:50, ..., 0] = scenes[50:, ..., 2] = 230
    arguments = ["caption", str(write_video(tmp_path / "a.mp4", scenes)), "--cache", str(tmp_path)]
    arguments += ["--stride", "25", "--window", "25", "--question", "What colour is this?"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    red, blue = map(json.loads, result.stdout.splitlines())
    assert [(c["video"], c["start"], c["end"], c["duration"]) for c in (red, blue)] == [
        ("a", 0, 2, 4),
        ("a", 2, 4, 4),
    ]
    assert "red" in red["text"].lower()
    assert "blue" in blue["text"].lower()
    assert "the model wrote 2" in result.stderr


def test_batches_span_videos_and_a_rerun_asks_nothing(
    tmp_path, write_video, moving, blip2, monkeypatch
):
    batches, describe = [], Captioner.describe
    monkeypatch.setattr(
        Captioner, "describe", lambda c, w: batches.append(len(w)) or describe(c, w)
    )
    for seed in range(3):
        write_video(tmp_path / f"in/{seed}.mp4", moving(32, seed=seed))
    (tmp_path / "in/bad.mp4").touch()
    settings = {"preset": "paper", "model": blip2, "window": 8, "batch_size": 4, "max_tokens": 3}
    first = msbt.caption(tmp_path / "in", tmp_path / "c.jsonl", cache=tmp_path, **settings)
    assert batches == [4, 2]
    assert {line["video"] for line in first.captions} == {"0", "1", "2"}
    assert list(first.failed) == [tmp_path / "in/bad.mp4"]
    assert str(tmp_path.parent) not in (tmp_path / "c.jsonl").read_text()

    assert msbt.caption(tmp_path / "in", tmp_path / "c.jsonl", cache=tmp_path, **settings) == first
    assert batches == [4, 2]
    msbt.caption(tmp_path / "in", cache=tmp_path, **settings | {"max_tokens": 2})
    assert batches == [4, 2, 4, 2]


@pytest.mark.parametrize(
    ("out", "message"), [("mine.jsonl", "Will not replace"), ("link", "is also the input")]
)
def test_captions_replace_only_captions(tmp_path, write_video, moving, out, message):
    video = write_video(tmp_path / "a.mp4", moving(1))
    (tmp_path / "mine.jsonl").write_text('{"video": "a", "start": 0, "end": 1, "text": "Mine"}')
    (tmp_path / "link").hardlink_to(video)
    with pytest.raises(InputError, match=message):
        msbt.caption(video, tmp_path / out, model="./absent")


@pytest.mark.skipif(hf.utils.is_torchvision_available(), reason="torchvision is installed")
def test_a_captioner_that_needs_torchvision_says_so_before_its_weights_load(tmp_path, blip2):
    hf.AutoTokenizer.from_pretrained(blip2).save_pretrained(tmp_path)
    hf.Qwen2VLConfig().save_pretrained(tmp_path)
    classes = {
        "processor_class": "Qwen2VLProcessor",
        "image_processor_type": "Qwen2VLImageProcessor",
    }
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(classes))
    with pytest.raises(InputError, match=r"(?i)torchvision.* not found in your environment\."):
        Captioner(CaptionSettings(model=str(tmp_path)))


def test_a_pause_is_looked_at_once(tmp_path, write_video, moving):
    video = write_video(tmp_path / "a.mp4", moving(4), times=[0, 0.04, 0.08, 60])
    found = list(windows(Footage(video, 30), CaptionSettings(min_change=0)))
    assert [window.first for window in found if window.pictures] == [0, 1472]


def test_a_sliding_window_starts_at_every_snippet(tmp_path, write_video):
    pictures = [np.full((16, 16, 3), 3 * i, np.uint8) for i in range(70)]
    settings = CaptionSettings(stride=16, window=64, frames=2, min_change=0)
    found = list(windows(Footage(write_video(tmp_path / "a.mp4", pictures), 30), settings))
    assert [window.first for window in found] == [0, 16, 32, 48, 64]
    seen = [[picture.mean() / 3 for picture in window.pictures] for window in found]
    np.testing.assert_allclose(seen, [[16, 48], [32, 64], [48, 69], [64, 69], [69, 69]], atol=1)


def test_noise_reuses_a_caption_and_a_small_figure_does_not(tmp_path, write_video):
    pictures = np.random.default_rng(0).normal(120, 8, (4, 240, 320, 3)).astype(np.uint8)
    pictures[2:, 100:130, 200:210] = 20
    footage = Footage(write_video(tmp_path / "a.mp4", pictures), 30)
    found = windows(footage, CaptionSettings(stride=1, window=1))
    assert [bool(window.pictures) for window in found] == [True, False, True, False]


@pytest.mark.parametrize(
    ("answer", "caption"),
    [
        (" Two men fight. One of them is wea", "Two men fight."),
        ("A 2.5 m wall on St. Mark's square", "A 2.5 m wall on St. Mark's square"),
        ("a man in a shop\nmore", "a man in a shop"),
    ],
)
def test_a_caption_is_the_answers_first_sentence(answer, caption):
    assert first_sentence(answer) == caption
