"""Compares the traffic of two periods per observed hour, so that unequal lengths and outages do not bias it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.report.line_directions import DIRECTIONS, describe_direction
from edge_tracker.report.row_cache import CountRow
from edge_tracker.report.speeds import LocationSpeeds, summarize_speeds
from edge_tracker.report.statistics import CameraStatistics, CountSeries
from edge_tracker.report.time_units import FIRST_WEEKEND_DAY, HOURS_PER_DAY, SECONDS_PER_HOUR

# From the strictest to the loosest. A stratum is a set of hours whose traffic is expected to be similar.
MATCHING_METHODS = (
    "Only the hours of the day that both periods observed are compared, weekdays and weekends separately.",
    "Only the hours of the day that both periods observed are compared, but weekdays are compared with weekends.",
    "The periods observed different hours of the day, so the change includes the normal variation over a day.",
)
STRATUM_COUNTS = (2 * HOURS_PER_DAY, HOURS_PER_DAY, 1)  # for each of MATCHING_METHODS
LOCATION_NAMES = {"movement": "Junction", "track": "Whole view"}
TOTAL_SUBJECT = "all road users"


class RateChange(NamedTuple):
    location: str
    subject: str
    before_per_hour: float
    after_per_hour: float

    @property
    def relative_change(self) -> float | None:
        return self.after_per_hour / self.before_per_hour - 1 if self.before_per_hour else None


@dataclass(frozen=True)
class Comparison:
    before: CameraStatistics  # the earlier period
    after: CameraStatistics
    rate_changes: list[RateChange]
    speed_pairs: list[tuple[LocationSpeeds, LocationSpeeds]]
    notes: list[str]


def compare_periods(first: CameraStatistics, second: CameraStatistics) -> Comparison:
    before, after = sorted((first, second), key=lambda statistics: statistics.start)
    before_strata = _compute_strata(before)
    after_strata = _compute_strata(after)
    after_series_by_location = {series.location: series for series in after.series}
    rate_changes = []
    notes = []
    for before_series in before.series:
        after_series = after_series_by_location.get(before_series.location)
        if not after_series or not before_series.observed_seconds.any() or not after_series.observed_seconds.any():
            continue
        method, before_weights, after_weights = _match_hours(before_strata, before_series, after_strata, after_series)
        if method not in notes:
            notes.append(method)
        before_rates = dict(_compute_rates(before, before_series, before_weights))
        after_rates = dict(_compute_rates(after, after_series, after_weights))
        for key in before_rates | after_rates:
            rates = (before_rates.get(key, 0), after_rates.get(key, 0))
            if any(rates) or key == TOTAL_SUBJECT:
                subject = describe_direction(after.layout, after_series.name, key) if key in DIRECTIONS else key
                rate_changes.append(
                    RateChange(after_series.name or LOCATION_NAMES[after_series.row_kind], subject, *rates)
                )

    if not rate_changes:
        notes.append("No location was observed in both periods.")
    elif {header.setup for header in before.data.headers} != {header.setup for header in after.data.headers}:
        notes.append("The geometry or the detector differs between the periods.")
    if before.end > after.start:
        notes.append("The periods overlap.")
    return Comparison(before, after, rate_changes, _pair_speeds(before, after), notes)


def _pair_speeds(before: CameraStatistics, after: CameraStatistics) -> list[tuple[LocationSpeeds, LocationSpeeds]]:
    get_key = attrgetter("line_name", "direction", "population")
    after_speeds = {get_key(speeds): speeds for speeds in summarize_speeds(after.data)}
    before_speeds = summarize_speeds(before.data)
    return [(speeds, after_speeds[get_key(speeds)]) for speeds in before_speeds if get_key(speeds) in after_speeds]


def _compute_strata(statistics: CameraStatistics) -> np.ndarray:
    """Return the local hour of each bin, plus 24 on a weekend."""
    local_times = map(statistics.period.get_local_time, statistics.bin_starts.tolist())
    return np.array([time.hour + HOURS_PER_DAY * (time.weekday() >= FIRST_WEEKEND_DAY) for time in local_times], int)


def _match_hours(
    before_strata: np.ndarray, before: CountSeries, after_strata: np.ndarray, after: CountSeries
) -> tuple[str, np.ndarray, np.ndarray]:
    """Return the method, and for each period the weights (bin_count,) that sum its counts to a rate per hour.

    Both periods give a stratum the same weight: the shorter of their observed times in it.
    """
    for method, stratum_count in zip(MATCHING_METHODS, STRATUM_COUNTS, strict=True):
        before_indices = before_strata % stratum_count
        after_indices = after_strata % stratum_count
        before_seconds = np.bincount(before_indices, weights=before.observed_seconds, minlength=stratum_count)
        after_seconds = np.bincount(after_indices, weights=after.observed_seconds, minlength=stratum_count)
        common_seconds = np.minimum(before_seconds, after_seconds)
        if common_seconds.any():
            weights = SECONDS_PER_HOUR * common_seconds / common_seconds.sum()
            before_weights = weights / np.where(before_seconds, before_seconds, 1)
            after_weights = weights / np.where(after_seconds, after_seconds, 1)
            return method, before_weights[before_indices], after_weights[after_indices]
    raise ValueError("both series must have observed time")


def _compute_rates(
    statistics: CameraStatistics, series: CountSeries, bin_weights: np.ndarray
) -> Iterator[tuple[str, float]]:
    """Yield the rate of all road users, then of each class, then of each line direction or turning movement."""
    class_rates = (bin_weights @ series.counts).tolist()
    yield TOTAL_SUBJECT, sum(class_rates)
    yield from zip(CLASS_NAMES, class_rates, strict=True)

    def get_route(row: CountRow) -> str | None:
        if (row.kind, row.name) != (series.row_kind, series.name):
            return None
        return f"{row.origin} → {row.destination}" if row.origin and row.destination else row.direction

    routes = sorted({route for row, _ in statistics.iterate_rows(series.row_kind) if (route := get_route(row))})
    bin_count = len(bin_weights)
    route_counts = statistics.scatter_counts(routes, get_route, np.arange(bin_count), bin_count).sum(axis=2)
    yield from zip(routes, (bin_weights @ route_counts).tolist(), strict=True)
