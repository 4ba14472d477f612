import os

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image
from transformers import audio_utils

import msbt
from msbt._common.errors import InputError
from msbt.data import read_sidecar
from msbt.video import encoders
from msbt.video.flow import crop, flow_fields
from msbt.video.i3d import i3d_network
from msbt.video.vggish import VGGishNetwork, log_mel

TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
EYE = {**TINY, "image_size": 32, "patch_size": 16}
SIZES = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
MODELS = {
    "vit without a pooler": lambda: (
        hf.ViTForImageClassification(hf.ViTConfig(**EYE)),
        hf.ViTImageProcessorPil(size=SIZES["crop_size"]),
    ),
    "clip": lambda: (
        hf.CLIPModel(hf.CLIPConfig(text_config=TINY, vision_config=EYE, projection_dim=16)),
        hf.CLIPImageProcessorPil(**SIZES),
    ),
    "resnet": lambda: (
        hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])),
        hf.ConvNextImageProcessorPil(size=SIZES["size"]),
    ),
    "videomae": lambda: (
        hf.VideoMAEModel(hf.VideoMAEConfig(**EYE, num_frames=4)),
        hf.VideoMAEImageProcessorPil(**SIZES),
    ),
    "ast": lambda: (
        hf.ASTModel(hf.ASTConfig(**TINY, max_length=100, num_mel_bins=32)),
        hf.ASTFeatureExtractor(max_length=100, num_mel_bins=32),
    ),
    "wav2vec2": lambda: (
        hf.Wav2Vec2Model(hf.Wav2Vec2Config(**TINY, conv_dim=[8] * 7)),
        hf.Wav2Vec2FeatureExtractor(),
    ),
}


@pytest.fixture(scope="module")
def video(tmp_path_factory, write_video, moving):
    sweep = 0.3 * np.sin(np.arange(21000) ** 2 / 2e4)
    return write_video(tmp_path_factory.mktemp("in") / "a.mp4", moving(32), sound=sweep)


def saved(kind, folder):
    for part in MODELS[kind]():
        part.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("kind", "modality", "crops"),
    [("vit without a pooler", "rgb", 1), ("clip", "rgb", 5), ("resnet", "flow", 10),
     ("videomae", "rgb", 10), ("videomae", "flow", 1), ("ast", "audio", 1),
     ("wav2vec2", "audio", 1)],
)  # fmt: skip
def test_any_encoder_gives_the_same_rows_in_any_batch(tmp_path, video, kind, modality, crops):
    settings = {modality: saved(kind, tmp_path / "model"), "crops": crops, "precision": "float32"}
    rows = []
    for size in 1, 20:
        msbt.extract(video, tmp_path / str(size), modalities=modality, batch_size=size, **settings)
        rows.append(np.load(tmp_path / f"{size}/{modality}/a.npy"))
    assert rows[0].shape == ((2, crops, 16) if crops > 1 else (2, 16))
    assert not np.array_equal(rows[0][0], rows[0][1])
    np.testing.assert_allclose(*rows, atol=1e-4)


def test_other_weights_under_the_same_name_are_another_extractor(tmp_path, video):
    seen = []
    for _ in range(2):
        msbt.extract(video, tmp_path, modalities="rgb", rgb=saved("resnet", tmp_path / "model"))
        seen.append((read_sidecar(tmp_path / "rgb/a.npy"), np.load(tmp_path / "rgb/a.npy")))
    assert seen[0][0].extractor != seen[1][0].extractor
    assert not np.allclose(seen[0][1], seen[1][1])


def test_features_in_bfloat16_are_redone_when_float32_is_asked_for(tmp_path, video, monkeypatch):
    def placement(precision, device):
        assert device == "cpu"
        return torch.device(device), torch.bfloat16 if precision == "auto" else torch.float32

    monkeypatch.setattr(encoders, "placement", placement)
    settings, rows = {"rgb": saved("clip", tmp_path / "model"), "device": "cpu"}, []
    for precision in "auto", "float32", "auto":
        msbt.extract(video, tmp_path, modalities="rgb", precision=precision, **settings)
        rows.append((tmp_path / "rgb/a.npy").read_bytes())
    assert rows[0] != rows[1] == rows[2]


