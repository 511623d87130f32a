"""The fleet's state as Prometheus metrics. Users' rules depend on the metric names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edge_tracker.collector.database import Database
from edge_tracker.collector.fleet_summary import SensorSummary, read_sensor_summaries
from edge_tracker.protocol import topics

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
NAME_PREFIX = "edge_tracker_fleet_"  # distinct from the sensors' own metrics, which one server may also scrape


def render_metrics(database: Database, is_connected: bool) -> bytes:
    [(notification_count,)] = database.execute("SELECT count(*) FROM notifications")
    return generate_latest(_FleetMetrics(read_sensor_summaries(database), is_connected, notification_count))


class _FleetMetrics(Collector):
    def __init__(self, sensors: Sequence[SensorSummary], is_connected: bool, notification_count: int) -> None:
        self._sensors = sensors
        self._is_connected = is_connected
        self._notification_count = notification_count

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            f"{NAME_PREFIX}collector_connected", "1 if this collector is connected to the broker.", self._is_connected
        )
        yield GaugeMetricFamily(
            f"{NAME_PREFIX}pending_notifications", "Notifications that no webhook accepted.", self._notification_count
        )
        yield from self._build_sensor_metrics()
        yield from self._build_health_metrics()

    def _build_sensor_metrics(self) -> Sequence[Metric]:
        online = _create_gauge("sensor_online", "1 if the sensor's status is online.")
        last_heard = _create_gauge("sensor_last_heard_timestamp_seconds", "When health or counts last arrived.")
        alert = _create_gauge("alert", "1 for each open alert.", "camera", "fault")
        missing = _create_gauge("missing_messages", "Numbered messages that have not arrived.", "kind")
        conflicts = _create_gauge("run_conflicts", "Runs that were replaced by a different recording.")
        for sensor in self._sensors:
            online.add_metric([sensor.name], sensor.state.status == topics.STATUS_ONLINE)
            last_heard.add_metric([sensor.name], round(sensor.state.heard_time))
            conflicts.add_metric([sensor.name], sensor.run_conflict_count)
            for open_alert in sensor.alerts:
                alert.add_metric([sensor.name, open_alert.camera or "", open_alert.fault], 1)
            for kind, message_count in sensor.missing_messages._asdict().items():
                missing.add_metric([sensor.name, kind], message_count)
        return online, last_heard, alert, missing, conflicts

    def _build_health_metrics(self) -> Sequence[Metric]:
        info = _create_gauge("sensor_info", "The running version and configuration hash.", "version", "config")
        outbox_depth = _create_gauge("outbox_depth", "Messages in the sensor's outbox.")
        camera_ok = _create_gauge("camera_ok", "1 if the camera's state is ok and its sensor is online.", "camera")
        camera_turned = _create_gauge("camera_turned", "1 if the camera has moved from its reference view.", "camera")
        frame_rate = _create_gauge("camera_frames_per_second", "Frames received per second.", "camera")
        for sensor in self._sensors:
            health = sensor.state.health
            if health is None:
                continue
            info.add_metric([sensor.name, health.version, health.config or ""], 1)
            outbox_depth.add_metric([sensor.name], health.outbox_depth)
            for camera in health.cameras:
                labels = [sensor.name, camera.name]
                camera_ok.add_metric(labels, camera.state == "ok" and not sensor.is_silent)
                camera_turned.add_metric(labels, camera.turned)
                frame_rate.add_metric(labels, camera.frames_per_second)
        return info, outbox_depth, camera_ok, camera_turned, frame_rate


def _create_gauge(name: str, description: str, *other_labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(NAME_PREFIX + name, description, labels=["sensor", *other_labels])
