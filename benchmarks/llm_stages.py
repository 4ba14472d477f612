"""The three stages at their defaults on some of UCF-Crime's videos, with an empty cache."""

import argparse
import random
import time
from tempfile import TemporaryDirectory

import ucf_captions

import msta
from msta.llm.backend import Backend

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="smollm2-360m")
parser.add_argument("--videos", type=int, default=60)
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--output", "-o", help="Keep the dataset here.")
arguments = parser.parse_args()

records = [r for r in ucf_captions.captions() if r["split"] == "train"]
names = set(random.Random(0).sample(sorted({r["video"] for r in records}), arguments.videos))
records = [r for r in records if r["video"] in names]
backends: list[Backend] = []  # each that msta has opened, for its count of tokens


def opened(backend: Backend, *args: object, real=Backend.__init__) -> None:
    real(backend, *args)
    backends.append(backend)


Backend.__init__ = opened
with TemporaryDirectory() as cache:
    for stage in (msta.summarize, msta.label, msta.generate):
        backends.clear()
        start = time.process_time()
        records = stage(records, arguments.model, cache=cache, threads=arguments.threads)
        seconds, tokens = time.process_time() - start, sum(b.tokens_decoded for b in backends)
        print(f"{stage.__name__}: {seconds:.0f} CPU seconds, {tokens:,} tokens", flush=True)
        if arguments.output:
            msta.write_records(records, arguments.output)
found = msta.stats(records)
print(f"{found['abnormal']:,} abnormal texts and {found['normal']:,} normal ones")
