"""Divides a camera's time into observed and skipped intervals."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum

from edge_tracker.analytics.time_interval import TimeInterval


class SkipCause(Enum):
    GAP = "gap"  # The source had no frames.
    FROZEN = "frozen"
    BLANK = "blank"


@dataclass(frozen=True)
class SkippedInterval:
    """Overlaps no observed interval and no other skipped interval. Times are in seconds on the clock of the frames."""

    start: float
    end: float
    cause: SkipCause


class IntervalRecorder:
    """Assigns each instant, from the first call on, to exactly one interval.

    Attributes:
        end_time: the end of the last interval.
        skip_cause: why the time after `end_time` is not observed, or None if it may be.
        skipped_seconds: the total length of the skipped intervals, by cause.
    """

    def __init__(self) -> None:
        self.end_time = -math.inf
        self.skip_cause: SkipCause | None = SkipCause.GAP
        self.skipped_seconds = dict.fromkeys(SkipCause, 0.0)

    def observe_until(self, time: float) -> TimeInterval:
        interval = TimeInterval(self.end_time, max(time, self.end_time))
        self.end_time = interval.end
        return interval

    def skip_until(self, time: float) -> list[SkippedInterval]:
        """Return the interval up to `time`, if there is a `skip_cause` and the interval has a length."""
        if self.skip_cause is None or time <= self.end_time:
            return []
        start = self.end_time
        self.end_time = time
        if start == -math.inf:
            return []
        self.skipped_seconds[self.skip_cause] += time - start
        return [SkippedInterval(start, time, self.skip_cause)]
