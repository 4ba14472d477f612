"""Short synthetic videos for the demo: a drawn street, on which a fight or a fire may break out."""

import csv
import json
import math
import random
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from msbt.video.decode import Picture
from msbt.video.writer import Writer

WIDTH, HEIGHT, FPS = 384, 216, 16  # a snippet lasts one second
SECONDS, SCENE_SECONDS = 12, 3
GROUND = 128
SKIN, HAIR = (226, 184, 150), (48, 40, 40)

CAPTIONS = {
    "calm": (
        "Two people walk along the street past the shops.",
        "A man walks slowly in front of a parked car.",
        "People pass each other on the pavement.",
        "A woman strolls past the shop windows.",
        "A car stands by the kerb while people walk by.",
    ),
    "fight": (
        "Two men fight on the pavement near the shops.",
        "A man punches another man in the street.",
        "Two people kick and hit each other in front of a shop.",
    ),
    "fire": (
        "A parked car is on fire in front of the shops.",
        "Flames and smoke rise from a car by the kerb.",
        "A car burns in the street while people walk by.",
    ),
}


@dataclass(frozen=True)
class _Walker:
    x: float
    y: int
    speed: float  # pixels a second
    shirt: tuple[int, ...]


def draw_sample(folder: str | Path, *, train: int = 20, test: int = 6, seed: int = 0) -> None:
    """Write `videos/*.mp4`, `labels.csv`, `captions.jsonl` and the test videos' `spans.csv`.

    Every second video is abnormal. The captions are fixed sentences that match the drawing.
    """
    folder = Path(folder)
    (folder / "videos").mkdir(parents=True, exist_ok=True)
    labels: list[Any] = [("video", "label", "split")]
    spans: list[Any] = [("video", "start_seconds", "end_seconds")]
    captions = []
    for number in range(train + test):
        chance = random.Random(f"{seed} {number}")
        name, split = f"synthetic_{number + 1:02}", "train" if number < train else "test"
        scenes = ["calm"] * (SECONDS // SCENE_SECONDS)
        if number % 2:
            at = chance.randrange(1, len(scenes))
            scenes[at] = "fight" if number % 4 == 1 else "fire"
            if split == "test":
                spans.append((name, at * SCENE_SECONDS, (at + 1) * SCENE_SECONDS))
        labels.append((name, number % 2, split))
        for i, scene in enumerate(scenes):
            times = {
                "start": i * SCENE_SECONDS,
                "end": (i + 1) * SCENE_SECONDS,
                "duration": SECONDS,
            }
            captions.append({"video": name, **times, "text": chance.choice(CAPTIONS[scene])})
        _draw_video(folder / "videos" / f"{name}.mp4", scenes, chance)
    for file_name, rows in ("labels.csv", labels), ("spans.csv", spans):
        with (folder / file_name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    lines = "".join(json.dumps(caption) + "\n" for caption in captions)
    (folder / "captions.jsonl").write_text(lines, encoding="utf-8")


def _draw_video(path: Path, scenes: list[str], chance: random.Random) -> None:
    street = _street(chance)
    car, paint = chance.randrange(20, WIDTH - 110), _colour(chance, 40, 200)
    walkers = [
        _Walker(chance.uniform(0, WIDTH), GROUND + y, way * chance.uniform(14, 26), _colour(chance))
        for y, way in ((14, 1), (22, -1), (30, 1))
    ]
    brawl = (car + WIDTH // 2) % (WIDTH - 120) + 60
    with closing(Writer(path, FPS, (WIDTH, HEIGHT))) as writer:
        for frame in range(SECONDS * FPS):
            time, picture = frame / FPS, street.copy()
            scene = scenes[int(time // SCENE_SECONDS)]
            for i, walker in enumerate(walkers):
                if scene == "fight" and i:
                    x = brawl + 30 * (i - 1.5) + chance.uniform(-6, 6)
                    limbs = [chance.uniform(-reach, reach) for reach in (1, 1, 2.4, 2.4)]
                else:
                    x = (walker.x + walker.speed * time) % WIDTH
                    limbs = [0.4 * way * math.sin(4 * time + i) for way in (1, -1, -1, 1)]
                _person(picture, round(x), walker, limbs)
            _car(picture, car, paint)
            if scene == "fire":
                _fire(picture, car + 45, chance)
            cv2.putText(picture, "SYNTHETIC", (6, HEIGHT - 5), 0, 0.35, (230,) * 3, 1, cv2.LINE_AA)
            writer.add(picture)


def _colour(chance: random.Random, low: int = 30, high: int = 230) -> tuple[int, ...]:
    return tuple(chance.randrange(low, high) for _ in range(3))


def _street(chance: random.Random) -> Picture:
    picture = np.full((HEIGHT, WIDTH, 3), (172, 204, 232), np.uint8)
    picture[GROUND:], picture[GROUND + 38 :] = (176, 172, 166), (84, 86, 92)
    left = 0
    while left < WIDTH:
        width, top = chance.randrange(64, 100), chance.randrange(8, 44)
        picture[top:GROUND, left : left + width] = _colour(chance, 140, 200)
        for x in range(left + 8, left + width - 16, 20):
            picture[top + 10 : top + 26, x : x + 11] = (70, 92, 118)
        picture[GROUND - 40 : GROUND - 8, left + 8 : left + width - 8] = (104, 132, 156)
        left += width + 2
    return picture


def _person(picture: Picture, x: int, walker: _Walker, limbs: list[float]) -> None:
    """`limbs` are the angles from straight down of two legs, then two arms."""
    hip, neck = walker.y - 22, walker.y - 40
    for i, angle in enumerate(limbs):
        top, colour = (hip, HAIR) if i < 2 else (neck, walker.shirt)
        end = round(x + 21 * math.sin(angle)), round(top + 21 * math.cos(angle))
        cv2.line(picture, (x, top), end, colour, 3, cv2.LINE_AA)
    cv2.line(picture, (x, hip), (x, neck), walker.shirt, 7, cv2.LINE_AA)
    cv2.circle(picture, (x, neck - 10), 6, SKIN, -1, cv2.LINE_AA)


def _car(picture: Picture, left: int, paint: tuple[int, ...]) -> None:
    outline = [(0, 194), (0, 178), (18, 175), (28, 160), (62, 160), (74, 175), (90, 179), (90, 194)]
    cv2.fillPoly(picture, [np.array([(left + x, y) for x, y in outline])], paint, cv2.LINE_AA)
    picture[164:175, left + 29 : left + 61] = (200, 222, 236)
    for x in 20, 70:
        cv2.circle(picture, (left + x, 195), 8, HAIR, -1, cv2.LINE_AA)


def _fire(picture: Picture, x: int, chance: random.Random) -> None:
    for _ in range(14):
        centre = x + chance.randrange(-26, 26), chance.randrange(70, 130)
        cv2.circle(picture, centre, chance.randrange(7, 15), (chance.randrange(60, 110),) * 3, -1)
    for _ in range(16):
        base, tall = x + chance.randrange(-32, 32), chance.randrange(25, 65)
        flame = np.array(
            [(base - 9, 176), (base + chance.randrange(-8, 8), 176 - tall), (base + 9, 176)]
        )
        cv2.fillPoly(picture, [flame], (255, chance.randrange(70, 210), 20), cv2.LINE_AA)
