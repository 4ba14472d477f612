"""Cross-validate on labelled clips, and look for held-out fights spliced among held-out calm.

python benchmarks/fights.py VIDEOS LABELS --work FOLDER [--model smollm2-360m] [--splice]

LABELS has the columns video, label and group. Every group stays on one side of each fold. Each
fold is one `tgmvad run` at its defaults; without --model, one that uses no captions.
"""

import argparse
import csv
import json
import random
from contextlib import closing
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

import msbt
import tgmvad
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


def spliced_videos(held: list[Video], folder: Path, seed: int) -> dict[str, np.ndarray]:
    """Each video is all the calm clips in a new order, with a few fights spaced among them."""
    folder.mkdir(parents=True, exist_ok=True)
    chance, labels = random.Random(seed), {}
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


def run_fold(videos: list[Video], test: np.ndarray, folder: Path, config: dict) -> dict[str, float]:
    """Train without the `test` videos, and return each one's highest score."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        rows = [
            (v.name, v.label, "test" if i in test else "train", v.group)
            for i, v in enumerate(videos)
        ]
        csv.writer(file).writerows([("video", "label", "split", "group"), *rows])
    settings = {"out": ".", "data.labels": "labels.csv", "predict.footage": "none"} | config
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    (folder / "fold.toml").write_text("".join(lines))
    with tgmvad.run(folder / "fold.toml").report.with_name("scores.jsonl").open() as file:
        return {line["video"]: max(line["scores"]) for line in map(json.loads, file)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--model", help="msta's model.")
    parser.add_argument("--modalities", help="As fit takes them. By default it chooses.")
    parser.add_argument("--seed", type=int, default=0, help="Deals the folds and the splices.")
    parser.add_argument("--splice", action="store_true")
    given = parser.parse_args()

    work = given.work.absolute()
    features = msbt.extract(given.videos, work / "features").features
    config = {f"data.features.{name}": str(folder) for name, folder in features.items()}
    if given.model:
        msbt.caption(given.videos, work / "captions.jsonl")
        config |= {"data.captions": str(work / "captions.jsonl"), "msta.model": given.model}
    if given.modalities:
        config["fit.modalities"] = given.modalities
    videos = msbt.build_index(features, labels=given.labels)
    labels, groups = np.array([v.label for v in videos]), np.array([v.group for v in videos])
    folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=given.seed)
    scores, each, found = np.zeros(len(videos)), [], []
    for fold, (_, test) in enumerate(folds.split(videos, labels, groups)):
        place = work / f"seed-{given.seed}" / f"fold-{fold}"
        folder = place / f"{Path(given.model or 'no-text').name}-{given.modalities or 'chosen'}"
        highest = run_fold(videos, test, folder, config)
        scores[test] = [highest[videos[i].name] for i in test]
        each.append(roc_auc_score(labels[test], scores[test]))
        if given.splice:
            truth = spliced_videos([videos[i] for i in test], place / "spliced", given.seed)
            long = msbt.predict(
                folder / "run", place / "spliced", out=folder / "spliced", footage="none"
            )
            found += [(timeline, truth[timeline.video.name]) for timeline in long.timelines]

    chance, members = (
        np.random.default_rng(0),
        [np.flatnonzero(groups == g) for g in np.unique(groups)],
    )
    draws = [chance.integers(len(members), size=len(members)) for _ in range(1000)]
    samples = [np.concatenate([members[i] for i in draw]) for draw in draws]
    low, high = np.percentile([roc_auc_score(labels[s], scores[s]) for s in samples], [2.5, 97.5])
    print(
        f"Clip AUC {roc_auc_score(labels, scores):.3f} over {len(videos)} "
        f"clips (95% over groups: {low:.2f} to {high:.2f}); by fold {np.round(each, 2).tolist()}, "
        f"mean {np.mean(each):.3f}"
    )
    if found:
        report_splices(found)


if __name__ == "__main__":
    main()
