import pytest

from edge_tracker.errors import UserError
from edge_tracker.protocol.parsing import parse_message
from edge_tracker.transport.broker_probe import probe_broker
from tests.support.servers import Mosquitto, Subscriber, wait_until, write_password_file


@pytest.fixture(scope="module")
def fleet_broker(tmp_path_factory, pytestconfig):
    """A broker with the supplied ACL. Each user's password is the user name."""
    password_path = write_password_file(tmp_path_factory.mktemp("broker"), pole="pole", office="office")
    acl_path = pytestconfig.rootpath / "deploy" / "mosquitto" / "acl"
    with Mosquitto(f"acl_file {acl_path}", f"password_file {password_path}", anonymous=False) as broker:
        yield broker


def make_mqtt_settings(broker, **settings):
    return {"url": broker.url, "username": "pole", "password": "pole", **settings}


def test_probe_passes_and_publishes_only_an_empty_batch(fleet_broker, make_config):
    with Subscriber(fleet_broker.port, username="office", password="office") as subscriber:
        result = probe_broker(make_config(mqtt=make_mqtt_settings(fleet_broker)))
        [message] = wait_until(lambda: subscriber.messages)

    assert result.warnings == []
    assert result.detail == f"127.0.0.1:{fleet_broker.port}, MQTT 5, unencrypted"
    assert parse_message(message.topic, message.payload).events == ()


@pytest.mark.parametrize(("protocol_version", "level"), [("auto", "tracks"), ("3.1.1", "tracks"), ("auto", "counts")])
def test_probe_fails_if_sensor_id_differs_from_username(fleet_broker, make_config, protocol_version, level):
    mqtt = make_mqtt_settings(fleet_broker, version=protocol_version)

    with pytest.raises(UserError, match=r"edge-tracker/mast/.*Not authorized.*sensor_id"):
        probe_broker(make_config(sensor_id="mast", mqtt=mqtt, privacy={"level": level}))


def test_probe_fails_on_a_wrong_password(fleet_broker, make_config):
    with pytest.raises(UserError, match="connection rejected: Not authorized"):
        probe_broker(make_config(mqtt=make_mqtt_settings(fleet_broker, password="wrong")))


def test_probe_warns_of_broker_limits(make_config):
    with Mosquitto("retain_available false", "max_packet_size 1000") as broker:
        config = make_config(mqtt={"url": broker.url, "home_assistant": True}, cameras={"north": {}})
        retain_warning, size_warning = probe_broker(config).warnings

    assert "no retained messages" in retain_warning
    assert "Home Assistant" in size_warning
