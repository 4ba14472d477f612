"""`tgmvad grid`: `msbt grid`, with msta's settings among those that vary."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import msbt
import msta
from msbt.commands import grid as options
from msbt.commands.fit import Device, Preset, Videos
from msbt.experiments.variants import Variant, variants
from msbt.settings import Settings, fit_settings
from msta.commands.stages import Domain
from msta.settings import GenerateSettings, LabelSettings, SummarizeSettings

from ._common.command import options_from
from ._common.errors import InputError, suggest
from ._common.outputs import check_files, claim_store
from ._common.records import is_dataset
from ._common.settings import resolve, setting_fields

STAGES: dict[str, type] = {
    "summarize": SummarizeSettings,
    "label": LabelSettings,
    "generate": GenerateSettings,
}
# The three that the paper varies need no stage before their name.
SHORT = {
    "samplings": "label.samplings",
    "examples": "label.examples",
    "threshold": "generate.threshold",
}


def run_grid(
    captions: str | Path,
    model: str | Path,
    videos: str | Path,
    out: str | Path,
    *,
    rows: Iterable[str | Variant] = (),
    vary: Iterable[str] = (),
    domain: str | Path | None = None,
    server: str | None = None,
    cache: str | Path | None = None,
    preset: str = "default",
    **settings: Any,
) -> list[dict[str, Any]]:
    """Make a dataset for each variant of msta's settings, then call `msbt.grid` with `settings`.

    `captions` is what `msta import` wrote. A variant names a stage's setting as `label.examples`,
    and the LLM as `model`. Answers are cached, so a second call asks the LLM nothing.
    """
    listed = variants(rows, vary)
    split = [_split(variant.changes) for variant in listed]
    base: dict[str, Any] = {name: settings.get(name) for name in setting_fields(Settings)}
    base["preset"] = preset
    for _, own in split:  # before the LLM spends hours
        rest = {k: v for k, v in own.items() if k not in ("model", "captions")}
        fit_settings(**base | rest)

    datasets: dict[str, tuple[Path, dict[str, dict[str, Any]]]] = {}
    ready = []
    inputs = [captions, model, domain, videos, settings.get("only")]
    for variant, (stages, own) in zip(listed, split, strict=True):
        shared = {"model": own.pop("model", model), "preset": own.get("preset", preset)}
        shared |= {"cache": cache, "device": settings.get("device")}
        shared |= {"domain": domain, "server": server}
        calls = {stage: shared | changes for stage, changes in stages.items()}
        fresh = Path(out, "datasets", f"{len(datasets)}.jsonl")
        file, _ = datasets.setdefault(repr(calls), (fresh, calls))
        ready.append(Variant(variant.name, own | {"dataset": file}))
        inputs += [shared["model"], own.get("captions")]

    with claim_store(out, inputs=inputs), claim_store(Path(out, "datasets")):
        check_files([file for file, _ in datasets.values()], is_dataset, inputs)
        msbt.read_index(videos)
        imported = msta.read_records(captions)
        for file, calls in datasets.values():
            records = imported
            for stage, arguments in calls.items():
                records = getattr(msta, stage)(records, **arguments)
            msta.write_records(records, file)
        return msbt.grid(None, videos, out, rows=ready, preset=preset, **settings)


def _split(changes: Mapping[str, Any]) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
    """Part a variant's settings into each stage's, which are checked, and the rest."""
    stages: dict[str, dict[str, Any]] = {stage: {} for stage in STAGES}
    own = {}
    for key, value in sorted(changes.items()):
        if key == "dataset":
            raise InputError("`tgmvad grid` makes each dataset. To vary yours, use `msbt grid`.")
        stage, dot, name = SHORT.get(key, key).partition(".")
        if not dot:
            own[key] = value
        elif stage in STAGES:
            stages[stage][name] = value
            resolve(STAGES[stage], {"default": {}}, "default", stages[stage])
        else:
            raise InputError(f"There is no stage {stage!r}. {suggest(stage, STAGES)}")
    return stages, own


@options_from(Settings)
def grid(
    captions: Annotated[Path, Argument(help="The records from `msta import`.")],
    *,
    model: Annotated[str, Option(help="The LLM, as `msta label` takes it.")],
    videos: Videos,
    out: options.Out,
    rows: options.Rows = None,
    vary: options.Vary = None,
    seeds: options.Seeds = 3,
    jobs: options.Jobs = 1,
    only: options.Only = None,
    split: options.Split = "test",
    domain: Domain = None,
    server: Annotated[
        str | None, Option(help="The LLM's server, as `msta label` takes it.")
    ] = None,
    cache: Annotated[Path | None, Option(help="The folder of the LLM's answers.")] = None,
    preset: Preset = "default",
    device: Device = "auto",
    as_json: options.AsJson = False,
    **settings: Any,
) -> None:
    """Run msta and msbt over variants of their settings, and print the table. It resumes.

    Beside what `msbt grid` varies, a variant may set samplings, examples, threshold, model, and
    any setting of a stage, such as generate.count.
    """
    settings |= {"seeds": seeds, "jobs": jobs, "only": only, "split": split, "device": device}
    settings |= {"rows": rows or (), "vary": vary or (), "cache": cache, "preset": preset}
    settings |= {"domain": domain, "server": server}
    options.show(run_grid(captions, model, videos, out, **settings), as_json)
