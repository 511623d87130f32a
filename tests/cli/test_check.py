import subprocess

import numpy as np
import pytest

from edge_tracker.config import CameraConfig
from edge_tracker.daemon.camera_check import check_camera
from edge_tracker.errors import UserError
from edge_tracker.vision.detection.bundled_models import resolve_model_path
from tests.support.cameras import HttpCamera
from tests.support.daemon_process import build_command, write_config
from tests.support.servers import find_free_port
from tests.support.stream_servers import StreamServer

TIMEOUT_SECONDS = 100


def test_check_live_reports_every_subject_without_the_password(tmp_path, broker, street_images):
    with HttpCamera(street_images) as working_camera, HttpCamera([np.zeros_like(street_images[0])]) as covered_camera:
        cameras = {
            "working": {"source": working_camera.url},
            "covered": {"source": covered_camera.url},
            "unreachable": {"source": f"rtsp://admin:hunter2@127.0.0.1:{find_free_port()}/stream"},
        }
        config_path = write_config(tmp_path, mqtt={"url": broker.url}, cameras=cameras)
        command = build_command("check", "--live", "--config", config_path)
        result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)

    statuses = {}
    details = {}
    for line in result.stdout.splitlines():
        status, remainder = line.split(maxsplit=1)
        subject, detail = remainder.split(": ", maxsplit=1)
        statuses[subject] = status
        details[subject] = detail
    assert result.returncode == 1
    assert "hunter2" not in result.stdout + result.stderr
    camera_subjects = [f"camera {name}" for name in cameras]
    statuses.pop("swap", None)  # depends on the machine
    assert list(statuses) == ["configuration", *camera_subjects, "broker", "state", "clock", "model", "compute"]
    assert [subject for subject in statuses if statuses[subject] == "FAIL"] == ["camera covered", "camera unreachable"]
    assert statuses["broker"] == "ok"
    assert details["camera working"].startswith("384x288")
    assert "black or covered" in details["camera covered"]
    assert "refused" in details["camera unreachable"]


@pytest.mark.parametrize(("byte_count", "expected_message"), [(None, "no such model"), (5000, "not a runnable ONNX")])
def test_check_rejects_a_missing_or_truncated_model(run_cli, tmp_path, byte_count, expected_message):
    if byte_count:
        (tmp_path / "model.onnx").write_bytes(resolve_model_path(None).read_bytes()[:byte_count])

    result = run_cli("check", "--config", write_config(tmp_path, detector={"model": "model.onnx"}))

    assert (result.exit_code, result.stdout) == (2, "")
    assert f"model.onnx: {expected_message}" in result.stderr


def test_check_loads_a_bundled_model_by_name_without_the_configured_gpu(run_cli, tmp_path):
    result = run_cli("check", "--config", write_config(tmp_path, detector={"model": "small", "provider": "tensorrt"}))
    assert result.exit_code == 0
    assert "ok    model" in result.stdout


@pytest.mark.parametrize(
    ("mqtt", "expected_message"),
    [
        ({"url": "mqtt://broker.example", "username": "pole", "password": "hunter2"}, "allow_unencrypted_password"),
        ({"url": "mqtts://broker.example", "ca_file": "config.yaml"}, "mqtt.ca_file"),
        ({"url": "mqtts://broker.example", "password": "hunter2"}, "mqtt.username: required"),
    ],
)
def test_check_rejects_credentials_that_run_would_reject(run_cli, tmp_path, mqtt, expected_message):
    result = run_cli("check", "--config", write_config(tmp_path, mqtt=mqtt))
    assert result.exit_code == 2
    assert expected_message in result.stderr


def test_check_warns_of_a_secret_that_is_not_on_this_machine(run_cli, tmp_path):
    mqtt = {"url": "mqtts://broker.example", "username": "pole", "password_file": "absent"}
    result = run_cli("check", "--config", write_config(tmp_path, mqtt=mqtt))
    assert result.exit_code == 0
    assert f"warn  secrets: mqtt.password_file: {tmp_path}/absent is missing" in result.stdout


def test_check_live_names_an_untrusted_camera_certificate(tmp_path):
    certificate = (tmp_path / "camera.crt", tmp_path / "camera.key")
    options = ["-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=camera", "-out", certificate[0]]
    subprocess.run(["openssl", "req", *options, "-keyout", certificate[1]], check=True, capture_output=True)

    with StreamServer(certificate=certificate) as server, pytest.raises(UserError, match="set the camera's ca_file"):
        check_camera("north", CameraConfig(source=server.url))
