"""Cross-validate on labelled clips, and look for held-out fights spliced among held-out calm.

python benchmarks/fights.py VIDEOS LABELS --work FOLDER [--modalities flow] [--splice]

LABELS has the columns video, label and group. Every group stays on one side of each fold.
"""

import argparse
import random
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

import msbt
from msbt.data import Video, rows_to_frames
from msbt.prediction.timeline import Timeline
from msbt.video.decode import Footage
from msbt.video.sound import Sound
from msbt.video.writer import SOUND_RATE, Writer

FOLDS = 5
FPS, SIZE = 30, (480, 270)
SPLICES, FIGHTS = 2, 3  # videos a fold, and fights a video


def splice(clips: list[Video], path: Path) -> np.ndarray:
    """Join clips at one frame rate and size, and return each frame's label."""
    labels, samples = [], SOUND_RATE / FPS
    with closing(Writer(path, FPS, SIZE, sound=True)) as writer:
        for clip in clips:
            footage = Footage(clip.source, FPS)
            frames, sound = list(footage), Sound(footage, SOUND_RATE)
            for i in range(int(clip.seconds * FPS)):
                count = int((len(labels) + 1) * samples) - int(len(labels) * samples)
                picture = frames[int(i * clip.fps / FPS)].picture(*SIZE)
                writer.add(picture, sound.read(int(i * samples), count))
                labels.append(clip.label)
    return np.array(labels, dtype=bool)


def spliced_videos(held: list[Video], folder: Path) -> dict[str, np.ndarray]:
    """Each video is all the calm clips in a new order, with a few fights spaced among them."""
    folder.mkdir(parents=True, exist_ok=True)
    chance, labels = random.Random(0), {}
    calm, fights = ([video for video in held if video.label == label] for label in (0, 1))
    chance.shuffle(fights)
    for number in range(SPLICES):
        clips = chance.sample(calm, len(calm))
        for place in range(FIGHTS, 0, -1):
            clips.insert(place * len(calm) // (FIGHTS + 1), fights.pop())
        labels[str(number)] = splice(clips, folder / f"{number}.mp4")
    return labels


def report_splices(found: list[tuple[Timeline, np.ndarray]]) -> None:
    """Print frame AUC, and how the predicted events lie on the fights."""
    scores = [rows_to_frames(t.blend, len(labels), t.video.stride) for t, labels in found]
    truth = [labels for _, labels in found]
    within = np.mean([roc_auc_score(*pair) for pair in zip(truth, scores, strict=True)])
    events = landed = fights = caught = 0
    for timeline, labels in found:
        numbered = np.cumsum(np.diff(labels, prepend=False) & labels) * labels  # 0 where calm
        touched = [
            set(numbered[round(e.start * FPS) : round(e.end * FPS)]) for e in timeline.events
        ]
        events += len(touched)
        landed += sum(labels[int(event.peak * FPS)] for event in timeline.events)
        fights += numbered.max()
        caught += len(set().union(*touched) - {0})
    frames = np.concatenate(truth)
    print(
        f"{len(found)} spliced videos, {len(frames):,} frames, {frames.mean():.0%} of them fights: "
        f"frame AUC {roc_auc_score(frames, np.concatenate(scores)):.3f}, within a video "
        f"{within:.3f}. {landed} of {events} events peak on a fight; {caught} of {fights} fights "
        "have an event."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--modalities", default="rgb,flow,audio")
    parser.add_argument("--splice", action="store_true")
    given = parser.parse_args()

    done = msbt.extract(given.videos, given.work / "features", modalities=given.modalities)
    videos = msbt.build_index(done.features, labels=given.labels)
    labels, groups = np.array([v.label for v in videos]), np.array([v.group for v in videos])
    folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0).split(videos, labels, groups)
    scores, each, found = np.zeros(len(videos)), [], []
    for fold, (_, test) in enumerate(folds):
        folder = given.work / given.modalities / str(fold)
        index = [replace(v, split="test" if i in test else "train") for i, v in enumerate(videos)]
        run = msbt.fit(None, index, folder / "run", overwrite=True)
        clips = msbt.predict(run, index=index, out=folder / "clips", footage="none")
        scores[test] = [timeline.blend.max() for timeline in clips.timelines]
        each.append(roc_auc_score(labels[test], scores[test]))
        if given.splice:
            sources = given.work / "spliced" / str(fold)
            truth = spliced_videos([videos[i] for i in test], sources)
            long = msbt.predict(run, sources, out=folder / "spliced", footage="none")
            found += [(timeline, truth[timeline.video.name]) for timeline in long.timelines]

    chance, members = (
        np.random.default_rng(0),
        [np.flatnonzero(groups == g) for g in np.unique(groups)],
    )
    draws = [chance.integers(len(members), size=len(members)) for _ in range(1000)]
    samples = [np.concatenate([members[i] for i in draw]) for draw in draws]
    low, high = np.percentile([roc_auc_score(labels[s], scores[s]) for s in samples], [2.5, 97.5])
    print(
        f"{given.modalities}: clip AUC {roc_auc_score(labels, scores):.3f} over {len(videos)} "
        f"clips (95% over groups: {low:.2f} to {high:.2f}); by fold {np.round(each, 2).tolist()}, "
        f"mean {np.mean(each):.3f}"
    )
    if found:
        report_splices(found)


if __name__ == "__main__":
    main()
