"""An evaluation as text for a terminal."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from .glossary import METRICS

_CLASS_COLUMNS = {
    "auc": "AUC",
    "ap": "AP",
    "auc_with_normal": "AUC with normal videos",
    "video_auc": "Video-level AUC",
}


def as_text(result: Mapping[str, Any]) -> str:
    """Lay out what `evaluate` returns."""
    streams = result.get("streams", {})
    columns = {"blend" if streams else "scores": result, **streams}
    columns |= {name: result[name] for name in ("against", "difference") if name in result}

    counts = f"{result['videos']:,} videos, {result['abnormal_videos']:,} abnormal; "
    counts += f"{result['frames']:,} frames"
    if result["abnormal_frames"] is not None:
        counts += f", {result['abnormal_frames']:,} abnormal"
    legend = "Shares are in percent."
    if result["resamples"]:
        legend += f" In brackets: 95% intervals from {result['resamples']:,} resamples of the "
        legend += f"{result['resampled']}."

    rows = [["", *columns]]
    for key, metric in METRICS.items():
        if any(column[key] is not None for column in columns.values()):
            rows.append([metric.title, *(_cell(column, key) for column in columns.values())])
    thresholds = [column.get("threshold") for column in columns.values()]
    rows.append(["Threshold", *("-" if t is None else f"{t:.4g}" for t in thresholds)])

    absent = _reasons("Not measured", result["undefined"])
    if "against" in result:
        theirs = result["against"]["undefined"].items()
        absent += _reasons("Not compared", {k: why for k, why in theirs if result[k] is not None})
    parts = [f"{counts}.\n{legend}", _aligned(rows), _classes(result["by_class"]), *absent]
    return "\n\n".join(part for part in parts if part)


def _reasons(opening: str, undefined: Mapping[str, str]) -> list[str]:
    titles = defaultdict(list)
    for key, reason in undefined.items():
        titles[reason].append(METRICS[key].title)
    return [f"{opening}, as it {why}: {'; '.join(names)}." for why, names in titles.items()]


def _cell(column: Mapping[str, Any], key: str) -> str:
    scale = 100 if METRICS[key].is_share else 1
    if column[key] is None:
        return "-"
    bounds = column["intervals"][key]
    around = f" [{scale * bounds[0]:.1f}, {scale * bounds[1]:.1f}]" if bounds else ""
    return f"{scale * column[key]:.2f}{around}"


def _classes(by_class: Mapping[str, Mapping[str, Any]]) -> str:
    rows = [["Class", "Videos", *_CLASS_COLUMNS.values(), "Events found"]]
    for name, row in by_class.items():
        shares = ["-" if row[key] is None else f"{100 * row[key]:.2f}" for key in _CLASS_COLUMNS]
        found = "-" if row["events"] is None else f"{row['events_found']} of {row['events']}"
        rows.append(
            [name if name.isprintable() else repr(name), str(row["videos"]), *shares, found]
        )
    return _aligned(rows) if by_class else ""


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
