"""The time interval that a report covers, and its local calendar. Timestamps are seconds since the Unix epoch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta, timezone
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from edge_tracker.errors import ConfigError
from edge_tracker.protocol.parsing import MAX_TIMESTAMP, MIN_TIMESTAMP
from edge_tracker.report.time_units import DAYS_PER_WEEK, SECONDS_PER_DAY

# Each of these divides a day.
INTERVAL_CHOICES_SECONDS = (1, 5, 10, 15, 30, 60, 300, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
TIME_ZONE_SAMPLE_COUNT = 13  # at least one per month of a year, to find both the summer and the winter name
ISO_DATE_LENGTH = len("YYYY-MM-DD")


class TimeGrid(NamedTuple):
    edges: np.ndarray  # (interval_count + 1,) timestamps
    interval_seconds: int  # nominal: a daylight saving change lengthens or shortens an interval of whole days


@dataclass(frozen=True)
class ReportPeriod:
    """The half-open interval [`start`, `end`). A bound of None is unlimited."""

    time_zone: ZoneInfo | None = None  # None selects the system time zone
    start: float | None = None
    end: float | None = None

    @staticmethod
    def parse_options(
        time_zone_name: str | None, start_text: str | None, end_text: str | None, option_prefix: str = "--"
    ) -> ReportPeriod:
        """Parse the values of --timezone, --from and --to. `option_prefix` precedes "from" and "to" in errors."""
        start_option = f"{option_prefix}from"
        end_option = f"{option_prefix}to"
        try:
            time_zone = ZoneInfo(time_zone_name) if time_zone_name else None
        except (KeyError, ValueError, OSError):
            raise ConfigError(
                f"--timezone: {time_zone_name!r} is unknown; expected a name such as Europe/Paris"
            ) from None
        start = _parse_bound(start_text, time_zone, start_option, is_end=False)
        end = _parse_bound(end_text, time_zone, end_option, is_end=True)
        if start is not None and end is not None and start >= end:
            raise ConfigError(f"{end_option} must be later than {start_option}, got {start_text} to {end_text}")
        return ReportPeriod(time_zone, start, end)

    @property
    def is_bounded(self) -> bool:
        return self.start is not None or self.end is not None

    def contains_timestamp(self, timestamp: float) -> bool:
        return (self.start is None or timestamp >= self.start) and (self.end is None or timestamp < self.end)

    def align_to_bins(self, bin_spans: Sequence[tuple[float, float]]) -> ReportPeriod | None:
        """Return the bounded period that is counted, given the start and end of every bin.

        A bin is counted whole if it starts in this period. Returns None if a bound is unlimited and no bin does.
        """
        counted_spans = [span for span in bin_spans if self.contains_timestamp(span[0])]
        if not counted_spans:
            return None if self.start is None or self.end is None else self
        start = min(bin_start for bin_start, _ in counted_spans)
        end = max(bin_end for _, bin_end in counted_spans)
        if self.start is not None:
            split_bin_ends = [bin_end for bin_start, bin_end in bin_spans if bin_start < self.start < bin_end]
            start = min(start, min(split_bin_ends, default=self.start))
        return ReportPeriod(self.time_zone, start, end if self.end is None else max(end, self.end))

    def get_local_time(self, timestamp: float) -> datetime:
        return datetime.fromtimestamp(timestamp, timezone.utc).astimezone(self.time_zone)

    def format_iso_time(self, timestamp: float) -> str:
        """Format the local time with its UTC offset, which disambiguates the hour that daylight saving repeats."""
        return self.get_local_time(timestamp).isoformat()

    def format_display_time(self, timestamp: float, time_format: str = "%a %d %b %Y, %H:%M") -> str:
        return self.get_local_time(timestamp).strftime(time_format)

    def describe_time_zone(self, start: float, end: float) -> str:
        """Return the zone's name or, for the system time zone, its abbreviations from `start` to `end`."""
        if self.time_zone:
            return self.time_zone.key
        timestamps = np.linspace(start, end - 1, TIME_ZONE_SAMPLE_COUNT)
        return " / ".join(dict.fromkeys(self.format_display_time(timestamp, "%Z") for timestamp in timestamps))

    def get_midnights(self, start: float, end: float, step_days: int = 1) -> np.ndarray:
        """Return local midnights, from the last at or before `start` to the first at or after `end`.

        Consecutive midnights are 23 or 25 hours apart across a daylight saving change.
        """
        first_date = self.get_local_time(start).date()
        last_date = self.get_local_time(end - 1).date()
        day_offsets = range(0, (last_date - first_date).days + step_days + 1, step_days)
        dates = (first_date + timedelta(days=day_offset) for day_offset in day_offsets)
        return np.array([datetime.combine(date, time(), self.time_zone).timestamp() for date in dates])

    def build_time_grid(self, start: float, end: float, base_seconds: int, max_interval_count: int) -> TimeGrid:
        """Cover [`start`, `end`) with at most about `max_interval_count` intervals, aligned to local time.

        The interval length is a multiple of `base_seconds`.
        """
        for interval_seconds in sorted({base_seconds, *INTERVAL_CHOICES_SECONDS}):
            is_candidate = interval_seconds % base_seconds == 0 and interval_seconds < SECONDS_PER_DAY
            if is_candidate and (end - start) / interval_seconds <= max_interval_count:
                utc_offset = self.get_local_time(start).utcoffset() or timedelta()
                aligned_offset_seconds = utc_offset.total_seconds() // base_seconds * base_seconds
                first_edge = start - (start + aligned_offset_seconds) % interval_seconds
                return TimeGrid(np.arange(first_edge, end + interval_seconds, interval_seconds), interval_seconds)
        step_days = math.ceil((end - start) / SECONDS_PER_DAY / max_interval_count)
        if step_days != 1:
            step_days = DAYS_PER_WEEK * math.ceil(step_days / DAYS_PER_WEEK)
        return TimeGrid(self.get_midnights(start, end, step_days), step_days * SECONDS_PER_DAY)


def _parse_bound(text: str | None, time_zone: ZoneInfo | None, option: str, *, is_end: bool) -> float | None:
    if text is None:
        return None
    try:
        bound = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        raise ConfigError(
            f"{option}: expected a date or a time, such as 2026-03-29 or 2026-03-29T07:30, got {text!r}"
        ) from None
    if not MIN_TIMESTAMP.year < bound.year < MAX_TIMESTAMP.year:
        raise ConfigError(
            f"{option}: expected a year from {MIN_TIMESTAMP.year + 1} to {MAX_TIMESTAMP.year - 1}, got {text!r}"
        )

    is_date_only = len(text) <= ISO_DATE_LENGTH
    if is_date_only:
        if is_end:
            bound += timedelta(days=1)  # The period includes its last day.
        return bound.replace(tzinfo=time_zone).timestamp()

    if bound.tzinfo is None:
        bound = bound.replace(tzinfo=time_zone)
        if bound.timestamp() != bound.replace(fold=1).timestamp():
            raise ConfigError(
                f"{option}: a daylight saving change skips or repeats {text}; add a UTC offset, such as {text}+01:00"
            )
    return bound.timestamp()
