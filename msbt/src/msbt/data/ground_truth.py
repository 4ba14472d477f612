"""What annotations say of a video, and how that becomes its abnormal frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._common.bad_rows import bad_rows
from .._common.errors import InputError, some
from .._common.progress import note
from .videos import Video, same_length

Span = tuple[int, int]

NO_SPAN = (-1, 0)  # as both start and end, these say that a video has no event


@dataclass
class Truth:
    """What the annotations say of one video."""

    spans: list[Span] = field(default_factory=list)  # frames from 0, end excluded
    seconds: list[tuple[float, float]] = field(default_factory=list)
    frames: int | None = None
    category: str | None = None
    fps: float | None = None
    abnormal: bool = False  # it is labelled so, perhaps with no word on when

    @property
    def marked(self) -> bool:
        """Whether it has any span."""
        return bool(self.spans or self.seconds)

    def add_frames(self, ends: Sequence[int], first_frame: int, where: str) -> None:
        """Add `START END ...`: counted from 0 with the end excluded, or from 1 with it included."""
        if len(ends) % 2:
            raise InputError(
                f"{where}: frames come in pairs of START END, and the last number, {ends[-1]}, is "
                "left over. Add the span's end, or remove the number."
            )
        for start, end in zip(ends[::2], ends[1::2], strict=True):
            if start == end and start in NO_SPAN:
                continue
            if start < 0 or end < start:
                raise InputError(
                    f"{where}: the span from frame {start} to {end} is not one. Mend it."
                )
            self.spans.append((max(start - first_frame, 0), end))

    def _timed(self, fps: float) -> list[Span]:
        return [(round(start * fps), round(end * fps)) for start, end in self.seconds]

    def last_frame(self, fps: float) -> int:
        """Return the end of the latest span."""
        return max((end for _, end in [*self.spans, *self._timed(fps)]), default=0)

    def in_frames(self, fps: float, frames: int, spare: float = 0) -> tuple[Span, ...]:
        """Return all the spans in order, cut at the video's end, and joined where they touch.

        One that starts after the end is refused. The video may go on for `spare` frames more.
        """
        late = [f"frame {a:,} to {b:,}" for a, b in self.spans if a >= frames + spare]
        late += [f"{a:g} to {b:g} s" for a, b in self.seconds if a * fps >= frames + spare]
        if late:
            spans = "spans from {} start" if late[1:] else "span from {} starts"
            raise InputError(
                f"the {spans.format(some(late))} after its {frames:,} frames ({frames / fps:.1f} s)"
            )
        joined: list[Span] = []
        for start, end in sorted([*self.spans, *self._timed(fps)]):
            start = min(start, frames - 1)
            end = min(max(end, start + 1), frames)
            if joined and start <= joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            else:
                joined.append((start, end))
        return tuple(joined)


def mark_videos(videos: Sequence[Video], truths: Mapping[str, Truth]) -> list[Video]:
    """Give videos the spans, label and class that `truths` holds under their names.

    Spans that cannot be their video's are all named in one error.
    """
    marked = {}
    with bad_rows() as bad:
        for video in (video for video in videos if video.name in truths):
            truth = truths[video.name]
            try:
                marked[video.name] = replace(
                    video,
                    spans=_spans(video, truth),
                    label=int(truth.marked or truth.abnormal),
                    category=video.category or truth.category,
                )
            except InputError as error:
                bad.add(f"{video.name}: {error}")
    cut = [name for name, v in marked.items() if truths[name].last_frame(v.fps) > v.frames]
    if cut:
        note(f"Spans that end after their video does are cut, in {len(cut):,} videos: {some(cut)}")
    return [marked.get(video.name, video) for video in videos]


def _spans(video: Video, truth: Truth) -> tuple[Span, ...] | None:
    if not truth.marked:
        return None if truth.abnormal else ()
    if not video.times_known:
        raise InputError(
            "its length is not known, so spans cannot be placed on it. Give `msbt index` "
            "--frame-counts, or --stride if a row is a fixed number of frames."
        )
    if truth.spans and truth.frames and not same_length(truth.frames, video.frames):
        raise InputError(
            f"it has {video.frames:,} frames, but its spans were marked on {truth.frames:,}. "
            "Give the annotations of this very file, or give the spans in seconds."
        )
    # A length that was worked out from the rows lacks the frames after the last whole row.
    spare = 0 if video.frames_known else video.stride or 0
    try:
        return truth.in_frames(video.fps, video.frames, spare)
    except InputError as error:
        advice = "Mend the span or the frame count."
        if truth.seconds:
            advice = (
                "If these are frames and not seconds, name the columns start_frame and end_frame. "
                "Otherwise mend the span, or check --fps."
            )
        raise InputError(f"{error}. {advice}") from None
