"""A queue of time intervals that are known before the count bins reach them."""

from __future__ import annotations

import math
from collections import deque

from edge_tracker.analytics.time_interval import TimeInterval

MAX_INTERVAL_COUNT = 10_000


class IntervalQueue:
    """Intervals must be added in order of time. Those that touch are merged."""

    def __init__(self) -> None:
        self._intervals: deque[TimeInterval] = deque(maxlen=MAX_INTERVAL_COUNT)

    @property
    def first_start_time(self) -> float:
        return self._intervals[0].start if self._intervals else math.inf

    def add_interval(self, interval: TimeInterval) -> None:
        if self._intervals and interval.start <= self._intervals[-1].end:
            previous_interval = self._intervals.pop()
            self._intervals.append(TimeInterval(previous_interval.start, max(previous_interval.end, interval.end)))
        elif interval.end > interval.start:
            self._intervals.append(interval)

    def pop_seconds(self, start_time: float, end_time: float) -> float:
        """Return the covered time from `start_time` to `end_time`, and remove the intervals that end by then."""
        seconds = sum(
            max(min(interval.end, end_time) - max(interval.start, start_time), 0) for interval in self._intervals
        )
        while self._intervals and self._intervals[0].end <= end_time:
            self._intervals.popleft()
        return seconds
