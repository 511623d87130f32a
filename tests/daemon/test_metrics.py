import socket
import urllib.error
import urllib.request
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from edge_tracker.daemon import metrics
from edge_tracker.errors import UserError
from edge_tracker.protocol.schema import Health
from tests.support.servers import find_free_port

REQUEST_TIMEOUT_SECONDS = 10

# Every number is distinct, so that a metric that reads the wrong field fails.
HEALTH = Health.model_validate(
    {
        "id": "0" * 32,
        "sensor": "pole",
        "time": "2026-05-14T07:00:00Z",
        "uptime_seconds": 2,
        "version": "0.1.0",
        "runtime_version": None,
        "model": None,
        "provider": None,
        "clock_synced": True,
        "clock_steps": 3,
        "cpu_percent": 4,
        "memory_mb": 5,
        "outbox": {
            "depth": 6,
            "bytes": 7,
            "disk_ok": False,
            "shed_tracks": 8,
            "shed_counts": 9,
            "shed_other": 10,
            "refused": 11,
            "reconnects": 12,
            "resets": 18,
            "resent": 19,
            "unconfirmed": 20,
            "no_subscriber": 21,
        },
        "config": "0123456789abcdef",
        "reload_error": "invalid_model",
        "cameras": [
            {
                "name": "north",
                "state": "ok",
                "turned": False,
                "frames_per_second": 13,
                "looks_per_second": 14,
                "lag_seconds": 15,
                "dropped_looks": 16,
                "reconnects": 17,
            }
        ],
    }
)


@pytest.fixture
def server():
    with closing(metrics.MetricsServer("127.0.0.1", find_free_port())) as metrics_server:
        yield metrics_server


def fetch_page(server, path):
    """Return the HTTP status and the body."""
    host, port = server.server_address
    try:
        response = urllib.request.urlopen(f"http://{host}:{port}{path}", timeout=REQUEST_TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


def test_metrics_page_has_the_documented_names_and_types(server):
    server.set_health(HEALTH)
    _, page = fetch_page(server, "/metrics")
    samples = {
        sample.name: (family.type, sample.labels, sample.value)
        for family in text_string_to_metric_families(page)
        for sample in family.samples
        if sample.labels.get("code") in (None, "invalid_model")
    }
    info_labels = {"version": "0.1.0", "config": "0123456789abcdef", "model": "", "provider": ""}
    north = {"camera": "north"}
    assert samples == {
        "edge_tracker_uptime_seconds": ("gauge", {}, 2),
        "edge_tracker_clock_synced": ("gauge", {}, 1),
        "edge_tracker_clock_steps_total": ("counter", {}, 3),
        "edge_tracker_cpu_percent": ("gauge", {}, 4),
        "edge_tracker_memory_mb": ("gauge", {}, 5),
        "edge_tracker_outbox_depth": ("gauge", {}, 6),
        "edge_tracker_outbox_bytes": ("gauge", {}, 7),
        "edge_tracker_outbox_disk_ok": ("gauge", {}, 0),
        "edge_tracker_outbox_shed_tracks_total": ("counter", {}, 8),
        "edge_tracker_outbox_shed_counts_total": ("counter", {}, 9),
        "edge_tracker_outbox_shed_other_total": ("counter", {}, 10),
        "edge_tracker_outbox_refused_total": ("counter", {}, 11),
        "edge_tracker_outbox_reconnects_total": ("counter", {}, 12),
        "edge_tracker_outbox_resets_total": ("counter", {}, 18),
        "edge_tracker_outbox_resent_total": ("counter", {}, 19),
        "edge_tracker_outbox_unconfirmed": ("gauge", {}, 20),
        "edge_tracker_outbox_no_subscriber_total": ("counter", {}, 21),
        "edge_tracker_info": ("gauge", info_labels, 1),
        "edge_tracker_reload_error": ("gauge", {"code": "invalid_model"}, 1),
        "edge_tracker_camera_ok": ("gauge", north, 1),
        "edge_tracker_camera_turned": ("gauge", north, 0),
        "edge_tracker_camera_frames_per_second": ("gauge", north, 13),
        "edge_tracker_camera_looks_per_second": ("gauge", north, 14),
        "edge_tracker_camera_lag_seconds": ("gauge", north, 15),
        "edge_tracker_camera_dropped_looks_total": ("counter", north, 16),
        "edge_tracker_camera_reconnects_total": ("counter", north, 17),
    }


def test_metrics_page_is_empty_before_the_first_health_message(server):
    assert fetch_page(server, "/metrics") == (200, "")


@pytest.mark.parametrize("path", ["/healthz", "/livez", "/metrics"])
def test_every_path_fails_when_the_heartbeat_times_out(server, monkeypatch, path):
    monkeypatch.setattr(metrics, "HEARTBEAT_TIMEOUT_SECONDS", 0)
    assert fetch_page(server, path) == (503, "stuck\n")


@pytest.mark.parametrize(
    ("camera_changes", "expected_response"),
    [
        ({}, (200, "ok\n")),
        ({"state": "starting"}, (200, "ok\n")),
        ({"state": "down"}, (503, "camera north is down\n")),
        ({"state": "frozen"}, (503, "camera north is frozen\n")),
        ({"state": "blank"}, (503, "camera north is blank\n")),
        ({"turned": True}, (503, "camera north is turned\n")),
    ],
)
def test_camera_fault_fails_healthz_but_not_livez(server, camera_changes, expected_response):
    server.set_health(HEALTH.model_copy(update={"cameras": [HEALTH.cameras[0].model_copy(update=camera_changes)]}))
    assert fetch_page(server, "/healthz?probe=1") == expected_response
    assert fetch_page(server, "/livez") == (200, "ok\n")


def test_idle_connection_does_not_block_other_requests(server, monkeypatch):
    monkeypatch.setattr(server.RequestHandlerClass, "timeout", None)
    with socket.create_connection(server.server_address):
        assert fetch_page(server, "/livez") == (200, "ok\n")


def test_unknown_path_is_not_found(server):
    status, _ = fetch_page(server, "/")
    assert status == 404


def test_port_in_use_is_a_user_error(server):
    _, port = server.server_address
    with pytest.raises(UserError, match=f"metrics_port {port}"):
        metrics.MetricsServer("127.0.0.1", port)
