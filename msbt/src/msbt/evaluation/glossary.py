"""Each metric's key, its title in a table, and what it needs in order to exist."""

from typing import NamedTuple


class Metric(NamedTuple):
    title: str
    needs: str
    is_share: bool = True  # printed as a percentage


_BOTH = "both abnormal and normal frames"
_LABELS = "both abnormal and normal videos"

METRICS = {
    "auc": Metric("AUC, all frames", _BOTH),
    "auc_abnormal": Metric("AUC, abnormal videos", f"{_BOTH} in abnormal videos"),
    "auc_within": Metric("AUC, mean within a video", f"a video with {_BOTH}"),
    "auc_captioned": Metric("AUC, captioned frames", f"captions (--captions) on {_BOTH}"),
    "ap": Metric("AP, step sum", _BOTH),
    "ap_trapezoid": Metric("AP, trapezoid", _BOTH),
    "recall_at_1pct_fpr": Metric("Recall at 1% false positives", _BOTH),
    "video_auc": Metric("Video-level AUC", _LABELS),
    "video_ap": Metric("Video-level AP", _LABELS),
    "false_alarm_rate": Metric("False-alarm rate, normal videos", "a normal video"),
    "event_recall": Metric("Events found", "an abnormal frame"),
    "delay_seconds": Metric("Mean delay, seconds", "an event that was found", is_share=False),
    "false_alarms_per_hour": Metric("False alarms an hour", "a normal frame", is_share=False),
}
NEED_THRESHOLD = ("false_alarm_rate", "event_recall", "delay_seconds", "false_alarms_per_hour")
NEED_TIMES = ("delay_seconds", "false_alarms_per_hour")
NEED_NO_SPANS = ("video_auc", "video_ap", "false_alarm_rate")