def test_rgb_features_are_what_transformers_gives_for_the_middle_frame(tmp_path, moving):
    name, pictures = "facebook/dinov2-small", moving(16, width=224, height=224, step=9)
    (tmp_path / "a").mkdir()
    for i, picture in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / f"a/{i}.bmp")
    msbt.extract(tmp_path / "a", tmp_path, modalities="rgb", rgb=name)
    inputs = hf.AutoImageProcessor.from_pretrained(name)(pictures[8], do_resize=False)
    with torch.no_grad():
        expected = hf.AutoModel.from_pretrained(name)(**inputs.convert_to_tensors("pt"))
    rows = torch.from_numpy(np.load(tmp_path / "rgb/a.npy"))
    assert torch.cosine_similarity(rows, expected.pooler_output) > 0.998


def test_i3d_runs_both_streams_from_files(tmp_path, write_video, moving):
    for modality, channels in ("rgb", 3), ("flow", 2):
        state = i3d_network(channels).state_dict() | {"logits.conv3d.bias": torch.zeros(400)}
        torch.save(state, tmp_path / f"{modality}.pt")
    assert state["Mixed_4f.b2b.conv3d.weight"].shape == (128, 32, 3, 3, 3)
    files = {modality: f"i3d:{tmp_path / modality}.pt" for modality in ("rgb", "flow")}
    video = write_video(tmp_path / "a.mp4", moving(5))
    msbt.extract(video, tmp_path, modalities="rgb,flow", **files)
    assert [np.load(tmp_path / m / "a.npy").shape for m in files] == [(1, 1024)] * 2
    with pytest.raises(InputError, match=r"flow stream: Conv3d_1a_7x7\.conv3d\.weight"):
        msbt.extract(video, tmp_path, modalities="flow", flow=files["rgb"])


def test_vggish_runs_from_a_file(tmp_path, video):
    with torch.device("meta"):
        shapes = {key: value.shape for key, value in VGGishNetwork().state_dict().items()}
    assert (shapes["features.13.weight"], shapes["embeddings.4.bias"]) == ((512, 512, 3, 3), (128,))
    state = {key: (torch.rand(shape[-1]) / 1000).expand(shape) for key, shape in shapes.items()}
    torch.save(state, tmp_path / "vggish.pth")
    msbt.extract(video, tmp_path, modalities="audio", audio=f"vggish:{tmp_path}/vggish.pth")
    assert np.load(tmp_path / "audio/a.npy").shape == (2, 128)


def test_a_weights_file_cannot_run_code(tmp_path, video):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": MakesAFolder()}, tmp_path / "w.pt")
    with pytest.raises(InputError, match="not a plain file of weights"):
        msbt.extract(video, tmp_path, modalities="audio", audio=f"vggish:{tmp_path}/w.pt")
    assert not (tmp_path / "ran").exists()


def test_the_log_mel_patch_agrees_with_another_implementation():
    samples = np.random.default_rng(0).normal(0, 0.1, 15600).astype(np.float32)
    bands = audio_utils.mel_filter_bank(257, 64, 125, 7500, 16000, triangularize_in_mel_space=True)
    window = audio_utils.window_function(400, "hann")
    mel = audio_utils.spectrogram(samples, window, 400, 160, 512, center=False, mel_filters=bands)
    np.testing.assert_allclose(log_mel(samples), np.log(mel.T + 0.01), atol=1e-4)


def test_flow_points_where_things_move(moving):
    flow = flow_fields([picture[..., 1].copy() for picture in moving(6, step=3)[4:]])
    assert np.median(flow[0, 26:38, 18:30], axis=(0, 1)) == pytest.approx([3, 0], abs=0.5)


def test_mirrored_crops_turn_the_flow_round():
    flow = np.arange(32, dtype=np.float32).reshape(1, 4, 4, 2)
    crops = crop(flow, 2, 2, 10)
    assert np.array_equal(crops[0], flow[:, :2, :2])
    assert np.array_equal(crops[4], crop(flow, 2, 2, 1)[0])
    assert np.array_equal(crops[9], flow[:, 1:3, 2:0:-1] * [-1, 1])
