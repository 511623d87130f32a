"""Reads the current state of the fleet, for the live page and the metrics."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

from edge_tracker.collector import hourly_volumes
from edge_tracker.collector.alerts import Alert, read_open_alerts
from edge_tracker.collector.database import Database
from edge_tracker.collector.faults import SENSOR_SILENT
from edge_tracker.collector.hourly_volumes import SECONDS_PER_HOUR, HourlyVolume, VolumeSeries
from edge_tracker.collector.sensor_state import OFFLINE_STATUSES, SensorState
from edge_tracker.collector.sequence_ledger import MissingMessages, SequenceLedger
from edge_tracker.collector.state_tables import SENSOR_STATES, SEQUENCE_LEDGERS

_UNOBSERVED_HOUR = HourlyVolume(0, 0)


class SensorSummary(NamedTuple):
    name: str
    state: SensorState
    alerts: list[Alert]
    missing_messages: MissingMessages
    run_conflict_count: int

    @property
    def is_silent(self) -> bool:
        """Whether the stored health may be out of date."""
        return self.state.status in OFFLINE_STATUSES or any(alert.fault == SENSOR_SILENT for alert in self.alerts)

    def list_warnings(self) -> list[str]:
        """Return the problems that raise no alert, because they never clear."""
        warnings = self.state.health.list_warnings() if self.state.health else []
        warnings += self.missing_messages.list_warnings()
        if self.run_conflict_count:
            warnings.append("a different recording of the same time was replaced")
        return warnings


class DailyVolumes(NamedTuple):
    """One camera's road users in each hour of a day. None means unobserved, or without history."""

    counts: list[int | None]
    usual_counts: list[int | None]  # the median of the same hour in previous weeks
    total: int | None
    usual_total: int | None  # for the time that was observed today


def read_sensor_summaries(database: Database) -> list[SensorSummary]:
    """Return the sensors that are not retired, sorted by name."""
    alerts = read_open_alerts(database)
    ledgers = SEQUENCE_LEDGERS.load_all_states(database)
    conflict_counts = dict(database.execute("SELECT sensor, count(*) FROM run_conflicts GROUP BY sensor"))
    return [
        SensorSummary(
            name=name,
            state=state,
            alerts=list(alerts[name].values()),
            missing_messages=(ledgers.get(name) or SequenceLedger()).count_missing_messages(),
            run_conflict_count=conflict_counts.get(name, 0),
        )
        for name, state in sorted(SENSOR_STATES.load_all_states(database).items())
        if not state.is_retired
    ]


def list_day_hours(now: float, time_zone: tzinfo | None) -> range:
    """Return the UTC hours that start on the local day of `now`."""
    today = datetime.fromtimestamp(now, time_zone).date()
    start, end = (datetime.combine(date, time(), time_zone).timestamp() for date in (today, today + timedelta(days=1)))
    return range(math.ceil(start / SECONDS_PER_HOUR) * SECONDS_PER_HOUR, int(end), SECONDS_PER_HOUR)


def read_daily_volumes(
    database: Database, sensors: Sequence[str], hours: range, time_zone: tzinfo | None
) -> dict[str, dict[str, DailyVolumes]]:
    """Return the volumes of `hours`, by sensor and camera."""
    reference_hours = {hour: hourly_volumes.list_reference_hours(hour, time_zone) for hour in hours}
    required_hours = set(hours).union(*reference_hours.values())
    volumes: dict[str, dict[str, DailyVolumes]] = defaultdict(dict)
    query = "SELECT sensor, camera FROM volume_cursors WHERE sensor IN :values ORDER BY camera"
    for sensor, camera in database.execute_for_values(query, sensors):
        series_name = hourly_volumes.VIEW_SERIES
        series = hourly_volumes.read_series(database, sensor, camera, required_hours, series_name)[series_name]
        if series:
            volumes[sensor][camera] = _compute_daily_volumes(series, reference_hours)
    return volumes


def _compute_daily_volumes(series: VolumeSeries, reference_hours: dict[int, list[int]]) -> DailyVolumes:
    counts: list[int | None] = []
    usual_counts: list[int | None] = []
    total = 0.0
    usual_total: float | None = 0.0
    for hour, previous_hours in reference_hours.items():
        rates = [rate for previous in previous_hours if (rate := hourly_volumes.get_rate(series, previous)) is not None]
        usual_rate = statistics.median(rates) if rates else None
        usual_counts.append(None if usual_rate is None else round(usual_rate * SECONDS_PER_HOUR))
        volume = series.get(hour, _UNOBSERVED_HOUR)
        if round(volume.observed_seconds) <= 0:
            counts.append(None)
            continue
        counts.append(round(volume.road_user_count))
        total += volume.road_user_count
        if usual_rate is None or usual_total is None:
            usual_total = None
        else:
            usual_total += usual_rate * volume.observed_seconds
    if all(count is None for count in counts):
        return DailyVolumes(counts, usual_counts, None, None)
    return DailyVolumes(counts, usual_counts, round(total), None if usual_total is None else round(usual_total))
