"""The whole method from one TOML file: videos or features in, metrics and a report out."""

import contextlib
import gc
import json
import os
import sys
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import msbt
import msta
from msbt.data import captions_by_video, records_by_video
from msbt.modalities import parse_modalities

from ._common.errors import InputError, some
from ._common.progress import note
from ._common.writes import atomic_file
from .config import STAGES, Config, each, read_config
from .layout import check_inputs, claim_outputs, named_files, output_paths
from .stamps import method
from .steps import Steps

_SPEED_ONLY = ("threads", "ray", "requests", "timeout", "batch_size")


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
        check_inputs(plan, config)
        with claim_outputs(plan, Path(config).name) as steps:
            return _Pipeline(plan, steps).run()


class _Pipeline:
    def __init__(self, plan: Config, steps: Steps) -> None:
        self.plan, self.data, self.steps = plan, plan.data, steps
        self.paths = output_paths(plan)
        self.videos = each(self.data.videos)
        lists = {"train_list": each(self.data.train_list), "labels": each(self.data.labels)}
        self.lists = list(chain(*lists.values()))
        self.roles: dict[str, Any] = {**lists} | {
            key: getattr(self.data, key) for key in ("naming", "fps", "encoding")
        }

    def run(self) -> Outcome:
        given = {name.lower(): each(paths) for name, paths in self.data.features.items()}
        features = self._extract() if self.videos else given
        self._index(features)
        dataset = self._dataset() if self.plan.uses_text else None
        index, run = self.paths["index"], self.paths["fit"]
        inputs = [*filter(None, [index, dataset]), *chain(*features.values())]
        cache = self.plan.cache

        def fit(**settings: Any) -> None:
            msbt.fit(dataset, index, run, overwrite=True, cache=cache, **settings)

        def evaluate(**settings: Any) -> None:
            result = msbt.evaluate(run, index, captions=dataset, **settings)
            with atomic_file(self.paths["eval"]) as file:
                file.write(json.dumps(result, indent=2, allow_nan=False).encode() + b"\n")

        def predict(**settings: Any) -> None:
            folder = self.paths["predict"]
            msbt.predict(run, out=folder, index=index, captions=dataset, **settings)

        self._step("fit", fit, inputs)
        split, metrics = self.plan.steps["eval"].get("split", "test"), None
        if any(v.split == split and v.label is not None for v in msbt.read_index(index)):
            self._step("eval", evaluate, [run, *inputs])
            metrics = json.loads(self.paths["eval"].read_bytes())
        else:
            note(f"== eval: no {split} video has a label")
            self.steps.drop("eval")  # it measured another run
        self._step("predict", predict, [run, *inputs, *self.videos])
        report = self.paths["predict"].absolute() / "report.html"
        return Outcome(self.plan.out.absolute(), report, metrics, self.steps.ran)

    def _step(
        self, name: str, work: Callable[..., object], inputs: list[Any], given: Any = None
    ) -> None:
        settings = self.plan.steps.get(name, {})
        deciding = {key: value for key, value in settings.items() if key not in _SPEED_ONLY}
        code = [method("tgmvad"), method("msta" if name in ("import", *STAGES) else "msbt")]
        inputs = [*inputs, *named_files(settings)]
        self.steps.run(name, lambda: work(**settings), inputs, [code, deciding, given])
        if name in self.steps.ran:
            _free_memory()

    def _extract(self) -> dict[str, list[str]]:
        folder = self.paths["extract"]

        def extract(**settings: Any) -> None:
            _stop_if_damaged(msbt.extract(self.videos, folder, **settings).failed)

        self._step("extract", extract, self.videos, self._seen_from_out(self.videos))
        modalities = parse_modalities(self.plan.steps["extract"]["modalities"])
        return {modality: [str(folder / modality)] for modality in modalities}

    def _seen_from_out(self, paths: list[str]) -> list[str]:
        """Outputs hold videos' names and relative paths, which a renaming or a move outdates."""
        out = self.plan.out.resolve()
        real = [Path(path).resolve() for path in paths]
        return [os.path.relpath(p, out) if p.drive == out.drive else str(p) for p in real]

    def _index(self, features: Mapping[str, list[str]]) -> None:
        annotations, counts = each(self.data.annotations), each(self.data.frame_counts)
        tested = each(self.data.test_list)

        def index() -> None:
            from msbt.video.sources import find_videos

            videos = msbt.build_index(
                features,
                test_list=tested,
                annotations=annotations,
                frame_counts=counts,
                stride=self.data.stride,
                **self.roles,
            )
            if self.videos:  # features outlive a video that was taken out of the folder
                present = {path.resolve() for path in find_videos(self.videos, quiet=True).values()}
                videos = [v for v in videos if v.source and v.source.resolve() in present]
            msbt.write_index(videos, self.paths["index"])

        inputs = [*chain(*features.values()), *self.lists, *tested, *annotations]
        places = {name: self._seen_from_out(paths) for name, paths in features.items()}
        given = [places, self.roles, tested, annotations, counts, self.data.stride]
        self._step("index", index, [*inputs, *counts, *self.videos], given)

    def _dataset(self) -> Path:
        """Make the records, as far as `fit` needs them, and return their file."""
        captions, ready = each(self.data.captions), each(self.data.dataset)
        if "caption" in self.plan.step_names:
            captions = [str(self.paths["caption"])]

            def caption(**settings: Any) -> None:
                done = msbt.caption(self.videos, captions[0], cache=self.plan.cache, **settings)
                _stop_if_damaged(done.failed)

            self._step("caption", caption, self.videos, self._seen_from_out(self.videos))

        options: dict[str, Any] = self.roles | {
            "stride": self.data.caption_stride,
            "skip_bad": self.data.skip_bad,
        }

        def import_() -> None:
            if not ready:
                records = msta.import_captions(captions, **options)
            elif os.path.isfile(ready[0]):
                records = msta.read_records(ready[0], self.data.encoding)
            else:
                records = msta.import_captions(ready)
            # Names or splits that do not match must show now, not after hours of LLM time.
            index = msbt.read_index(self.paths["index"])
            records_by_video(index, records)
            captions_by_video([v for v in index if v.split == "train"], records, among=index)
            msta.write_records(records, self.paths["import"])

        given: list[Any] = [captions, ready, options]
        if not all(map(os.path.exists, captions + ready)):
            given.append(uuid.uuid4())  # only fetching it tells whether the Hub's has changed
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


def _free_memory() -> None:
    """Hand back the last step's models. llama.cpp cannot use the GPU memory that torch keeps."""
    gc.collect()
    torch = sys.modules.get("torch")
    if torch and torch.accelerator.is_available():
        torch.accelerator.empty_cache()


def _stop_if_damaged(failed: Mapping[Path, str]) -> None:
    if failed:
        raise InputError(
            f"These videos could not be read: {some(failed)}. Replace them, or remove them and "
            "their labels, and run again. The work on the others is kept."
        )
