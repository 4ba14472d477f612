"""The folder of results: which of its files are ours, and changing them as a whole."""

import glob
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from .._common.file_sets import files_in
from .._common.outputs import FolderClaim, FolderKind, Inputs, claim_folder
from .._common.progress import note
from ..data import Video
from ..scoring import Scorer
from ..video.owned import is_own_captions, own_features, own_sidecar
from ..video.sources import REPORT_MEDIA
from ..video.stamps import Stamp
from . import outputs
from .report import REPORT, media_at_stake, report_files, write_report
from .settings import EventSettings
from .timeline import ExplainedEvent, Timeline

if TYPE_CHECKING:
    from ..video.masks import Mask

FEATURES, CAPTIONS = "features", "captions.jsonl"
# As deep as `features`, so that the sidecars' relative paths to the videos hold in both.
_WORKING = ".predictions.features"
_ALWAYS = (REPORT, "scores.jsonl", "events.csv", "explanations.jsonl")


@dataclass(frozen=True)
class Predicted:
    """The report, each video's curves and events, and why any video was left out."""

    report: Path
    timelines: list[Timeline]
    failed: dict[Path, str]

    @property
    def events(self) -> list[ExplainedEvent]:
        """Every video's events."""
        return [event for timeline in self.timelines for event in timeline.events]


def _recognise(out: Path) -> list[Path]:
    """Our files in a folder that has no list of them."""
    ours = outputs.written_files(out) + (report_files(out) if (out / REPORT).is_file() else [])
    # Features look the same whichever command made them, so their company must vouch for them.
    others = {path.name for path in out.glob("[!.]*")} - {*_ALWAYS, REPORT_MEDIA, "subtitles"}
    scored = {path.name.removesuffix(".events.vtt") for path in ours}
    arrays = list((out / FEATURES).rglob("*.npy"))
    if others != {FEATURES} or not ours or not all(path.stem in scored for path in arrays):
        return ours
    if (captions := out / FEATURES / CAPTIONS).is_file() and is_own_captions(captions):
        ours.append(captions)
    return ours + own_features(out / FEATURES)


PREDICTIONS = FolderKind("predictions", _ALWAYS, _recognise)


@contextmanager
def claim_results(out: Path, inputs: Inputs) -> Iterator["Results"]:
    """Refuse a folder in which the results would harm a file, or else hold its lock."""
    with claim_folder(out, PREDICTIONS, inputs=inputs) as claim:
        results = Results(claim)
        try:
            yield results
        finally:
            if not files_in(results.working):
                shutil.rmtree(results.working, ignore_errors=True)


class Results:
    """A claimed folder. Features gather in `working`, where they outlive a stop or a fault."""

    def __init__(self, claim: FolderClaim) -> None:
        self.claim, self.out = claim, claim.folder
        self.working = self.out.resolve() / _WORKING

    def expect(self, sources: Mapping[str, Path | None], *, extracting: bool) -> None:
        """Refuse, before the work, if the results of these videos would harm a file."""
        # A report's old hard link is its recording by identity, yet removing it does no harm.
        media = (self.out / REPORT_MEDIA).resolve()
        self.claim.add_inputs(
            path
            for path in sources.values()
            if path and (path.is_dir() or path.resolve().is_relative_to(media))
        )
        names = [name for video in sources for name in outputs.subtitle_names(video)]
        names += media_at_stake(self.out, len(sources))
        # The first stands for every clip to come: its folder must be a folder.
        self.claim.reserve(f"{REPORT_MEDIA}/1-0.mp4", *map(glob.escape, names))
        features = self.out / FEATURES
        if extracting or any(path.is_relative_to(features) for path in self.claim.ours):
            # Features for training must neither gain these videos nor lose one that they share.
            self.claim.reserve(f"{FEATURES}/**/*.npy")
        if extracting:
            sidecars = (f"{FEATURES}/*/{glob.escape(name)}.json" for name in sources)
            self.claim.reserve(f"{FEATURES}/{CAPTIONS}", *sidecars)

    def resume(self, found: Mapping[str, Path]) -> None:
        """Leave in `working` what was extracted before from these videos, and nothing else."""
        stamps = {name: Stamp(path) for name, path in found.items()}

        def fits(array: Path, folder: Path) -> bool:
            name = "/".join(array.relative_to(folder).with_suffix("").parts[1:])
            sidecar = own_sidecar(array) if name in found else None
            return sidecar is not None and (
                sidecar.source == found[name].resolve() or stamps[name].resembles(sidecar.stamp)
            )

        for array in list(self.working.rglob("*.npy")):
            if not fits(array, self.working):
                for file in _pair(array):
                    file.unlink(missing_ok=True)
        kept = self.out / FEATURES
        for array in kept.rglob("*.npy"):
            begun = self.working / array.relative_to(kept)
            if fits(array, kept) and not (begun.exists() and own_sidecar(begun)):
                _copy(_pair(array), kept, self.working)

    def publish(
        self,
        timelines: Sequence[Timeline],
        scorer: Scorer,
        settings: EventSettings,
        made: Sequence[Path],
        failed: dict[Path, str],
        mask: "Mask | None",
    ) -> Predicted:
        """Put these results, and the files `made` in `working`, in the place of all before."""
        events = [event for timeline in timelines for event in timeline.events]
        given = settings.threshold
        basis = scorer.basis if given is None else f"The threshold was given as {given}."
        with self.claim.replacing() as draft:
            write_report(timelines, draft, basis, settings.footage, mask)
            outputs.write_scores(timelines, draft / "scores.jsonl")
            outputs.write_events(timelines, scorer.modalities, draft / "events.csv")
            outputs.write_explanations(events, draft / "explanations.jsonl")
            for timeline in timelines:
                if timeline.video.times_known:
                    outputs.write_subtitles(timeline, draft)
            _copy(made, self.working, draft / FEATURES)
        shutil.rmtree(self.working, ignore_errors=True)
        report = self.out / REPORT
        note(f"Videos: {len(timelines):,}. Events: {len(events):,}. {basis} Open {report}")
        return Predicted(report, list(map(self._as_kept, timelines)), failed)

    def _as_kept(self, timeline: Timeline) -> Timeline:
        """The timeline, with its features named where `publish` has put them."""

        def kept(file: Path) -> Path:
            inside = file.is_relative_to(self.working)
            return self.out / FEATURES / file.relative_to(self.working) if inside else file

        features = {
            modality: replace(one, files=tuple(map(kept, one.files)))
            for modality, one in timeline.video.features.items()
        }
        return replace(timeline, video=replace(timeline.video, features=features))


def feature_files(videos: Sequence[Video]) -> list[Path]:
    """The files that hold or describe these videos' features."""
    arrays = (path for video in videos for one in video.features.values() for path in one.files)
    return [file for array in arrays for file in _pair(array)]


def _pair(array: Path) -> tuple[Path, Path]:
    return array, array.with_suffix(".json")  # the sidecar last: it marks the array as whole


def _copy(files: Sequence[Path], folder: Path, target: Path) -> None:
    for file in files:
        copy = target / file.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
