"""Measure `msbt search`: how often it finds a right moment, and its time on 100 hours.

python benchmarks/search.py RESULTS [--hours 100]

RESULTS is a scan of the UCF-Crime videos that search_queries.csv names. Those queries and their
spans are model-written, from stills of the videos, and nothing was tuned on them.
"""

import argparse
import csv
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

import msbt
from msbt.data.sidecar import read_sidecar, write_sidecar

HOUR = 3600 * 30 // 16  # snippets


def accuracy(results: Path) -> None:
    right = defaultdict(list)
    with Path(__file__).with_name("search_queries.csv").open() as file:
        for row in csv.DictReader(file):
            right[row["query"]].append((row["video"], float(row["start"]), float(row["end"])))
    ranks = []
    for query, spans in right.items():
        hits = [
            any(name == moment.video and start <= moment.peak <= end for name, start, end in spans)
            for moment in msbt.search(query, results, top=3)
        ]
        ranks.append([*hits, True].index(True))
        if not any(hits):
            print(f"Missed: {query}")
    first, top = (sum(rank < most for rank in ranks) for most in (1, 3))
    print(
        f"Of {len(ranks)} queries, the first moment is right for {first}, one of three for {top}."
    )


def speed(results: Path, hours: int) -> None:
    """An hour to a file, of the results' vectors with noise, so that no two rows are equal."""
    files = sorted((results / "features/rgb").glob("*.npy"))
    real, sidecar = np.concatenate([np.load(file) for file in files]), read_sidecar(files[0])
    chance = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rgb").mkdir()
        for hour in range(hours):
            rows = np.resize(real, (HOUR, real.shape[1]))
            file = Path(folder, f"rgb/{hour}.npy")
            np.save(file, rows + chance.random(rows.shape, np.float32) / 20)
            write_sidecar(file, replace(sidecar, frames=HOUR * 16))
        for query in "a dog", "a red car", "smoke over a road":
            times = []
            for _ in range(2):
                start = time.perf_counter()
                msbt.search(query, folder, cache=folder)
                times.append(time.perf_counter() - start)
            print(
                f"{hours} hours: {times[0]:.2f} s with loading the model, {times[1]:.2f} s without"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--hours", type=int, default=100)
    given = parser.parse_args()
    accuracy(given.results)
    if given.hours:
        speed(given.results, given.hours)
