"""End-to-end tests of the daemon against a real Mosquitto."""

import codecs
import subprocess

import jinja2
import pytest

from tests.support.cameras import HttpCamera
from tests.support.daemon_process import COUNTING_LINES, FAST_CONFIG, DaemonProcess, count_line_crossings
from tests.support.fault_injection import count_crossing_events
from tests.support.message_factory import make_track_message
from tests.support.outboxes import fill_outbox, serialize_pair
from tests.support.servers import Mosquitto, Subscriber, TcpProxy, find_free_port, wait_until, write_password_file

PEDESTRIAN_COUNT = 3
EXPECTED_CROSSING_COUNT = PEDESTRIAN_COUNT * len(COUNTING_LINES)
COMMAND_TIMEOUT_SECONDS = 60


@pytest.fixture
def cameras(write_sequence):
    """The `cameras` setting for recorded detections, in which each pedestrian crosses every line once."""
    rows = []
    for pedestrian_index in range(PEDESTRIAN_COUNT):
        for step in range(60):
            frame_number = 1 + 30 * pedestrian_index + step
            left = 50 + 15 * step
            top = 100 + 120 * pedestrian_index
            rows.append((frame_number, left, top, 30, 80, 0.9, 0))
    return {"north": {"source": str(write_sequence(rows)), "lines": COUNTING_LINES}}


@pytest.fixture(scope="module")
def certificate_directory(tmp_path_factory):
    """Holds a self-signed NAME.crt and NAME.key for the names `broker` and `sensor`."""
    directory = tmp_path_factory.mktemp("certificates")
    for name in ("broker", "sensor"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1 "
            f"-subj /CN={name} -keyout {name}.key -out {name}.crt"
        )
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True, timeout=COMMAND_TIMEOUT_SECONDS)
    return directory


def wait_for_stopped_status(subscriber):
    wait_until(lambda: "stopped" in subscriber.get_texts("/status"), description="the stopped status")


def count_delivered_crossings(subscriber):
    """Wait for the daemon's last message, and return the number of line crossings in the received bins."""
    wait_for_stopped_status(subscriber)
    return count_line_crossings(subscriber.get_payloads("/counts"))


@pytest.mark.parametrize("protocol_version", ["5", "3.1.1"])
def test_daemon_publishes_tracks_and_counts_of_video(tmp_path, broker, short_clip, protocol_version):
    settings = {
        "mqtt": {"url": broker.url, "version": protocol_version},
        "cameras": {"north": {"lines": COUNTING_LINES}},
    }
    with Subscriber(broker.port) as subscriber, DaemonProcess(tmp_path, short_clip, **settings) as daemon:
        assert daemon.wait_for_exit() == 0, daemon.read_log()
        assert count_delivered_crossings(subscriber) > 15

    tracks = subscriber.get_payloads("edge-tracker/pole/north/tracks")
    assert 6 <= sum(track["class"] == "pedestrian" for track in tracks) <= 14
    assert subscriber.get_texts("edge-tracker/pole/status") == ["online", "stopped"]
    assert {message.qos for message in subscriber.messages} == {1}


def test_crash_publishes_last_will_and_restart_recovers_open_bin(tmp_path, broker, street_images):
    with HttpCamera(street_images) as camera, Subscriber(broker.port) as subscriber:
        settings = FAST_CONFIG | {
            "counts": {"bin_seconds": 86_400},
            "mqtt": {"url": broker.url},
            "cameras": {"north": {"source": camera.url, "lines": COUNTING_LINES}},
        }
        with DaemonProcess(tmp_path, **settings) as daemon:
            daemon.wait_until(lambda: count_crossing_events(subscriber) > 0)
        wait_until(lambda: subscriber.get_texts("/status") == ["online", "offline"], description="the last will")
        with DaemonProcess(tmp_path, **settings) as daemon:
            recovered_bins = daemon.wait_until(lambda: subscriber.get_payloads("/counts"))

    assert count_line_crossings(recovered_bins) >= count_crossing_events(subscriber)
    assert recovered_bins[0]["partial"]
    assert recovered_bins[0]["observed_seconds"] > 0


def test_unreachable_broker_fails_run_and_next_start_delivers_messages(tmp_path, broker, cameras):
    with TcpProxy(broker.port) as proxy, Subscriber(broker.port) as subscriber:
        proxy.is_dropping = True
        with DaemonProcess(tmp_path, mqtt={"url": proxy.url}, cameras=cameras) as daemon:
            assert daemon.wait_for_exit() == 1
            assert "for the next start" in daemon.read_log()

        with DaemonProcess(tmp_path, mqtt={"url": broker.url}, cameras=cameras):
            assert count_delivered_crossings(subscriber) == 2 * EXPECTED_CROSSING_COUNT


