"""The whole method from one TOML file: videos or features in, metrics and a report out."""

import contextlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

import msbt
import msta
from msbt.data import captions_by_video
from msta.llm.files import check_name

from ._common.errors import InputError, some
from ._common.progress import note
from ._common.writes import atomic_file
from .config import Config, read_config
from .steps import Steps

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
    "predict": "report/report.html",
}
_SPEED_ONLY = ("threads", "ray", "batch_size")
_FILE_SETTINGS = ("model", "prompt", "text_encoder", "only", "rgb", "flow", "audio", "captioner")


@dataclass(frozen=True)
class Outcome:
    """What `run` left, and which steps it had to do."""

    out: Path
    report: Path
    metrics: dict[str, Any] | None  # None if no test video has a label
    ran: list[str]


def run(config: str | Path, *, encoding: str = "utf-8") -> Outcome:
    """Do every step that a TOML file asks for, skipping those that are up to date.

    While it runs, the working directory is the file's folder.
    """
    plan = read_config(config, encoding)
    with contextlib.chdir(Path(config).absolute().parent):
        _check_inputs(plan, config)
        plan.out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(plan.out / ".lock")
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another `tgmvad run` is using {plan.out}. Let it end.") from None
        with held:
            return _Pipeline(plan).run()


def _each(paths: str | list[str] | None) -> list[str]:
    return [
        os.path.expanduser(path) for path in ([paths] if isinstance(paths, str) else paths or ())
    ]


def _check_inputs(plan: Config, config: str | Path) -> None:
    """Find a mistyped path or model now, not after hours of earlier steps."""
    data = plan.data
    named = [data.videos, *data.features.values(), data.captions, data.dataset, data.labels]
    named += [data.train_list, data.test_list, data.annotations, data.frame_counts]
    named += [step.get(key) for step in plan.steps.values() for key in ("prompt", "only")]
    paths = [path for paths in named for path in _each(paths) if "://" not in path]
    if missing := [path for path in paths if not os.path.exists(path)]:
        raise InputError(
            f"{config} names {some(missing)}, which is not there. Paths start from {Path.cwd()}."
        )
    for stage in plan.stages:
        check_name(plan.steps[stage]["model"])


