"""Axis ticks for numeric and time axes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from edge_tracker.report.period import ReportPeriod
from edge_tracker.report.time_units import SECONDS_PER_DAY, SECONDS_PER_HOUR, SECONDS_PER_MINUTE

MAX_TICK_COUNT = 9
MONTH_TICKS_ABOVE_SECONDS = 100 * SECONDS_PER_DAY
END_MARGIN_FRACTION = 0.04  # A label this close to the right end of the axis would overflow.


class Tick(NamedTuple):
    position_percent: float  # from the left or the top
    label: str


def round_up_tick_step(min_step: float) -> float:
    """Return the smallest of 1, 2, 5, 10, 20, 50, ... that is at least `min_step` and at least 1."""
    min_step = max(min_step, 1)
    magnitude = 10 ** math.floor(math.log10(min_step))
    return next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step)


def build_time_ticks(period: ReportPeriod, start: float, end: float) -> list[Tick]:
    timestamps, interval_seconds = period.build_time_grid(start, end, base_seconds=1, max_interval_count=MAX_TICK_COUNT)
    time_format = _choose_tick_format(interval_seconds)
    axis_seconds = end - start
    if axis_seconds > MONTH_TICKS_ABOVE_SECONDS:
        midnights = period.get_midnights(start, end)
        month_starts = [midnight for midnight in midnights if period.get_local_time(midnight).day == 1]
        step_months = math.ceil(len(month_starts) / MAX_TICK_COUNT)
        timestamps = np.array(month_starts[::step_months])
        time_format = "%b %Y"

    is_visible = (timestamps >= start) & (timestamps < end - END_MARGIN_FRACTION * axis_seconds)
    has_hourly_ticks = SECONDS_PER_HOUR <= interval_seconds < SECONDS_PER_DAY
    ticks = []
    for timestamp in timestamps[is_visible]:
        local_time = period.get_local_time(timestamp)
        is_new_day = has_hourly_ticks and local_time.hour == 0
        label = local_time.strftime("%d %b" if is_new_day else time_format)
        ticks.append(Tick(100 * (timestamp - start) / axis_seconds, label))
    return ticks


def _choose_tick_format(interval_seconds: int) -> str:
    if interval_seconds < SECONDS_PER_MINUTE:
        return "%H:%M:%S"
    if interval_seconds < SECONDS_PER_DAY:
        return "%H:%M"
    if interval_seconds == SECONDS_PER_DAY:
        return "%a %d %b"
    return "%d %b"
