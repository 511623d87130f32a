"""Holds the records of individual road users until they may be published.

With a `time_step` above 1, all records of one step are released together, a fixed delay after its end. The delay
exceeds the usual time that a record takes to become final, so the time of release says nothing about the time within
the step. A record that is later still waits for the next release.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass

from edge_tracker.analytics.aggregator import MAX_ACTIVITY_DELAY_SECONDS
from edge_tracker.analytics.events import ActivityInterval, IndividualEvent

EVENT_DELAY_SECONDS = 60.0
ACTIVITY_DELAY_SECONDS = MAX_ACTIVITY_DELAY_SECONDS + EVENT_DELAY_SECONDS
MAX_HELD_RECORDS = 100_000  # beyond this, the oldest are dropped; the counts are not affected


@dataclass(slots=True)
class HeldRecord:
    """`start` and `end` bound the time that `content` describes, on the source clock."""

    content: IndividualEvent | ActivityInterval
    start: float
    end: float
    utc_offset: float
    is_clip: bool = False  # of an ActivityInterval
    release_time: float = -math.inf


class ReleaseQueue:
    def __init__(self, time_step: int) -> None:
        self._time_step = time_step
        self._records: deque[HeldRecord] = deque(maxlen=MAX_HELD_RECORDS)
        self._next_release_time = math.inf
        self._previous_time = -math.inf

    def add_record(self, record: HeldRecord) -> None:
        record.release_time = self._compute_release_time(record)
        self._next_release_time = min(self._next_release_time, record.release_time)
        self._records.append(record)

    def pop_due_records(self, time: float, unverified_start_time: float) -> list[HeldRecord]:
        """Remove and return the records that are due at `time` and end no later than `unverified_start_time`."""
        self._previous_time = time
        if time < self._next_release_time:
            return []
        due_records = []
        for record in self._pop_all_records():
            if record.release_time <= time and record.end <= unverified_start_time:
                due_records.append(record)
            else:
                self.add_record(record)
        return due_records

    def set_time_step(self, time_step: int) -> None:
        self._time_step = time_step
        for record in self._pop_all_records():
            self.add_record(record)

    def clear_records(self) -> None:
        self._pop_all_records()

    def _pop_all_records(self) -> list[HeldRecord]:
        records = list(self._records)
        self._records.clear()
        self._next_release_time = math.inf
        return records

    def _compute_release_time(self, record: HeldRecord) -> float:
        has_stream_ended = self._previous_time == math.inf
        if self._time_step == 1 or has_stream_ended:
            return -math.inf
        is_activity = isinstance(record.content, ActivityInterval)
        delay_seconds = ACTIVITY_DELAY_SECONDS if is_activity else EVENT_DELAY_SECONDS
        published_time = record.start if is_activity else record.end
        utc_time = max(published_time, self._previous_time - delay_seconds) + record.utc_offset
        return (utc_time // self._time_step + 1) * self._time_step - record.utc_offset + delay_seconds
