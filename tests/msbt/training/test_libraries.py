"""What we rely on in torch and transformers. GPUs are simulated."""

import pytest
import torch
import transformers

from msbt._common.errors import InputError
from msbt.modalities import parse_modalities
from msbt.models import precision
from msbt.models.pretrained import loading
from msbt.models.text import TextEncoder
from msbt.training import loop

ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def card(monkeypatch):
    def install(capability, built=ARCHITECTURES):
        monkeypatch.setattr(precision, "_named", torch.device)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Old Card")

    return install


@pytest.mark.parametrize(
    ("capability", "built"),
    [
        ((7, 5), ARCHITECTURES),
        ((8, 9), ARCHITECTURES),
        ((13, 0), ARCHITECTURES),
        ((9, 0), ["gfx90a"]),
    ],
)
def test_auto_takes_a_card_that_torch_has_code_for(card, capability, built):
    card(capability, built)
    assert precision.choose_device().type == "cuda"


@pytest.mark.parametrize("capability", [(6, 1), (7, 0), (11, 0)])
def test_any_other_card_is_passed_over_aloud_and_refused_if_named(card, capsys, capability):
    card(capability)
    assert precision.choose_device("auto").type == "cpu"
    assert "not built for the Old Card" in capsys.readouterr().err
    with pytest.raises(InputError, match="--device cpu"):
        precision.choose_device("cuda:0")


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "meta", "hpu", "xla"])
def test_a_device_that_cannot_compute_is_refused(name):
    with pytest.raises(InputError, match="has no device"):
        precision.choose_device(name)


def test_the_gpu_that_trains_is_the_one_that_is_seeded(monkeypatch):
    generators = [torch.Generator().manual_seed(7) for _ in range(2)]
    monkeypatch.setattr(torch.cuda, "default_generators", generators)
    with torch.random.fork_rng([]):
        loop._seed(torch.device("cuda:1"), 0, 1, 0)
        assert [each.initial_seed() for each in generators] == [7, torch.initial_seed()]


def test_no_kernel_is_fetched_from_the_hub(tiny_encoder, monkeypatch):
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    assert not TextEncoder.pretrained(tiny_encoder).backbone.use_kernels


def test_a_missing_library_is_named_in_whole_sentences(monkeypatch):
    from transformers.utils import import_utils

    words = import_utils.TORCHVISION_IMPORT_ERROR
    monkeypatch.setitem(import_utils.BACKENDS_MAPPING, "torchvision", (lambda: False, words))
    expected = r"Torchvision library .* the installation page: .* Install what it needs"
    with pytest.raises(InputError, match=expected), loading("large/captioner"):
        import_utils.requires_backends(transformers.AutoModel, ["torchvision"])


@pytest.mark.parametrize("given", ["text+rgb", "Text, RGB", " text;rgb,text,", ["text", "RGB"]])
def test_every_spelling_of_a_list_of_modalities_is_the_same(given):
    assert parse_modalities(given) == ["text", "rgb"]
