"""The files that `tgmvad run` reads and writes, checked against each other before any step."""

import json
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msbt
import msta
from msbt.data.videos import is_index
from msbt.video.owned import is_own_captions
from msta.domains import load_domain
from msta.llm.files import parts_of
from msta.llm.opening import check_model
from msta.settings import MachineSettings

from ._common.errors import InputError, some
from ._common.outputs import FolderKind
from ._common.records import is_dataset
from ._common.settings import resolve
from .config import Config, each
from .steps import Output, Steps, claim_steps

OUTPUTS = {
    "extract": "features",
    "index": "videos.jsonl",
    "caption": "machine_captions.jsonl",
    "import": "captions.jsonl",
    "summarize": "summarized.jsonl",
    "label": "labelled.jsonl",
    "generate": "dataset.jsonl",
    "fit": "run",
    "eval": "metrics.json",
    "predict": "report",
}
_FILE_SETTINGS = (
    "model",
    "prompt",
    "domain",
    "text_encoder",
    "only",
    "rgb",
    "flow",
    "audio",
    "captioner",
)


def output_paths(plan: Config) -> dict[str, Path]:
    """The output of each step that the plan has."""
    return {name: plan.out / OUTPUTS[name] for name in plan.step_names}


def named_files(settings: Mapping[str, Any]) -> list[str]:
    """The files that a step's settings name, perhaps after a prefix as in i3d:weights.pt."""
    values = [str(settings[key]) for key in _FILE_SETTINGS if key in settings]
    names = each([name for value in values for name in (value, value.partition(":")[2]) if name])
    return [str(part) for name in names if os.path.exists(name) for part in parts_of(Path(name))]


def _data_paths(plan: Config) -> list[str]:
    data = plan.data
    named = [data.videos, *data.features.values(), data.captions, data.dataset, data.labels]
    named += [data.train_list, data.test_list, data.annotations, data.frame_counts]
    named += [step.get(key) for step in plan.steps.values() for key in ("prompt", "only")]
    return [path for paths in named for path in each(paths) if "://" not in path]


def check_inputs(plan: Config, config: str | Path) -> None:
    """Find a mistyped path or model now, not after hours of earlier steps."""
    if missing := [path for path in _data_paths(plan) if not os.path.exists(path)]:
        raise InputError(
            f"{config} names {some(missing)}, which is not there. Paths start from {Path.cwd()}."
        )
    for folder in each(plan.data.captions) + each(plan.data.annotations):
        if os.path.isdir(folder) and plan.out.resolve().is_relative_to(Path(folder).resolve()):
            raise InputError(
                f"The output {plan.out} lies in the input {folder}, so the next run would read "
                "what this one writes. Set `out` to another folder."
            )
    for stage in plan.stages:
        own = plan.steps[stage]
        # A stage that has run before may well be skipped, and then needs no server.
        if not (own.get("server") and output_paths(plan)[stage].exists()):
            reach: dict[str, Any] = {key: own[key] for key in ("server", "timeout") if key in own}
            check_model(own["model"], resolve(MachineSettings, {"": {}}, "", reach))
        if "domain" in own:
            load_domain(own["domain"])


def claim_outputs(plan: Config, config: str) -> AbstractContextManager[Steps]:
    """Hold every output of the plan, or refuse."""
    from msbt.prediction.results import PREDICTIONS
    from msbt.runs import RUN

    records = {"is_ours": is_dataset, "read": msta.read_records}
    traits: dict[str, dict[str, Any]] = {
        "extract": {},
        "index": {"is_ours": is_index, "read": msbt.read_index},
        "caption": {"is_ours": is_own_captions, "read": msta.import_captions},
        "fit": {"kind": FolderKind(**vars(RUN))},
        "eval": {"is_ours": _is_metrics},
        "predict": {"kind": FolderKind(**vars(PREDICTIONS))},
    }
    paths = output_paths(plan)
    outputs = {name: Output(path, **traits.get(name, records)) for name, path in paths.items()}
    inputs = [config, *_data_paths(plan)]
    inputs += [file for name in paths for file in named_files(plan.steps.get(name, {}))]
    scratch = [plan.out / "run.unfinished", *map(Path, each(plan.cache))]
    return claim_steps(plan.out, outputs, inputs, scratch)


def _is_metrics(file: Path) -> bool:
    content = json.loads(file.read_bytes())
    return isinstance(content, dict) and {"format", "frames", "resamples"} <= content.keys()
