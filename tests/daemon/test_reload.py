"""SIGHUP and the fallback at start-up, with the daemon in its own process."""

import os
import shutil

from edge_tracker.vision.detection.bundled_models import resolve_model_path
from tests.support.cameras import HttpCamera
from tests.support.daemon_process import COUNTING_LINES, FAST_CONFIG, DaemonProcess, write_config
from tests.support.reload_scenario import reload_daemon, run_reload_scenario
from tests.support.servers import Subscriber, find_free_port

FAST_SETTINGS = FAST_CONFIG | {"health_seconds": 3600}  # Every health message is then caused by a change.


def wait_for_health(daemon, condition=bool, client=None):
    """Return the latest health message once it satisfies `condition`."""

    def get_matching_health():
        payloads = client.get_payloads("/health") if client else daemon.read_payloads("/health")
        return payloads[-1] if payloads and condition(payloads[-1]) else None

    return daemon.wait_until(get_matching_health)


def get_camera_states(health):
    return {camera["name"]: camera["state"] for camera in health["cameras"]}


def test_reloads_under_traffic_lose_no_crossing(tmp_path, street_images):
    result = run_reload_scenario(tmp_path, street_images, reload_count=12)
    assert (result.applied_reload_count, result.rejected_reload_count) == (8, 4)
    assert result.true_crossing_count >= 4
    assert result.binned_crossing_count == result.true_crossing_count
    assert result.crossing_event_count == result.true_crossing_count
    assert result.camera_reconnect_count == 0


def test_reload_adds_replaces_and_removes_cameras_and_reports_each_result(tmp_path, street_images, broker, run_cli):
    with HttpCamera(street_images) as first_camera, HttpCamera(street_images) as second_camera:
        settings = FAST_SETTINGS | {"mqtt": {"url": broker.url}, "cameras": {"north": {"source": first_camera.url}}}
        with Subscriber(broker.port) as client, DaemonProcess(tmp_path, **settings) as daemon:

            def reload_and_wait(condition, **changes):
                write_config(tmp_path, **settings | changes)
                reload_daemon(daemon)
                return wait_for_health(daemon, condition, client)

            first_health = wait_for_health(daemon, lambda health: get_camera_states(health) == {"north": "ok"}, client)
            assert run_cli("check", "--config", tmp_path / "config.yaml").stdout.split()[-1] == first_health["config"]

            cameras = {"north": {"source": second_camera.url}, "south": {"source": first_camera.url}}
            health = reload_and_wait(
                lambda health: list(get_camera_states(health).values()) == ["ok"] * 2, cameras=cameras
            )
            assert health["config"] != first_health["config"]
            assert second_camera.request_count == 1

            running_hash = health["config"]
            health = reload_and_wait(lambda health: health["reload_error"], cameras={"north": {"source": "rtsp:/typo"}})
            assert (health["reload_error"], health["config"]) == ("invalid_config", running_hash)

            health = reload_and_wait(lambda health: list(get_camera_states(health)) == ["north"], sensor_id="other")
            assert (health["reload_error"], health["sensor"]) == ("restart_required", "pole")

            health = reload_and_wait(lambda health: health["reload_error"] is None)
            assert health["config"] == first_health["config"]
            with Subscriber(broker.port) as late_client:
                assert wait_for_health(daemon, client=late_client)["config"] == first_health["config"]


def test_invalid_reload_applies_its_stricter_privacy_level_and_a_restart_keeps_it(tmp_path, street_images):
    with HttpCamera(street_images) as camera:
        cameras = {"north": {"source": camera.url, "lines": COUNTING_LINES}}
        with DaemonProcess(tmp_path, cameras=cameras, privacy={"level": "live"}, **FAST_SETTINGS) as daemon:
            daemon.wait_until(lambda: daemon.read_payloads("/live"))
            (tmp_path / "config.yaml").write_text("privacy:\n  level: counts\ncameras: [\n")
            reload_daemon(daemon)
            wait_for_health(daemon, lambda health: health["reload_error"] == "invalid_config")
            message_count = len(daemon.read_payloads(""))
            bin_count = len(daemon.read_payloads("/counts"))
            daemon.wait_until(lambda: len(daemon.read_payloads("/counts")) > bin_count)
            assert daemon.stop_process() == 0
        assert all("rows" in payload or "cameras" in payload for payload in daemon.read_payloads("")[message_count:])

        with DaemonProcess(tmp_path, privacy={"level": "live"}, unknown_key=1) as daemon:
            assert wait_for_health(daemon)["reload_error"] == "invalid_config"
            daemon.wait_until(lambda: any(counts["observed_seconds"] for counts in daemon.read_payloads("/counts")))
            assert daemon.stop_process() == 0
        assert all("rows" in payload or "cameras" in payload for payload in daemon.read_payloads(""))
        assert "unknown_key" in daemon.read_log()


def test_model_that_was_overwritten_falls_back_to_its_copy_at_reload_and_at_start(tmp_path):
    model_path = shutil.copy(resolve_model_path(None), tmp_path / "model.onnx")
    cameras = {"north": {"source": f"rtsp://127.0.0.1:{find_free_port()}/stream"}}
    settings = FAST_SETTINGS | {"cameras": cameras, "detector": {"model": "model.onnx"}}
    with DaemonProcess(tmp_path, **settings) as daemon:
        model_digest = wait_for_health(daemon)["model"]
        os.truncate(model_path, 5000)
        reload_daemon(daemon)
        health = wait_for_health(daemon, lambda health: health["reload_error"])
        assert (health["reload_error"], health["model"]) == ("invalid_model", model_digest)
    assert "model.onnx: not a runnable ONNX model" in daemon.read_log()
    assert (tmp_path / "state/last-good.json").stat().st_mode & 0o777 == 0o600

    with DaemonProcess(tmp_path, **settings) as daemon:
        health = wait_for_health(daemon)
        assert (health["reload_error"], health["model"]) == ("invalid_model", model_digest)
        shutil.copy(resolve_model_path(None), model_path)
        reload_daemon(daemon)
        wait_for_health(daemon, lambda health: health["reload_error"] is None)
