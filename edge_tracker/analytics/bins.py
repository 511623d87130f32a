"""Accumulates events in bins of UTC time, and records how many seconds of each bin were observed."""

from __future__ import annotations

import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from edge_tracker.analytics.events import (
    Conflict,
    CountedEvent,
    FinishedTrack,
    LineCrossing,
    TurningMovement,
    ZoneOccupancy,
    ZoneVisit,
)
from edge_tracker.analytics.input_faults import InputFaults
from edge_tracker.analytics.interval_queue import IntervalQueue
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.config.models import SECONDS_PER_DAY
from edge_tracker.datatypes.classes import CLASS_NAMES

GRACE_PERIOD_SECONDS = 2.0  # a bin stays open after its end, until a crossing in it has left the hysteresis margin
MAX_SHIFT_DELAY_SECONDS = 60.0  # a camera that goes down neither confirms nor dismisses a suspected shift
BOUNDARY_TOLERANCE_SECONDS = 0.05  # too little of a bin to open it, or to make it partial
MAX_CONSECUTIVE_EMPTY_BINS = 1000  # a longer jump of the source clock is skipped
OBSERVATION_RESUME_SECONDS = 1  # but not if an observed interval starts this soon after the last bin
SPEED_RESOLUTION_KMH = 0.1


class CrossingKey(NamedTuple):
    line_name: str
    is_forward: bool
    class_id: int


class MovementKey(NamedTuple):
    origin: str | None
    destination: str | None
    turn: str
    class_id: int


class ConflictKey(NamedTuple):
    class_id: int
    second_class_id: int


class VisitKey(NamedTuple):
    zone_name: str
    class_id: int


@dataclass
class CountBin:
    start_utc: int  # seconds since 1970
    bin_seconds: int
    occupied_seconds: np.ndarray  # (zones, classes)
    peak_counts: np.ndarray  # (zones, classes)
    elapsed_seconds: float = 0.0
    observed_seconds: float = 0.0
    is_clock_synced: bool | None = None  # throughout the bin; None for a recording
    has_clock_step: bool = False
    has_camera_shift: bool = False
    skipped_seconds: dict[str, float] = field(default_factory=dict)  # by cause
    damaged_frame_count: int = 0
    stray_timestamp_count: int = 0
    skipped_file_count: int = 0
    crossing_counts: Counter[CrossingKey] = field(default_factory=Counter)
    movement_counts: Counter[MovementKey] = field(default_factory=Counter)
    conflict_counts: Counter[ConflictKey] = field(default_factory=Counter)
    visit_counts: Counter[VisitKey] = field(default_factory=Counter)
    dwell_seconds: dict[VisitKey, float] = field(default_factory=dict)
    track_counts: Counter[int] = field(default_factory=Counter)  # by class id
    # By class id; each histogram is keyed by multiples of SPEED_RESOLUTION_KMH.
    speed_histograms: dict[int, Counter[int]] = field(default_factory=dict)
    line_speed_histograms: dict[CrossingKey, Counter[int]] = field(default_factory=dict)

    def add_event(self, event: CountedEvent) -> None:
        match event:
            case LineCrossing():
                crossing_key = CrossingKey(event.line_name, event.is_forward, event.class_id)
                self.crossing_counts[crossing_key] += 1
                if event.speed_kmh is not None:
                    _add_speed(self.line_speed_histograms.setdefault(crossing_key, Counter()), event.speed_kmh)
            case TurningMovement():
                self.movement_counts[MovementKey(event.origin, event.destination, event.turn, event.class_id)] += 1
            case Conflict():
                self.conflict_counts[ConflictKey(event.class_id, event.second_class_id)] += 1
            case ZoneVisit():
                key = VisitKey(event.zone_name, event.class_id)
                self.visit_counts[key] += 1
                self.dwell_seconds[key] = self.dwell_seconds.get(key, 0) + event.dwell_seconds
            case ZoneOccupancy():
                self.occupied_seconds += event.occupied_seconds
                self.peak_counts = np.maximum(self.peak_counts, event.peak_counts)
            case FinishedTrack(has_moved=True):
                self.track_counts[event.class_id] += 1
                if event.speed_kmh is not None:
                    _add_speed(self.speed_histograms.setdefault(event.class_id, Counter()), event.speed_kmh)

    def add_faults(self, faults: InputFaults) -> None:
        self.damaged_frame_count += faults.damaged_frame_count
        self.stray_timestamp_count += faults.stray_timestamp_count
        self.skipped_file_count += faults.skipped_file_count

    def copy_bin(self) -> CountBin:
        """Return a copy that shares no mutable state. `copy.deepcopy` would also copy every key, at each checkpoint."""
        return replace(
            self,
            occupied_seconds=self.occupied_seconds.copy(),
            peak_counts=self.peak_counts.copy(),
            crossing_counts=self.crossing_counts.copy(),
            movement_counts=self.movement_counts.copy(),
            conflict_counts=self.conflict_counts.copy(),
            visit_counts=self.visit_counts.copy(),
            dwell_seconds=self.dwell_seconds.copy(),
            track_counts=self.track_counts.copy(),
            speed_histograms={class_id: histogram.copy() for class_id, histogram in self.speed_histograms.items()},
            line_speed_histograms={key: histogram.copy() for key, histogram in self.line_speed_histograms.items()},
            skipped_seconds=self.skipped_seconds.copy(),
        )


