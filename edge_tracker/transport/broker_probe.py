"""Tests whether the broker would accept a sensor's messages, without disturbing a running sensor or a subscriber."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from edge_tracker.config import Config
from edge_tracker.config.models import DEFAULT_CAMERA_NAME
from edge_tracker.errors import UserError
from edge_tracker.privacy.random_ids import generate_id
from edge_tracker.protocol import schema, topics
from edge_tracker.transport.connection import (
    BrokerConnector,
    MqttConnection,
    describe_error,
    generate_client_id,
)
from edge_tracker.transport.home_assistant import build_discovery_message

ACL_HINT = "check the broker's ACL; the supplied one requires sensor_id to equal mqtt.username"


@dataclass(frozen=True)
class ProbeResult:
    detail: str
    warnings: list[str]


def probe_broker(config: Config) -> ProbeResult:
    """Raise UserError if the broker is unreachable, or refuses the connection or the sensor's topics."""
    assert config.mqtt is not None
    connector = BrokerConnector(config.mqtt)
    try:
        with _open_connection(connector) as connection:
            detail = f"{connector.name}, MQTT {connection.protocol_version}"
        # Only MQTT 5 reports a refusal, so it is preferred even if the sensor is configured for 3.1.1.
        auto_version_connector = BrokerConnector(config.mqtt.model_copy(update={"version": "auto"}))
        with _open_connection(auto_version_connector) as connection:
            username, _ = connector.credentials
            warnings = [
                *_check_publishing(config, connection, username),
                *_check_limits(config, connection),
                *_check_receipt_subscription(config, connection),
            ]
    except OSError as error:
        raise UserError(f"{connector.name}: {describe_error(error)}") from None
    if config.mqtt.uses_tls:
        return ProbeResult(f"{detail}, TLS verified", warnings)
    if not config.mqtt.is_loopback:
        warnings.append("messages can be read in transit; use mqtts://")
    return ProbeResult(f"{detail}, unencrypted", warnings)


def _open_connection(connector: BrokerConnector) -> contextlib.closing[MqttConnection]:
    # Connecting with the daemon's client id would make the broker disconnect the daemon.
    return contextlib.closing(connector.connect(generate_client_id()))


def _check_publishing(config: Config, connection: MqttConnection, username: str | None) -> Iterator[str]:
    """Publish an empty batch of events for each camera. It is the only valid message that changes no result."""
    is_own_username = username == config.sensor_id
    for camera_name in config.cameras or [DEFAULT_CAMERA_NAME]:
        message = schema.Events(id=generate_id(), sensor=config.sensor_id, camera=camera_name, events=())
        try:
            reason_code = connection.publish_and_wait(message.topic, message.to_json())
            refusal = str(reason_code) if reason_code.is_failure else None
        except ConnectionError:
            raise ConnectionError(
                f"the broker closed the connection on a message to {message.topic}; {ACL_HINT}"
            ) from None
        if refusal is None:
            continue
        if config.privacy.level == "counts" and is_own_username:  # the ACL may deny events on purpose
            yield f"the broker refuses {message.topic}, so the permission to publish counts is unverified"
            return
        raise ConnectionError(f"the broker refuses messages to {message.topic} ({refusal}); {ACL_HINT}")
    if connection.protocol_version != "5" and username and not is_own_username:
        yield f"an MQTT 3.1.1 broker discards refused messages silently: {ACL_HINT}"


def _check_limits(config: Config, connection: MqttConnection) -> Iterator[str]:
    if not connection.supports_retain:
        yield "the broker has no retained messages, so a new subscriber does not see the status and health"
    discovery = build_discovery_message(config)
    if discovery and not connection.is_within_size_limit(discovery.topic, discovery.build_payload()):
        yield "the Home Assistant discovery message exceeds the broker's packet size limit"


def _check_receipt_subscription(config: Config, connection: MqttConnection) -> Iterator[str]:
    topic = topics.build_receipt_topic(config.sensor_id)
    try:
        connection.subscribe_topics([topic])
    except ConnectionError:
        yield f"the broker refuses a subscription to {topic}, so counts that it drops are not sent again"
