"""The MQTT uplink, in this process, against real brokers that drop, deny or lack something."""

import contextlib
import json
import subprocess

import pytest

from edge_tracker.config.mqtt import MqttConfig
from edge_tracker.errors import ConfigError
from edge_tracker.protocol import schema
from edge_tracker.transport import publisher
from edge_tracker.transport.connection import BrokerConnector, MqttConnection
from edge_tracker.transport.mqtt_uplink import MqttUplink
from tests.support.message_factory import make_counts_message, make_track_message, publish_messages
from tests.support.outboxes import fill_outbox, serialize_pair
from tests.support.servers import Mosquitto, Subscriber, find_free_port, wait_until

RECEIPT_TOPIC = "edge-tracker-receipts/pole"
LINE = [[0.5, 0.1], [0.5, 0.9]]


@pytest.fixture(autouse=True)
def shorten_reconnect_grace(monkeypatch):
    monkeypatch.setattr(publisher, "RECONNECT_GRACE_SECONDS", 0)


def make_counts(bin_index=0):
    _, payload = make_counts_message(bin_index)
    return schema.Counts.model_validate(payload)


@contextlib.contextmanager
def run_uplink(config, bin_count=0, can_wait=False):
    """Publish `bin_count` bins, run the block, and assert that closing delivers everything."""
    uplink = MqttUplink(config)
    try:
        uplink.publish_messages(map(make_counts, range(bin_count)))
        uplink.write_checkpoint([])
        yield uplink
    finally:
        error = uplink.close(can_wait=lambda: can_wait)
    assert error is None


def wait_for_counts(subscriber, count):
    wait_until(lambda: len(subscriber.get_texts("/counts")) >= count, description=f"{count} counts messages")
    return subscriber.get_payloads("/counts")


def test_short_run_sends_what_the_retained_receipt_lacks(broker, make_config, caplog):
    config = make_config(mqtt={"url": broker.url})
    with run_uplink(config, bin_count=3, can_wait=True) as uplink:
        pass
    assert uplink.get_health().no_subscriber == 3
    assert "no subscriber for the counts" in caplog.text
    publish_messages(broker.port, [(RECEIPT_TOPIC, {"schema": 1, "streams": []})], retain=True)

    with Subscriber(broker.port, "edge-tracker/#") as subscriber:
        with run_uplink(config, can_wait=True) as uplink:
            payloads = wait_for_counts(subscriber, 3)
            receipt = {"schema": 1, "streams": [{"stream": payloads[0]["stream"], "stored": [[1, 3]]}]}
            publish_messages(broker.port, [(RECEIPT_TOPIC, receipt)], retain=True)
        assert not any(message.topic == RECEIPT_TOPIC for message in subscriber.messages)

    assert [payload["sequence"] for payload in payloads] == [1, 2, 3]
    assert (uplink.get_health().resent, uplink.get_health().unconfirmed) == (3, 0)


def test_new_subscriber_receives_the_latest_health(broker, make_config, tmp_path):
    topic = "edge-tracker/pole/health"
    fill_outbox(tmp_path, [serialize_pair((topic, {"uptime_seconds": seconds})) for seconds in (1, 2)])
    with run_uplink(make_config(mqtt={"url": broker.url})):
        pass

    with Subscriber(broker.port, topic) as subscriber:
        [health] = wait_until(lambda: subscriber.get_payloads("/health"))

    assert health["uptime_seconds"] == 2


@pytest.mark.parametrize("protocol_version", ["5", "3.1.1"])
def test_counts_are_delivered_without_retained_messages(make_config, protocol_version):
    with Mosquitto("retain_available false") as broker, Subscriber(broker.port) as subscriber:
        with run_uplink(make_config(mqtt={"url": broker.url, "version": protocol_version}), bin_count=1):
            wait_for_counts(subscriber, 1)

        wait_until(lambda: subscriber.get_texts("/status") == ["online", "stopped"])


@pytest.mark.parametrize("protocol_version", ["5", "3.1.1"])
def test_oversized_discovery_message_does_not_block_counts(make_config, caplog, protocol_version):
    with Mosquitto("max_packet_size 3000") as broker, Subscriber(broker.port) as subscriber:
        mqtt = {"url": broker.url, "version": protocol_version, "home_assistant": True}
        with run_uplink(make_config(mqtt=mqtt, cameras={"north": {"lines": {"curb": LINE}}}), bin_count=1):
            wait_for_counts(subscriber, 1)

    assert subscriber.get_texts("/config") == []
    assert "homeassistant/" in caplog.text or "Home Assistant discovery" in caplog.text


def test_counts_are_delivered_under_an_acl_without_receipts(make_config, tmp_path):
    acl_path = tmp_path / "acl"
    acl_path.write_text("topic readwrite edge-tracker/#\n")

    with Mosquitto(f"acl_file {acl_path}") as broker, Subscriber(broker.port) as subscriber:
        with run_uplink(make_config(mqtt={"url": broker.url}), bin_count=1, can_wait=True) as uplink:
            wait_for_counts(subscriber, 1)

        assert uplink.get_health().unconfirmed is None


@pytest.mark.parametrize("denial", ["SUBACK", "disconnect"])
def test_counts_are_delivered_if_the_subscription_is_denied(broker, make_config, monkeypatch, caplog, denial):
    """Mosquitto's ACL file denies no subscription, so the denials of other brokers are simulated."""

    def deny_subscription(connection, topic_filters):
        if denial == "SUBACK":
            raise publisher.SubscriptionRejectedError("subscription rejected: Not authorized")
        connection.close_socket()
        raise ConnectionError("connection lost")

    monkeypatch.setattr(MqttConnection, "subscribe_topics", deny_subscription)
    with Subscriber(broker.port) as subscriber, run_uplink(make_config(mqtt={"url": broker.url}), bin_count=1):
        wait_for_counts(subscriber, 1)

    assert f"subscription to {RECEIPT_TOPIC}" in caplog.text


