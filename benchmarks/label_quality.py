"""How well stage II's scores find the abnormal captions of abnormal test videos."""

import argparse

import numpy as np
import ucf_captions
import ucf_dataset
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import msta
from msta.settings import GenerateSettings

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="smollm2-360m")
parser.add_argument("--preset", default="default")
parser.add_argument("--samplings", type=int)
parser.add_argument("--dataset", help="Where the summaries come from. Default: the stored ones.")
parser.add_argument("--held-out", action="store_true", help="The test videos outside dev.txt.")
parser.add_argument("--harmless", type=int, default=0, help="Also score normal videos' captions.")
arguments = parser.parse_args()

records = msta.read_records(arguments.dataset) if arguments.dataset else ucf_dataset.rebuild()


def score(texts: list[str]) -> np.ndarray:
    options = {"preset": arguments.preset, "samplings": arguments.samplings}
    return np.array(msta.score_texts(texts, records, arguments.model, **options))


texts, truth = ucf_captions.judged(records, dev=not arguments.held_out)
scores = score(texts)
flagged = scores > GenerateSettings.threshold
print(
    f"{len(texts)} captions, {truth.mean():.1%} abnormal: AUC {roc_auc_score(truth, scores):.3f}; "
    f"above {GenerateSettings.threshold}: {flagged.mean():.1%}, "
    f"precision {precision_score(truth, flagged, zero_division=np.nan):.2f}, "
    f"recall {recall_score(truth, flagged):.2f}"
)
if arguments.harmless:
    calm = ucf_captions.harmless(records)
    sample = np.random.default_rng(0).permutation(len(calm))[: arguments.harmless]
    share = (score([calm[i] for i in sample]) > GenerateSettings.threshold).mean()
    print(f"{len(sample)} captions of normal dev.txt videos: {share:.1%} above the threshold")
