"""The peak hours of each day and of weekdays, with their peak hour factors and heavy-vehicle shares."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge_tracker.datatypes.classes import PEDESTRIAN
from edge_tracker.report.interval_counts import Intervals
from edge_tracker.report.road_users import HEAVY_VEHICLE_IDS, MOTOR_VEHICLE_IDS
from edge_tracker.report.statistics import CameraStatistics
from edge_tracker.report.time_units import FIRST_WEEKEND_DAY, SECONDS_PER_HOUR, SECONDS_PER_QUARTER_HOUR

MIN_OBSERVED_FRACTION = 0.95  # of each interval of a peak hour
NOON_HOUR = 12
MORNING = "AM"
MIDDAY = "Midday"  # an hour that spans noon
AFTERNOON = "PM"


@dataclass(frozen=True)
class PeakHour:
    day: date
    day_part: str
    start: float
    interval_slice: slice  # into the Intervals
    volume: int
    factor: float | None  # hourly volume / (4 * highest 15-minute volume); None without 15-minute intervals
    heavy_vehicle_fraction: float | None  # of motor vehicles; None if there are none


@dataclass(frozen=True)
class PeakHours:
    daily: list[PeakHour]  # in time order: AM and PM of each day, and the hour that spans noon if it exceeds both

    @property
    def highest(self) -> PeakHour | None:
        return _get_highest(self.daily)

    @property
    def weekday(self) -> list[PeakHour]:
        """The highest AM and the highest PM peak hour from Monday to Friday."""
        weekday_peaks = [peak for peak in self.daily if peak.day.weekday() < FIRST_WEEKEND_DAY]
        peaks = [
            _get_highest([peak for peak in weekday_peaks if peak.day_part == day_part])
            for day_part in (MORNING, AFTERNOON)
        ]
        return [peak for peak in peaks if peak]


def find_peak_hours(statistics: CameraStatistics, intervals: Intervals) -> PeakHours:
    """Compare the fully observed hours of the primary series. At a junction, pedestrians are excluded."""
    intervals_per_hour, remainder_seconds = divmod(SECONDS_PER_HOUR, intervals.seconds)
    if remainder_seconds or len(intervals.starts) < intervals_per_hour:
        return PeakHours([])
    series = statistics.primary_series
    class_counts = np.column_stack([intervals.sum_bins(column) for column in series.counts.T])
    if series.row_kind == "movement":
        class_counts[:, PEDESTRIAN] = 0

    # Each window is a candidate hour: (window_count, intervals_per_hour).
    window_starts = sliding_window_view(intervals.starts, intervals_per_hour)
    window_volumes = sliding_window_view(class_counts.sum(axis=1), intervals_per_hour)
    window_observed_seconds = sliding_window_view(intervals.sum_bins(series.observed_seconds), intervals_per_hour)
    is_observed = (window_observed_seconds >= MIN_OBSERVED_FRACTION * intervals.seconds).all(axis=1)
    is_contiguous = window_starts[:, -1] - window_starts[:, 0] == SECONDS_PER_HOUR - intervals.seconds
    hourly_volumes = np.where(is_observed & is_contiguous, window_volumes.sum(axis=1), 0)

    peaks: dict[tuple[date, str], PeakHour] = {}
    for index in np.argsort(-hourly_volumes, kind="stable")[: np.count_nonzero(hourly_volumes)].tolist():
        start = float(intervals.starts[index])
        local_time = statistics.period.get_local_time(start)
        day = local_time.date()
        day_part = _get_day_part(local_time.hour, local_time.minute)
        is_exceeded = day_part == MIDDAY and ((day, MORNING) in peaks or (day, AFTERNOON) in peaks)
        if (day, day_part) in peaks or is_exceeded:
            continue
        volume = int(hourly_volumes[index])
        factor = None
        if intervals.seconds == SECONDS_PER_QUARTER_HOUR:
            factor = float(volume / (intervals_per_hour * window_volumes[index].max()))
        interval_slice = slice(index, index + intervals_per_hour)
        heavy_fraction = _compute_heavy_vehicle_fraction(class_counts[interval_slice].sum(axis=0))
        peaks[day, day_part] = PeakHour(day, day_part, start, interval_slice, volume, factor, heavy_fraction)
    return PeakHours(sorted(peaks.values(), key=lambda peak: peak.start))


def _get_day_part(start_hour: int, start_minute: int) -> str:
    if start_hour >= NOON_HOUR:
        return AFTERNOON
    return MIDDAY if start_hour == NOON_HOUR - 1 and start_minute else MORNING


def _compute_heavy_vehicle_fraction(class_totals: np.ndarray) -> float | None:
    motor_vehicle_count = class_totals[MOTOR_VEHICLE_IDS].sum()
    return float(class_totals[HEAVY_VEHICLE_IDS].sum() / motor_vehicle_count) if motor_vehicle_count else None


def _get_highest(peaks: list[PeakHour]) -> PeakHour | None:
    return max(peaks, key=lambda peak: peak.volume, default=None)
