"""The TOML file of `tgmvad run`. All of it is checked before any step starts."""

import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msbt.evaluation.settings import EvalSettings
from msbt.modalities import RGB, SENTENCES, TEXT, parse_modalities
from msbt.prediction.settings import PREDICT_PRESETS, PredictSettings
from msbt.settings import Settings, fit_settings
from msbt.video import settings as video
from msta import settings as llm

from ._common.errors import InputError, is_input_error, suggest
from ._common.settings import Presets, resolve, setting_fields
from ._common.text_files import read_text

S = TypeVar("S")
Paths = str | list[str] | None

STAGES = ("summarize", "label", "generate")
_NO_PRESETS: Presets = {"default": {}}
_TABLES: dict[str, tuple[type, Presets]] = {
    "extract": (video.ExtractSettings, video.EXTRACT_PRESETS),
    "caption": (video.CaptionSettings, video.CAPTION_PRESETS),
    "summarize": (llm.SummarizeSettings, llm.SUMMARIZE_PRESETS),
    "label": (llm.LabelSettings, llm.LABEL_PRESETS),
    "generate": (llm.GenerateSettings, llm.GENERATE_PRESETS),
    "fit": (Settings, {"default": {}, "paper": {}}),
    "eval": (EvalSettings, _NO_PRESETS),
    "predict": (PredictSettings, PREDICT_PRESETS),
}
# Arguments of a step's function that are not fields of its settings.
_ARGUMENTS = dict.fromkeys(STAGES, ("model", "prompt", "domain")) | {
    "fit": ("device",),
    "eval": ("only", "device"),
    "predict": ("only",),
}


@dataclass(frozen=True)
class General:
    """The settings above the first table."""

    out: str | None = None
    seed: int | None = None
    preset: str = "default"
    cache: str | None = None
    device: str | None = None


@dataclass(frozen=True)
class Data:
    """`[data]`: the inputs, named as the options of `msta import` and `msbt index` are."""

    videos: Paths = None
    features: dict[str, str | list[str]] = field(default_factory=dict)
    captions: Paths = None
    dataset: str | None = None
    train_list: Paths = None
    test_list: Paths = None
    labels: Paths = None
    naming: str | None = None
    annotations: Paths = None
    frame_counts: Paths = None
    fps: float = 30.0
    stride: float | dict[str, float] | None = None
    caption_stride: float | None = None
    skip_bad: bool = False
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Config:
    """What to run. Paths are relative to the file's folder."""

    out: Path
    cache: str | None
    data: Data
    steps: dict[str, dict[str, Any]]  # each step's keyword arguments
    uses_text: bool  # as a modality, or to teach the others
    stages: tuple[str, ...]  # those of msta that are needed

    @property
    def step_names(self) -> list[str]:
        """The steps that this file asks for, in their order."""
        data = self.data
        names = ["extract", "index"] if data.videos else ["index"]
        if self.uses_text:
            names += ["import"] if data.captions or data.dataset else ["caption", "import"]
        return [*names, *self.stages, "fit", "eval", "predict"]


def each(paths: Paths) -> list[str]:
    """A setting's paths as a list."""
    listed = [paths] if isinstance(paths, str) else paths or ()
    return [os.path.expanduser(path) for path in listed]


