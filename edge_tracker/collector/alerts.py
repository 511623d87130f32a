"""Opens and clears the rows of `alerts`, and queues a notification for each change.

Both happen in one exclusive transaction, so a restart or a second collector neither repeats nor omits a change.
"""

from __future__ import annotations

import functools
import html
import json
import logging
import secrets
import time
from collections import defaultdict
from datetime import tzinfo
from typing import NamedTuple

from edge_tracker.collector import hourly_volumes
from edge_tracker.collector.database import Database
from edge_tracker.collector.faults import UNUSUAL_VOLUME, FaultKey, find_faults
from edge_tracker.collector.hourly_volumes import HISTORY_SECONDS, SECONDS_PER_HOUR
from edge_tracker.collector.state_tables import SENSOR_STATES
from edge_tracker.collector.tables import format_unix_time, parse_unix_time
from edge_tracker.collector.volume_anomalies import MAX_WINDOW_HOURS, evaluate_anomaly

ALERT_ID_BYTES = 16
NOTIFICATION_VERSION = 1
NOTIFICATION_EXPIRY_SECONDS = 24 * SECONDS_PER_HOUR
MAX_HOURS_PER_VOLUME_CHECK = 168
VOLUME_CHECK_BUDGET_SECONDS = 0.1  # per call, during which no message is stored

logger = logging.getLogger(__name__)


class Alert(NamedTuple):
    id: str
    sensor: str
    camera: str | None
    fault: str
    description: str
    began_time: float


def read_open_alerts(database: Database) -> dict[str, dict[FaultKey, Alert]]:
    """Return the open alerts by sensor."""
    query = "SELECT id, sensor, camera, fault, description, began FROM alerts WHERE cleared IS NULL ORDER BY began"
    alerts: dict[str, dict[FaultKey, Alert]] = defaultdict(dict)
    for alert_id, sensor, camera, fault, description, began in database.execute(query):
        alert = Alert(alert_id, sensor, camera, fault, description, parse_unix_time(began))
        alerts[sensor][FaultKey(fault, camera)] = alert
    return alerts


def update_health_alerts(database: Database, now: float, listening_time: float) -> None:
    """Apply `faults.find_faults` to every sensor."""
    with database.open_transaction(exclusive=True):
        alerts_by_sensor = read_open_alerts(database)
        for sensor, state in SENSOR_STATES.load_all_states(database).items():
            alerts = alerts_by_sensor[sensor]
            open_faults = {key: alert.description for key, alert in alerts.items()}
            faults = find_faults(state, open_faults, now, listening_time)
            for key, alert in alerts.items():
                is_cleared_by_volume_check = key.fault == UNUSUAL_VOLUME and state.is_camera_in_service(key.camera)
                if key not in faults and not is_cleared_by_volume_check:
                    _clear_alert(database, alert, now)
            for key, description in faults.items():
                if key not in alerts:
                    _open_alert(database, sensor, key, description, now)


def update_volume_alerts(database: Database, time_zone: tzinfo | None) -> bool:
    """Check completed hours in order, for about VOLUME_CHECK_BUDGET_SECONDS. Return True if none was due."""
    deadline = time.monotonic() + VOLUME_CHECK_BUDGET_SECONDS
    with database.open_transaction(exclusive=True):
        query = "SELECT sensor, camera, next_hour, end_hour FROM volume_cursors WHERE next_hour < end_hour"
        cursors = database.execute(query)
        alerts_by_sensor = read_open_alerts(database) if cursors else {}
        for sensor, camera, next_hour, end_hour in cursors:
            first_hour = max(next_hour, end_hour - HISTORY_SECONDS)
            hours = range(first_hour, end_hour, SECONDS_PER_HOUR)[:MAX_HOURS_PER_VOLUME_CHECK]
            open_alert = alerts_by_sensor[sensor].get(FaultKey(UNUSUAL_VOLUME, camera))
            _check_volumes(database, sensor, camera, hours, open_alert, time_zone)
            if time.monotonic() > deadline:
                break
    return not cursors


def delete_expired_notifications(database: Database, now: float) -> None:
    database.execute("DELETE FROM notifications WHERE created_time < :cutoff", cutoff=now - NOTIFICATION_EXPIRY_SECONDS)


def _check_volumes(
    database: Database, sensor: str, camera: str, hours: range, alert: Alert | None, time_zone: tzinfo | None
) -> None:
    get_reference_hours = functools.cache(functools.partial(hourly_volumes.list_reference_hours, time_zone=time_zone))
    window_hours = range(hours.start - MAX_WINDOW_HOURS * SECONDS_PER_HOUR, hours.stop, SECONDS_PER_HOUR)
    required_hours = set(window_hours).union(*map(get_reference_hours, window_hours))
    series_by_name = hourly_volumes.read_series(database, sensor, camera, required_hours)
    for hour in hours:
        anomaly = evaluate_anomaly(alert.description if alert else None, series_by_name, hour, get_reference_hours)
        if anomaly is not None and alert is None:
            alert = _open_alert(database, sensor, FaultKey(UNUSUAL_VOLUME, camera), anomaly, hour + SECONDS_PER_HOUR)
        elif anomaly is None and alert is not None:
            _clear_alert(database, alert, hour + SECONDS_PER_HOUR)
            alert = None

    next_hour = hours[-1] + SECONDS_PER_HOUR
    condition = "sensor = :sensor AND camera = :camera"
    key = {"sensor": sensor, "camera": camera}
    database.execute(f"UPDATE volume_cursors SET next_hour = :hour WHERE {condition}", hour=next_hour, **key)
    cutoff = next_hour - HISTORY_SECONDS
    database.execute(f"DELETE FROM hourly_volumes WHERE {condition} AND hour < :cutoff", cutoff=cutoff, **key)


def _open_alert(database: Database, sensor: str, key: FaultKey, description: str, began_time: float) -> Alert:
    alert = Alert(secrets.token_hex(ALERT_ID_BYTES), sensor, key.camera, key.fault, description, began_time)
    database.insert_rows("alerts", [_build_alert_row(alert, cleared=None)])
    _queue_notification(database, alert, cleared=None)
    return alert


def _clear_alert(database: Database, alert: Alert, cleared_time: float) -> None:
    cleared = format_unix_time(cleared_time)
    database.execute("UPDATE alerts SET cleared = :cleared WHERE id = :id", cleared=cleared, id=alert.id)
    _queue_notification(database, alert, cleared)


def _build_alert_row(alert: Alert, cleared: str | None) -> dict[str, str | None]:
    return {
        "id": alert.id,
        "sensor": alert.sensor,
        "camera": alert.camera,
        "fault": alert.fault,
        "description": alert.description,
        "began": format_unix_time(alert.began_time),
        "cleared": cleared,
    }


def _queue_notification(database: Database, alert: Alert, cleared: str | None) -> None:
    subject = f"{alert.sensor}/{alert.camera}" if alert.camera else alert.sensor
    text = f"{'Cleared' if cleared else 'Alert'}: {subject}: {alert.description}"
    logger.log(logging.INFO if cleared else logging.WARNING, "%s", text)
    payload = {
        "version": NOTIFICATION_VERSION,
        "status": "resolved" if cleared else "firing",
        **_build_alert_row(alert, cleared),
        # Chat services display this field, and would interpret <...> as a link or a mention.
        "text": html.escape(text, quote=False),
    }
    [(last_number,)] = database.execute("SELECT COALESCE(max(number), 0) FROM notifications")
    row = {"number": last_number + 1, "created_time": time.time(), "claim_end_time": 0, "payload": json.dumps(payload)}
    database.insert_rows("notifications", [row])
