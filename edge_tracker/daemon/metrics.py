"""Serves the daemon's current health as Prometheus metrics, and as health and liveness checks.

The daemon imports this module only if `metrics_port` is set. Users' alerts depend on the metric names.
"""

from __future__ import annotations

import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from edge_tracker.daemon.health_summary import list_camera_faults
from edge_tracker.errors import UserError
from edge_tracker.pipeline.camera_state import CameraState
from edge_tracker.protocol.schema import CameraHealth, Health, OutboxHealth, ReloadError

PATHS = ("/metrics", "/healthz", "/livez")
HEARTBEAT_TIMEOUT_SECONDS = 30.0
REQUEST_TIMEOUT_SECONDS = 2
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class MetricsServer(ThreadingTCPServer):
    """Serves /metrics, /healthz and /livez from its own threads.

    It does not derive from HTTPServer, which makes a reverse DNS lookup as it binds.
    """

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int) -> None:
        self._health: Health | None = None
        self._last_update_time = time.monotonic()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _MetricsRequestHandler)
        except OSError as error:
            raise UserError(f"metrics_port {port} on metrics_host {host}: {error.strerror}") from None
        threading.Thread(target=self.serve_forever, name="metrics", daemon=True).start()

    def set_health(self, health: Health) -> None:
        """Replace the served values. The main loop counts as stalled HEARTBEAT_TIMEOUT_SECONDS after the last call."""
        self._health = health
        self._last_update_time = time.monotonic()

    def build_response(self, path: str) -> tuple[HTTPStatus, str]:
        """Return the status and body for a GET request of `path`."""
        if path not in PATHS:
            return HTTPStatus.NOT_FOUND, f"not found; the paths are {', '.join(PATHS)}\n"
        if time.monotonic() >= self._last_update_time + HEARTBEAT_TIMEOUT_SECONDS:
            return HTTPStatus.SERVICE_UNAVAILABLE, "stuck\n"
        health = self._health
        if path == "/metrics":
            return HTTPStatus.OK, render_metrics(health) if health else ""
        faults = list_camera_faults(health) if health and path == "/healthz" else []
        if faults:
            return HTTPStatus.SERVICE_UNAVAILABLE, "".join(f"{fault}\n" for fault in faults)
        return HTTPStatus.OK, "ok\n"

    def handle_error(self, *_: Any) -> None:
        """Do not print a traceback when a client disconnects."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _MetricsRequestHandler(BaseHTTPRequestHandler):
    server: MetricsServer
    timeout = REQUEST_TIMEOUT_SECONDS

    def do_GET(self) -> None:
        status, body = self.server.build_response(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", CONTENT_TYPE)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: Any) -> None:
        """Do not log requests."""


def render_metrics(health: Health) -> str:
    """Return the numbers of `health` in the Prometheus text format."""
    return generate_latest(_HealthMetrics(health)).decode()


class _HealthMetrics(Collector):
    def __init__(self, health: Health) -> None:
        self._health = health

    def collect(self) -> Iterator[Metric]:
        yield from _build_process_metrics(self._health)
        yield from _build_config_metrics(self._health)
        yield from _build_outbox_metrics(self._health.outbox)
        yield from _build_camera_metrics(self._health.cameras)


def _build_process_metrics(health: Health) -> Iterator[Metric]:
    yield GaugeMetricFamily("edge_tracker_uptime_seconds", "Time since the daemon started.", health.uptime_seconds)
    if health.clock_synced is not None:
        yield GaugeMetricFamily("edge_tracker_clock_synced", "1 if the clock is synchronized.", health.clock_synced)
    yield CounterMetricFamily("edge_tracker_clock_steps_total", "Steps of the system clock.", health.clock_steps)
    yield GaugeMetricFamily("edge_tracker_cpu_percent", "CPU use, in percent of one core.", health.cpu_percent)
    yield GaugeMetricFamily("edge_tracker_memory_mb", "Resident memory, in megabytes.", health.memory_mb)


def _build_config_metrics(health: Health) -> Iterator[Metric]:
    labels = {"version": health.version, "config": health.config, "model": health.model, "provider": health.provider}
    yield InfoMetricFamily("edge_tracker", "What is running.", {name: value or "" for name, value in labels.items()})
    family = GaugeMetricFamily(
        "edge_tracker_reload_error", "1 for the reason that files are not applied.", labels=["code"]
    )
    for code in get_args(ReloadError):
        family.add_metric([code], health.reload_error == code)
    yield family


def _build_outbox_metrics(outbox: OutboxHealth) -> Iterator[Metric]:
    yield GaugeMetricFamily("edge_tracker_outbox_depth", "Messages in the outbox.", outbox.depth)
    yield GaugeMetricFamily("edge_tracker_outbox_bytes", "Size of the outbox.", outbox.bytes)
    yield GaugeMetricFamily("edge_tracker_outbox_disk_ok", "1 if the outbox can write to disk.", outbox.disk_ok)
    yield CounterMetricFamily(
        "edge_tracker_outbox_shed_tracks_total", "Track messages dropped from a full outbox.", outbox.shed_tracks
    )
    yield CounterMetricFamily(
        "edge_tracker_outbox_shed_counts_total", "Count messages dropped from a full outbox.", outbox.shed_counts
    )
    yield CounterMetricFamily(
        "edge_tracker_outbox_shed_other_total", "Other messages dropped from a full outbox.", outbox.shed_other
    )
    yield CounterMetricFamily("edge_tracker_outbox_refused_total", "Messages that the broker rejected.", outbox.refused)
    yield CounterMetricFamily("edge_tracker_outbox_reconnects_total", "Reconnections to the broker.", outbox.reconnects)
    yield CounterMetricFamily("edge_tracker_outbox_resets_total", "Damaged outbox files replaced.", outbox.resets)
    yield CounterMetricFamily("edge_tracker_outbox_resent_total", "Count messages sent again.", outbox.resent)
    yield CounterMetricFamily(
        "edge_tracker_outbox_no_subscriber_total", "Messages that had no subscriber.", outbox.no_subscriber
    )
    if outbox.unconfirmed is not None:
        yield GaugeMetricFamily(
            "edge_tracker_outbox_unconfirmed", "Count messages that the collector's receipt lacks.", outbox.unconfirmed
        )


def _build_camera_metrics(cameras: Sequence[CameraHealth]) -> Iterator[Metric]:
    def build_family(
        family_type: type[GaugeMetricFamily | CounterMetricFamily],
        name: str,
        description: str,
        get_value: Callable[[CameraHealth], float],
    ) -> Metric:
        family = family_type(name, description, labels=["camera"])
        for camera in cameras:
            family.add_metric([camera.name], get_value(camera))
        return family

    yield build_family(
        GaugeMetricFamily,
        "edge_tracker_camera_turned",
        "1 if the camera has shifted from its reference view.",
        lambda camera: camera.turned,
    )
    yield build_family(
        GaugeMetricFamily,
        "edge_tracker_camera_frames_per_second",
        "Frames received per second.",
        lambda camera: camera.frames_per_second,
    )
    yield build_family(
        GaugeMetricFamily,
        "edge_tracker_camera_looks_per_second",
        "Inference passes per second.",
        lambda camera: camera.looks_per_second,
    )
    yield build_family(
        GaugeMetricFamily,
        "edge_tracker_camera_lag_seconds",
        "Time from the capture of the last frame to the end of its processing.",
        lambda camera: camera.lag_seconds,
    )
    yield build_family(
        CounterMetricFamily,
        "edge_tracker_camera_dropped_looks_total",
        "Frames that were due for inference, but were replaced by a newer frame.",
        lambda camera: camera.dropped_looks,
    )
    yield build_family(
        CounterMetricFamily,
        "edge_tracker_camera_reconnects_total",
        "Attempts to reconnect to the camera.",
        lambda camera: camera.reconnects,
    )
    yield build_family(
        GaugeMetricFamily,
        "edge_tracker_camera_ok",
        "1 if the camera's state is ok.",
        lambda camera: camera.state == CameraState.OK.value,
    )
