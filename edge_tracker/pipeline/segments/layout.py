"""Divides a recording into segments. They depend only on its timeline, so any number of workers gives one result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from edge_tracker.analytics.time_interval import TimeInterval

MIN_SPLIT_SECONDS = 150.0  # of video. A shorter recording is one segment.
MIN_DOUBLED_SEGMENT_SECONDS = 150.0  # the segment count is doubled, up to MAX_DOUBLED_COUNT, while they stay this long
MAX_DOUBLED_COUNT = 16
MAX_SEGMENT_SECONDS = 900.0  # the most work that each worker loses at an interruption


def plan_segments(spans: Sequence[tuple[float, float]]) -> list[TimeInterval]:
    """Return adjoining intervals with equal amounts of video. `spans` are the (start, end) times that have video."""
    starts, ends = np.array(spans).T
    video_ends = (ends - starts).cumsum()
    video_seconds = float(video_ends[-1])
    segment_count = 1 if video_seconds < MIN_SPLIT_SECONDS else 2
    while segment_count < MAX_DOUBLED_COUNT and video_seconds / (2 * segment_count) >= MIN_DOUBLED_SEGMENT_SECONDS:
        segment_count *= 2
    segment_count = max(segment_count, math.ceil(video_seconds / MAX_SEGMENT_SECONDS))

    video_positions = np.arange(1, segment_count) * (video_seconds / segment_count)
    span_indices = video_ends.searchsorted(video_positions)
    # Whole seconds, so that a small error in the measured duration does not move a boundary.
    boundaries = np.rint(ends[span_indices] - (video_ends[span_indices] - video_positions))
    return [TimeInterval(start, end) for start, end in pairwise([0.0, *boundaries.tolist(), math.inf])]
