"""What a row of features spans, and whether rows, modalities and frame counts agree."""

import statistics
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import combinations

from .._common.errors import InputError, some
from .._common.progress import note
from .layouts import CROP_SETS
from .videos import SNIPPET, Features

Described = dict[str, dict[str, Features]]  # by video key, then by modality

SEGMENTS = 32  # rows a video, in most features that are published as equal segments
_OTHER_SEGMENTS = (64, 128, 200, 256)
_WIDTHS = (512, 768, 1024, 1152, 1280, 1536, 2048, 4096)  # of the usual extractors
_LISTED = 50  # faults in one message


def slack(rows: float) -> float:
    """Rows by which extractors may differ on one video: they treat its end differently."""
    return max(1.0, min(4.0, rows / 8), rows / 50)


def _fits(rows: int, frames: int, stride: float) -> bool:
    return abs(rows - frames / stride) < slack(rows) + 1


def length(features: Mapping[str, Features], frames: int | None) -> int:
    """Return a video's frames. For equal segments with no count, that is only a scale for rows."""
    strided = [round(f.rows * f.stride) for f in features.values() if f.stride]
    return frames or min(strided or [f.rows * SNIPPET for f in features.values()], default=1)


def check_axes(
    features: Mapping[str, Features], frames: Mapping[str, int], stride: float | None
) -> None:
    """Refuse one modality's files if their first axis is not time but the crops or the width."""
    if len({own.rows for own in features.values()}) != 1:
        return  # only time differs from one video to the next
    first = next(iter(features.values()))
    crops = {key: own.crops // len(own.files) for key, own in features.items()}
    widths = {own.width for own in features.values()}

    def is_time(sizes: Mapping[str, int]) -> bool:
        fits = [_fits(sizes[key], frames[key], stride or SNIPPET) for key in sizes if key in frames]
        return bool(fits) and all(fits)

    rows_fit = is_time(dict.fromkeys(features, first.rows))
    if first.rows in (1, *CROP_SETS) and (counts := set(crops.values())) != {1}:
        usual = counts <= {1, *CROP_SETS} or counts in ({2}, {3})
        if not usual or (is_time(crops) and not rows_fit):
            raise InputError(
                f"{first.files[0]} has the shape {(first.rows, first.crops, first.width)}, so "
                "these files seem to be (crops, rows, width). The axes must be (rows, crops, "
                "width): save each as array.swapaxes(0, 1)."
            )
    if first.rows in _WIDTHS and not widths <= set(_WIDTHS) and stride is None and not rows_fit:
        raise InputError(
            f"{first.files[0]} has {first.rows:,} rows and is {first.width:,} wide, so these files "
            "seem to be (width, rows). The axes must be (rows, width): save each as array.T. If "
            "they are right, give --stride."
        )


def choose_strides(
    features: Mapping[str, Features], frames: Mapping[str, int], stride: float | None
) -> dict[str, Features]:
    """Say for one modality's videos how rows map to frames. A `stride` of 0 is equal segments."""
    rows = {name: own.rows for name, own in features.items()}
    segments = _segments(rows.values()) if stride is None else None
    if stride is None:
        stride = _likely_stride(rows, {n: frames[n] for n in rows if n in frames}, segments)

    # Some downloads hold training videos as segments and test videos as snippets.
    def is_segments(name: str) -> bool:
        fits = name in frames and _fits(rows[name], frames[name], stride or SNIPPET)
        return not stride or (rows[name] == segments and not fits)

    return {n: replace(f, stride=None if is_segments(n) else stride) for n, f in features.items()}


def _segments(rows: Collection[int]) -> int | None:
    """The rows that most videos have, if videos are commonly cut into that many segments."""
    for count, videos in Counter(rows).most_common(1):
        usual = count == SEGMENTS or (count in _OTHER_SEGMENTS and videos > 2)
        if usual and 2 * videos > len(rows):
            return count
    return None


def _likely_stride(
    rows: Mapping[str, int], frames: Mapping[str, int], segments: int | None
) -> float:
    if not frames:
        return SNIPPET
    if len(set(rows.values())) == 1:
        return SNIPPET if all(_fits(rows[n], frames[n], SNIPPET) for n in frames) else 0
    telling = [name for name in frames if rows[name] not in (SEGMENTS, segments)] or list(frames)
    measured = max(round(statistics.median(frames[name] / rows[name] for name in telling)), 1)
    for stride in (SNIPPET, measured):
        if 2 * sum(_fits(rows[n], frames[n], stride) for n in telling) >= len(telling):
            return stride
    return 0


def settle_lengths(videos: Described, frames: Mapping[str, int], untimed: Collection[str]) -> None:
    """Refuse videos whose modalities disagree with each other, or with their frame count.

    Published features have a few odd files. In an `untimed` video, where nothing is measured by
    frame, such rows become equal segments of the frames that it is said to have.
    """
    faults = []
    if unequal := _unequal_modalities(videos):
        faults.append(
            f"Lengths do not agree: {some(unequal.values(), _LISTED)}. Replace those files or, if "
            "a modality's rows really span another number of frames, give --stride NAME=FRAMES."
        )
    odd = {
        key: f"{key} has {frames[key]:,} frames and {f.rows:,} rows of {modality} at "
        f"{f.stride:g} frames a row"
        for key, own in videos.items()
        for modality, f in own.items()
        if key in frames and key not in unequal
        if f.stride and not _fits(f.rows, frames[key], f.stride)
    }
    few = 2 * len(odd) < len(frames)
    spread = [key for key in odd if few and key in untimed]
    if refused := [fault for key, fault in odd.items() if key not in spread]:
        advice = (
            "Replace those files, or take those videos out of --frame-counts, so that their rows "
            "give their length. If all rows span another number of frames, give --stride."
        )
        faults.append(f"Rows do not fit frame counts: {some(refused, _LISTED)}. {advice}")
    if faults:
        raise InputError("\n".join(faults))
    for key in spread:
        videos[key] = {modality: replace(f, stride=None) for modality, f in videos[key].items()}
    if spread:
        note(
            f"index: the rows of {len(spread):,} training videos do not fit their frame counts, "
            f"and are spread evenly over them: {some((odd[key] for key in spread), _LISTED)}"
        )


def _unequal_modalities(videos: Described) -> dict[str, str]:
    faults: dict[str, str] = {}
    modalities = list(dict.fromkeys(modality for own in videos.values() for modality in own))
    for a, b in combinations(modalities, 2):
        pairs = {name: (own[a], own[b]) for name, own in videos.items() if a in own and b in own}
        alike = {n for n, (x, y) in pairs.items() if abs(x.rows - y.rows) <= slack(x.rows)}
        for name, (x, y) in pairs.items():
            if x.stride and y.stride:
                step = max(x.stride, y.stride)
                gap = abs(x.rows * x.stride - y.rows * y.stride) / step
                wrong = gap > slack(x.rows * x.stride / step)
            else:
                wrong = name not in alike and 2 * len(alike) >= len(pairs)
            if wrong:
                faults.setdefault(name, f"{name} has {x.rows:,} rows of {a} and {y.rows:,} of {b}")
            elif min(x.crops, y.crops) > 1 and x.crops != y.crops and x.crops * y.crops != 50:
                faults.setdefault(name, f"{name} has {x.crops} crops of {a} and {y.crops} of {b}")
    return faults
