"""When a stage runs again, what later stages made from its old results goes, and it says so."""

from .._common.progress import note
from .._common.records import Record
from ..sources import from_stage_three, in_training, without_derived


def drop_derived(records: list[Record], stage: str) -> list[Record]:
    """Return the records without what `stage` and those after it added."""
    kept = without_derived(records, stage)
    if scores := _scored(records) - _scored(kept):
        note(f"{stage}: dropped {scores:,} scores of the old summaries. Run `msta label` again.")
    if count := sum(map(from_stage_three, records)):
        note(
            f"{stage}: dropped {count:,} sentences that were generated from the old scores. "
            "Run `msta generate` again."
        )
    return kept


def _scored(records: list[Record]) -> int:
    return sum(in_training(record, "caption") and record["score"] is not None for record in records)