@pytest.mark.parametrize("protocol_version", ["5", "3.1.1"])
def test_huge_retained_receipt_does_not_block_counts(broker, make_config, protocol_version):
    publish_messages(broker.port, [(RECEIPT_TOPIC, b" " * 20_000_000)], retain=True)
    config = make_config(mqtt={"url": broker.url, "version": protocol_version})

    with Subscriber(broker.port, "edge-tracker/#") as subscriber, run_uplink(config, bin_count=1) as uplink:
        wait_for_counts(subscriber, 1)

    assert uplink.get_health().unconfirmed is None


def test_duplicate_sensor_id_is_logged_and_status_is_restored(broker, make_config, caplog):
    with Subscriber(broker.port) as subscriber, run_uplink(make_config(mqtt={"url": broker.url})):
        wait_until(lambda: subscriber.get_texts("/status"))
        messages = [("edge-tracker/pole/status", b"stopped"), (RECEIPT_TOPIC, {"duplicate_sensor_id": True})]
        publish_messages(broker.port, messages, retain=True)
        wait_until(lambda: subscriber.get_texts("/status") == ["online", "stopped", "online"])

    assert "another device uses this sensor_id" in caplog.text


def test_reload_removes_the_entities_of_a_renamed_line(broker, make_config):
    old_config, new_config = (
        make_config(mqtt={"url": broker.url, "home_assistant": True}, cameras={"north": {"lines": {name: LINE}}})
        for name in ("curb", "gate")
    )
    with Subscriber(broker.port) as subscriber, run_uplink(old_config) as uplink:
        wait_until(lambda: subscriber.get_texts("/config"))
        uplink.apply_config(new_config)
        wait_until(lambda: len(subscriber.get_texts("/config")) == 3)

    old, removal, new = (payload["components"] for payload in subscriber.get_payloads("/config"))
    removed_ids = old.keys() - new.keys()
    assert len(removed_ids) == 2
    assert removal == new | {unique_id: {"platform": "sensor"} for unique_id in removed_ids}


def test_reload_to_level_counts_drops_buffered_tracks(broker, make_config):
    _, track_payload = make_track_message()
    with Subscriber(broker.port) as subscriber, run_uplink(make_config(mqtt={"url": broker.url})) as uplink:
        uplink.publish_messages([schema.Track.model_validate(track_payload), make_counts()])
        uplink.apply_config(make_config(mqtt={"url": broker.url}, privacy={"level": "counts"}))
        uplink.write_checkpoint([])
        wait_for_counts(subscriber, 1)

    assert subscriber.get_texts("/tracks") == []


def test_private_ca_without_key_usage_is_accepted(tmp_path):
    """This is the kind of CA that the recipe in mosquitto-tls(7) produces."""
    request = "openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    (tmp_path / "extensions").write_text("subjectAltName=IP:127.0.0.1\n")
    for command in (
        f"{request} -x509 -extensions v3_ca -subj /CN=ca -keyout ca.key -out ca.crt",
        f"{request} -subj /CN=broker -keyout broker.key -out broker.csr",
        "openssl x509 -req -in broker.csr -CA ca.crt -CAkey ca.key -CAcreateserial -extfile extensions -out broker.crt",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    port = find_free_port()

    with Mosquitto(f"listener {port} 127.0.0.1", f"certfile {tmp_path}/broker.crt", f"keyfile {tmp_path}/broker.key"):
        connector = BrokerConnector(MqttConfig(url=f"mqtts://127.0.0.1:{port}", ca_file=tmp_path / "ca.crt"))
        with contextlib.closing(connector.connect("test")) as connection:
            assert connection.protocol_version == "5"
        with pytest.raises(OSError, match="Hostname mismatch"):
            BrokerConnector(MqttConfig(url=f"mqtts://localhost:{port}", ca_file=tmp_path / "ca.crt")).connect("test")


@pytest.mark.parametrize(
    ("settings", "is_refused"),
    [
        ({"url": "mqtt://broker.invalid", "username": "pole", "password": "secret"}, True),
        ({"url": "ws://pole:secret@broker.invalid"}, True),
        ({"url": "mqtt://pole:secret@127.0.0.1.invalid"}, True),
        ({"url": "mqtt://pole:secret@broker.invalid", "allow_unencrypted_password": True}, False),
        ({"url": "mqtts://pole:secret@broker.invalid"}, False),
        ({"url": "mqtt://broker.invalid", "username": "pole"}, False),
        ({"url": "mqtt://pole:secret@localhost"}, False),
        ({"url": "mqtt://pole:secret@[::1]"}, False),
    ],
)
def test_unencrypted_password_to_remote_host_is_refused_before_connecting(settings, is_refused):
    expectation = pytest.raises(ConfigError, match="allow_unencrypted_password")

    with expectation if is_refused else contextlib.nullcontext():
        assert BrokerConnector(MqttConfig(**settings)).credentials[0] == "pole"


def test_open_bins_of_a_run_without_broker_are_delivered(broker, make_config, tmp_path):
    counts = make_counts()
    contents = {"format": 1, "bins": [[counts.topic, counts.to_json()]]}
    (tmp_path / "open-bins.json").write_text(json.dumps(contents))

    with Subscriber(broker.port) as subscriber, run_uplink(make_config(mqtt={"url": broker.url})):
        [payload] = wait_for_counts(subscriber, 1)

    assert payload["id"] == counts.id
    assert not (tmp_path / "open-bins.json").exists()
