"""The routes of the live page. Each request has its own database connection, and only reads."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs
from zoneinfo import ZoneInfo

import bottle

from edge_tracker.collector import fleet_summary, metrics
from edge_tracker.collector.database import Database, DatabaseError
from edge_tracker.errors import UserError
from edge_tracker.report.period import ReportPeriod
from edge_tracker.web.server import HttpServer, JsonObject

STATIC_DIRECTORY = Path(__file__).with_name("static")
MAX_SENSORS_PER_REQUEST = 50
MAX_DATABASE_CONNECTIONS = 4
REPORT_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"


class FleetApi:
    """`render_report` returns the HTML for a period and a sensor. `is_connected` refers to the broker."""

    def __init__(
        self,
        open_database: Callable[[], Database],
        render_report: Callable[[ReportPeriod, str], str],
        is_connected: Callable[[], bool],
        time_zone: ZoneInfo | None,
    ) -> None:
        self._open_database = open_database
        self._render_report = render_report
        self._is_connected = is_connected
        self._time_zone = time_zone
        self._connection_slots = threading.Semaphore(MAX_DATABASE_CONNECTIONS)
        self._report_lock = threading.Lock()  # a report of a long period needs much memory

    def add_routes(self, server: HttpServer) -> None:
        server.add_route("GET", "api/sensors", self._get_sensors)
        server.add_route("GET", "api/volumes", self._get_volumes)
        server.add_route("GET", "report", self._get_report)
        server.add_route("GET", "metrics", self._get_metrics)
        server.add_static_directory(STATIC_DIRECTORY)

    def _get_sensors(self) -> JsonObject:
        with self._connect_database() as database:
            summaries = fleet_summary.read_sensor_summaries(database)
        now = time.time()
        return {
            "is_connected": self._is_connected(),
            "date": datetime.fromtimestamp(now, self._time_zone).date().isoformat(),
            "sensors": [_describe_sensor(summary, now) for summary in summaries],
        }

    def _get_volumes(self) -> JsonObject:
        sensors = _get_query_values("sensor")
        if len(sensors) > MAX_SENSORS_PER_REQUEST:
            raise bottle.HTTPError(HTTPStatus.BAD_REQUEST, f"Request at most {MAX_SENSORS_PER_REQUEST} sensors.")
        hours = fleet_summary.list_day_hours(time.time(), self._time_zone)
        with self._connect_database() as database:
            volumes = fleet_summary.read_daily_volumes(database, sensors, hours, self._time_zone)
        return {
            "hours": [f"{datetime.fromtimestamp(hour, self._time_zone):%H:%M}" for hour in hours],
            "cameras": [
                {"sensor": sensor, "name": camera, **daily_volumes._asdict()}
                for sensor, volumes_by_camera in volumes.items()
                for camera, daily_volumes in volumes_by_camera.items()
            ],
        }

    def _get_report(self) -> str:
        sensor, start_text, end_text = (next(iter(_get_query_values(name)), None) for name in ("sensor", "from", "to"))
        if sensor is None:
            raise bottle.HTTPError(HTTPStatus.BAD_REQUEST, "The parameter `sensor` is required.")
        with _translate_errors(), self._report_lock:
            period = ReportPeriod.parse_options(self._time_zone.key if self._time_zone else None, start_text, end_text)
            page = self._render_report(period, sensor)
        bottle.response.set_header("Content-Security-Policy", REPORT_CONTENT_SECURITY_POLICY)
        return page

    def _get_metrics(self) -> bytes:
        with self._connect_database() as database:
            text = metrics.render_metrics(database, self._is_connected())
        bottle.response.content_type = metrics.CONTENT_TYPE
        return text

    @contextlib.contextmanager
    def _connect_database(self) -> Iterator[Database]:
        with _translate_errors(), self._connection_slots, contextlib.closing(self._open_database()) as database:
            yield database


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except DatabaseError:
        raise bottle.HTTPError(HTTPStatus.SERVICE_UNAVAILABLE, "The database is unavailable.") from None
    except UserError as error:
        raise bottle.HTTPError(HTTPStatus.UNPROCESSABLE_ENTITY, str(error)) from None


def _get_query_values(name: str) -> list[str]:
    """Return the non-empty values of the query parameter `name`."""
    values = parse_qs(bottle.request.query_string).get(name, [])
    if not all(value.isprintable() for value in values):
        raise bottle.HTTPError(HTTPStatus.BAD_REQUEST, f"The parameter `{name}` has a control character.")
    return values


def _describe_sensor(summary: fleet_summary.SensorSummary, now: float) -> dict[str, Any]:
    state = summary.state
    health = state.health
    return {
        "name": summary.name,
        "title": state.title,
        "lonlat": state.lonlat,
        "status": "finished" if state.has_finished else state.status,
        "is_silent": summary.is_silent,
        "heard_seconds_ago": round(max(now - state.heard_time, 0)),
        "alerts": [
            {"camera": alert.camera, "description": alert.description, "seconds": round(now - alert.began_time)}
            for alert in summary.alerts
        ],
        "warnings": summary.list_warnings(),
        "health": health
        and {
            "version": health.version,
            "config": health.config,
            "cpu_percent": health.cpu_percent,
            "outbox_depth": health.outbox_depth,
            "cameras": [
                {"name": camera.name, "state": camera.state, "frames_per_second": camera.frames_per_second}
                for camera in health.cameras
            ],
        },
    }
