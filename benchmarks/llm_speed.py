"""msta beside a `Llama()` loop and `llama-server`, on the same GGUF, threads and captions.

Each peer setting is tried on a few prompts, and the quickest runs the whole sample. The
peers' times leave out loading the model; those of msta's stages include it.
"""

import argparse
import random
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import ucf_dataset
from llm_peers import CONTEXT, Loop, Server

import msta
from msta.domains import load_domain
from msta.llm.backend import Backend
from msta.llm.chat import Form
from msta.llm.files import find_model
from msta.llm.model import Model, _parting
from msta.prompts import built_in_prompt
from msta.settings import MachineSettings
from msta.stages.question import Question, as_asked, in_blocks
from msta.stages.scorer import training_examples
from msta.texts import one_line

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("work", nargs="+", choices=["label", "summarize", "generate"])
parser.add_argument("--server", type=Path, help="llama-server; without it, only the loop runs.")
parser.add_argument("--model", default="smollm2-135m")
parser.add_argument("--threads", type=int, default=2)
parser.add_argument("--videos", type=int, default=160, help="Default: a tenth of UCF-Crime's.")
parser.add_argument("--seed", type=int, default=0, help="Chooses the samples.")
parser.add_argument("--dataset", help="Default: the stored UCF-Crime dataset.")
arguments = parser.parse_args()

GGUF = find_model(arguments.model)[0]
RECORDS = msta.read_records(arguments.dataset) if arguments.dataset else ucf_dataset.rebuild()
CAPTIONS = [r for r in RECORDS if r["kind"] == "caption" and r["split"] == "train"]
SUMMARIES = [r for r in RECORDS if r["kind"] == "summary"]
MOST_TOKENS = 49  # what msta allows for 30 words of English
VIDEOS, SENTENCES = arguments.videos, 640  # 4% of UCF-Crime's generated sentences
rng = random.Random(arguments.seed)
backends: list[Backend] = []  # each that msta has opened, for its count of tokens


def opened(backend: Backend, *args: object, real: Callable = Backend.__init__) -> None:
    real(backend, *args)
    backends.append(backend)


Backend.__init__ = opened


def timed(work: Callable, *args: object, **options: object) -> tuple[float, object]:
    start = time.perf_counter()
    result = work(*args, **options)
    return time.perf_counter() - start, result


def stage(run: Callable, records: list[msta.Record], **options: object) -> tuple[float, list]:
    """Time a whole stage with an empty cache, and print how many tokens it decoded."""
    with TemporaryDirectory() as cache:
        seconds, done = timed(run, records, GGUF, cache=cache, threads=arguments.threads, **options)
    tokens = backends[-1].tokens_decoded
    print(f"  msta {options}: {seconds:.1f} s, {tokens:,} tokens, {tokens / seconds:.0f} a second")
    return seconds, done


def quickest(settings: list[Callable], work: Callable) -> tuple[float, Callable]:
    """Return the seconds and the setting of the peer on which `work`, which times itself, wins."""
    times = []
    for setting in settings:
        with closing(setting()) as peer:
            times.append(work(peer))
            print(f"  {peer.name}: {times[-1]:.2f} s", flush=True)
    return min(times), settings[np.argmin(times)]


def best_peer(trial: Callable, slots: list[int]) -> Callable:
    """Return the peer and setting that is quickest on a trial."""
    attention = [(False, "bf16"), (False, "f16"), (True, "f16")]
    settings = [partial(Loop, GGUF, arguments.threads, *a) for a in attention]
    if arguments.server:
        server = partial(Server, arguments.server, GGUF, arguments.threads)
        settings += [partial(server, *a, count) for a in attention for count in slots]
    return quickest(settings, trial)[1]


def sample_of_videos(count: int) -> list[msta.Record]:
    names = set(rng.sample(sorted({r["video"] for r in CAPTIONS}), count))
    return [r | {"score": None, "source": None} for r in CAPTIONS if r["video"] in names]


