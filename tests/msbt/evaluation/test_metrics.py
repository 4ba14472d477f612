from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics as sk

from msbt.evaluation.metrics import Curve, auc, average_precision
from msbt.scoring import Event, EventTracker, find_events

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
score = st.integers(-3, 3).map(float) | st.floats(-1e6, 1e6)  # with many ties
items = st.lists(st.tuples(st.booleans(), score, st.integers(1, 5)), max_size=40)


@seeded
@given(items, score, score, st.floats(0, 1))
def test_ranking_metrics_are_scikit_learns(items, abnormal, normal, rate):
    labels, scores, weights = zip(*items, (True, abnormal, 1), (False, normal, 2), strict=True)
    curve, weighted = Curve.of(labels, scores, weights), {"sample_weight": weights}
    precision, recall, _ = sk.precision_recall_curve(labels, scores, **weighted)
    false, true, _ = sk.roc_curve(labels, scores, drop_intermediate=False, **weighted)
    assert curve.auc() == approx(sk.roc_auc_score(labels, scores, **weighted))
    assert curve.ap() == approx(sk.average_precision_score(labels, scores, **weighted))
    assert curve.ap_trapezoid() == approx(sk.auc(recall, precision))
    assert curve.recall_at(rate) == approx(true[false <= rate].max())


@pytest.mark.parametrize("labels", [[0, 0], [1, 1], []])
def test_one_class_has_no_ranking_metric(labels):
    assert np.isnan([f(labels, range(len(labels))) for f in (auc, average_precision)]).all()


def test_events_are_the_stretches_above_the_threshold():
    scores = [0.9, 0.5, 0.6, 0.8, 0.1, 0.1, 0.7]
    assert find_events(scores, 0.5) == [(0, 1, 0, 0.9), (2, 4, 3, 0.8), (6, 7, 6, 0.7)]
    assert find_events(scores, 0.5, gap=1) == [Event(0, 4, 0, 0.9), Event(6, 7, 6, 0.7)]
    assert find_events(scores, 0.9) == find_events([], 0.5) == []


@seeded
@given(st.lists(score, max_size=30), score)
def test_events_cover_what_is_above_the_threshold(scores, threshold):
    lengths = [len(list(run)) for above, run in groupby(scores, lambda s: s > threshold) if above]
    assert [event.end - event.start for event in find_events(scores, threshold)] == lengths


@seeded
@given(st.lists(st.lists(score, max_size=6), max_size=8), score, st.integers(0, 3))
def test_the_tracker_finds_the_same_events_however_the_scores_arrive(pieces, threshold, gap):
    tracker, scores, found = EventTracker(threshold, gap=gap), [], []
    for piece in pieces:
        found += tracker.push(piece)
        scores += piece
        recent = any(value > threshold for value in scores[-gap - 1 :])
        assert (tracker.current is not None) == recent
    assert found + tracker.close() == find_events(scores, threshold, gap=gap)
