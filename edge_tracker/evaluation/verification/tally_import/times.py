"""Converts the dates and times of a tally to seconds from the start of the recording.

A value is accepted if exactly one of its interpretations lies within the recording. That resolves a missing date, the
order of day and month, and the hour that daylight saving repeats, without a guess.
"""

from __future__ import annotations

import contextlib
import re
import unicodedata
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone, tzinfo

from dateutil import parser as date_parser

SPREADSHEET_EPOCH = datetime(1899, 12, 30)
SECONDS_PER_DAY = 86_400
# The recording's first and last frames may be slightly inside a tally's round times.
BOUNDARY_TOLERANCE_SECONDS = 2.0

TIME_RANGE_PATTERN = re.compile(
    r"(.*\d[:.h]?\d\d(?: ?[ap]\.?m\.?)?) ?(?:[\N{EN DASH}\N{EM DASH}~]|-| to ) ?"
    r"(\d{1,2}[:.h]?\d\d(?::\d\d)?(?: ?[ap]\.?m\.?)?)",
    re.IGNORECASE,
)
UTC_OFFSET_PATTERN = re.compile(r"(.*\dT[\d:.]+|.*\d:\d\d:\d\d(\.\d+)?)-\d\d:?\d\d")
HYPHENATED_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d|\d\d?-\d\d?-\d{2,4}")
YEAR_FIRST_PATTERN = re.compile(r"\d{4}\D|\d{8}")
SHORT_TIME_PATTERN = re.compile(r"(\d{1,2})[.h]?(\d\d)( ?[ap]m)?", re.IGNORECASE)  # 715, 7.15 or 7h15
SERIAL_DATE_PATTERN = re.compile(r"0[.,]\d{3,}|\d{5}([.,]\d+)?")  # days since SPREADSHEET_EPOCH
UNIX_TIME_PATTERN = re.compile(r"\d{10}(\.\d+)?")
TIME_OF_DAY_PATTERN = re.compile(r"\d:\d\d|\d ?[ap]\.?m|\dT\d", re.IGNORECASE)
END_OF_DAY_PATTERN = re.compile(r"(?<![\d:])24:00(:00)?$")


def split_time_range(text: str) -> tuple[str, str]:
    """Split `07:00-07:15` into its start and end. The end is empty if `text` is not a range."""
    match = TIME_RANGE_PATTERN.fullmatch(text)
    if match is None or UTC_OFFSET_PATTERN.fullmatch(text) or HYPHENATED_DATE_PATTERN.fullmatch(text):
        return text, ""
    return match[1], match[2]


@dataclass(frozen=True)
class RecordingClock:
    start_time: float  # Unix time
    duration_seconds: float
    time_zone: tzinfo | None  # None selects the system time zone

    def get_local_time(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(self.start_time + seconds, timezone.utc).astimezone(self.time_zone)

    def format_local_time(self, seconds: float) -> str:
        return f"{self.get_local_time(seconds):%Y-%m-%d %H:%M:%S}"

    def parse_start(self, text: str, date_text: str) -> float:
        """Raise ValueError unless `text` is one time in the recording. `date_text` may be empty."""
        full_text = f"{date_text} {text}".strip()
        days = self._parse_date(date_text) if date_text else self._list_days()
        latest_seconds = self.duration_seconds - min(BOUNDARY_TOLERANCE_SECONDS, self.duration_seconds / 2)
        candidates = self._list_candidates(text, days)
        matches = {seconds for seconds in candidates if -BOUNDARY_TOLERANCE_SECONDS <= seconds < latest_seconds}
        if not matches:
            raise ValueError(f"start {full_text!r} is outside the recording, {self._describe_recording_span()}")
        if len(matches) > 1:
            example = self.get_local_time(min(matches)).isoformat(timespec="seconds")
            raise ValueError(f"start {full_text!r} occurs more than once in the recording; write it as {example}")
        return matches.pop()

    def parse_end(self, text: str, start_seconds: float) -> float:
        """Return the first time after `start_seconds` that `text` can mean, or raise ValueError."""
        start_day = self.get_local_time(start_seconds).date()
        candidates = self._list_candidates(text, [start_day, start_day + timedelta(days=1)])
        end_seconds = min((seconds for seconds in candidates if seconds > start_seconds), default=None)
        if end_seconds is None or end_seconds > self.duration_seconds + BOUNDARY_TOLERANCE_SECONDS:
            raise ValueError(
                f"end {text!r} must be after the start and within the recording, {self._describe_recording_span()}"
            )
        return end_seconds

    def _describe_recording_span(self) -> str:
        span = f"which is from {self.format_local_time(0)} to {self.format_local_time(self.duration_seconds)}"
        return f"{span} {self.get_local_time(0).tzname()} (see --start and --timezone)"

    def _list_days(self) -> list[date]:
        first_day = self.get_local_time(-BOUNDARY_TOLERANCE_SECONDS).date()
        last_day = self.get_local_time(self.duration_seconds).date()
        return [first_day + timedelta(days=offset) for offset in range((last_day - first_day).days + 1)]

    def _parse_date(self, text: str) -> list[date]:
        if SERIAL_DATE_PATTERN.fullmatch(text):
            return [_convert_serial_date(text).date()]
        days = {parsed.date() for parsed in _parse_in_each_order(text, self.get_local_time(0).date())}
        if not days:
            raise ValueError(f"expected a date such as 2026-05-14, got {text!r}")
        return sorted(days)

    def _list_candidates(self, text: str, days: list[date]) -> set[float]:
        """Return every time that `text` can mean. One without a date is placed on each of `days`."""
        if UNIX_TIME_PATTERN.fullmatch(text):
            return {float(text) - self.start_time}
        candidates = set()
        for parsed in (parsed for day in days for parsed in _parse_time(text, day)):
            for fold in (0, 1):
                with contextlib.suppress(OverflowError, ValueError, OSError):
                    local_time = parsed.replace(tzinfo=parsed.tzinfo or self.time_zone, fold=fold)
                    candidates.add(local_time.timestamp() - self.start_time)
        if not candidates:
            raise ValueError(f"expected a time such as 07:15 or 2026-05-14 07:15:00, got {text!r}")
        return candidates


def _parse_time(text: str, default_day: date) -> Iterator[datetime]:
    text = unicodedata.normalize("NFKC", text)
    if SERIAL_DATE_PATTERN.fullmatch(text):
        parsed = _convert_serial_date(text)
        yield datetime.combine(default_day, parsed.time()) if parsed.date() == SPREADSHEET_EPOCH.date() else parsed
        return
    if short_time := SHORT_TIME_PATTERN.fullmatch(text):
        text = short_time.expand(r"\1:\2\3")
    text, end_of_day_count = END_OF_DAY_PATTERN.subn("00:00", text)
    if TIME_OF_DAY_PATTERN.search(text):
        for parsed in _parse_in_each_order(text, default_day):
            yield parsed + timedelta(days=end_of_day_count)


def _parse_in_each_order(text: str, default_day: date) -> Iterator[datetime]:
    """Yield `text` parsed as month before day and, unless it starts with the year, as day before month."""
    default_time = datetime.combine(default_day, time())
    for is_day_first in (False,) if YEAR_FIRST_PATTERN.match(text) else (False, True):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", date_parser.UnknownTimezoneWarning)
                parsed = date_parser.parse(text, default=default_time, dayfirst=is_day_first)
        except (ValueError, ArithmeticError, date_parser.UnknownTimezoneWarning):
            continue
        if parsed.year < date.max.year:
            yield parsed


def _convert_serial_date(text: str) -> datetime:
    return SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * SECONDS_PER_DAY))
