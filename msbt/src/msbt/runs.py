"""A run: the folder that `fit` writes, with all that is needed to score a video.

run.json              format version, settings, modalities, thresholds, how training went
detector.safetensors  the network and its feature statistics
text/                 the text encoder, if captions are a modality
curves.csv            losses and validation AUC, by epoch
"""

import csv
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from ._common.errors import InputError
from ._common.text_files import parse_json, read_text
from ._common.writes import atomic_folder
from .models.detector import Detector
from .models.precision import choose_device
from .models.text import TextEncoder
from .settings import Settings, fit_settings

FORMAT = 1
OWN_FILES = ("run.json", "detector.safetensors", "text", "curves.csv")
CURVE_COLUMNS = ("model", "epoch", "loss", "validation_loss", "validation_auc")


@dataclass(frozen=True)
class Run:
    """A trained detector. Both thresholds keep to `settings.false_alarm_rate`."""

    detector: Detector
    encoder: TextEncoder | None
    extractors: dict[str, Any]  # by modality: what made its features or captions, where known
    threshold: float = 0.5
    threshold_without_captions: float = 0.5
    training: dict[str, Any] = field(default_factory=dict)  # facts for people; scoring needs none

    @property
    def settings(self) -> Settings:
        return self.detector.settings

    @property
    def widths(self) -> dict[str, int]:
        return self.detector.widths

    @property
    def modalities(self) -> tuple[str, ...]:
        return tuple(self.widths)

    @property
    def device(self) -> torch.device:
        return next(self.detector.parameters()).device

    @property
    def scores_text(self) -> bool:
        """Whether captions get a score of their own, which takes a fine-tuned encoder."""
        return self.encoder is not None and self.settings.stages != "none"


def is_run(folder: Path) -> bool:
    """Whether `fit` wrote this folder."""
    return (folder / "run.json").is_file() and (folder / "detector.safetensors").is_file()


def save_run(run: Run, folder: str | Path, curves: Sequence[Mapping[str, Any]] = ()) -> None:
    """Write a run whole or not at all, in place of any in `folder`. Other files there stay."""
    facts = {
        "format": FORMAT,
        "settings": asdict(run.settings),
        "widths": list(run.widths.items()),  # a list, because their order matters
        "taught": run.detector.taught,
        "encoder": run.encoder is not None,
        "extractors": run.extractors,
        "threshold": run.threshold,
        "threshold_without_captions": run.threshold_without_captions,
        "training": run.training,
    }
    with atomic_folder(folder) as draft:
        (draft / "run.json").write_text(json.dumps(facts, indent=2) + "\n")
        (draft / "detector.safetensors").write_bytes(save(run.detector.state_dict()))
        if run.encoder is not None:
            run.encoder.save(draft / "text")
        with (draft / "curves.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, CURVE_COLUMNS)
            table.writeheader()
            table.writerows(curves)
        for other in Path(folder).glob("*"):
            if other.name not in OWN_FILES:
                copy: Any = shutil.copytree if other.is_dir() else shutil.copy2
                copy(other, draft / other.name)


def load_run(folder: str | Path, device: str | None = None) -> Run:
    """Load a run, wherever it was trained, onto `device`: by default a GPU if there is one."""
    folder, place = Path(folder), choose_device(device)
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder} is not a run: it has no run.json. Make one with `msbt fit`.")
    facts = parse_json(read_text(folder / "run.json"), folder / "run.json")
    version = facts.get("format") if isinstance(facts, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{folder} is a run of format {version}. Upgrade msbt to read it.")
    try:
        settings = fit_settings(**facts["settings"])
        # The fresh weights are replaced at once, and should not use up a caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            detector = Detector(dict(facts["widths"]), settings, taught=facts["taught"])
            detector.load_state_dict(load_file(folder / "detector.safetensors"))
            encoder = None
            if facts["encoder"]:
                encoder = TextEncoder.load(folder / "text", settings.text_pooling).to(place)
        return Run(
            detector.to(place).eval(),
            encoder,
            dict(facts["extractors"]),
            float(facts["threshold"]),
            float(facts["threshold_without_captions"]),
            facts["training"],
        )
    except (KeyError, TypeError, ValueError, RuntimeError, OSError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"The run in {folder} is damaged or incomplete ({cause}). Copy the whole folder again."
        ) from None
