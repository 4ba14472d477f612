"""Stage I: one sentence for each training video, scored with the video's label."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from .._common.errors import InputError, some
from .._common.progress import note, progress
from .._common.records import Record
from .._common.settings import resolve
from ..domains import Domain
from ..llm.opening import open_model
from ..llm.protocol import LLM, Writing
from ..prompts import Prompt, built_in_prompt, load_prompt
from ..sentences import short_sentences, support, tokens_for, whole_sentence
from ..settings import SUMMARIZE_PRESETS, SummarizeSettings
from ..sources import domain_of, in_training, source, training_captions
from ..texts import halves, one_line
from .excerpts import most_abnormal, rank, spread
from .question import Question
from .reruns import drop_derived
from .student import texts_by_video

BLOCK_VIDEOS = 256  # batches never span blocks, so that a shard's are those of a whole run
BATCH_PARTS = 256
TEMPERATURES = (0.0, 0.7, 1.0)  # one attempt at each
MIN_SUPPORT = 0.6  # under this, a summary tells of things that its captions do not


@dataclass
class _Video:
    name: str
    label: int
    block: int
    captions: list[str]
    lines: list[str]  # an excerpt of those; then its parts' summaries; at last, one summary
    copied: bool = False


@dataclass
class _Part:
    video: _Video
    lines: list[str]
    summary: str | None = None
    rejected: list[str] = field(default_factory=list)


def summarize(
    records: Iterable[Record],
    model: str | Path,
    *,
    domain: str | Path | None = None,
    preset: str = "default",
    prompt: str | Path | None = None,
    cache: str | Path | None = None,
    **settings: Any,
) -> list[Record]:
    """Return the records, then one summary for each training video that has captions.

    `settings` are the fields of `SummarizeSettings`. With `shard`, nothing is returned.
    """
    options = resolve(SummarizeSettings, SUMMARIZE_PRESETS, preset, settings)
    template = load_prompt("summarize", preset, prompt)
    records = list(records)
    captions, world = training_captions(records), domain_of(records, domain)
    videos, ranking = _videos(captions), built_in_prompt("label.txt")
    with open_model(model, options, cache) as llm:
        own = ([video.name, video.label, video.lines] for video in videos)
        inputs = chain([ranking.describe() if options.excerpt else None], own)
        written = source("summarize", llm, options, template, world, inputs)
        copied = json.dumps(json.loads(written) | {"copied": True}, separators=(",", ":"))
        present = [r["source"] for r in records if in_training(r, "summary")]
        if len(present) == len(videos) and set(present) <= {written, copied}:
            return [] if options.shard else records
        mine = [video for video in videos if video.block % llm.shards == llm.shard]
        max_tokens = tokens_for(options.max_words, [c["text"] for c in captions], llm.length)

        def odds() -> dict[str, float]:
            classes = (texts_by_video(c for c in captions if c["video_label"] == y) for y in (1, 0))
            question = Question(llm, ranking, world, [], options.context)
            return rank(question, next(classes), next(classes), options.ask, options.seed)

        for label in (1, 0):
            summarizer = _Summarizer(llm, template, world, options, label, max_tokens)
            summarizer.run([video for video in mine if video.label == label], odds)
    if options.shard:
        return []
    if count := sum(video.copied and bool(video.lines) for video in videos):
        note(f"{count:,} summaries are taken from a caption: the model's own were not usable.")
    if left := [video.name for video in videos if not video.lines]:
        note(f"No summary of at most {options.max_words} words was found for: {some(left)}.")
    return drop_derived(records, "summarize") + [
        summary_record(video.name, video.label, video.lines[0], copied if video.copied else written)
        for video in videos
        if video.lines
    ]


def _videos(captions: list[Record]) -> list[_Video]:
    grouped: dict[tuple[int, str], list[Record]] = defaultdict(list)
    for caption in captions:
        grouped[caption["video_label"] or 0, caption["video"] or ""].append(caption)
    videos = []
    for i, (label, name) in enumerate(sorted(grouped)):
        in_time = sorted(grouped[label, name], key=lambda c: (c["start"] or 0, c["end"] or 0))
        # A captioner repeats itself while the picture stands still.
        lines = [line for line, _ in groupby(one_line(c["text"]) for c in in_time) if line]
        videos.append(_Video(name, label, i // BLOCK_VIDEOS, lines, lines))
    return videos


def summary_record(video: str, label: int, text: str, made_by: str) -> Record:
    """Make a summary's record."""
    return {
        "id": f"summary:{video}",
        "kind": "summary",
        "video": video,
        "split": "train",
        "video_label": label,
        "start": None,
        "end": None,
        "duration": None,
        "text": text,
        "score": float(label),
        "source": made_by,
    }


