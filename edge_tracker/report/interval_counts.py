"""Counts by regular interval: the turning table and the line table of a study."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic

import numpy as np

from edge_tracker.protocol import schema
from edge_tracker.report.junction import Junction, Movement
from edge_tracker.report.line_directions import DIRECTIONS, LineDirection
from edge_tracker.report.row_cache import CountRow
from edge_tracker.report.statistics import CameraStatistics, Key
from edge_tracker.report.time_units import SECONDS_PER_DAY

INTERVAL_CHOICES_SECONDS = (900, 600, 1200, 1800, 3600)  # in order of preference
# A longer stretch without bins has no rows. One bin from an unset clock would otherwise add decades of them.
MAX_EMPTY_SECONDS = 31 * SECONDS_PER_DAY
# utdf.csv and sumo.xml cannot state the observed time, so they omit an interval that was observed for less than this.
MIN_COMPLETE_FRACTION = 0.98


@dataclass(frozen=True)
class Intervals:
    starts: np.ndarray  # (interval_count,) ascending timestamps
    seconds: int
    bin_interval_indices: np.ndarray  # (bin_count,) the interval in which each bin starts

    def sum_bins(self, bin_values: np.ndarray) -> np.ndarray:
        """Sum `bin_values` (bin_count,) into (interval_count,)."""
        return np.bincount(self.bin_interval_indices, weights=bin_values, minlength=len(self.starts))


@dataclass(frozen=True)
class IntervalCounts(Generic[Key]):
    intervals: Intervals
    keys: Sequence[Key]
    counts: np.ndarray  # (interval_count, key_count, class_count)
    observed_seconds: np.ndarray  # (interval_count, key_count); 0 where the layout lacks the key

    @cached_property
    def is_observed(self) -> np.ndarray:
        """(interval_count, key_count); False where a cell is blank instead of zero."""
        return (self.observed_seconds > 0) | self.counts.any(axis=2)

    def is_complete(self, key_indices: Sequence[int], interval_seconds: int) -> np.ndarray:
        """(interval_count,); True where all `key_indices` have MIN_COMPLETE_FRACTION of `interval_seconds` observed."""
        if not key_indices:
            return np.zeros(len(self.counts), bool)
        return self.observed_seconds[:, key_indices].min(axis=1) >= MIN_COMPLETE_FRACTION * interval_seconds

    def resample(self, group_starts: np.ndarray) -> IntervalCounts[Key]:
        """Sum the intervals that have equal `group_starts` (interval_count,), which must be ascending."""
        starts, first_indices, group_indices = np.unique(group_starts, return_index=True, return_inverse=True)
        if np.array_equal(starts, self.intervals.starts):
            return self
        seconds = self.intervals.seconds * int(np.bincount(group_indices).max())
        intervals = Intervals(starts, seconds, group_indices[self.intervals.bin_interval_indices])
        counts = np.add.reduceat(self.counts, first_indices)
        return IntervalCounts(intervals, self.keys, counts, np.add.reduceat(self.observed_seconds, first_indices))


def build_intervals(statistics: CameraStatistics) -> Intervals:
    """Divide the period into 15-minute intervals or, if the bins do not divide those, into the nearest that they do."""
    base_seconds = min(math.lcm(*set(statistics.bin_seconds.tolist())), SECONDS_PER_DAY)
    seconds = next((choice for choice in INTERVAL_CHOICES_SECONDS if choice % base_seconds == 0), base_seconds)
    # Intervals are numbered from the Unix epoch, like the sensor's bins.
    bin_numbers = statistics.bin_starts // seconds
    before_first = int(statistics.start // seconds) - 1
    after_last = math.ceil(statistics.end / seconds)
    anchors = np.unique(np.r_[before_first, bin_numbers, after_last])
    is_long_gap = np.diff(anchors) * seconds > MAX_EMPTY_SECONDS
    segments = np.split(anchors, np.flatnonzero(is_long_gap) + 1)
    numbers = np.concatenate([np.arange(segment[0], segment[-1] + 1) for segment in segments])[1:-1]
    return Intervals(numbers * seconds, seconds, np.searchsorted(numbers, bin_numbers))


def count_movements(
    statistics: CameraStatistics, intervals: Intervals, junction: Junction, new_names: Mapping[str | None, str]
) -> IntervalCounts[Movement]:
    """Count `junction.movements`. An arm whose name is a key of `new_names` is counted under its new name."""

    def is_configured(layout: schema.Layout, movement: Movement) -> bool:
        names = {None, *(new_names.get(place.name, place.name) for place in layout.arms + layout.corners)}
        return bool(layout.arms) and {movement.origin, movement.destination} <= names

    def get_movement(row: CountRow) -> Movement | None:
        return (
            Movement(row.origin, row.destination, row.turn).rename_arms(new_names) if row.kind == "movement" else None
        )

    return _count_by_interval(statistics, intervals, junction.movements, get_movement, is_configured)


def count_crossings(statistics: CameraStatistics, intervals: Intervals) -> IntervalCounts[LineDirection]:
    def is_configured(layout: schema.Layout, key: LineDirection) -> bool:
        return any(line.name == key.name for line in layout.lines)

    def get_line_direction(row: CountRow) -> LineDirection | None:
        return LineDirection(row.name, row.direction) if row.kind == "line" else None

    names = sorted(series.name or "" for series in statistics.line_series)
    keys = [LineDirection(name, direction) for name in names for direction in DIRECTIONS]
    return _count_by_interval(statistics, intervals, keys, get_line_direction, is_configured)


def _count_by_interval(
    statistics: CameraStatistics,
    intervals: Intervals,
    keys: Sequence[Key],
    get_key: Callable[[CountRow], Key | None],
    is_configured: Callable[[schema.Layout, Key], bool],
) -> IntervalCounts[Key]:
    counts = statistics.scatter_counts(keys, get_key, intervals.bin_interval_indices, len(intervals.starts))
    interval_observed_seconds = intervals.sum_bins(statistics.observed_seconds)
    observed_seconds = np.zeros(counts.shape[:2])
    for key_index, key in enumerate(keys):
        has_key = np.array([is_configured(layout, key) for layout in statistics.layouts], bool)
        configured_seconds = intervals.sum_bins(statistics.observed_seconds * has_key[statistics.bin_layout_indices])
        is_counted_without_layout = (configured_seconds == 0) & counts[:, key_index].any(axis=1)
        observed_seconds[:, key_index] = np.where(
            is_counted_without_layout, interval_observed_seconds, configured_seconds
        )
    return IntervalCounts(intervals, keys, counts, observed_seconds)
