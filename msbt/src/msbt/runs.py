"""A run: the folder that `fit` writes, with all that is needed to score a video.

run.json              format version, settings, modalities, thresholds, digests, how training went
detector.safetensors  the networks and their feature statistics
text/                 the text encoder and hashed phrases, if captions are a modality
sentences.safetensors the sentences' vectors, if they are a modality
curves.csv            losses and validation AUC, by epoch
"""

import csv
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from ._common.errors import InputError, is_out_of_memory, some
from ._common.file_sets import digest, files_in
from ._common.outputs import FolderClaim, FolderKind
from ._common.text_files import parse_json, read_text
from .integrity import changed_files, is_finite, zeroed_files
from .modalities import RGB, SENTENCES, TEXT
from .models.detector import Detector, Scaler
from .models.margins import Bank
from .models.phrases import Phrases
from .models.precision import choose_device
from .models.text import TextEncoder
from .settings import Settings, fit_settings

FORMAT = 3
# What transformers writes for an encoder and its tokenizer, and the MLP.
ENCODER_FILES = tuple(
    f"text/{name}"
    for name in (
        *("config.json", "model.safetensors", "model-*-of-*.safetensors", "head.safetensors"),
        *("model.safetensors.index.json", "tokenizer.json", "tokenizer_config.json"),
        *("special_tokens_map.json", "added_tokens.json", "chat_template.jinja"),
        *("vocab.txt", "vocab.json", "merges.txt", "spiece.model", "sentencepiece.bpe.model"),
    )
)
PHRASES = "text/phrases.safetensors"
BANK = "sentences.safetensors"
CURVE_COLUMNS = ("model", "epoch", "loss", "validation_loss", "validation_auc")
_DAMAGE = (KeyError, TypeError, AttributeError, ValueError, RuntimeError, OSError, SafetensorError)


@dataclass(frozen=True)
class Run:
    """Trained models. Both thresholds keep to the settings' `false_alarm_rate`."""

    settings: Settings
    detectors: tuple[Detector, ...]  # their scores are averaged
    encoder: TextEncoder | None
    extractors: dict[str, Any]  # by modality: what made its features or captions, where known
    taught: bool = False  # whether caption scores were targets for snippets
    snippet_seconds: float = 1.0  # in training; it stands in where a video's own is not known
    ceilings: tuple[float, ...] = ()  # for each detector, the highest calm level in contrast
    phrases: Phrases | None = None  # of the training captions, if the scores are hedged
    threshold: float = 0.5
    threshold_without_captions: float = 0.5
    supported_rate: float = 0.0  # the lowest false-alarm rate that the normal footage vouches for
    training: dict[str, Any] = field(default_factory=dict)  # facts for people; scoring needs none
    bank: Bank | None = None  # if sentences are a modality
    usual: tuple[float, ...] = ()  # for each detector, the calm level of a brief clip

    @property
    def widths(self) -> dict[str, int]:
        """Of the modalities, and of the RGB features if only the sentences read them."""
        return self.detectors[0].widths | ({RGB: self.bank.vectors.shape[1]} if self.bank else {})

    @property
    def modalities(self) -> tuple[str, ...]:
        return tuple(self.detectors[0].widths)

    @property
    def stored(self) -> list[str]:
        """The modalities that come as features. Ready-made text features are among them."""
        made = {TEXT: self.encoder, SENTENCES: self.bank}
        return [name for name in self.widths if made.get(name) is None]

    @property
    def device(self) -> torch.device:
        return next(self.detectors[0].parameters()).device

    @property
    def scores_text(self) -> bool:
        """Whether captions get a score of their own, which takes a fine-tuned encoder."""
        return self.encoder is not None and self.settings.text.stages != "none"

    def alone(self, number: int) -> "Run":
        """The run with only one of its detectors."""
        own = slice(number, number + 1)
        return replace(
            self, detectors=self.detectors[own], ceilings=self.ceilings[own], usual=self.usual[own]
        )

    def scaler(self, modality: str) -> Scaler:
        """What turns a modality's features into the detector's input."""
        return self.detectors[0].scaler(modality)


def new_detector(widths: Mapping[str, int], settings: Settings, *, taught: bool) -> Detector:
    """An untrained detector. Only contrast uses the heads that place an event."""
    return Detector(widths, settings.network, places=taught and settings.scoring.contrast)


def run_files(folder: str | Path) -> list[Path]:
    """The files that the run in this folder consists of. There are none if it holds no run."""
    folder = Path(folder)
    try:
        facts = json.loads((folder / "run.json").read_bytes())
    except (OSError, ValueError):
        return []
    if not isinstance(facts, dict) or not facts.keys() >= {"format", "widths", "encoder"}:
        return []
    files = [folder / "run.json"]
    if isinstance(facts.get("digests"), dict):
        return files + [folder / name for name in facts["digests"]]
    patterns = ENCODER_FILES if facts["encoder"] else ()
    return [*files, folder / "detector.safetensors", *(f for p in patterns for f in folder.glob(p))]


def is_run(folder: Path) -> bool:
    """Whether this folder holds a run that lacks no file."""
    files = run_files(folder)
    return bool(files) and all(file.is_file() for file in files)


def _written_by_fit(folder: Path) -> list[Path]:
    files, curves = run_files(folder), folder / "curves.csv"
    header = ",".join(CURVE_COLUMNS).encode()
    if files and curves.is_file() and curves.read_bytes().startswith(header):
        files.append(curves)
    return files