class _Summarizer:
    """Summarises videos of one class: their parts, then those summaries, until one is left."""

    def __init__(
        self,
        llm: LLM,
        prompt: Prompt,
        domain: Domain,
        options: SummarizeSettings,
        label: int,
        max_tokens: int,
    ) -> None:
        self._llm, self._options, self._label, self._max_tokens = llm, options, label, max_tokens
        self._prompt = prompt.render(
            "captions", domain=domain, abnormal=bool(label), max_words=options.max_words
        )
        fixed = llm.size(self._prompt) + max_tokens
        limit = llm.limit(options.context)
        # Two summaries must fit in a part, or they could never be merged.
        least = 2 * (self._max_tokens + 2)
        if limit - fixed < least:
            raise InputError(
                f"{prompt.name} needs a context of {fixed + least:,} tokens, and the limit is "
                f"{limit:,}. Raise --context, shorten the prompt or use another model."
            )
        self._room = limit - fixed

    def run(self, videos: list[_Video], odds: Callable[[], dict[str, float]]) -> None:
        """Replace each video's lines with its summary, or with nothing if none can be had."""
        if self._options.excerpt:
            self._excerpt(videos, odds)
        title = f"summarize {'abnormal' if self._label else 'normal'} videos"
        videos = [video for video in videos if video.lines]
        while videos:
            parts = [_Part(video, lines) for video in videos for lines in self._parts(video.lines)]
            with progress(title, len(parts)) as advance:
                self._write(parts, advance)
            title, videos = "merge the parts of long videos", []
            for _, group in groupby(parts, key=lambda part: part.video.name):
                own = list(group)
                video = own[0].video
                summaries = list(dict.fromkeys(p.summary for p in own if p.summary))
                if not summaries:
                    summaries, video.copied = self._nearest_caption(own), True
                elif len(self._parts(summaries)) >= len(own) > 1:  # merging would never end
                    summaries = summaries[:1]
                video.lines = summaries
                if len(summaries) > 1:
                    videos.append(video)

    def _length(self, line: str) -> int:
        return self._llm.length(f"- {line}\n") + 1

    def _excerpt(self, videos: list[_Video], odds: Callable[[], dict[str, float]]) -> None:
        budget, length = self._options.excerpt, self._length
        if not self._label:
            for video in videos:
                video.lines = spread(video.lines, budget, length)
            return
        long = [v for v in videos if len(v.lines) > 1 and sum(map(length, v.lines)) > budget]
        ranked = odds() if long else {}
        for video in long:
            video.lines = most_abnormal(video.lines, budget, length, ranked)

    def _parts(self, lines: list[str]) -> list[list[str]]:
        pieces = [
            (piece, self._length(piece))
            for line in lines
            for piece in halves(line, lambda text: self._length(text) <= self._room)
        ]
        total = sum(length for _, length in pieces)
        even = total / math.ceil(total / self._room)
        parts: list[list[str]] = [[]]
        used = 0
        for piece, length in pieces:
            if parts[-1] and (used + length > self._room or (used >= even and len(parts[-1]) > 1)):
                parts.append([])
                used = 0
            parts[-1].append(piece)
            used += length
        return parts

    def _write(self, parts: list[_Part], advance: Callable[[int], None]) -> None:
        for attempt in range(len(TEMPERATURES)):
            groups = list(self._groups([part for part in parts if not part.summary]))
            answers = self._llm.write(self._task(group, attempt) for group in groups)
            for group, answer in zip(groups, answers, strict=True):
                for part, (text, ended) in zip(group, answer, strict=True):
                    sentence = whole_sentence(text, self._options.max_words) if ended else None
                    if sentence and support(sentence, part.lines) >= MIN_SUPPORT:
                        part.summary = sentence
                    else:
                        part.rejected.append(text)
                last = attempt == len(TEMPERATURES) - 1
                advance(sum(last or bool(part.summary) for part in group))

    def _groups(self, parts: list[_Part]) -> Iterator[list[_Part]]:
        for _, members in groupby(parts, key=lambda part: part.video.block):
            block = list(members)
            count = math.ceil(len(block) / BATCH_PARTS)
            for i in range(count):
                yield block[i * len(block) // count : (i + 1) * len(block) // count]

    def _task(self, parts: list[_Part], attempt: int) -> Writing:
        temperature = TEMPERATURES[attempt]
        texts = tuple("\n".join(f"- {line}" for line in part.lines) for part in parts)
        seed = (self._options.seed, attempt) if temperature else (0,)
        return Writing(self._prompt, texts, self._max_tokens, temperature, seed)

    def _nearest_caption(self, parts: list[_Part]) -> list[str]:
        """Fall back on the video's own sentence that is closest to what the model tried to say."""
        said = " ".join(text for part in parts for text in part.rejected)
        for lines in (parts[0].video.lines, parts[0].video.captions):
            fitting = [s for line in lines for s in short_sentences(line, self._options.max_words)]
            if fitting:
                return [max(fitting, key=lambda sentence: support(said, [sentence]))]
        return []
