"""A run of format 2, which 39d2c53 fitted on d3c6740's stored index and dataset, still scores."""

import json
from pathlib import Path

import numpy as np

import msbt
import msta

HERE = Path(__file__).parent


def test_the_run_gives_the_same_thresholds_and_scores():
    run, given = msbt.load_run(HERE / "39d2c53/run", "cpu"), HERE / "d3c6740/out"
    videos = msbt.read_index(given / "videos.jsonl")
    records = msta.read_records(given / "dataset.jsonl")
    found = {s.video: [s.threshold, *s.blend] for s in msbt.score_videos(run, videos, records)}
    expected = json.loads((HERE / "39d2c53/scores.json").read_text())
    assert found.keys() == expected.keys()
    for name, numbers in expected.items():
        np.testing.assert_allclose(found[name], numbers, rtol=0, atol=1e-4)
