"""Sentences in training: their margins are a modality, and teach where no caption does."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from .._common.errors import InputError
from .._common.progress import note
from .._common.records import Record
from ..data import Video, feature_widths, load_features
from ..modalities import RGB, SENTENCES, parse_modalities
from ..models.margins import Bank, bar
from ..scoring.sentences import Sentences
from ..settings import Settings
from ..video.sentence_encoder import embed_sentences, matches_sentences

Rows = slice | NDArray[np.integer]


def sentence_bank(
    videos: Sequence[Video],
    records: Sequence[Record] | None,
    settings: Settings,
    device: str | None = None,
    cache: str | Path | None = None,
) -> Bank | None:
    """The vectors of generated sentences that name kinds or stand alone, or else the built-in ones.

    None unless they are wanted, and all the videos' RGB features are an image-text encoder's.
    """
    named = settings.training.modalities
    asked = SENTENCES in parse_modalities(named or "")
    known = [video for video in videos if video.split != "test"]
    if not known or any(SENTENCES in video.features for video in known):  # a user's own features
        return None
    if not (asked or (named is None and settings.text.sentences)):
        return None
    extractor = known[0].features[RGB].extractor if all(RGB in v.features for v in known) else None
    generated = [record for record in records or () if record["kind"] == "generated"]
    alone = bool(generated) and len(generated) == len(records or ())
    own = generated if alone or any(record.get("event") for record in generated) else None
    try:
        if extractor and matches_sentences(extractor):
            feature_widths(known, [RGB])  # refuses features of several encoders
            chosen = Sentences.chosen(records=own)
            vectors = embed_sentences(chosen.texts, extractor, device=device, cache=cache)
            return Bank(vectors, chosen.sizes)
    except (InputError, OSError) as error:
        if asked or alone:
            raise
        note(f"Training without sentences. {error}")
    if asked:
        raise InputError(
            "The sentences modality needs RGB features from an image-text encoder, as `msbt "
            "extract` makes by default."
        )
    return None


def read_modality(
    video: Video, modality: str, crop: int, rows: Rows, bank: Bank | None
) -> NDArray[np.float32]:
    """Read stored features, or work out the sentences' margins from the RGB ones."""
    if bank is not None and modality == SENTENCES:
        return bank.margins(load_features(video, RGB, crop, rows))
    return load_features(video, modality, crop, rows)


def lessons(margins: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each snippet's chance of showing an event, which stands in for a caption's score."""
    return expit(margins.max(axis=1) - np.float32(bar(margins.shape[1])))