class _Pipeline:
    def __init__(self, plan: Config) -> None:
        self.plan, self.data = plan, plan.data
        self.paths = {step: plan.out / name for step, name in OUTPUTS.items()}
        self.steps = Steps(plan.out, self.paths.values())
        self.videos = _each(self.data.videos)
        self.roles: dict[str, Any] = {
            "train_list": self.data.train_list and os.path.expanduser(self.data.train_list),
            "labels": self.data.labels and os.path.expanduser(self.data.labels),
            "naming": self.data.naming,
            "fps": self.data.fps,
            "encoding": self.data.encoding,
        }
        self.lists = [self.data.train_list, self.data.labels]

    def run(self) -> Outcome:
        given = {name.lower(): _each(paths) for name, paths in self.data.features.items()}
        features = self._extract() if self.videos else given
        self._index(features)
        dataset = self._dataset() if self.plan.uses_text else None
        index, run = self.paths["index"], self.paths["fit"]
        inputs = [index, dataset, *chain(*features.values())]
        cache = self.plan.cache

        def fit(**settings: Any) -> None:
            msbt.fit(dataset, index, run, overwrite=True, cache=cache, **settings)

        def evaluate(**settings: Any) -> None:
            result = msbt.evaluate(run, index, captions=dataset, **settings)
            with atomic_file(self.paths["eval"]) as file:
                file.write(json.dumps(result, indent=2, allow_nan=False).encode() + b"\n")

        def predict(**settings: Any) -> None:
            folder = self.paths["predict"].parent
            msbt.predict(run, out=folder, index=index, captions=dataset, **settings)

        self._step("fit", fit, inputs)
        split, metrics = self.plan.steps["eval"].get("split", "test"), None
        if any(v.split == split and v.label is not None for v in msbt.read_index(index)):
            self._step("eval", evaluate, [run, *inputs])
            metrics = json.loads(self.paths["eval"].read_bytes())
        else:
            note(f"== eval: no {split} video has a label")
            self.paths["eval"].unlink(missing_ok=True)  # it measured another run
        self._step("predict", predict, [run, *inputs])
        report = self.paths["predict"].absolute()
        return Outcome(self.plan.out.absolute(), report, metrics, self.steps.ran)

    def _step(
        self, name: str, work: Callable[..., object], inputs: list[Any], given: Any = None
    ) -> None:
        settings = self.plan.steps.get(name, {})
        deciding = {key: value for key, value in settings.items() if key not in _SPEED_ONLY}
        # A model or a prompt may be a file, perhaps after a prefix as in i3d:weights.pt.
        files = [str(settings[key]) for key in _FILE_SETTINGS if key in settings]
        files += [file.partition(":")[2] for file in files]
        self.steps.run(
            name, lambda: work(**settings), self.paths[name], [*inputs, *files], [deciding, given]
        )

    def _extract(self) -> dict[str, list[str]]:
        from msbt.video.settings import ExtractSettings

        folder = self.paths["extract"]

        def extract(**settings: Any) -> None:
            _stop_if_damaged(msbt.extract(self.videos, folder, **settings).failed)

        self._step("extract", extract, self.videos, self.videos)
        modalities = self.plan.steps["extract"].get("modalities", ExtractSettings.modalities)
        return {m: [str(folder / m)] for m in ExtractSettings(modalities=modalities).models}

    def _index(self, features: Mapping[str, list[str]]) -> None:
        annotations, counts = _each(self.data.annotations), _each(self.data.frame_counts)

        def index() -> None:
            from msbt.video.sources import find_videos

            videos = msbt.build_index(
                features,
                test_list=self.data.test_list and os.path.expanduser(self.data.test_list),
                annotations=annotations,
                frame_counts=counts,
                stride=self.data.stride,
                **self.roles,
            )
            if self.videos:  # features outlive a video that was taken out of the folder
                present = {path.resolve() for path in find_videos(self.videos).values()}
                videos = [v for v in videos if v.source and v.source.resolve() in present]
            msbt.write_index(videos, self.paths["index"])

        inputs = [*chain(*features.values()), *self.lists, self.data.test_list, *annotations]
        given = [features, self.roles, self.data.stride]
        self._step("index", index, [*inputs, *counts, *self.videos], given)

    def _dataset(self) -> Path:
        """Make the records, as far as `fit` needs them, and return their file."""
        captions, ready = _each(self.data.captions), _each(self.data.dataset)
        if not captions and not ready:
            captions = [str(self.paths["caption"])]

            def caption(**settings: Any) -> None:
                done = msbt.caption(self.videos, captions[0], cache=self.plan.cache, **settings)
                _stop_if_damaged(done.failed)

            self._step("caption", caption, self.videos)

        def import_() -> None:
            if not ready:
                stride = self.data.caption_stride
                records = msta.import_captions(captions, stride=stride, **self.roles)
            elif os.path.isfile(ready[0]):
                records = msta.read_records(ready[0], self.data.encoding)
            else:
                records = msta.import_captions(ready)
            # Names that do not match must show now, not after hours of LLM time.
            training = [v for v in msbt.read_index(self.paths["index"]) if v.split == "train"]
            captions_by_video(training, records)
            msta.write_records(records, self.paths["import"])

        given = [captions, ready, self.roles, self.data.caption_stride]
        self._step("import", import_, [*captions, *ready, *self.lists], given)
        latest = self.paths["import"]
        for stage in self.plan.stages:
            self._stage(stage, latest)
            latest = self.paths[stage]
        return latest

    def _stage(self, stage: str, source: Path) -> None:
        def work(**settings: Any) -> None:
            from msta.stages.generate import OutOfSentences

            records = msta.read_records(source)
            try:
                records = getattr(msta, stage)(records, cache=self.plan.cache, **settings)
            except OutOfSentences as error:
                if settings.get("count"):
                    raise
                note(f"{error} Going on without generated sentences: `fit` does not need them.")
            msta.write_records(records, self.paths[stage])

        self._step(stage, work, [source])


def _stop_if_damaged(failed: Mapping[Path, str]) -> None:
    if failed:
        raise InputError(
            f"These videos could not be read: {some(failed)}. Replace them, or remove them and "
            "their labels, and run again. The work on the others is kept."
        )