def test_rejected_messages_are_reported_and_do_not_block_others(tmp_path, cameras):
    acl_path = tmp_path / "acl"
    acl_path.write_text("topic readwrite edge-tracker/#\ntopic deny edge-tracker/+/+/tracks\n")

    with Mosquitto(f"acl_file {acl_path}") as broker, Subscriber(broker.port) as subscriber:
        with DaemonProcess(tmp_path, mqtt={"url": broker.url}, cameras=cameras) as daemon:
            assert daemon.wait_for_exit() == 1
        assert "Not authorized" in daemon.read_log()
        assert f"{PEDESTRIAN_COUNT} messages remain queued" in daemon.read_log()
        assert count_delivered_crossings(subscriber) == EXPECTED_CROSSING_COUNT


def test_queued_tracks_are_not_published_at_privacy_level_counts(tmp_path, broker, cameras):
    fill_outbox(tmp_path / "state", [serialize_pair(make_track_message())])

    with (
        Subscriber(broker.port) as subscriber,
        DaemonProcess(tmp_path, mqtt={"url": broker.url}, cameras=cameras, privacy={"level": "counts"}),
    ):
        assert count_delivered_crossings(subscriber) == EXPECTED_CROSSING_COUNT

    assert {message.topic for message in subscriber.messages} == {
        "edge-tracker/pole/status",
        "edge-tracker/pole/health",
        "edge-tracker/pole/north/counts",
    }


@pytest.mark.parametrize(("scheme", "listener_protocol"), [("mqtts", "mqtt"), ("wss", "websockets")])
def test_mutual_tls_connects_only_to_trusted_broker(
    tmp_path, certificate_directory, cameras, scheme, listener_protocol
):
    port = find_free_port()
    listener_lines = [
        f"listener {port} 127.0.0.1",
        f"protocol {listener_protocol}",
        "socket_domain ipv4",
        "require_certificate true",
        f"certfile {certificate_directory}/broker.crt",
        f"keyfile {certificate_directory}/broker.key",
        f"cafile {certificate_directory}/sensor.crt",
    ]
    mqtt_without_ca = {
        "url": f"{scheme}://127.0.0.1:{port}",
        "cert_file": f"{certificate_directory}/sensor.crt",
        "key_file": f"{certificate_directory}/sensor.key",
    }
    mqtt_with_ca = mqtt_without_ca | {"ca_file": f"{certificate_directory}/broker.crt"}

    with Mosquitto(*listener_lines) as broker, Subscriber(broker.port) as subscriber:
        with DaemonProcess(tmp_path / "without_ca", mqtt=mqtt_without_ca, cameras=cameras) as daemon:
            daemon.wait_until(lambda: "certificate verify failed" in daemon.read_log())
        assert subscriber.messages == []

        with DaemonProcess(tmp_path, mqtt=mqtt_with_ca, cameras=cameras):
            assert count_delivered_crossings(subscriber) == EXPECTED_CROSSING_COUNT


def test_supplied_acl_restricts_sensor_to_its_own_topics(tmp_path, pytestconfig, cameras):
    config_lines = [
        f"acl_file {pytestconfig.rootpath}/deploy/mosquitto/acl",
        f"password_file {write_password_file(tmp_path, pole='00000666', office='office')}",
    ]
    secret_path = tmp_path / "secret"
    secret_path.write_bytes(codecs.BOM_UTF8 + b"00000666\r\n")  # as a Windows editor saves it
    secret_path.chmod(0o600)

    with (
        Mosquitto(*config_lines, anonymous=False) as broker,
        Subscriber(broker.port, username="office", password="office") as subscriber,
    ):
        mqtt = {"url": broker.url, "username": "pole", "password_file": str(secret_path)}
        with DaemonProcess(tmp_path / "other", sensor_id="other", mqtt=mqtt, cameras=cameras) as daemon:
            assert daemon.wait_for_exit() == 1
        assert subscriber.messages == []

        with DaemonProcess(tmp_path, mqtt=mqtt, cameras=cameras):
            assert count_delivered_crossings(subscriber) == EXPECTED_CROSSING_COUNT


def test_authentication_failure_is_logged_without_password(tmp_path, cameras):
    with Mosquitto(f"password_file {write_password_file(tmp_path, pole='correct')}", anonymous=False) as broker:
        url = broker.url.replace("://", "://pole:p@#/?%:00666@")
        with DaemonProcess(tmp_path, mqtt={"url": url}, cameras=cameras) as daemon:
            daemon.wait_until(lambda: "Not authorized" in daemon.read_log())

    assert "00666" not in daemon.read_log()


def test_home_assistant_templates_extract_values_from_messages(tmp_path, broker, cameras):
    with (
        Subscriber(broker.port) as subscriber,
        DaemonProcess(tmp_path, mqtt={"url": broker.url, "home_assistant": True}, cameras=cameras),
    ):
        wait_for_stopped_status(subscriber)

    [discovery] = subscriber.get_payloads("/config")
    values = {}
    for entity in discovery["components"].values():
        latest_payload = subscriber.get_payloads(entity["state_topic"])[-1]
        values[entity["name"]] = jinja2.Template(entity["value_template"]).render(value_json=latest_payload)
    assert discovery.keys() >= {"device", "origin"}
    assert values["north pedestrian"] == str(PEDESTRIAN_COUNT)
    assert values["north gate-5 backward"] == str(PEDESTRIAN_COUNT)
    assert values["north car"] == "0"
    assert values["north state"] == "ended"