def read_config(path: str | Path, encoding: str = "utf-8") -> Config:
    """Read and check a file. A misspelt setting is an error that suggests the right one."""
    text = read_text(path, encoding)
    try:
        document = tomllib.loads(text)
    except ValueError as error:
        hint = "Put a path with backslashes in 'single quotes'." if "\\" in text else ""
        raise InputError(
            f'{path} is not TOML: {error}. Write name = "text" or name = 0.5. {hint}'.strip()
        ) from None
    except RecursionError:
        raise InputError(f"{path} nests too deeply to be a file of settings.") from None
    try:
        return _config(document, Path(path).stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _config(document: dict[str, Any], stem: str) -> Config:
    top = _keys(document)
    tables = {name: _keys(top.pop(name)) for name in list(top) if isinstance(top[name], dict)}
    for name in tables.keys() - (known := {"data", "msta", *_TABLES}):
        raise InputError(f"There is no table [{name}]. {suggest(name, known)}")
    for name in top.keys() - _fields(General):
        homes = [t for t, kind in [("data", Data), ("fit", Settings)] if name in _fields(kind)]
        if homes := homes or ["msta"] * (name in ("model", "domain", "server")):
            raise InputError(f"The setting {name} belongs under [{homes[0]}].")
    general = resolve(General, _NO_PRESETS, "default", top)
    if general.preset not in ("default", "paper"):
        raise InputError(f"The preset is default or paper, not {general.preset!r}.")
    data = _in("data", partial(resolve, Data, _NO_PRESETS, "default", tables.get("data", {})))
    for_stages = tables.get("msta", {})
    _check_names("msta", for_stages, {"model", "domain", "preset", *_fields(llm.StageSettings)})

    steps = {}
    for name, (kind, presets) in _TABLES.items():
        given: dict[str, Any] = {"preset": general.preset} if "paper" in presets else {}
        given |= {"seed": general.seed} if "seed" in _fields(kind) else {}
        takes_device = "device" in (*_fields(kind), *_ARGUMENTS.get(name, ()))
        given |= {"device": general.device} if takes_device else {}
        given |= for_stages if name in STAGES else {}
        steps[name] = _step(name, given | tables.get(name, {}))

    fitting = fit_settings(**{k: v for k, v in steps["fit"].items() if k != "device"})
    named, last = fitting.training.modalities, fitting.text.stages
    wanted = None if named is None else parse_modalities(named)
    _check_data(data)
    if data.videos:
        steps["extract"]["modalities"] = ",".join(_extracted(steps["extract"], wanted))
    scores_text = wanted is None or TEXT in wanted
    # Captions that are given teach the other modalities too, as in `msbt fit`.
    uses_text = bool(data.captions or data.dataset or (data.videos and scores_text))
    learns = (scores_text or fitting.training.teaching) and last in STAGES
    needed = uses_text and learns and not data.dataset
    stages = STAGES[: STAGES.index(last) + 1] if needed else ()
    if any("model" not in steps[stage] for stage in stages):
        raise InputError(
            'Name the LLM under [msta], as in model = "smollm2-360m". To do without text, give no '
            "captions, and leave text out of modalities under [fit]."
        )
    out = Path(general.out or f"runs/{stem}").expanduser()
    return Config(out, general.cache, data, steps, uses_text, stages)


def _extracted(extracting: Mapping[str, Any], wanted: list[str] | None) -> list[str]:
    """The modalities to extract: those that [extract] names, or else those that [fit] uses."""
    offered = parse_modalities(extracting.get("modalities", video.ExtractSettings.modalities))
    needed = parse_modalities(RGB if n == SENTENCES else n for n in wanted or () if n != TEXT)
    for name in needed:
        if name not in offered:
            raise InputError(f"[fit] uses {name}, which is not extracted. {suggest(name, offered)}")
    if wanted is None or "modalities" in extracting:
        return offered
    return needed or ["flow"]  # text alone still needs the videos' lengths, and flow has no model


def _keys(table: Mapping[str, Any]) -> dict[str, Any]:
    plain = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(plain) < len(table):
        raise InputError(f"One of {', '.join(table)} is given twice, spelt in two ways.")
    return plain


def _fields(kind: type) -> set[str]:
    return set(setting_fields(kind))


def _in(table: str, check: Callable[[], S]) -> S:
    try:
        return check()
    except ValueError as error:
        if not is_input_error(error):
            raise
        raise InputError(f"[{table}] {error}") from None


def _check_names(table: str, given: Mapping[str, Any], valid: set[str]) -> None:
    for key in given:
        if key not in valid:
            raise InputError(f"[{table}] There is no setting {key!r}. {suggest(key, valid)}")


def _step(name: str, given: dict[str, Any]) -> dict[str, Any]:
    kind, presets = _TABLES[name]
    arguments = {*_ARGUMENTS.get(name, ()), *(["preset"] if "paper" in presets else [])}
    _check_names(name, given, (_fields(kind) | arguments) - {"shard"})
    given = {key: value for key, value in given.items() if value is not None}
    if isinstance(given.get("modalities"), list):
        given["modalities"] = ",".join(parse_modalities(given["modalities"]))
    for key in arguments & given.keys():
        if not isinstance(given[key], str):
            raise InputError(f"[{name}] Setting {key} is {given[key]!r}. Write it in quotes.")
    settings = {key: value for key, value in given.items() if key not in arguments}
    preset = given.get("preset", "default")
    if name == "fit":
        _in(name, lambda: fit_settings(preset, **settings))
    else:
        _in(name, lambda: resolve(kind, presets, preset, settings))
    return given


def _check_data(data: Data) -> None:
    _keys(data.features)
    if bool(data.videos) == bool(data.features):
        raise InputError('[data] needs either videos = "FOLDER" or features = {rgb = "FOLDER"}.')
    if data.captions and data.dataset:
        raise InputError("[data] takes captions, or a dataset made from them, but not both.")
    if (data.captions or data.dataset) and TEXT in _keys(data.features):
        raise InputError("[data] takes text as features, or as captions, but not both.")
    if not (data.train_list or data.labels):
        raise InputError("[data] needs labels or train_list, or no video would train.")
