"""How well `label` finds the abnormal captions of abnormal test videos.

Those videos join the training split of a scratch copy, with no summaries. Its scores are measured
and thrown away.
"""

import argparse
import random

import numpy as np
import ucf_captions
import ucf_dataset
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import msta
from msta.settings import GenerateSettings

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--model", default="smollm2-360m")
parser.add_argument("--server")
parser.add_argument("--preset", default="default")
parser.add_argument("--dataset", help="Where the summaries come from. Default: the stored ones.")
parser.add_argument("--videos", type=int, help="Keep only so many training videos, at random.")
parser.add_argument("--held-out", action="store_true", help="The test videos outside dev.txt.")
parser.add_argument("--texts", action="store_true", help="Also score texts with no video.")
arguments = parser.parse_args()

THRESHOLD = GenerateSettings.threshold
LLM = {"model": arguments.model, "server": arguments.server, "preset": arguments.preset}
records = msta.read_records(arguments.dataset) if arguments.dataset else ucf_dataset.rebuild()
training = [r for r in records if r["split"] == "train" and r["video"]]
if arguments.videos:
    kept = set(random.Random(0).sample(sorted({r["video"] for r in training}), arguments.videos))
    training = [r for r in training if r["video"] in kept]
captions, truth = ucf_captions.judged(records, dev=not arguments.held_out)


def report(title: str, scores: list[float]) -> None:
    flagged = np.array(scores) > THRESHOLD
    print(
        f"{title}: AUC {roc_auc_score(truth, scores):.3f}; above {THRESHOLD}: "
        f"{flagged.mean():.1%}, precision {precision_score(truth, flagged, zero_division=0):.2f}, "
        f"recall {recall_score(truth, flagged):.2f}"
    )


print(f"{len(captions)} captions, {truth.mean():.1%} abnormal")
scratch = [r | {"split": "train", "video_label": 1} for r in captions] + training
report("label", [r["score"] for r in msta.label(scratch, **LLM)[: len(captions)]])
if arguments.texts:
    report("score_texts", msta.score_texts([r["text"] for r in captions], training, **LLM))
    calm = np.array(msta.score_texts(ucf_captions.harmless(records), training, **LLM))
    print(
        f"{len(calm)} captions of normal dev.txt videos: {(calm > THRESHOLD).mean():.1%} above it"
    )
