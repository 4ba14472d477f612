"""Look for events planted in synthetic features, with runs at the default settings.

python benchmarks/events.py whole|long [--seed N]

whole: events of 4 to 1,500 snippets, and one that fills its video. Each must come out as one
event, with both edges within 2 seconds.
long: events of 10 snippets, after training on videos of 10,000.
"""

import argparse
import contextlib
import tempfile

import planted

import msbt

SNIPPET_SECONDS, SLACK_SECONDS = 16 / 30, 2


def found(spans: dict[str, tuple[int, int, int]], seed: int) -> dict[str, list[tuple[int, int]]]:
    """Train on the planted set, and return the events in videos of (snippets, start, end)."""
    for number, (name, (snippets, *span)) in enumerate(spans.items()):
        planted.video("new", name, snippets, [span], [seed, 1000 + number])
    videos = msbt.build_index({"flow": "flow"}, labels="labels.csv", stride=16)
    run = msbt.fit(None, videos, "run", seed=seed)
    done = msbt.predict(run, index=msbt.build_index({"flow": "new"}, stride=16), out="out")
    return {
        line.video.name: [(event.start_snippet, event.end_snippet) for event in line.events]
        for line in done.timelines
    }


def whole(seed: int) -> None:
    planted.training_set(".", seed=seed)
    spans = {f"{n}-{i}": (n + 400, 200, 200 + n) for n in (4, 30, 250, 1500) for i in range(5)}
    spans["filled"] = 600, 0, 600
    right = 0
    for name, events in found(spans, seed).items():
        edges = zip(events[0], spans[name][1:], strict=True) if len(events) == 1 else [(0, 1e9)]
        if max(abs(a - b) for a, b in edges) * SNIPPET_SECONDS <= SLACK_SECONDS:
            right += 1
        else:
            print(f"{name}: planted {spans[name][1:]}, found {events}")
    print(f"{right} of {len(spans)} events are whole")


def long(seed: int) -> None:
    planted.training_set(".", snippets=(10_000, 10_000), seed=seed)
    every = found({f"e{i}": (400, 130, 140) for i in range(30)}, seed).values()
    touching = [[start < 140 and end > 130 for start, end in events] for events in every]
    false = sum(each.count(False) for each in touching)
    print(f"{sum(map(any, touching))} of {len(touching)} events found, and {false} false alarms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=["whole", "long"])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        {"whole": whole, "long": long}[given.measure](given.seed)
