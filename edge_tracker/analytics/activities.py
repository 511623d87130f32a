"""Merges the active movements of all road users into atomic activities: segments, and labels of 3-second clips.

An active movement is known only when it is complete, so activities are finalized some time behind the tracks.
"""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from edge_tracker.analytics.activity_intervals import TICK_SECONDS
from edge_tracker.analytics.events import ActiveMovement, ActivityInterval

CLIP_TICKS = 30  # 90 frames at 30 fps
MIN_ACTIVE_CLIP_TICKS = 5  # 15 frames at 30 fps
WINDOW_TICKS = 10 * CLIP_TICKS  # finalized at a time
BOUNDARY_ERROR_TICKS = 1.0  # the typical error of a start or an end
MAX_PENDING_MOVEMENTS = 20_000
INITIAL_TICK = -(2**62)  # earlier than any movement
GROUP_SUFFIX = "+"
PEDESTRIAN_SUFFIX = "p"


class _PendingMovement(NamedTuple):
    label: str
    start_tick: int
    end_tick: int


class FinalizedActivities(NamedTuple):
    """Both lists are sorted by start time."""

    segments: list[ActivityInterval]
    clips: list[ActivityInterval]


class ActivityAggregator:
    def __init__(self) -> None:
        self._pending_movements: deque[_PendingMovement] = deque(maxlen=MAX_PENDING_MOVEMENTS)
        self._finalized_tick = INITIAL_TICK
        self._open_segment_starts: dict[str, int] = {}  # by label, of segments that extend to `_finalized_tick`

    def add_movement(self, movement: ActiveMovement) -> None:
        start_tick = round(movement.start / TICK_SECONDS)
        end_tick = round(movement.end / TICK_SECONDS)
        self._pending_movements.append(_PendingMovement(movement.label, start_tick, end_tick))

    def finalize_until(self, time: float) -> FinalizedActivities:
        """Return the segments and clips that end in the windows before `time`. Later additions there are ignored."""
        segments: list[ActivityInterval] = []
        clips: list[ActivityInterval] = []
        while (self._pending_movements or self._open_segment_starts) and self._is_next_window_before(time):
            if not self._open_segment_starts:
                self._skip_empty_windows()
                if not self._is_next_window_before(time):
                    break
            window_start = self._finalized_tick
            for label, road_user_counts in self._pop_next_window().items():
                clips += _find_clips(label, road_user_counts, window_start)
                segments += self._find_segments(label, road_user_counts, window_start)
        segments.sort(key=lambda segment: segment.start)
        clips.sort(key=lambda clip: clip.start)
        return FinalizedActivities(segments, clips)

    def _is_next_window_before(self, time: float) -> bool:
        return (self._finalized_tick + WINDOW_TICKS) * TICK_SECONDS <= time

    def _skip_empty_windows(self) -> None:
        first_tick = min(movement.start_tick for movement in self._pending_movements)
        self._finalized_tick = max(self._finalized_tick, first_tick // WINDOW_TICKS * WINDOW_TICKS)

    def _pop_next_window(self) -> dict[str, np.ndarray]:
        """Advance by one window. Return, by label, the (WINDOW_TICKS,) number of active road users in each tick."""
        window_start = self._finalized_tick
        window_end = window_start + WINDOW_TICKS
        counts = {label.rstrip(GROUP_SUFFIX): np.zeros(WINDOW_TICKS, int) for label in self._open_segment_starts}
        for label, start_tick, end_tick in self._pending_movements:
            if start_tick < window_end and end_tick > window_start:
                label_counts = counts.setdefault(label, np.zeros(WINDOW_TICKS, int))
                label_counts[max(start_tick - window_start, 0) : end_tick - window_start] += 1
        remaining_movements = (movement for movement in self._pending_movements if movement.end_tick > window_end)
        self._pending_movements = deque(remaining_movements, maxlen=MAX_PENDING_MOVEMENTS)
        self._finalized_tick = window_end
        return counts

    def _find_segments(self, label: str, road_user_counts: np.ndarray, window_start: int) -> list[ActivityInterval]:
        if label.endswith(PEDESTRIAN_SUFFIX):  # pedestrian segments do not distinguish groups
            return self._close_segments(label, road_user_counts > 0, window_start)
        single_segments = self._close_segments(label, road_user_counts == 1, window_start)
        group_segments = self._close_segments(label + GROUP_SUFFIX, road_user_counts > 1, window_start)
        return single_segments + group_segments

    def _close_segments(self, label: str, is_active: np.ndarray, window_start: int) -> list[ActivityInterval]:
        """Return the segments of `label` that end in this window, and store the start of one that continues."""
        is_open = label in self._open_segment_starts
        boundary_ticks = (np.diff(is_active, prepend=is_open).nonzero()[0] + window_start).tolist()
        if is_open:
            boundary_ticks.insert(0, self._open_segment_starts.pop(label))
        if len(boundary_ticks) % 2 == 1:
            self._open_segment_starts[label] = boundary_ticks.pop()
        return [
            _build_activity(label, start_tick, end_tick, margin_ticks=end_tick - start_tick)
            for start_tick, end_tick in zip(boundary_ticks[::2], boundary_ticks[1::2], strict=True)
        ]


def _find_clips(label: str, road_user_counts: np.ndarray, window_start: int) -> list[ActivityInterval]:
    clips = []
    for clip_label, is_active in ((label, road_user_counts == 1), (label + GROUP_SUFFIX, road_user_counts > 1)):
        for clip_index, active_ticks in enumerate(is_active.reshape(-1, CLIP_TICKS).sum(axis=1).tolist()):
            if active_ticks >= MIN_ACTIVE_CLIP_TICKS:
                start_tick = window_start + clip_index * CLIP_TICKS
                margin_ticks = active_ticks - MIN_ACTIVE_CLIP_TICKS + 1
                clips.append(_build_activity(clip_label, start_tick, start_tick + CLIP_TICKS, margin_ticks))
    return clips


def _build_activity(label: str, start_tick: int, end_tick: int, margin_ticks: int) -> ActivityInterval:
    """`margin_ticks` is how many ticks the activity must lose to disappear: the more, the higher its confidence."""
    confidence = margin_ticks / math.hypot(margin_ticks, 2 * BOUNDARY_ERROR_TICKS)
    return ActivityInterval(label, start_tick * TICK_SECONDS, end_tick * TICK_SECONDS, confidence)
