"""Start times of recordings: from an option or from a file's name. Also converts local times to Unix time."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo
from enum import Enum
from pathlib import Path

MIN_START_YEAR = 1970
MAX_START_YEAR = 2999
SECONDS_PER_MINUTE = 60
MAX_DATE_DIRECTORY_DEPTH = 4
HOURS_PER_HALF_DAY = 12

_MONTH = r"(?P<month>0[1-9]|1[0-2])"
_DAY = r"(?P<day>[0-3]\d)"
_DATE = rf"(?<!\d)(?P<year>20\d\d)[-_./]?{_MONTH}[-_./]?{_DAY}"
_DATE_TIME_SEPARATOR = r"(?P<separator>T|[-_., ]{1,3}| at )"
_COMPACT_TIME = r"(?P<hour>[0-2]\d)(?P<minute>[0-5]\d)(?P<second>[0-5]\d)"
_SEPARATED_TIME = r"(?P<hour>[0-2]?\d)[-_.:h](?P<minute>[0-5]\d)(?:[-_.:m](?P<second>[0-5]\d))?(?!\d)"
_HALF_DAY = r"(?:\s?(?P<half_day>[ap])m(?![a-z]))?"
_UTC_OFFSET = r"(?:\.\d+)?(?P<utc_offset>Z(?![a-z])|[-_ ]?UTC(?![-+a-z])|[-+][01]\d[-:]?(?:00|30|45)(?!\d))?"

# In order of precedence. If a name has a start and an end time, the first is used.
_NAME_PATTERNS = [
    # ch01_20260514071455, 2026_0514_071455_001F, PXL_20260514_071455123, 20260514T071455Z
    rf"{_DATE}{_DATE_TIME_SEPARATOR}?{_COMPACT_TIME}{_UTC_OFFSET}",
    # CAM01_2026-05-14_07-14-55, 2026-05-14 at 7.14.55 PM, 2026-05-14 07h15
    rf"{_DATE}{_DATE_TIME_SEPARATOR}{_SEPARATED_TIME}{_HALF_DAY}{_UTC_OFFSET}",
    # 20260514T0715. With another separator, four digits could be a file number.
    rf"{_DATE}(?P<separator>T)(?P<hour>[0-2]\d)(?P<minute>[0-5]\d)(?!\d){_UTC_OFFSET}",
    # 260514_071455_001_FH
    rf"(?<!\d)(?P<year>[1-4]\d){_MONTH}{_DAY}[-_]{_COMPACT_TIME}(?!\d)",
]
_UNIX_TIME_PATTERN = r"(?<![\da-z])(1[5-9]\d{8}|2[0-2]\d{8})(?:\d{3})?(?![\da-z])"  # seconds or milliseconds
# The name has only a time, and a directory above it has the date: 2026-05-14/001/07.14.55-07.30.00.dav
_TIME_ONLY_PATTERN = r"(?P<hour>[0-2]\d)[-_.:h](?P<minute>[0-5]\d)[-_.:m](?P<second>[0-5]\d)(?!\d)"
UTC_NAME_PREFIX = "PXL_"  # Pixel phones name their files in UTC


class StartTimeOrigin(Enum):
    OPTION = "option"
    NAME = "name"
    TAG = "tag"
    MODIFIED = "modified"  # the file's modification time, which is only an assumption


@dataclass(frozen=True)
class StatedTime:
    """The start time that a file states. The true time can be up to `resolution_seconds` later."""

    value: datetime  # naive if it is a local time
    origin: StartTimeOrigin
    resolution_seconds: float = 1.0
    is_end_time: bool = False


def parse_start_time(text: str, zone: tzinfo | None) -> float:
    """Convert an ISO 8601 date and time to Unix time, or raise ValueError. A `zone` of None is the system's."""
    try:
        value = datetime.fromisoformat(text.replace("Z", "+00:00"))  # Python 3.10 does not accept "Z"
    except ValueError:
        value = datetime.min
    if not MIN_START_YEAR <= value.year <= MAX_START_YEAR:
        raise ValueError(
            f"expected a date and time from {MIN_START_YEAR} to {MAX_START_YEAR}, such as 2025-05-14T07:00+02:00, "
            f"got {text!r}"
        )
    unix_times = list_unix_times(value, zone)
    if len(unix_times) != 1:
        raise ValueError(f"{describe_invalid_local_time(value, zone)}; add the UTC offset")
    return unix_times[0]


def list_unix_times(value: datetime, zone: tzinfo | None) -> list[float]:
    """Return the times at which the clocks of `zone` show a naive `value`: none or two at a daylight saving change."""
    if value.tzinfo:
        return [value.timestamp()]
    unix_times = {value.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)}
    return sorted(time for time in unix_times if datetime.fromtimestamp(time, zone).replace(tzinfo=None) == value)


def describe_invalid_local_time(value: datetime, zone: tzinfo | None) -> str:
    """Return an error message for a naive `value` that has no Unix time, or two."""
    unix_times = list_unix_times(value, zone)
    if not unix_times:
        return f"{value.isoformat()} does not exist, because the clocks go forward for daylight saving time"
    candidates = (datetime.fromtimestamp(time, timezone.utc).astimezone(zone).isoformat() for time in unix_times)
    return f"{value.isoformat()} is ambiguous, because daylight saving time ends: it is {' or '.join(candidates)}"


def parse_name_time(path: Path) -> StatedTime | None:
    """Return the start time in the name of `path`, or None."""
    for pattern in _NAME_PATTERNS:
        match = re.search(pattern, path.stem, re.IGNORECASE)
        stated_time = _build_stated_time(match.groupdict(), path) if match else None
        if stated_time:
            return stated_time

    unix_time_match = re.search(_UNIX_TIME_PATTERN, path.stem, re.IGNORECASE)
    if unix_time_match:
        return StatedTime(datetime.fromtimestamp(int(unix_time_match[1]), timezone.utc), StartTimeOrigin.NAME)

    time_match = re.match(_TIME_ONLY_PATTERN, path.stem)
    directories = "/".join(path.absolute().parent.parts[-MAX_DATE_DIRECTORY_DEPTH:])
    date_matches = list(re.finditer(rf"{_DATE}(?!\d)", directories))
    if time_match and date_matches:
        return _build_stated_time(date_matches[-1].groupdict() | time_match.groupdict(), path)
    return None


def _build_stated_time(fields: dict[str, str], path: Path) -> StatedTime | None:
    """Return None if the matched `fields` are not a valid date and time."""
    hour = int(fields["hour"])
    if fields.get("half_day"):
        hour = hour % HOURS_PER_HALF_DAY + (HOURS_PER_HALF_DAY if fields["half_day"].lower() == "p" else 0)
    zone = timezone.utc if path.name.startswith(UTC_NAME_PREFIX) else _parse_utc_offset(fields)
    year = int(f"20{fields['year'][-2:]}")
    second = fields.get("second")
    try:
        value = datetime(
            year, int(fields["month"]), int(fields["day"]), hour, int(fields["minute"]), int(second or 0), tzinfo=zone
        )
    except ValueError:
        return None
    return StatedTime(value, StartTimeOrigin.NAME, 1.0 if second else SECONDS_PER_MINUTE)


def _parse_utc_offset(fields: dict[str, str]) -> timezone | None:
    text = fields.get("utc_offset")
    if not text:
        return None
    digits = re.sub(r"\D", "", text)
    if not digits:
        return timezone.utc
    offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:]))
    if text.startswith("+"):
        return timezone(offset)
    # Outside ISO 8601, a hyphen and four digits are more likely an end time or a file number.
    return timezone(-offset) if fields.get("separator") == "T" else None
