"""Records as Parquet files with explicit column types, and back."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from .._common.errors import InputError
from .._common.records import Record, check_records

SPLITS = {"train": "train", "val": "validation", "test": "test"}  # the Hub's usual names
SHARD_PATTERNS = {name: f"data/{name}-*-of-*.parquet" for name in SPLITS.values()}
SHARD_ROWS = 500_000

_TYPES = dict.fromkeys(Record.__annotations__, "string") | {"video_label": "int8"}
_TYPES |= dict.fromkeys(("start", "end", "duration", "score"), "float64")
_PLAIN: dict[str, set[type]] = {
    "string": {str},
    "bool": {bool},
    "int64": {int},
    "float64": {int, float},
}
_ROOT = r"(?:file://|~|\.\.?|[A-Za-z]:)?[/\\]"
_WHOLE_PATH = re.compile(rf"{_ROOT}[^\n]*[/\\]([^/\\\n]+)[/\\]?")
_INNER_PATH = re.compile(rf"(?<![^\s\"'=(,]){_ROOT}(?:[^/\\\s\"']+[/\\])+")


def without_paths(value: Any) -> Any:
    """Cut every local path in a value, JSON text included, down to its last part."""
    if isinstance(value, dict):
        return {without_paths(key): without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_paths(item) for item in value]
    return _text_without_paths(value) if isinstance(value, str) else value


@lru_cache(maxsize=256)
def _text_without_paths(text: str) -> str:
    if "/" not in text and "\\" not in text:
        return text
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        whole = _WHOLE_PATH.fullmatch(text) if len(text) < 4096 else None
        return whole[1] if whole else _INNER_PATH.sub("", text)
    clean = without_paths(parsed)
    return text if clean == parsed else json.dumps(clean, separators=(",", ":"))


def column_types(records: Sequence[Record]) -> dict[str, str]:
    """Return each column's type. An unknown key's is worked out from all its values."""
    seen: dict[str, set[type]] = {}
    for record in records:
        if len(record) > len(_TYPES):
            for key, value in record.items():
                if key not in _TYPES:
                    huge = isinstance(value, int) and abs(value) > 2**53
                    seen.setdefault(key, set()).add(object if huge else type(value))
    return _TYPES | {
        key: next((name for name, fits in _PLAIN.items() if kinds - {type(None)} <= fits), "json")
        for key, kinds in seen.items()
    }


def write_shards(records: Sequence[Record], types: dict[str, str], folder: Path) -> list[str]:
    """Write `data/<split>-N-of-M.parquet`, and return the splits that have rows."""
    from datasets import Features, Json, Value
    from pyarrow import Table, parquet

    features = Features({k: Json() if t == "json" else Value(t) for k, t in types.items()})

    def column(rows: Sequence[Any], key: str) -> list[Any]:
        values = [row.get(key) for row in rows]
        if key == "source" or key not in _TYPES:
            values = without_paths(values)
        if types[key] == "json":
            values = [None if value is None else json.dumps(value) for value in values]
        return values

    (folder / "data").mkdir()
    written = []
    for split, name in SPLITS.items():
        rows = [record for record in records if record["split"] == split]
        starts = range(0, len(rows), SHARD_ROWS)
        for number, start in enumerate(starts):
            columns = {key: column(rows[start : start + SHARD_ROWS], key) for key in types}
            table = Table.from_pydict(columns, schema=features.arrow_schema)
            path = folder / f"data/{name}-{number:05}-of-{len(starts):05}.parquet"
            parquet.write_table(
                table, path, compression="zstd", row_group_size=20_000, write_page_checksum=True
            )
        written += [name] if rows else []
    return written


def is_shard(file: Path) -> bool:
    """Say whether `write_shards` wrote a file. `datasets` gives its own the same names."""
    from pyarrow import ArrowException, parquet

    try:
        footer = parquet.read_metadata(file)
    except (ArrowException, OSError):
        return False
    return (
        footer.schema.names[: len(_TYPES)] == list(_TYPES)
        and b"huggingface" in (footer.metadata or {})
        and footer.num_row_groups > 0
        and footer.row_group(0).column(0).compression == "ZSTD"
    )


def read_shards(files: Sequence[Path], title: str) -> list[Record]:
    """Read Parquet files as records, training ones first. An empty extra cell is left out."""
    ordered = sorted(files, key=lambda f: ([not f.name.startswith(s) for s in SPLITS], f.name))
    return check_records((row for file in ordered for row in _rows(file)), title)


def _rows(file: Path) -> Iterator[dict[str, Any]]:
    from pyarrow import ArrowException, JsonType, parquet

    try:
        with parquet.ParquetFile(file, page_checksum_verification=True) as table:
            encoded = {f.name for f in table.schema_arrow if isinstance(f.type, JsonType)}
            for batch in table.iter_batches(1024):
                for row in batch.to_pylist():
                    for key in row.keys() - _TYPES.keys():
                        if row[key] is None:
                            del row[key]
                        elif key in encoded:
                            row[key] = json.loads(row[key])
                    yield row
    except (ArrowException, OSError, ValueError, RecursionError) as error:
        if getattr(error, "errno", None):  # the system's own; Arrow's for bad data have no number
            raise
        raise InputError(f"{file} is damaged, or not Parquet ({error}). Fetch it again.") from None
