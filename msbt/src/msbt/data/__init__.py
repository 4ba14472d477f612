"""Videos, their features, their ground truth and their captions. Needs numpy, not torch."""

from .captions import (
    caption_frames,
    caption_overlap,
    captions_by_video,
    captions_from_files,
    records_by_video,
)
from .features import crop_count, feature_widths, load_features
from .indexing import build_index
from .sidecar import Sidecar, read_sidecar, write_sidecar
from .timeline import frame_labels, row_edges, rows_to_frames
from .videos import SNIPPET, Features, Video, read_index, select_videos, write_index

__all__ = [
    "SNIPPET",
    "Features",
    "Sidecar",
    "Video",
    "build_index",
    "caption_frames",
    "caption_overlap",
    "captions_by_video",
    "captions_from_files",
    "crop_count",
    "feature_widths",
    "frame_labels",
    "load_features",
    "read_index",
    "read_sidecar",
    "records_by_video",
    "row_edges",
    "rows_to_frames",
    "select_videos",
    "write_index",
    "write_sidecar",
]
