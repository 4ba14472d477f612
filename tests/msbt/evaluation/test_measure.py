from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics as sk

from msbt.data import Features, Video, frame_labels, rows_to_frames
from msbt.evaluation.bootstrap import resamples
from msbt.evaluation.measure import measure
from msbt.evaluation.scores_file import Series


def made_up(seed, count=12):
    """Videos and their scores, then frame by frame: the truth, the scores and a caption flag."""
    random = np.random.default_rng(seed)
    videos, scores, truths, frames, flags = [], {}, [], [], {}
    for i in range(count):
        rows = int(random.integers(3, 30))
        length, start = rows * 16 + int(random.integers(16)), int(random.integers(1, rows * 8))
        spans = ((start, start + int(random.integers(1, rows * 16))),) if i % 2 else ()
        videos.append(Video(f"v{i}", i % 2, "test", length, spans=spans, category=f"c{i % 4}"))
        values = random.random(rows).round(1 + seed % 3)
        scores[f"v{i}"] = Series(values, 16)
        truths.append(np.array([any(a <= f < b for a, b in spans) for f in range(length)]))
        frames.append(np.array([values[min(f // 16, rows - 1)] for f in range(length)]))
        flags[f"v{i}"] = random.random(length) < 0.6
    return videos, scores, truths, frames, flags


def pooled(metric, truths, frames, chosen):
    return metric(*(np.concatenate([part[i] for i in chosen]) for part in (truths, frames)))


@pytest.mark.parametrize("seed", range(6))
def test_every_metric_is_scikit_learns_on_the_frames(seed):
    videos, scores, truths, frames, flags = made_up(seed)
    result = measure(videos, scores, captioned=flags)
    truth, score, flag = (np.concatenate(list(x)) for x in (truths, frames, flags.values()))
    precision, recall, _ = sk.precision_recall_curve(truth, score)
    false, true, _ = sk.roc_curve(truth, score, drop_intermediate=False)
    labels, peaks = [v.label for v in videos], [f.max() for f in frames]
    expected = {
        "frames": len(truth),
        "abnormal_frames": truth.sum(),
        "auc": sk.roc_auc_score(truth, score),
        "auc_abnormal": pooled(sk.roc_auc_score, truths, frames, range(1, 12, 2)),
        "auc_within": np.mean(list(map(sk.roc_auc_score, truths[1::2], frames[1::2]))),
        "auc_captioned": sk.roc_auc_score(truth[flag], score[flag]),
        "ap": sk.average_precision_score(truth, score),
        "ap_trapezoid": sk.auc(recall, precision),
        "recall_at_1pct_fpr": true[false <= 0.01].max(),
        "video_auc": sk.roc_auc_score(labels, peaks),
        "video_ap": sk.average_precision_score(labels, peaks),
        "false_alarm_rate": np.mean(np.concatenate(frames[::2]) > 0.5),
    }
    assert {key: result[key] for key in expected} == approx(expected)
    assert list(result["by_class"]) == ["c1", "c3"]
    row, with_normal = result["by_class"]["c1"], [1, 5, 9, *range(0, 12, 2)]
    assert row["auc"] == approx(pooled(sk.roc_auc_score, truths, frames, [1, 5, 9]))
    assert row["auc_with_normal"] == approx(pooled(sk.roc_auc_score, truths, frames, with_normal))


def test_events_delay_and_false_alarms_are_as_worked_out_on_paper():
    videos = [
        Video("fight", 1, "test", 100, fps=10, spans=((10, 30), (50, 60), (80, 90))),
        Video("calm", 0, "test", 60, fps=5),
    ]
    fight, calm = np.zeros(100), np.zeros(60)
    fight[15:18] = fight[25:35] = 1  # the first event, half a second late, and twice
    fight[60:70] = 1  # just misses the second: a false alarm
    fight[75:82] = 1  # the third, with no delay
    calm[:3] = calm[57:] = 1
    result = measure(videos, {"fight": fight, "calm": calm})
    assert [result[key] for key in ("events", "events_found", "false_alarms")] == [3, 2, 3]
    assert result["delay_seconds"] == approx(0.25)
    assert result["false_alarms_per_hour"] == approx(3 / (6 + 12) * 3600)
    assert result["false_alarm_rate"] == approx(0.1)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    frames=st.integers(1, 120),
    stride=st.sampled_from([None, 0.4, 1, 1.1, 2.2, 16 * 25 / 30, 16]),
    raised=st.lists(st.booleans(), min_size=1, max_size=60),
    pairs=st.lists(st.tuples(st.integers(0, 130), st.integers(1, 30)), min_size=1, max_size=5),
)
def test_counting_by_spans_agrees_with_going_through_the_frames(frames, stride, raised, pairs):
    video = Video("v", 1, "test", frames, fps=1, spans=tuple((a, a + n) for a, n in pairs))
    result = measure([video], {"v": Series(np.array(raised, float), stride)})
    truth, alarm = frame_labels(video), rows_to_frames(raised, frames, stride)
    events, alarms = (
        [list(own) for on, own in groupby(range(frames), flags.__getitem__) if on]
        for flags in (truth, alarm)
    )
    delays = [alarm[event].argmax() for event in events if alarm[event].any()]
    assert (result["abnormal_frames"], result["events"]) == (truth.sum(), len(events))
    assert result["false_alarms"] == sum(not truth[own].any() for own in alarms)
    assert result["events_found"] == len(delays)
    assert result["delay_seconds"] == (approx(np.mean(delays)) if delays else None)
    if truth.any() and not truth.all():
        assert result["auc"] == approx((alarm[truth].mean() + 1 - alarm[~truth].mean()) / 2)


def test_no_figure_in_seconds_is_given_where_a_length_is_not_known():
    segments = {"rgb": Features((Path("calm.npy"),), 4, 8, stride=None)}
    video = Video("calm", 0, "test", 64, features=segments, frames_known=False)
    result = measure([video], {"calm": [0.1, 0.9, 0.1, 0.1]}, bootstrap=3)
    assert (result["false_alarm_rate"], result["false_alarms_per_hour"]) == (0.25, None)
    assert "lengths of calm" in result["undefined"]["false_alarms_per_hour"]


def test_an_interval_is_that_of_whole_videos_drawn_again():
    videos, scores, truths, frames, _ = made_up(1)
    draws = [np.repeat(range(12), weights.astype(int)) for weights in resamples(videos, 40, 3)]
    assert all(len(drawn) == 12 and sum(drawn % 2) == 6 for drawn in draws)
    intervals = measure(videos[::-1], scores, bootstrap=40, seed=3)["intervals"]
    for key, metric in [("auc", sk.roc_auc_score), ("ap", sk.average_precision_score)]:
        values = [pooled(metric, truths, frames, drawn) for drawn in draws]
        assert intervals[key] == approx(np.percentile(values, [2.5, 97.5]))


def test_videos_of_one_group_are_drawn_together():
    videos = [replace(v, group=f"camera {i // 2}") for i, v in enumerate(made_up(0, 20)[0])]
    draws = np.array(list(resamples(videos, 20, 0)))
    assert (draws[:, ::2] == draws[:, 1::2]).all() and draws.std() > 0.5


def test_a_paired_interval_shows_a_small_gain_that_separate_ones_hide():
    videos, _, truths, frames, _ = made_up(2, 30)
    worse = {video.name: score for video, score in zip(videos, frames, strict=True)}
    better = {name: worse[name] + 0.01 * truth for name, truth in zip(worse, truths, strict=True)}
    result = measure(videos, better, against=worse, bootstrap=100)
    assert result["difference"]["auc"] == approx(result["auc"] - result["against"]["auc"])
    assert result["difference"]["intervals"]["auc"][0] > 0
    assert result["intervals"]["auc"][0] < result["against"]["auc"]


def test_with_no_abnormal_frame_it_gives_what_exists_and_why_the_rest_does_not():
    result = measure([Video("calm", 0, "test", 40)], {"calm": [0.1, 0.2, 0.3, 0.9]}, bootstrap=5)
    assert result["false_alarm_rate"] == 0.25 and result["abnormal_frames"] == 0
    assert result["auc"] is result["ap"] is result["intervals"]["auc"] is None
    assert result["undefined"]["auc"] == "needs both abnormal and normal frames"


def test_labels_without_spans_give_video_level_metrics():
    videos = [Video(name, label, "test", 40) for name, label in {"a": 1, "b": 1, "c": 0}.items()]
    videos[0] = replace(videos[0], spans=((0, 9),))
    result = measure(videos, {"a": [0.9, 0.1], "b": [0.1, 0.2], "c": [0.3, 0.3]})
    assert result["video_auc"] == 0.5
    assert result["auc"] is result["abnormal_frames"] is result["events"] is None
    assert "spans of b " in result["undefined"]["auc"]


def test_scores_that_are_not_probabilities_get_no_default_threshold():
    videos, scores = [Video("a", 1, "test", 4, spans=((0, 2),))], {"a": [7, 9, -3, 8]}
    result = measure(videos, scores)
    assert result["auc"] == 0.75 and "--threshold" in result["undefined"]["event_recall"]
    assert measure(videos, scores, threshold=8.5)["event_recall"] == 1


@pytest.mark.parametrize("scores", [{}, {"a": []}, {"a": [np.nan]}, {"a": [[1, 2], [3, 4]]}])
def test_unusable_scores_name_their_video(scores):
    with pytest.raises(ValueError, match="scores of a are"):
        measure([Video("a", 0, "test", 9)], scores)
