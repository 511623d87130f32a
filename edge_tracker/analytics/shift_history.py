"""The time intervals during which a camera was shifted from the view that its geometry was drawn for."""

from __future__ import annotations

import math
from dataclasses import dataclass

from edge_tracker.analytics.time_interval import TimeInterval

MAX_INTERVAL_COUNT = 32


@dataclass(frozen=True)
class ShiftHistory:
    """Disjoint half-open intervals [start, end), oldest first. The last ends at infinity while the shift continues."""

    intervals: tuple[TimeInterval, ...] = ()

    @property
    def is_shifted(self) -> bool:
        return bool(self.intervals) and self.intervals[-1].end == math.inf

    def overlaps_interval(self, start: float, end: float) -> bool:
        """Return whether the camera was shifted at any time in the closed interval [start, end]."""
        return any(start < interval.end and end >= interval.start for interval in self.intervals)

    def begin_shift(self, time: float) -> ShiftHistory:
        """Return the history with a shift that continues from `time`."""
        earlier_intervals = [interval for interval in self.intervals if interval.end < time]
        overlapping_starts = [interval.start for interval in self.intervals if interval.end >= time]
        intervals = [*earlier_intervals, TimeInterval(min([time, *overlapping_starts]), math.inf)]
        if len(intervals) > MAX_INTERVAL_COUNT:
            # Merging bounds the memory. Unlike dropping an interval, it cannot make a shifted time appear unshifted.
            intervals[:2] = [TimeInterval(intervals[0].start, intervals[1].end)]
        return ShiftHistory(tuple(intervals))

    def end_shift(self, time: float) -> ShiftHistory:
        """Return the history with the current shift, if there is one, ended at `time`."""
        if not self.is_shifted:
            return self
        return ShiftHistory((*self.intervals[:-1], TimeInterval(self.intervals[-1].start, time)))
