"""Formats numbers, fractions and durations for display."""

from __future__ import annotations

import math

from edge_tracker.report.time_units import SECONDS_PER_DAY, SECONDS_PER_HOUR, SECONDS_PER_MINUTE

DURATION_UNIT_SECONDS = {"day": SECONDS_PER_DAY, "h": SECONDS_PER_HOUR, "min": SECONDS_PER_MINUTE, "s": 1}
MAX_DURATION_UNITS = 2
ROUNDING_TOLERANCE_PER_MILLE = 1e-6


def format_number(value: float) -> str:
    """Format `value` as an integer with thousands separators."""
    return f"{value:,.0f}"


def floor_fraction(fraction: float) -> float:
    """Round `fraction` down to 0.1%, so that only a fraction of 1 shows as 100%."""
    return math.floor(fraction * 1000 + ROUNDING_TOLERANCE_PER_MILLE) / 1000


def format_percentage(fraction: float) -> str:
    return f"{100 * floor_fraction(fraction):g}%"


def format_duration(seconds: float) -> str:
    """Format `seconds` in its two largest units, such as "2 days 3 h"."""
    remaining_seconds = round(seconds)
    units = [unit for unit, unit_seconds in DURATION_UNIT_SECONDS.items() if unit_seconds <= max(remaining_seconds, 1)]
    parts: list[str] = []
    for unit in units[:MAX_DURATION_UNITS]:
        count, remaining_seconds = divmod(remaining_seconds, DURATION_UNIT_SECONDS[unit])
        if count or not parts:
            plural_suffix = "s" if unit == "day" and count > 1 else ""
            parts.append(f"{count} {unit}{plural_suffix}")
    return " ".join(parts)


def abbreviate_name(name: str, max_length: int) -> str:
    """Replace the middle of a long `name` with an ellipsis. Similar names usually differ at one of their ends."""
    if len(name) <= max_length:
        return name
    suffix_length = max_length // 3
    return f"{name[: max_length - suffix_length - 1]}…{name[-suffix_length:]}"


def format_quantity(count: int, noun: str) -> str:
    """Format `count` with the singular or the regular plural of `noun`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
