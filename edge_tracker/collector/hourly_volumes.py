"""Maintains each camera's volumes by UTC hour, for the volume alert and the live page.

A series is the total of the view, the total of the complete movements, or one line. Partial obstruction of the lens
can leave the first unchanged while a line drops to zero. Bins of a turned camera are left out.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from edge_tracker.collector.database import Database
from edge_tracker.protocol import schema

SECONDS_PER_HOUR = 3600
SECONDS_PER_WEEK = 7 * 24 * SECONDS_PER_HOUR
REFERENCE_WEEKS = 6
HISTORY_SECONDS = (REFERENCE_WEEKS + 1) * SECONDS_PER_WEEK
MIN_OBSERVED_SECONDS = SECONDS_PER_HOUR / 2  # for an hour to give a rate

VIEW_SERIES = "road users"
MOVEMENT_SERIES = "turning movements"

_ADD_ON_CONFLICT = """(sensor, camera, hour, series) DO UPDATE SET count = hourly_volumes.count + excluded.count,
    observed_seconds = hourly_volumes.observed_seconds + excluded.observed_seconds"""
_EXTEND_ON_CONFLICT = """(sensor, camera) DO UPDATE SET end_hour = excluded.end_hour
    WHERE excluded.end_hour > volume_cursors.end_hour"""


class HourlyVolume(NamedTuple):
    road_user_count: float
    observed_seconds: float


VolumeSeries = dict[int, HourlyVolume]  # by the Unix time at which the hour starts


def floor_to_hour(unix_time: float) -> int:
    return int(unix_time // SECONDS_PER_HOUR) * SECONDS_PER_HOUR


def list_reference_hours(hour: int, time_zone: tzinfo | None) -> list[int]:
    """Return the same local hour in each of the previous REFERENCE_WEEKS weeks. None selects the system time zone."""
    local_time = datetime.fromtimestamp(hour, time_zone)
    return [floor_to_hour((local_time - timedelta(weeks=week + 1)).timestamp()) for week in range(REFERENCE_WEEKS)]


def get_rate(series: VolumeSeries, hour: int) -> float | None:
    """Return the count per observed second, or None if too little of `hour` was observed."""
    volume = series.get(hour)
    if volume is None or volume.observed_seconds < MIN_OBSERVED_SECONDS:
        return None
    return volume.road_user_count / volume.observed_seconds


def read_series(
    database: Database, sensor: str, camera: str, hours: Iterable[int], series_name: str | None = None
) -> dict[str, VolumeSeries]:
    """Return the volumes of `hours` by series name, for `series_name` or else for all series."""
    query = """SELECT series, hour, count, observed_seconds FROM hourly_volumes
        WHERE sensor = :sensor AND camera = :camera AND hour IN :values"""
    parameters = {"sensor": sensor, "camera": camera}
    if series_name is not None:
        query += " AND series = :series"
        parameters["series"] = series_name
    series_by_name: dict[str, VolumeSeries] = defaultdict(dict)
    for name, hour, count, observed_seconds in database.execute_for_values(query, hours, **parameters):
        series_by_name[name][hour] = HourlyVolume(count, observed_seconds)
    return series_by_name


def add_bins(database: Database, messages: Sequence[schema.Counts]) -> None:
    _update_volumes(database, messages, sign=1)
    _extend_cursors(database, messages)


def subtract_bins(database: Database, messages: Sequence[schema.Counts]) -> None:
    _update_volumes(database, messages, sign=-1)


def _update_volumes(database: Database, messages: Sequence[schema.Counts], sign: int) -> None:
    totals: dict[tuple[str, str, int, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
    for counts in messages:
        if counts.camera_turned:
            continue
        series_counts = _sum_series(counts)
        for hour, fraction in _split_into_hours(counts):
            for name, count in series_counts.items():
                total = totals[counts.sensor, counts.camera, hour, name]
                total[0] += sign * fraction * count
                total[1] += sign * fraction * counts.observed_seconds
    columns = ("sensor", "camera", "hour", "series", "count", "observed_seconds")
    rows = [dict(zip(columns, (*key, *total), strict=True)) for key, total in totals.items()]
    database.insert_rows("hourly_volumes", rows, _ADD_ON_CONFLICT)


def _sum_series(counts: schema.Counts) -> Counter[str]:
    """Return the count of each series, including zero for those that are configured but have no row."""
    totals = Counter({VIEW_SERIES: 0, **{f"line {line.name}": 0 for line in counts.layout.lines}})
    if counts.layout.arms:
        totals[MOVEMENT_SERIES] = 0
    for row in counts.rows:
        if row.kind == "track":
            totals[VIEW_SERIES] += row.count
        elif row.kind == "line":
            totals[f"line {row.name}"] += row.count
        elif row.kind == "movement" and row.turn != "incomplete":
            totals[MOVEMENT_SERIES] += row.count
    return totals


def _split_into_hours(counts: schema.Counts) -> Iterator[tuple[int, float]]:
    """Yield each hour that the bin intersects, with the fraction of the bin that lies in it."""
    start = int(counts.start.timestamp())
    end = start + counts.seconds
    for hour in range(floor_to_hour(start), end, SECONDS_PER_HOUR):
        yield hour, (min(end, hour + SECONDS_PER_HOUR) - max(start, hour)) / counts.seconds


def _extend_cursors(database: Database, messages: Sequence[schema.Counts]) -> None:
    """Mark the hours that `messages` complete as due for the volume check."""
    latest_valid_time = time.time() + SECONDS_PER_HOUR  # a wrong clock must not move a cursor into the future
    hours_by_camera: dict[tuple[str, str], list[int]] = defaultdict(list)
    for counts in messages:
        end = counts.start.timestamp() + counts.seconds
        if end <= latest_valid_time:
            hours_by_camera[counts.sensor, counts.camera].append(floor_to_hour(end))
    rows = [
        {"sensor": sensor, "camera": camera, "next_hour": min(hours), "end_hour": max(hours)}
        for (sensor, camera), hours in hours_by_camera.items()
    ]
    database.insert_rows("volume_cursors", rows, _EXTEND_ON_CONFLICT)
