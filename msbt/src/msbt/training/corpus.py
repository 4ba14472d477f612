"""What a run may learn from: its modalities, its videos in their folds, and their texts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from .._common.errors import InputError, some, suggest
from .._common.progress import note
from .._common.records import Record
from ..data import Video, captions_by_video, feature_widths, records_by_video
from ..data.durations import timed_by_captions
from ..modalities import RGB, SENTENCES, TEXT, parse_modalities
from ..models.margins import Bank
from ..settings import Settings
from .folds import held_out
from .screening import weak_modalities

KINDS = {
    "none": (),
    "summarize": ("summary",),
    "label": ("summary", "caption"),
    "generate": ("summary", "caption", "generated"),
}


@dataclass(frozen=True)
class Corpus:
    """Nothing in it comes from a test video."""

    videos: list[Video]  # for training and validation, in order of name
    folds: list[list[Video]]  # for each detector, the videos that it does not learn from
    modalities: list[str]
    widths: dict[str, int]  # of the modalities that do not come from captions
    extractors: dict[str, Any]
    captions: dict[str, list[Record]]  # of every video; empty if no encoder is needed
    texts: list[Record]  # scored, to fine-tune the encoder
    bank: Bank | None = None  # if sentences are a modality, or teach

    @property
    def train(self) -> list[Video]:
        """The videos that some detector learns from."""
        never = {video.name for video in self.folds[0]} if len(self.folds) == 1 else set()
        return [video for video in self.videos if video.name not in never]

    @property
    def stored(self) -> list[str]:
        """The modalities whose files are read."""
        if self.bank is None:
            return list(self.widths)
        return list(dict.fromkeys([*(name for name in self.widths if name != SENTENCES), RGB]))

    def share(self, rank: int, count: int) -> list[Video]:
        """One of `count` processes' videos, which hold their part of each class and fold."""
        fold = {video.name: i for i, own in enumerate(self.folds) for video in own}
        return sorted(self.videos, key=lambda v: (v.label or 0, fold.get(v.name, -1)))[rank::count]

    def check_shares(self, count: int) -> None:
        """Refuse so many processes that one would lack a class."""
        for rank, fold in product(range(count), self.folds):
            held = {video.name for video in fold}
            if len({v.label for v in self.share(rank, count) if v.name not in held}) < 2:
                raise InputError(
                    f"There are too few training videos of each class for {count} processes."
                )


def with_stated_lengths(videos: Sequence[Video], records: Sequence[Record] | None) -> list[Video]:
    """Give videos of unknown length the `duration` of their captions, as scoring does."""
    untimed = [video for video in videos if video.split != "test" and not video.times_known]
    stating = [r for r in records or () if r["kind"] == "caption" and r["duration"]]
    own = records_by_video(untimed, stating, among=videos) if untimed and stating else {}
    timed = {v.name: v for v in timed_by_captions([v for v in untimed if own.get(v.name)], own)}
    return [timed.get(video.name, video) for video in videos]


def gather(
    videos: Sequence[Video],
    records: Sequence[Record] | None,
    settings: Settings,
    bank: Bank | None = None,
) -> Corpus:
    """Check the inputs against each other, and set the validation videos aside."""
    known = sorted((v for v in videos if v.split != "test"), key=lambda video: video.name)
    _check_classes([video for video in known if video.split == "train"])
    folds = held_out(known, settings.training)
    # The threshold needs normal captions that the encoder has not read.
    unread = {video.name for video in folds[0] if len(folds) == 1 or not video.label}
    if records and all(record["kind"] == "generated" for record in records):
        if bank is None:
            raise InputError(
                "The dataset has no captions, and its sentences can only be matched with RGB "
                "features from an image-text encoder. Make those with `msbt extract`, and leave "
                "sentences among the modalities; or add captions."
            )
        records = None
    made = [TEXT] * (records is not None) + [SENTENCES] * (bank is not None)
    modalities = _modalities(known, settings.training.modalities, made)
    widths = feature_widths(known, [name for name in modalities if name not in made])
    widths |= {SENTENCES: bank.kinds} if bank else {}
    captions, texts = {}, []
    if records is not None:
        own = records_by_video(videos, records)  # refuses a dataset that trains on test videos
        texts = [
            record for video in known if video.name not in unread for record in own[video.name]
        ]
        texts += [record for record in records if record["kind"] == "generated"]
        texts = [
            r for r in texts if r["kind"] in KINDS[settings.text.stages] and r["score"] is not None
        ]
        if TEXT in modalities or (texts and settings.training.teaching):
            captions = captions_by_video(known, records, among=videos)
            _check_texts(texts, settings)
    if settings.training.screen and settings.training.modalities is None:
        weak = weak_modalities(known, modalities, captions, bank)
        modalities = [name for name in modalities if name not in weak]
        widths = {name: width for name, width in widths.items() if name not in weak}
    if (
        records is not None
        and TEXT not in modalities
        and not (texts and settings.training.teaching)
    ):
        note("The dataset is not used: text is not a modality, and teaches nothing.")
        captions, texts = {}, []
    read = [RGB if bank and name == SENTENCES else name for name in widths]
    extractors: dict[str, Any] = {name: known[0].features[name].extractor for name in read}
    if TEXT in modalities and captions:
        makers = Counter(r.get("captioner") for own in captions.values() for r in own)
        extractors[TEXT] = makers.most_common(1)[0][0]
    return Corpus(known, folds, modalities, widths, extractors, captions, texts, bank)


def _check_classes(train: Sequence[Video]) -> None:
    origin = (
        "`msbt index` takes labels from --labels, or else, for the videos in --train-list, from "
        "names such as UCF-Crime's and XD-Violence's."
    )
    if not train:
        raise InputError(f"The index has no training videos. {origin} Give it one of the two.")
    if len({video.label for video in train}) < 2:
        kind = "abnormal" if train[0].label else "normal"
        raise InputError(
            f"All {len(train):,} training videos are {kind} ({some((v.name for v in train), 3)}), "
            f"and training needs both classes. {origin}"
        )


def _modalities(videos: Sequence[Video], given: str | None, made: Sequence[str]) -> list[str]:
    present = {name for video in videos for name in video.features} | set(made)
    names = {name.lower(): name for name in present}
    asked = set(names if given is None else parse_modalities(given))
    for name in sorted(asked - set(names)):
        if name == TEXT:
            raise InputError("The text modality needs a dataset from msta. Give its file, or -.")
        raise InputError(f"The index has no {name} features. {suggest(name, present)}")
    if not asked:
        raise InputError(f"Name at least one modality. {suggest('', present)}")
    return sorted(names[name] for name in asked)


def _check_texts(texts: Sequence[Record], settings: Settings) -> None:
    if settings.text.stages == "none":
        return
    if len({record["score"] for record in texts}) < 2:
        raise InputError(
            "The dataset's training texts have no scores, or all the same one. Pipe it through "
            "`msta summarize` and `msta label`, or give --stages none to keep the encoder frozen."
        )
    if missing := set(KINDS[settings.text.stages]) - {record["kind"] for record in texts}:
        note(f"The dataset has no scored {' or '.join(sorted(missing))} records; using the rest.")