def _add_speed(histogram: Counter[int], speed_kmh: float) -> None:
    histogram[round(speed_kmh / SPEED_RESOLUTION_KMH)] += 1


def round_up_to_bin_length(seconds: int) -> int:
    """Return the shortest valid bin length, which is a divisor of a day, of at least `seconds`."""
    return next(length for length in range(seconds, SECONDS_PER_DAY + 1) if SECONDS_PER_DAY % length == 0)


class OpenBins:
    """The bins that can still receive events. Times are on the source clock; adding `utc_offset` gives UTC."""

    def __init__(self, bin_seconds: int, zone_count: int, start_time: float, utc_offset: float) -> None:
        self._bin_seconds = bin_seconds
        self._zone_count = zone_count
        self.current_time = start_time  # the bins account for all time before it
        self.utc_offset = utc_offset
        self._observed_intervals = IntervalQueue()
        self._skipped_intervals: dict[str, IntervalQueue] = defaultdict(IntervalQueue)  # by cause
        self._pending_faults: deque[InputFaults] = deque()  # later than `current_time`
        self._bins = [self._create_first_bin()]  # oldest first

    def __len__(self) -> int:
        return len(self._bins)

    def add_observed_interval(self, interval: TimeInterval) -> None:
        self._observed_intervals.add_interval(interval)

    def add_skipped_interval(self, interval: TimeInterval, cause: str) -> None:
        self._skipped_intervals[cause].add_interval(interval)

    def add_faults(self, faults: InputFaults) -> None:
        self._pending_faults.append(faults)

    def apply_faults(self, until_time: float) -> None:
        """Add the pending faults from before `until_time` to the last bin."""
        while self._pending_faults and self._pending_faults[0].time < until_time:
            self._bins[-1].add_faults(self._pending_faults.popleft())

    def add_event(self, event: CountedEvent) -> None:
        self._bins[self._find_bin_index(event.time)].add_event(event)

    def advance_time(self, target_time: float, *, is_clock_synced: bool | None, is_camera_shifted: bool) -> bool:
        """Advance to `target_time`, or to the next bin boundary before it. Return whether the target was reached."""
        boundary_time = self._get_last_bin_end_time()
        if self.current_time >= boundary_time and target_time > boundary_time + BOUNDARY_TOLERANCE_SECONDS:
            self._skip_clock_jump(boundary_time, target_time)
            start_utc = max(self._get_bin_start_utc(self.current_time), self._bins[-1].start_utc + self._bin_seconds)
            self._bins.append(self._create_bin(start_utc))
            boundary_time = self._get_last_bin_end_time()

        start_time = self.current_time
        end_time = max(min(target_time, boundary_time), start_time)
        last_bin = self._bins[-1]
        last_bin.elapsed_seconds += end_time - start_time
        last_bin.observed_seconds += self._observed_intervals.pop_seconds(start_time, end_time)
        for cause, intervals in self._skipped_intervals.items():
            seconds = intervals.pop_seconds(start_time, end_time)
            last_bin.skipped_seconds[cause] = last_bin.skipped_seconds.get(cause, 0) + seconds
        if last_bin.is_clock_synced is not False:
            last_bin.is_clock_synced = is_clock_synced
        if is_camera_shifted:
            last_bin.has_camera_shift = True

        self.current_time = end_time
        self.apply_faults(until_time=end_time)
        return target_time <= boundary_time + BOUNDARY_TOLERANCE_SECONDS

    def has_expired_bin(self, shift_suspected_since: float | None) -> bool:
        """Return whether the oldest bin is final: its grace period has passed, and no shift may yet have to flag it."""
        if len(self._bins) < 2:
            return False
        oldest_bin = self._bins[0]
        end_time = self.get_end_time(oldest_bin)
        is_suspect = shift_suspected_since is not None and shift_suspected_since < end_time
        delay_seconds = MAX_SHIFT_DELAY_SECONDS if is_suspect and oldest_bin.observed_seconds else GRACE_PERIOD_SECONDS
        return self.current_time >= end_time + delay_seconds

    def pop_oldest_bin(self) -> CountBin:
        return self._bins.pop(0)

    def mark_camera_shift(self, start_time: float) -> None:
        """Flag the open bins that have counted any time after `start_time`."""
        for count_bin in self._bins:
            if self.get_end_time(count_bin) > start_time:
                count_bin.has_camera_shift = True

    def get_end_time(self, count_bin: CountBin) -> float:
        """Return the end of the time that `count_bin` has counted so far."""
        return min(count_bin.start_utc + count_bin.bin_seconds - self.utc_offset, self.current_time)

    def restart_with_settings(self, bin_seconds: int, zone_count: int) -> None:
        """Discard the open bins, and continue from `current_time` with bins of another length or shape."""
        self._bin_seconds = bin_seconds
        self._zone_count = zone_count
        self._bins = [self._create_first_bin()]

    def mark_clock_step(self) -> None:
        self._bins[-1].has_clock_step = True

    def restart_after_clock_step(self, utc_offset: float) -> None:
        """Discard the open bins, and continue from `current_time` with a new `utc_offset`."""
        self.utc_offset = utc_offset
        self._bins = [self._create_first_bin()]
        self.mark_clock_step()

    def copy_bins(
        self, extra_events: list[CountedEvent], *, is_clock_synced: bool | None, is_camera_shifted: bool
    ) -> list[CountBin]:
        """Return copies of the open bins, with `extra_events` and the current flags added."""
        copies = [count_bin.copy_bin() for count_bin in self._bins]
        for count_bin in copies:
            if is_camera_shifted:
                count_bin.has_camera_shift = True
            if count_bin.is_clock_synced is None:
                count_bin.is_clock_synced = is_clock_synced
        for event in extra_events:
            copies[self._find_bin_index(event.time)].add_event(event)
        return copies

    def _skip_clock_jump(self, boundary_time: float, target_time: float) -> None:
        """If too many empty bins would follow, move `current_time` to the next observed interval or `target_time`."""
        if target_time - boundary_time <= MAX_CONSECUTIVE_EMPTY_BINS * self._bin_seconds:
            return
        next_observed_time = self._observed_intervals.first_start_time
        if next_observed_time >= boundary_time + OBSERVATION_RESUME_SECONDS:
            self.current_time = min(target_time, next_observed_time)

    def _find_bin_index(self, time: float) -> int:
        """Return the index of the bin that contains `time`, or of the nearest open bin."""
        for index in reversed(range(len(self._bins))):
            if self._bins[index].start_utc <= time + self.utc_offset:
                return index
        return 0

    def _get_last_bin_end_time(self) -> float:
        return self._bins[-1].start_utc + self._bin_seconds - self.utc_offset

    def _get_bin_start_utc(self, time: float) -> int:
        return math.floor((time + self.utc_offset) / self._bin_seconds) * self._bin_seconds

    def _create_first_bin(self) -> CountBin:
        return self._create_bin(self._get_bin_start_utc(self.current_time + BOUNDARY_TOLERANCE_SECONDS))

    def _create_bin(self, start_utc: int) -> CountBin:
        shape = (self._zone_count, len(CLASS_NAMES))
        return CountBin(
            start_utc, self._bin_seconds, occupied_seconds=np.zeros(shape), peak_counts=np.zeros(shape, int)
        )
