"""The simple baseline of the results page: no LLM, no fine-tuning and no Transformer fusion.

It is the mean of an MLP on RGB and flow and a logistic regression on frozen caption vectors,
smoothed over time. It needs features with equal rows in every video, and writes the test videos'
scores for `msbt eval --scores`.
"""

import argparse
import json

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter1d
from sklearn.linear_model import LogisticRegression
from torch import nn

from msbt._common.records import read_records
from msbt.data import captions_by_video, load_features, read_index
from msbt.models.text import TextEncoder
from msbt.scoring.videos import caption_cover
from msbt.settings import TextSettings


def visual_scores(videos, trains, labels):
    """One hidden layer, 3 epochs, cross-entropy on the mean of a video's 3 highest rows."""
    rows = [np.hstack([load_features(video, name) for name in ("rgb", "flow")]) for video in videos]
    x = torch.from_numpy(np.stack(rows))
    x = (x - x[trains].mean((0, 1))) / (x[trains].std((0, 1)) + 1e-4)
    mlp = nn.Sequential(nn.Linear(x.shape[2], 128), nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, 1))
    optimizer = torch.optim.AdamW(mlp.parameters())
    known, targets = x[trains], torch.tensor(labels[trains], dtype=torch.float32)
    for _ in range(3):
        for batch in torch.randperm(len(known)).split(32):
            top = mlp(known[batch]).squeeze(2).sigmoid().topk(3).values.mean(1)
            optimizer.zero_grad()
            F.binary_cross_entropy(top, targets[batch]).backward()
            optimizer.step()
    return mlp.eval()(x).squeeze(2).sigmoid().detach().numpy()


def text_scores(videos, trains, labels, records, encoder):
    """Fitted to the videos' labels, then twice to each abnormal video's top third of captions."""
    captions = captions_by_video(videos, records)
    owner = np.array([i for i, video in enumerate(videos) for _ in captions[video.name]])
    texts = [caption["text"] for video in videos for caption in captions[video.name]]
    x = encoder.embed(texts, mixed=True)[0].numpy()
    x = (x - x[trains[owner]].mean(0)) / (x[trains[owner]].std(0) + 0.01)
    used = trains[owner]
    for _ in range(3):
        regression = LogisticRegression(C=0.003, class_weight="balanced")
        p = regression.fit(x[used], labels[owner][used]).predict_proba(x)[:, 1]
        used = trains[owner] & (labels[owner] == 0)
        for i in np.flatnonzero(trains & (labels == 1)):
            own = np.flatnonzero(owner == i)
            used[own[np.argsort(-p[own])[: max(round(len(own) / 3), 1)]]] = True
    covers = [caption_cover(video, captions[video.name]) for video in videos]
    return np.stack([cover @ p[owner == i] for i, cover in enumerate(covers)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captions", help="any dataset; its scores are not read")
    parser.add_argument("videos")
    parser.add_argument("--text-encoder", default=TextSettings.text_encoder)
    given = parser.parse_args()

    torch.manual_seed(0)
    videos = read_index(given.videos)
    trains = np.array([video.split == "train" for video in videos])
    labels = np.array([video.label if video.split == "train" else -1 for video in videos])
    encoder = TextEncoder.pretrained(given.text_encoder)
    visual = visual_scores(videos, trains, labels)
    text = text_scores(videos, trains, labels, read_records(given.captions), encoder)
    scores = gaussian_filter1d((visual + text) / 2, 1.5, mode="nearest")
    for video, own in zip(videos, scores, strict=True):
        if video.split == "test":
            print(json.dumps({"video": video.name, "scores": own.tolist()}))


if __name__ == "__main__":
    main()
