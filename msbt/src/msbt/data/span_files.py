"""Abnormal spans and frame counts in text: tables, and the lists that data sets publish."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .._common.bad_rows import BadRows, bad_rows
from .._common.errors import InputError, some
from .._common.names import video_key
from .._common.progress import note
from .._common.tables import OTHER, Row, column_key, locate, look_ahead, table_lines, table_rows
from .._common.text_files import place, shown
from .._common.times import as_count, check_rate, parse_seconds, plain
from .ground_truth import NO_SPAN, Truth
from .json_values import is_json
from .span_columns import FACTS, FRAMES, IN_FRAMES, IN_SECONDS, VIDEO, json_rows
from .videos import MAX_FRAMES

Lines = Iterable[tuple[int, str]]

# Not every class that begins with "no" is normal: "no helmet" is an event.
_NORMAL = re.compile(
    r"normal(_?(videos?|activity|event))?|none|background|negative|neutral|false|no"
    r"|(no|non|not)_?(anomal(y|ous)|abnormal|event|fight|fall|violen(ce|t))"
)
_ABNORMAL = re.compile(r"abnormal|anomal(y|ous)|positive|true|yes")
_FORMS = (
    "Write `VIDEO [FRAMES] CLASS START END ...` or `VIDEO START END ...` in frames, or add a "
    "header with the columns video, start and end for seconds."
)


def read_spans(path: Path, encoding: str) -> dict[str, Truth]:
    """Read a table, JSON or a list by video key. Every bad row is named in one error."""
    head, lines = look_ahead(table_lines(path, encoding))
    truths: dict[str, Truth] = {}
    calm = []
    with bad_rows() as bad:
        rows = json_rows(lines, path, bad) if is_json(head) else _table(head, lines, path, bad)
        if rows is None:
            _refuse_partial_header(head, path)
        for where, row in _list_rows(lines, path, bad) if rows is None else rows:
            with bad:
                if _add_row(truths.setdefault(_key(row["video"], where), Truth()), row, where):
                    calm.append(row["video"])
    if calm:
        note(
            f"{path}: {len(calm):,} spans are marked normal, and are not events. They are in "
            f"{some(dict.fromkeys(calm))}."
        )
    return truths


def _table(
    head: Lines, lines: Iterator[tuple[int, str]], path: Path, bad: BadRows
) -> list[Row] | None:
    for times in (IN_FRAMES, IN_SECONDS):
        if found := table_rows(head, lines, path, VIDEO | times, FACTS, others=True, bad=bad):
            rows = list(found)
            unread = [c.removeprefix(OTHER) for _, row in rows[:1] for c in row if OTHER in c]
            if more := [c for c in unread if re.match(r"(start|end)\D*\d$", column_key(c))]:
                raise InputError(
                    f"{path}: the columns {some(more)} hold more spans. Give each span its own row."
                )
            if unread:
                note(f"{path}: left out the columns {some(unread, 20)}.")
            return rows
    return None


def _refuse_partial_header(head: Lines, path: Path) -> None:
    for number, line in head:
        keys = [column_key(cell) for cell in re.split(r"[\t;,|]", line[:10_000])]
        words = column_key(line[:10_000]).split("_")
        timed = all(any(w.startswith(name) for w in words) for name in ("start", "end"))
        if timed and keys[2:] and not any(key[:1].isdigit() for key in keys):
            found = locate(keys, VIDEO | IN_SECONDS)
            lacking = [column for column in VIDEO | IN_SECONDS if column not in found]
            raise InputError(
                f"{place(path, number)}: the header {shown(line.strip())} has no column named "
                f"{' or '.join(lacking)}. Name the columns video, start and end for seconds, or "
                "video, start_frame and end_frame."
            )


def _list_rows(lines: Lines, path: Path, bad: BadRows) -> Iterator[Row]:
    """UCF-Crime: `VIDEO [FRAMES] CLASS START END ...`. XD-Violence: `VIDEO START END ...`."""
    for where, (video, *cells) in _split_lines(lines, path):
        at = next((i for i, cell in enumerate(cells[:2]) if re.match(r"[^\W\d]", cell)), None)
        ends = cells if at is None else cells[at + 1 :]
        line = shown(" ".join([video, *cells]))
        if odd := [cell for cell in ends if as_count(cell) is None]:
            bad.add(f"{where}: {shown(odd[0])} is not a frame's number, in {line}. {_FORMS}")
        elif not ends:
            bad.add(f"{where}: there is no span in {line}. {_FORMS}")
        else:
            # UCF-Crime counts from 1 and includes the end. XD-Violence's own code slices from 0.
            row = {"video": video, "ends": "\t".join(ends), "first": "0" if at is None else "1"}
            if at is not None:
                row |= {"category": cells[at], "frames": "".join(cells[:at])}
            yield where, row


def _add_row(truth: Truth, row: dict[str, str], where: str) -> bool:
    """Add what a row says. Return whether it has a span that is left out for being normal."""
    if row.get("frames"):
        frames = _frame_count(row["frames"], where)
        if truth.frames not in (None, frames):
            raise InputError(f"{where}: {row['video']} is listed above with another frame count.")
        truth.frames = frames
    if row.get("fps"):
        truth.fps = _rate(row["fps"], where)
    own = _row_spans(row, where)
    label, category = row.get("label", ""), row.get("category", "")
    stated = as_count(label) == 1 or bool(_ABNORMAL.fullmatch(column_key(label)))
    if as_count(label) == 0 or any(_NORMAL.fullmatch(column_key(c)) for c in (label, category)):
        if stated:
            raise InputError(
                f"{where}: the label {label} means abnormal, but the class {category} means "
                "normal. Mend one of them."
            )
        return own.marked
    if as_count(label) not in (None, 1):
        raise InputError(
            f"{where}: the label is {label}. Write 0 (normal), 1 (abnormal) or the event's name."
        )
    if own.marked and not label and as_count(category) == 0:
        raise InputError(
            f"{where}: the class 0 may mean normal or a kind of event. Write its name, or add a "
            "column named label that holds 0 (normal) or 1."
        )
    truth.abnormal |= stated
    truth.spans += own.spans
    truth.seconds += own.seconds
    named = label if own.marked and not stated else None
    truth.category = truth.category or category or named or None
    return False


def _row_spans(row: dict[str, str], where: str) -> Truth:
    own = Truth()
    if "ends" in row:
        own.add_frames(_wholes(row["ends"].split("\t"), where), int(row["first"]), where)
        return own
    cells = [row.get(name, "") for name in (IN_FRAMES if "start_frame" in row else IN_SECONDS)]
    if all(cell == "" or as_count(cell) == -1 for cell in cells):
        return own
    if "start_frame" in row:
        own.add_frames(_wholes(cells, where), 0, where)
        return own
    start, end = (parse_seconds(cell, where) for cell in cells)
    if start == end and start in NO_SPAN:
        return own
    if end <= start:
        raise InputError(f"{where}: the span from {start} s to {end} s is empty. Mend it.")
    return Truth(seconds=[(start, end)])


def _split_lines(lines: Lines, path: Path) -> Iterator[tuple[str, list[str]]]:
    for number, line in lines:
        text = line.strip()
        if not text.strip(",;") or text.startswith("#"):
            continue
        # A comma may be part of a film's title, so it separates only if a number follows it.
        mark = re.search(r'\t|[;,](?=\s*"?-?\d+"?[\s;,]*$)', text[-200:])
        try:
            cells = next(csv.reader([text], delimiter=mark[0] if mark else " "))
        except csv.Error:
            raise InputError(f"{place(path, number)}: the line is too long for a list.") from None
        yield place(path, number), [cell.strip() for cell in cells if cell.strip()] or [""]


def _key(cell: str, where: str) -> str:
    if key := video_key(cell):
        return key
    raise InputError(f"{where}: the row names no video. Fill it in or remove the row.")


def _wholes(cells: Sequence[str], where: str) -> list[int]:
    numbers = []
    for cell in cells:
        if (number := as_count(cell)) is None:
            raise InputError(
                f"{where}: {shown(cell)} is not a frame's number. For times in seconds, name the "
                "columns start and end."
            )
        numbers.append(number)
    return numbers


def _rate(cell: str, where: str) -> float:
    try:
        fps = float(plain(cell).replace(",", "."))
    except ValueError:
        raise InputError(f"{where}: the fps {shown(cell)} is not a number. Mend it.") from None
    check_rate(f"{where}: the fps", fps)
    return fps


def _frame_count(cell: str, where: str) -> int:
    frames = as_count(cell)
    if frames is None or not 1 <= frames <= MAX_FRAMES:
        raise InputError(
            f"{where}: {shown(cell)} is not a count of frames from 1 to {MAX_FRAMES:,}. Write "
            "`VIDEO FRAMES` on each line, or a header with the columns video and frames."
        )
    return frames


def read_frame_counts(path: str | Path, encoding: str = "utf-8") -> dict[str, int]:
    """Read frame counts by video key: a list's second column, or a table's `frames` column."""
    head, lines = look_ahead(table_lines(path, encoding))
    counts: dict[str, int] = {}
    with bad_rows() as bad:
        rows = table_rows(head, lines, path, VIDEO | FRAMES, {}, bad=bad) or (
            (where, {"video": cells[0], "frames": "".join(cells[1:2])})
            for where, cells in _split_lines(lines, Path(path))
        )
        for where, row in rows:
            with bad:
                frames = _frame_count(row["frames"], where)
                if counts.setdefault(_key(row["video"], where), frames) != frames:
                    bad.add(f"{where}: {row['video']} is listed above with another frame count.")
    if not counts:
        raise InputError(f"{path} holds no frame counts.")
    return counts
