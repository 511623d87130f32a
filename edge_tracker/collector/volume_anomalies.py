"""Compares a camera's recent volumes with those of the same hours in previous weeks.

The comparison covers a trailing window that is long enough to make the counting noise small. The thresholds for
clearing are stricter than those for raising, so that one fault gives one alert.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from edge_tracker.collector.hourly_volumes import REFERENCE_WEEKS, SECONDS_PER_HOUR, VolumeSeries, get_rate

MIN_REFERENCE_WEEKS = 2
MIN_WINDOW_HOURS = 8  # observed hours, for a camera that is blank at night
TARGET_WINDOW_HOURS = 18
MAX_WINDOW_HOURS = 24
TARGET_WINDOW_COUNT = 1500  # road users, expected or counted; the window grows until it reaches both targets
MIN_WINDOW_COUNT = 150  # below it, a drop by half is within the counting noise

RAISE_LOW_RATIO = 0.64
RAISE_HIGH_RATIO = 2.0
CLEAR_LOW_RATIO = 0.8
CLEAR_HIGH_RATIO = 1.5

ReferenceHourLookup = Callable[[int], list[int]]


@dataclass(frozen=True)
class WindowComparison:
    window_hours: int
    actual_count: float
    weekly_counts: list[float]  # ascending: what each reference week's rates give for the observed time

    def is_outside(self, low_ratio: float, high_ratio: float) -> bool:
        """Compare with the second lowest and the second highest week, so that one abnormal week has no effect.

        With only two weeks, both are used.
        """
        typical_counts = self.weekly_counts[1:-1] or self.weekly_counts
        return not low_ratio * typical_counts[0] <= self.actual_count <= high_ratio * typical_counts[-1]

    def describe_deviation(self, series_name: str) -> str:
        usual_count = statistics.median(self.weekly_counts)
        return f"{series_name}: {self.actual_count:,.0f} in {self.window_hours} h, where {usual_count:,.0f} is usual"


def evaluate_anomaly(
    anomaly: str | None, series_by_name: Mapping[str, VolumeSeries], hour: int, get_reference_hours: ReferenceHourLookup
) -> str | None:
    """Return the description of the camera's anomaly after `hour`, or None. `anomaly` is the one before `hour`."""
    comparisons = {
        name: comparison
        for name, series in sorted(series_by_name.items())
        if (comparison := compare_window(series, hour, get_reference_hours))
    }
    if anomaly is None:
        for name, comparison in comparisons.items():
            if comparison.is_outside(RAISE_LOW_RATIO, RAISE_HIGH_RATIO):
                return comparison.describe_deviation(name)
        return None
    is_abnormal = any(comparison.is_outside(CLEAR_LOW_RATIO, CLEAR_HIGH_RATIO) for comparison in comparisons.values())
    return anomaly if is_abnormal or not comparisons else None


def compare_window(
    series: VolumeSeries, last_hour: int, get_reference_hours: ReferenceHourLookup
) -> WindowComparison | None:
    """Compare the window that ends with `last_hour`. Return None if it has too little history or traffic."""
    if get_rate(series, last_hour) is None:
        return None
    actual_count = 0.0
    usual_count = 0.0
    weekly_counts = [0.0] * REFERENCE_WEEKS
    weekly_hour_counts = [0] * REFERENCE_WEEKS
    compared_hour_count = 0
    for window_hours in range(1, MAX_WINDOW_HOURS + 1):
        hour = last_hour - (window_hours - 1) * SECONDS_PER_HOUR
        rates = [get_rate(series, reference_hour) for reference_hour in get_reference_hours(hour)]
        known_rates = [rate for rate in rates if rate is not None]
        if get_rate(series, hour) is None or len(known_rates) < MIN_REFERENCE_WEEKS:
            continue
        volume = series[hour]
        median_rate = statistics.median(known_rates)
        for week, rate in enumerate(rates):
            weekly_counts[week] += (median_rate if rate is None else rate) * volume.observed_seconds
            if rate is not None:
                weekly_hour_counts[week] += 1
        actual_count += volume.road_user_count
        usual_count += median_rate * volume.observed_seconds
        compared_hour_count += 1
        if compared_hour_count >= TARGET_WINDOW_HOURS and max(actual_count, usual_count) >= TARGET_WINDOW_COUNT:
            break

    # A reference week is used only if it observed more than half of the compared hours.
    observed_weekly_counts = sorted(
        count
        for count, hour_count in zip(weekly_counts, weekly_hour_counts, strict=True)
        if 2 * hour_count > compared_hour_count
    )
    has_history = compared_hour_count >= MIN_WINDOW_HOURS and len(observed_weekly_counts) >= MIN_REFERENCE_WEEKS
    if not has_history or max(actual_count, usual_count) < MIN_WINDOW_COUNT:
        return None
    return WindowComparison(window_hours, actual_count, observed_weekly_counts)
