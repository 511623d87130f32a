"""A Gantt chart of the activities in the busiest ten minutes, a window short enough to resolve signal phases."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_tracker.protocol import schema
from edge_tracker.report.charts.axes import Tick, build_time_ticks
from edge_tracker.report.statistics import CameraStatistics

MIN_WINDOW_SECONDS = 10
MAX_WINDOW_SECONDS = 600
MIN_SPAN_WIDTH_PERCENT = 0.3


class TimelineSpan(NamedTuple):
    left_percent: float
    width_percent: float
    is_group: bool


class TimelineRow(NamedTuple):
    is_pedestrian: bool
    route: str
    label: str  # in ATARS notation, without the + of a group
    segment_spans: list[TimelineSpan]
    clip_spans: list[TimelineSpan]


@dataclass(frozen=True)
class ActivityTimeline:
    start: float
    seconds: float
    rows: list[TimelineRow]  # vehicles first
    x_ticks: list[Tick]


class _ActivityLabel(NamedTuple):
    route: str
    is_pedestrian: bool
    is_group: bool


def build_activity_timeline(statistics: CameraStatistics) -> ActivityTimeline | None:
    all_segments = statistics.data.activity_segments
    if not all_segments:
        return None
    starts = np.array([segment.start for segment in all_segments])
    segments_per_window = np.searchsorted(starts, starts + MAX_WINDOW_SECONDS) - np.arange(len(starts))
    window_start = float(starts[np.argmax(segments_per_window)])
    segments = [
        segment
        for segment in all_segments
        if segment.start < window_start + MAX_WINDOW_SECONDS and segment.start + segment.seconds >= window_start
    ]
    last_end = max(segment.start + segment.seconds for segment in segments)
    window_seconds = min(max(last_end - window_start, MIN_WINDOW_SECONDS), MAX_WINDOW_SECONDS)

    clips = [
        clip for clip in statistics.data.activity_clips if window_start <= clip.start < window_start + window_seconds
    ]
    rows_by_label: dict[str, TimelineRow] = {}
    for activities, is_clip in ((segments, False), (clips, True)):
        for activity in sorted(activities, key=lambda activity: activity.label):
            offsets_seconds = np.array([activity.start, activity.start + activity.seconds]) - window_start
            left_percent, right_percent = (offsets_seconds * 100 / window_seconds).clip(0, 100)
            width_percent = max(right_percent - left_percent, MIN_SPAN_WIDTH_PERCENT)
            label = _parse_label(activity.label, statistics.layout)
            route_label = activity.label.removesuffix("+")
            row = rows_by_label.setdefault(
                route_label, TimelineRow(label.is_pedestrian, label.route, route_label, [], [])
            )
            spans = row.clip_spans if is_clip else row.segment_spans
            spans.append(TimelineSpan(left_percent, width_percent, label.is_group))

    rows = sorted(rows_by_label.values())
    x_ticks = build_time_ticks(statistics.period, window_start, window_start + window_seconds)
    return ActivityTimeline(window_start, window_seconds, rows, x_ticks)


def _parse_label(label: str, layout: schema.Layout) -> _ActivityLabel:
    """Parse a label such as "13v+": entry number, exit number, v (vehicle) or p (pedestrian), and + for a group."""
    entry_number, exit_number, actor_code = label[0], label[1], label[2]
    is_pedestrian = actor_code == "p"
    regions = layout.corners if is_pedestrian and layout.corners else layout.arms
    names_by_number = {str(region.number): region.name for region in regions}
    route = " → ".join(names_by_number.get(number, number) for number in (entry_number, exit_number))
    return _ActivityLabel(route, is_pedestrian, is_group=label.endswith("+"))