def label(llm: Model) -> None:
    prompt = built_in_prompt("paper/label.txt")
    examples = rng.sample(training_examples(RECORDS), 80)
    form = Form(llm.chat, prompt.render("caption", examples=examples))
    lead, answers = _parting(form, prompt.answers(), " ")
    texts = rng.sample(sorted({as_asked(r["text"]) for r in CAPTIONS}), 260)
    warm_up, texts = texts[:4], sorted(texts[4:])  # sorted, so that the peers share beginnings too
    first, prompts = ([form.shared + form.own(t) + lead for t in x] for x in (warm_up, texts))
    print(f"Scoring {len(texts)} captions after a context of {len(form.shared):,} tokens")
    peers_odds = []

    def score(peer: Loop, some: list) -> float:
        peer.score(first, answers)
        seconds, peers_odds[:] = timed(peer.score, some, answers)
        return seconds

    best = best_peer(partial(score, some=prompts[::13]), slots=[1, 2])
    peer, _ = quickest([best], partial(score, some=prompts))
    machine = MachineSettings(threads=arguments.threads)
    with TemporaryDirectory() as cache, Model(GGUF, machine, cache) as ours:
        question = Question(ours, prompt, load_domain("crime"), examples, CONTEXT)
        question.odds([warm_up])
        before = ours.backend.tokens_decoded
        seconds, odds = timed(question.odds, in_blocks(texts))
        tokens = ours.backend.tokens_decoded - before
    print(
        f"  msta: {seconds:.1f} s, {peer / seconds:.2f}x; {tokens:,} of "
        f"{sum(len(p) - len(form.shared) for p in prompts):,} tokens; log-odds differ from the "
        f"peer's by {np.abs(odds - peers_odds).mean():.3f} on average"
    )
    sample = sample_of_videos(VIDEOS)
    recipe = 10 * len(sample) * peer / len(texts)
    abnormal = sum(r["video_label"] for r in sample)
    print(f"Labelling {len(sample):,} captions, {abnormal:,} of abnormal videos")
    print(f"  10 contexts at the peer's rate: {recipe:.0f} s")
    print(f"  {recipe / stage(msta.label, sample + SUMMARIES)[0]:.1f}x")


def summarize(llm: Model) -> None:
    form = Form(llm.chat, built_in_prompt("paper/summarize.txt").render("captions", max_words=30))
    sample, prompts = [], []
    for _, group in groupby(sample_of_videos(VIDEOS), key=lambda record: record["video"]):
        own = sorted(group, key=lambda record: record["start"])
        tokens = form.shared + form.own("\n".join(f"- {one_line(r['text'])}" for r in own))
        if len(tokens) + MOST_TOKENS <= CONTEXT:  # the peers cannot summarise in parts
            sample += own
            prompts.append(tokens)
    print(f"Summarising {len(prompts)} videos, {sum(map(len, prompts)):,} tokens of prompts")

    def write(peer: Loop, some: list) -> float:
        return timed(peer.write, some, MOST_TOKENS, 0)[0]

    typical = sorted(prompts, key=len)[len(prompts) // 2 :][:8]
    best = best_peer(partial(write, some=typical), slots=[1, 8])
    peer, _ = quickest([best], partial(write, some=prompts))
    for preset in ("default", "paper"):
        print(f"  {peer / stage(msta.summarize, sample, preset=preset)[0]:.2f}x")


def generate(llm: Model) -> None:
    pool = [one_line(r["text"]) for r in CAPTIONS if r["score"] > 0.7]
    template = built_in_prompt("paper/generate.txt")
    prompts = [llm.chat.tokens(template.render(examples=rng.sample(pool, 80))) for _ in range(8)]
    print(f"Generating; a fresh context has about {len(prompts[0]):,} tokens")

    def write(peer: Loop, some: list) -> float:
        return timed(peer.write, some, MOST_TOKENS, 1.0)[0]

    best = best_peer(partial(write, some=prompts[:1]), slots=[1])
    each = quickest([best], partial(write, some=prompts))[0] / len(prompts)
    print(f"  the faster peer, with every sentence counted as usable: {each:.2f} s a sentence")
    seconds, done = stage(
        msta.generate, [r for r in RECORDS if r["kind"] != "generated"], count=SENTENCES
    )
    distinct = len({r["text"] for r in done if r["kind"] == "generated"})
    print(f"  {distinct} distinct, checked sentences: {each * distinct / seconds:.1f}x")


with TemporaryDirectory() as folder, Model(GGUF, MachineSettings(), folder) as tokenizer:
    for name in arguments.work:
        {"label": label, "summarize": summarize, "generate": generate}[name](tokenizer)