RUN = FolderKind("run", ("run.json", "detector.safetensors", "curves.csv"), _written_by_fit)


def save_run(run: Run, claim: FolderClaim, curves: Sequence[Mapping[str, Any]] = ()) -> None:
    """Write a run whole or not at all, in place of any in the folder. Other files there stay."""
    facts = {
        "format": FORMAT,
        "settings": run.settings.flat(),
        "widths": list(run.detectors[0].widths.items()),  # a list, because their order matters
        "detectors": len(run.detectors),
        "taught": run.taught,
        "encoder": run.encoder is not None,
        "extractors": run.extractors,
        "snippet_seconds": run.snippet_seconds,
        "ceilings": run.ceilings,
        "usual": run.usual,
        "threshold": run.threshold,
        "threshold_without_captions": run.threshold_without_captions,
        "supported_rate": run.supported_rate,
        "training": run.training,
    }
    with claim.replacing() as draft:
        (draft / "detector.safetensors").write_bytes(
            save(nn.ModuleList(run.detectors).state_dict())
        )
        if run.encoder is not None:
            run.encoder.save(draft / "text")
        if run.phrases is not None:
            run.phrases.save(draft / PHRASES)
        if run.bank is not None:
            bank = {"vectors": run.bank.vectors, "sizes": run.bank.sizes}
            (draft / BANK).write_bytes(save({name: torch.tensor(x) for name, x in bank.items()}))
        facts["digests"] = {name: digest(draft / name) for name in files_in(draft)}
        (draft / "run.json").write_text(json.dumps(facts, indent=2) + "\n")
        with (draft / "curves.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, CURVE_COLUMNS)
            table.writeheader()
            table.writerows(curves)


def load_run(folder: str | Path, device: str | None = None) -> Run:
    """Check and load a run, wherever it was trained, onto `device`: by default a GPU if any."""
    folder, place = Path(folder), choose_device(device)
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder} is not a run: it has no run.json. Make one with `msbt fit`.")
    facts = parse_json(read_text(folder / "run.json"), folder / "run.json")
    version = facts.get("format") if isinstance(facts, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{folder} is a run of format {version}. Upgrade msbt to read it.")
    try:
        run = _read(folder, facts)
    except _DAMAGE as error:
        if is_out_of_memory(error):
            raise
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"The run in {folder} is damaged or incomplete ({cause}). Copy the whole folder again, "
            "or fit a new run."
        ) from None
    nn.ModuleList(run.detectors).to(place)
    if run.encoder is not None:
        run.encoder.to(place)
    return run


def _read(folder: Path, facts: Any) -> Run:
    first = facts["format"] == 1
    if changed := changed_files(folder, {} if first else facts["digests"]):
        raise InputError(f"{some(changed)} changed since fit wrote it")
    # What runs did before there were these settings.
    earlier = {
        "folds": 1,
        "stretches": False,
        "hedge": False,
        "masked_words": 0,
        "sentences": False,
    }
    settings = fit_settings(**earlier | facts["settings"])
    weights = folder / "detector.safetensors"
    # The fresh weights are replaced at once, and should not use up a caller's random numbers.
    # Explanations take gradients, which weights that were made in inference mode cannot give.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        detectors = [
            new_detector(dict(facts["widths"]), settings, taught=facts["taught"]).eval()
            for _ in range(facts.get("detectors", 1))
        ]
        tensors = load_file(weights)
        if first:
            tensors = _from_format_1(tensors, list(dict(facts["widths"])), settings)
        nn.ModuleList(detectors).load_state_dict(tensors)
        encoder = None
        if facts["encoder"]:
            encoder = TextEncoder.load(folder / "text", settings.text.text_pooling)
    if first:  # it has no digests
        if not is_finite(detectors[0]) or (encoder is not None and not is_finite(encoder)):
            raise InputError("some weights are not finite")
        others = [f for f in run_files(folder) if f.suffix == weights.suffix and f != weights]
        if zeroed := zeroed_files(detectors[0], weights, others):
            raise InputError(f"{some(f.relative_to(folder) for f in zeroed)} ends in zeros")
    names = ["threshold", "threshold_without_captions"]
    names += [] if first else ["snippet_seconds", "supported_rate"]
    rest: dict[str, Any] = {name: float(facts[name]) for name in names}
    if wrong := [name for name, value in rest.items() if not math.isfinite(value)]:
        raise InputError(f"{wrong[0]} in run.json is not finite")
    rest["ceilings"] = () if first else tuple(map(float, facts["ceilings"]))
    rest["usual"] = tuple(map(float, facts.get("usual", ())))
    if BANK in facts.get("digests", ()):
        bank = load_file(folder / BANK)
        rest["bank"] = Bank(bank["vectors"].numpy(), tuple(bank["sizes"].tolist()))
    if PHRASES in facts.get("digests", ()):
        rest["phrases"] = Phrases.load(folder / PHRASES)
    made_by, taught = dict(facts["extractors"]), facts["taught"]
    return Run(
        settings, tuple(detectors), encoder, made_by, taught, training=facts["training"], **rest
    )


def _from_format_1(
    tensors: dict[str, Tensor], modalities: list[str], settings: Settings
) -> dict[str, Tensor]:
    """It has one detector, which takes the roots of all standardised features but text."""
    roots = [settings.network.standardize and name != TEXT for name in modalities]
    tensors = tensors | {f"scalers.{i}.root": torch.tensor(root) for i, root in enumerate(roots)}
    return {f"0.{name}": tensor for name, tensor in tensors.items()}
