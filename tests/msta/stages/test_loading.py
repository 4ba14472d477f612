"""Finding a model, and loading it onto a device."""

import ctypes

import pytest

import msta
from msta import InputError
from msta.llm import backend, convert, loading
from msta.llm.files import find_model
from msta.llm.model import Model
from msta.settings import MachineSettings


@pytest.fixture
def score(summarized, tiny, tmp_path):
    def run(model=None, **settings):
        options = {"samplings": 1, "cache": tmp_path / "answers"} | settings
        return msta.score_texts(["A cat"], summarized, model or tiny(), **options)

    return run


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda whole: whole[:-5000], "cut off"),
        (lambda whole: whole[:5000], "cut off"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda whole: whole[:-256] + b"\xff" * 256, "not numbers"),
        (lambda _: b"<html>", "not a GGUF"),
    ],
)
def test_a_damaged_model_is_a_clear_error(tiny, score, tmp_path, content, message):
    path = tmp_path / "damaged.gguf"
    path.write_bytes(content(tiny().read_bytes()))
    with pytest.raises(InputError, match=message):
        score(path)


def test_a_misspelt_model_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'smollm2-360m'"):
        find_model("smolm2-360m")


def test_a_hub_model_is_found_by_its_quantisation_alone(tmp_path, monkeypatch):
    for name in ["m.IQ4_K_M.gguf", "m.Q4_K_M.gguf", "m.Q4_K_S.gguf", "m-bf16.gguf", "m-f16.gguf"]:
        (tmp_path / name).write_bytes(b"GGUF")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: str(tmp_path))
    assert find_model("owner/repo:q4_k_m") == [tmp_path / "m.Q4_K_M.gguf"]
    assert find_model("owner/repo:F16") == [tmp_path / "m-f16.gguf"]
    with pytest.raises(InputError, match="no GGUF file named for Q8_0"):
        find_model("owner/repo:Q8_0")


def test_a_cpu_build_beside_a_gpu_says_how_to_rebuild(tiny, monkeypatch, capsys):
    monkeypatch.setattr(backend.shutil, "which", lambda _: "nvidia-smi")
    monkeypatch.setattr(backend.lib, "llama_supports_gpu_offload", lambda: False)
    backend.Backend(tiny(), threads=1, gpu_layers=-1, widen=False).close()
    (line,) = capsys.readouterr().err.splitlines()
    assert "GGML_CUDA=on" in line


@pytest.mark.parametrize("word", ["mmproj-", "mtp-", "dflash-", "eagle3-", "dspark-", "imatrix-"])
def test_a_draft_model_or_other_companion_is_never_taken_for_the_model(tmp_path, monkeypatch, word):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: str(tmp_path))
    for name in (f"{word}z-Q8_0.gguf", f"a-{word}Q8_0.gguf"):
        (tmp_path / name).write_bytes(b"GGUF")
    with pytest.raises(InputError, match=f"but for a-{word}"):
        find_model("owner/repo:Q8_0")
    (tmp_path / "z-Q8_0.gguf").write_bytes(b"GGUF")
    assert find_model("owner/repo:Q8_0") == [tmp_path / "z-Q8_0.gguf"]


def test_a_converted_model_that_was_damaged_later_is_refused(tiny, score, tmp_path, monkeypatch):
    whole = tiny().read_bytes()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: str(tmp_path))
    monkeypatch.setattr(convert, "convert", lambda _, target, __: target.write_bytes(whole))
    expected = score("smollm2-135m")
    (path,) = find_model("smollm2-135m")
    path.write_bytes(whole[:-4096] + bytes(4096))
    with pytest.raises(InputError, match=r"damaged\. Delete it"):
        score("smollm2-135m")
    path.unlink()
    assert score("smollm2-135m") == expected
    path.with_suffix(".sha256").unlink()  # as the first release left it
    assert score("smollm2-135m") == expected


def test_a_damaged_download_is_named_and_leaves_no_model(tmp_path):
    (tmp_path / "config.json").write_text('{"hidden_si')
    with pytest.raises(InputError, match=r"config\.json is damaged"):
        convert.convert(tmp_path, tmp_path / "m.gguf", "m")
    assert not (tmp_path / "m.gguf").exists()


@pytest.fixture
def loads(monkeypatch):
    """Pretend that there are GPUs, and collect the options that weights are loaded with."""
    seen, real = [], loading.lib.llama_model_load_from_file

    def load(path, options):
        seen.extend([] if options.vocab_only else [options])
        return real(path, options)

    monkeypatch.setattr(loading.lib, "llama_supports_gpu_offload", lambda: True)
    monkeypatch.setattr(loading.lib, "llama_model_load_from_file", load)
    return seen


@pytest.mark.parametrize(
    ("device", "expected"),  # layers, llama_split_mode (0 is one device), main_gpu
    [("auto", (-1, 1, 0)), ("cpu", (0, 0, -1)), ("cuda", (-1, 0, 0)), ("cuda:0", (-1, 0, 0))],
)
def test_a_device_becomes_llama_cpps_options(tiny, loads, tmp_path, device, expected):
    with Model(tiny(), MachineSettings(device=device), tmp_path) as llm:
        assert llm.backend
        assert llm.on_gpu == (device != "cpu")
    assert [(o.n_gpu_layers, o.split_mode, o.main_gpu) for o in loads] == [expected]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"device": "cuda:1"}, "sees no GPU.*GGML_CUDA"),
        ({"device": "gpu"}, "auto, cpu, cuda, cuda:N or mps"),
        ({"device": "cuda", "gpu_layers": 0}, "leaves nothing"),
        ({"device": "cuda:1", "ray": "unused"}, "Ray gives each worker its GPU"),
    ],
)
def test_a_device_that_cannot_be_used_is_refused(score, monkeypatch, settings, message):
    monkeypatch.setattr(loading.lib, "llama_supports_gpu_offload", lambda: False)
    with pytest.raises(InputError, match=message):
        score(**settings)


CUDA_FULL = b"ggml_backend_cuda_buffer_type_alloc_buffer: allocating 4403.49 MiB on device 1: "
CUDA_FULL += b"cudaMalloc failed: out of memory\n"
NO_SUCH_GPU = b"llama_prepare_model_devices: invalid value for main_gpu: 1 (available devices: 1)\n"


@pytest.mark.parametrize(
    ("function", "failure", "log", "message"),
    [
        (
            "llama_model_load_from_file",
            None,
            CUDA_FULL,
            "Out of memory for the weights.*gpu-layers",
        ),
        ("llama_init_from_model", None, CUDA_FULL, "Out of memory for a cache.*--context"),
        ("llama_decode", -2, CUDA_FULL, "Out of memory for a batch.*4403.*--device"),
        ("llama_model_load_from_file", None, NO_SUCH_GPU, "There is no GPU 1"),
    ],
)
def test_a_gpus_failure_is_not_blamed_on_the_file(
    score, loads, monkeypatch, function, failure, log, message
):
    real = getattr(loading.lib, function)

    def fail(first, second):
        if getattr(second, "vocab_only", False):
            return real(first, second)
        loading._keep_errors(4, log, ctypes.c_void_p(0))
        return failure

    monkeypatch.setattr(loading.lib, function, fail)
    monkeypatch.setattr(loading.lib, "LLAMA_SPLIT_MODE_NONE", 1)  # a real GPU 1 need not exist
    with pytest.raises(InputError, match=message) as caught:
        score(device="cuda:1")
    assert "download" not in str(caught.value)
