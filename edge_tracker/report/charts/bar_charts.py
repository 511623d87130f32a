"""Bar charts stacked by class: volume over time, the average day, and the speed distribution."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edge_tracker.datatypes.classes import BICYCLE, BUS, CAR, CLASS_NAMES, MOTORCYCLE, PEDESTRIAN, TRUCK
from edge_tracker.report.charts.axes import MAX_TICK_COUNT, Tick, build_time_ticks, round_up_tick_step
from edge_tracker.report.formatting import format_duration, format_number
from edge_tracker.report.period import TimeGrid
from edge_tracker.report.speed_histogram import BUCKET_COUNT, SpeedUnit, compute_quantile_kmh
from edge_tracker.report.speeds import LocationSpeeds
from edge_tracker.report.statistics import CameraStatistics, CountSeries
from edge_tracker.report.time_units import HOURS_PER_DAY, SECONDS_PER_DAY, SECONDS_PER_MINUTE

MAX_BAR_COUNT = 200
MAX_GRID_INTERVAL_COUNT = 4
STACK_ORDER = (CAR, BUS, TRUCK, MOTORCYCLE, BICYCLE, PEDESTRIAN)  # from the bottom: cars are usually the most frequent
MIN_REPORTED_UNOBSERVED_FRACTION = 0.005  # Below this, the tooltip would read "100% observed".
DAY_TICK_INTERVAL_HOURS = 3
SPEED_AXIS_QUANTILE = 0.999  # Faster outliers go into the last bar.
WIDE_SPEED_BARS_FROM = 25  # An axis this long, in km/h or mph, has bars of WIDE_SPEED_BAR_WIDTH instead of 1.
WIDE_SPEED_BAR_WIDTH = 5


class BarSegment(NamedTuple):
    class_name: str
    top_percent: float
    height_percent: float


@dataclass(frozen=True)
class Bar:
    left_percent: float
    width_percent: float
    segments: list[BarSegment]
    unobserved_fraction: float
    tooltip: str


@dataclass(frozen=True)
class BarChart:
    bars: list[Bar]
    y_ticks: list[Tick]
    x_ticks: list[Tick]
    unit: str = ""
    markers: list[Tick] = field(default_factory=list)  # labeled vertical lines


class VolumeScale(NamedTuple):
    grid: TimeGrid
    max_total: float  # The y axis reaches at least this value.


def fit_volume_scale(cameras: Sequence[CameraStatistics]) -> VolumeScale:
    """Return one scale for the primary series of all `cameras`, which share their period."""
    bin_lengths_seconds = {seconds for statistics in cameras for seconds in statistics.bin_seconds.tolist()}
    base_seconds = min(math.lcm(*bin_lengths_seconds), SECONDS_PER_DAY)
    grid = cameras[0].period.build_time_grid(cameras[0].start, cameras[0].end, base_seconds, MAX_BAR_COUNT)
    bar_totals = [item.sum_by_interval(grid.edges, item.primary_series.counts.sum(axis=1)) for item in cameras]
    return VolumeScale(grid, float(np.max(bar_totals)))


def build_volume_chart(statistics: CameraStatistics, series: CountSeries, scale: VolumeScale) -> BarChart:
    period = statistics.period
    edges, interval_seconds = scale.grid
    bar_seconds = np.maximum(np.diff(edges.clip(statistics.start, statistics.end)), 1)
    unobserved_fractions = (1 - statistics.sum_by_interval(edges, series.observed_seconds) / bar_seconds).clip(0, 1)
    time_format = _choose_tooltip_format(interval_seconds)
    labels = [period.get_local_time(edge).strftime(time_format) for edge in edges[:-1]]
    counts = statistics.sum_by_interval(edges, series.counts)
    bars, y_ticks = _stack_bars(edges, counts, unobserved_fractions, labels, scale.max_total)
    unit = "per " + format_duration(interval_seconds).removeprefix("1 ")
    return BarChart(bars, y_ticks, build_time_ticks(period, edges[0], edges[-1]), unit)


def build_average_day_chart(statistics: CameraStatistics) -> BarChart:
    hourly_rates, observed_seconds = statistics.compute_average_day()
    unobserved_fractions = (observed_seconds == 0).astype(float)
    labels = [f"{hour:02}:00" for hour in range(HOURS_PER_DAY)]
    bars, y_ticks = _stack_bars(np.arange(HOURS_PER_DAY + 1), hourly_rates, unobserved_fractions, labels)
    tick_hours = range(0, HOURS_PER_DAY, DAY_TICK_INTERVAL_HOURS)
    return BarChart(bars, y_ticks, [Tick(100 * hour / HOURS_PER_DAY, labels[hour]) for hour in tick_hours])


def build_speed_chart(speeds: LocationSpeeds, unit: SpeedUnit) -> BarChart | None:
    """Chart the population of `speeds`, with a marker at its 85th percentile. None if every bucket is suppressed."""
    total_counts = speeds.population_histogram.bucket_counts
    if not total_counts.any():
        return None
    p85_speed = unit.convert_speed(speeds.p85_kmh)
    max_speed = max(compute_quantile_kmh(total_counts, SPEED_AXIS_QUANTILE) / unit.kmh_per_unit, p85_speed or 0) + 1
    tick_step = round_up_tick_step(max_speed / MAX_TICK_COUNT)
    axis_end = tick_step * math.ceil(max_speed / tick_step)
    bar_width = 1 if max_speed < WIDE_SPEED_BARS_FROM else WIDE_SPEED_BAR_WIDTH
    edges = np.arange(0, axis_end + 1, bar_width, dtype=int)

    edges_kmh = np.r_[edges[:-1] * unit.kmh_per_unit, BUCKET_COUNT]
    bar_counts = np.zeros((len(edges) - 1, len(CLASS_NAMES)))
    for class_name in speeds.population_classes:
        cumulative_counts = np.r_[0, speeds.histograms_by_class[class_name].bucket_counts.cumsum()]
        counts_below_edges = np.interp(edges_kmh, np.arange(BUCKET_COUNT + 1), cumulative_counts)
        bar_counts[:, CLASS_NAMES.index(class_name)] = np.diff(counts_below_edges)
    labels = [f"{lower_speed} to {lower_speed + bar_width} {unit.symbol}" for lower_speed in edges[:-2]]
    labels.append(f"{edges[-2]} {unit.symbol} or more")
    bars, y_ticks = _stack_bars(edges, bar_counts, np.zeros(len(labels)), labels)

    x_ticks = [Tick(100 * speed / edges[-1], format_number(speed)) for speed in np.arange(0, axis_end, tick_step)]
    markers = [] if p85_speed is None else [Tick(100 * p85_speed / edges[-1], f"85%: {p85_speed:.1f}")]
    return BarChart(bars, y_ticks, x_ticks, markers=markers)


def _choose_tooltip_format(interval_seconds: int) -> str:
    if interval_seconds < SECONDS_PER_MINUTE:
        return "%a %d %b %H:%M:%S %Z"
    if interval_seconds < SECONDS_PER_DAY:
        return "%a %d %b %H:%M %Z"
    return "%a %d %b %Y"


def _stack_bars(
    edges: np.ndarray, counts: np.ndarray, unobserved_fractions: np.ndarray, labels: list[str], min_axis_end: float = 0
) -> tuple[list[Bar], list[Tick]]:
    """Return the bars and the y ticks.

    Shapes: `edges` (bar_count + 1,), `counts` (bar_count, class_count), `unobserved_fractions` (bar_count,).
    """
    max_total = max(counts.sum(axis=1).max(), min_axis_end, 1)
    tick_step = round_up_tick_step(max_total / MAX_GRID_INTERVAL_COUNT)
    axis_end = tick_step * math.ceil(max_total / tick_step)
    edges_percent = 100 * (edges - edges[0]) / (edges[-1] - edges[0])

    bars = []
    for index, label in enumerate(labels):
        class_counts = {CLASS_NAMES[class_id]: counts[index, class_id] for class_id in STACK_ORDER}
        class_counts = {class_name: count for class_name, count in class_counts.items() if count}
        heights_percent = 100 * np.array(list(class_counts.values())) / axis_end
        tops_percent = 100 - heights_percent.cumsum()
        bars.append(
            Bar(
                left_percent=edges_percent[index],
                width_percent=edges_percent[index + 1] - edges_percent[index],
                segments=list(map(BarSegment, class_counts, tops_percent, heights_percent)),
                unobserved_fraction=unobserved_fractions[index],
                tooltip=_format_tooltip(label, class_counts, unobserved_fractions[index]),
            )
        )
    tick_values = np.arange(0, axis_end + tick_step / 2, tick_step)
    return bars, [Tick(100 - 100 * value / axis_end, format_number(value)) for value in tick_values]


def _format_tooltip(label: str, class_counts: Mapping[str, float], unobserved_fraction: float) -> str:
    if class_counts:
        summary = ", ".join(f"{format_number(count)} {class_name}" for class_name, count in class_counts.items())
    else:
        summary = "not observed" if unobserved_fraction == 1 else "none"
    if MIN_REPORTED_UNOBSERVED_FRACTION < unobserved_fraction < 1:
        summary += f" ({1 - unobserved_fraction:.0%} observed)"
    return f"{label}: {summary}"
