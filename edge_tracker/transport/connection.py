"""MQTT connections whose network loop runs on the caller's thread.

Each connection has a new paho client, and paho's own queue, thread and reconnect logic are not used: the queue is
unbounded, the thread dies silently on an exception, and the reconnect delay has no jitter.
"""

from __future__ import annotations

import contextlib
import secrets
import select
import socket
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from edge_tracker.config.mqtt import MqttConfig
from edge_tracker.errors import ConfigError
from edge_tracker.transport.tls import create_broker_tls_context

CLIENT_ID_PREFIX = "edge-tracker-"
CLIENT_ID_RANDOM_BYTES = 5  # gives 23 characters in all, the longest id that every broker must accept
DEFAULT_WEBSOCKET_PATH = "/mqtt"
CONNECT_TIMEOUT_SECONDS = 10.0  # for each of the TCP connection, CONNACK and SUBACK
POLL_INTERVAL_SECONDS = 0.5
MAX_IN_FLIGHT_MESSAGES = 20
MAX_PACKET_BYTES = 2**28  # the protocol's limit, which applies unless the broker announces one
PUBLISH_OVERHEAD_BYTES = 10  # fixed header, topic length, packet id and property length
PUBLISH_ACK_TIMEOUT_SECONDS = 30.0
# A single dropped connection must not cause the fallback to MQTT 3.1.1, which cannot report a rejected message, or the
# fallback to messages that are not retained.
CONNECT_ATTEMPTS_BEFORE_FALLBACK = 2

# CONNECT properties of a persistent session.
RECEIVE_MAXIMUM_MESSAGES = 1000  # received and not yet acknowledged
SESSION_NEVER_EXPIRES = 2**32 - 1

ProtocolVersion = Literal["5", "3.1.1"]


class ProtocolRejectedError(ConnectionError):
    """The broker closed the connection or rejected the protocol version, as a broker without MQTT 5 does."""


class RetainRejectedError(ConnectionError):
    """The broker rejected the connection because it does not support retained messages."""


class SubscriptionRejectedError(ConnectionError):
    """The broker rejected a subscription. The connection remains usable."""


class OversizedPacketError(ConnectionError):
    """The broker is sending a packet that exceeds `max_received_packet_bytes`."""


class LastWill(NamedTuple):
    topic: str
    payload: str
    retain: bool = True


class PublishAck(NamedTuple):
    packet_id: int
    reason_code: ReasonCode


class _Connack(NamedTuple):
    reason_code: ReasonCode
    properties: Properties | None
    is_session_present: bool


def generate_client_id() -> str:
    """Return a random client id."""
    return CLIENT_ID_PREFIX + secrets.token_hex(CLIENT_ID_RANDOM_BYTES)


def describe_error(error: OSError) -> str:
    """Return the text of `error` without its errno prefix."""
    return error.strerror or str(error)


class BrokerConnector:
    """Opens connections to one broker.

    The constructor reads the password and the certificates, so that errors in them are reported at start-up.
    """

    def __init__(self, config: MqttConfig) -> None:
        self.config = config
        self.name = f"{config.url_parts.hostname}:{config.port}"
        self.credentials = config.resolve_credentials(config.url, "mqtt", "mqtt-password")
        _, password = self.credentials
        if password and not (config.uses_tls or config.is_loopback or config.allow_unencrypted_password):
            raise ConfigError(
                f"mqtt.url: the password would be sent unencrypted to {self.name}; "
                "use mqtts:// or wss://, or set mqtt.allow_unencrypted_password: true"
            )
        self.tls_context = create_broker_tls_context(config) if config.uses_tls else None
        # With `version: auto`, None until the broker has accepted MQTT 5.
        self._protocol_version: ProtocolVersion | None = None if config.version == "auto" else config.version

    def connect(self, client_id: str, will: LastWill | None = None, *, persistent: bool = False) -> MqttConnection:
        """Connect, or raise OSError. The broker queues messages for a `persistent` session while it is offline."""
        if self._protocol_version is not None:
            return self._connect_with_version(client_id, self._protocol_version, will, persistent)
        for _ in range(CONNECT_ATTEMPTS_BEFORE_FALLBACK):
            try:
                connection = self._connect_with_version(client_id, "5", will, persistent)
            except ProtocolRejectedError:
                continue
            self._protocol_version = "5"
            return connection
        return self._connect_with_version(client_id, "3.1.1", will, persistent)

    def _connect_with_version(
        self, client_id: str, protocol_version: ProtocolVersion, will: LastWill | None, persistent: bool
    ) -> MqttConnection:
        """If the broker rejects a retained will, connect with one that is not retained."""
        if will is None:
            return MqttConnection(self, client_id, protocol_version, will, persistent)
        # MQTT 3.1.1 has no reason code for this, so the broker closes the connection.
        rejection = RetainRejectedError if protocol_version == "5" else ProtocolRejectedError
        for _ in range(CONNECT_ATTEMPTS_BEFORE_FALLBACK):
            with contextlib.suppress(rejection):
                return MqttConnection(self, client_id, protocol_version, will, persistent)
        return MqttConnection(self, client_id, protocol_version, will._replace(retain=False), persistent)


class MqttConnection:
    """One connection, for one thread. Its methods raise OSError once the connection is lost.

    `poll_network` appends to `publish_acks` and `received_messages`, and the caller empties them.
    """

    def __init__(
        self,
        connector: BrokerConnector,
        client_id: str,
        protocol_version: ProtocolVersion,
        will: LastWill | None,
        persistent: bool,
    ) -> None:
        self.protocol_version = protocol_version
        self.max_received_packet_bytes = MAX_PACKET_BYTES
        self.publish_acks: list[PublishAck] = []
        self.received_messages: list[paho.MQTTMessage] = []
        self._suback_reason_codes: list[ReasonCode] = []
        self._connack: _Connack | None = None

        is_mqtt_5 = protocol_version == "5"
        self._client = _create_client(connector, client_id, is_mqtt_5, will, persistent)
        self._client.on_connect = self._on_connect
        self._client.on_publish = self._on_publish
        self._client.on_message = self._on_message
        self._client.on_subscribe = self._on_subscribe

        config = connector.config
        session_options = _build_persistent_session_options() if persistent and is_mqtt_5 else {}
        try:
            self._client.connect(config.url_parts.hostname or "", config.port, config.keepalive, **session_options)
            _, properties, self.is_session_present = self._wait_for_connack()
        except OSError:
            self.close_socket()
            raise

        # paho sets an attribute only for each property that the broker sent.
        receive_maximum = getattr(properties, "ReceiveMaximum", MAX_IN_FLIGHT_MESSAGES)
        self.max_in_flight: int = min(receive_maximum, MAX_IN_FLIGHT_MESSAGES)
        self.supports_shared_subscriptions = is_mqtt_5 and bool(getattr(properties, "SharedSubscriptionAvailable", 1))
        self.supports_retain = bool(getattr(properties, "RetainAvailable", 1)) and (will is None or will.retain)
        # What the broker granted to a persistent session. MQTT 3.1.1 does not report it.
        self.session_expiry_seconds: int = getattr(properties, "SessionExpiryInterval", SESSION_NEVER_EXPIRES)
        self._max_packet_bytes: int = getattr(properties, "MaximumPacketSize", MAX_PACKET_BYTES)

    @property
    def is_congested(self) -> bool:
        """Whether earlier packets are still waiting to be written to the socket."""
        return self._client.want_write()

    def is_within_size_limit(self, topic: str, payload: str) -> bool:
        return len(topic.encode()) + len(payload.encode()) + PUBLISH_OVERHEAD_BYTES <= self._max_packet_bytes

    def publish_message(self, topic: str, payload: str, *, qos: int = 1, retain: bool = False) -> int:
        """Send a PUBLISH and return its packet id, without waiting. `retain` applies if the broker supports it."""
        return self._client.publish(topic, payload, qos, retain and self.supports_retain).mid

    def publish_and_wait(self, topic: str, payload: str, *, retain: bool = False) -> ReasonCode:
        """Publish at QoS 1, and return the reason code of the PUBACK."""
        packet_id = self.publish_message(topic, payload, retain=retain)
        self.poll_until(lambda: packet_id in dict(self.publish_acks), PUBLISH_ACK_TIMEOUT_SECONDS)
        return dict(self.publish_acks)[packet_id]

    def subscribe_topics(self, topic_filters: Sequence[str]) -> None:
        """Subscribe at QoS 1 and wait for the SUBACK. The caller must acknowledge each received message."""
        qos = 1
        self._suback_reason_codes.clear()
        self._client.subscribe([(topic_filter, qos) for topic_filter in topic_filters])
        self.poll_until(lambda: bool(self._suback_reason_codes), CONNECT_TIMEOUT_SECONDS)
        for reason_code in self._suback_reason_codes:
            if reason_code.is_failure:
                raise SubscriptionRejectedError(f"subscription rejected: {reason_code}")

    def unsubscribe_topics(self, topic_filters: Sequence[str]) -> None:
        self._client.unsubscribe(list(topic_filters))

    def acknowledge_message(self, message: paho.MQTTMessage) -> None:
        self._client.ack(message.mid, message.qos)

    def poll_network(self, timeout_seconds: float, wakeup_sockets: Sequence[socket.socket] = ()) -> bool:
        """Run one iteration of the network loop, and return whether any socket was readable.

        It first waits up to `timeout_seconds` for the broker's socket or one of `wakeup_sockets` to become ready.
        """
        client = self._client
        broker_socket = client.socket()
        if broker_socket is None:
            raise ConnectionError("connection lost")

        # select() does not see data that the TLS or WebSocket layer has already buffered.
        has_buffered_data = hasattr(broker_socket, "pending") and broker_socket.pending() > 0
        write_sockets = [broker_socket] if client.want_write() else []
        readable_sockets, _, _ = select.select(
            [broker_socket, *wakeup_sockets], write_sockets, [], 0 if has_buffered_data else timeout_seconds
        )
        try:
            error_code = client.loop_read() or client.loop_write() or client.loop_misc()  # each is 0 on success
        except Exception as error:  # paho does not catch the exceptions of its packet parser
            raise ConnectionError("the server's response is not valid MQTT") from error
        if error_code or client.socket() is None:
            raise ConnectionError("connection lost")
        # paho has no limit, and no public way to see the length of the packet that it is buffering.
        if client._in_packet["remaining_length"] > self.max_received_packet_bytes:
            raise OversizedPacketError(f"the broker sent a packet of over {self.max_received_packet_bytes} bytes")
        return has_buffered_data or bool(readable_sockets)

    def poll_until(self, condition: Callable[[], bool], timeout_seconds: float) -> None:
        """Run the network loop until `condition()` is true, or raise TimeoutError."""
        deadline = time.monotonic() + timeout_seconds
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"no response from the broker within {timeout_seconds:g} s")
            self.poll_network(POLL_INTERVAL_SECONDS)

    def close(self) -> None:
        """Send DISCONNECT, so that the broker does not publish the last will, and close the socket."""
        self._client.disconnect()
        self.close_socket()

    def close_socket(self) -> None:
        """Close the socket without sending DISCONNECT."""
        # The callbacks form a reference cycle between this object and the client.
        self._client.on_connect = None
        self._client.on_publish = None
        self._client.on_message = None
        self._client.on_subscribe = None
        broker_socket = self._client.socket()
        if broker_socket is not None:
            broker_socket.close()

    def _wait_for_connack(self) -> _Connack:
        """Return the CONNACK, or raise OSError if the broker did not accept the connection."""
        # A broker closes the socket right after a negative CONNACK, whose reason code is the more useful error.
        with contextlib.suppress(ConnectionError):
            self.poll_until(lambda: self._connack is not None, CONNECT_TIMEOUT_SECONDS)
        if self._connack is None:
            raise ProtocolRejectedError("the broker closed the connection; check the scheme, port and certificate")
        reason_code = self._connack.reason_code
        if reason_code == "Retain not supported":
            raise RetainRejectedError(f"connection rejected: {reason_code}")
        if reason_code == "Unsupported protocol version":
            raise ProtocolRejectedError(f"connection rejected: {reason_code}")
        if reason_code.is_failure:
            raise ConnectionError(f"connection rejected: {reason_code}")
        return self._connack

    def _on_connect(
        self, _client: Any, _userdata: Any, flags: Any, reason_code: ReasonCode, properties: Properties | None
    ) -> None:
        self._connack = _Connack(reason_code, properties, flags.session_present)

    def _on_publish(
        self, _client: Any, _userdata: Any, packet_id: int, reason_code: ReasonCode, _properties: Any
    ) -> None:
        self.publish_acks.append(PublishAck(packet_id, reason_code))

    def _on_message(self, _client: Any, _userdata: Any, message: paho.MQTTMessage) -> None:
        self.received_messages.append(message)

    def _on_subscribe(
        self, _client: Any, _userdata: Any, _packet_id: int, reason_codes: list[ReasonCode], _properties: Any
    ) -> None:
        self._suback_reason_codes.extend(reason_codes)


def _create_client(
    connector: BrokerConnector, client_id: str, is_mqtt_5: bool, will: LastWill | None, persistent: bool
) -> paho.Client:
    url_parts = connector.config.url_parts
    client = paho.Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        protocol=paho.MQTTv5 if is_mqtt_5 else paho.MQTTv311,
        transport="websockets" if url_parts.scheme.startswith("ws") else "tcp",
        clean_session=None if is_mqtt_5 else not persistent,  # MQTT 5 has `clean_start` in `connect` instead
        reconnect_on_failure=False,
        manual_ack=True,
    )
    client.connect_timeout = CONNECT_TIMEOUT_SECONDS
    client.max_inflight_messages = 0  # unlimited, because the caller does the flow control
    client.username_pw_set(*connector.credentials)
    websocket_path = url_parts.path or DEFAULT_WEBSOCKET_PATH
    if url_parts.query:
        websocket_path += f"?{url_parts.query}"
    client.ws_set_options(websocket_path)
    if connector.tls_context is not None:
        client.tls_set_context(connector.tls_context)
    if will is not None:
        client.will_set(will.topic, will.payload, qos=1, retain=will.retain)
    return client


def _build_persistent_session_options() -> dict[str, Any]:
    """Return the keyword arguments of `paho.Client.connect` for a persistent MQTT 5 session."""
    properties = Properties(PacketTypes.CONNECT)
    properties.SessionExpiryInterval = SESSION_NEVER_EXPIRES
    properties.ReceiveMaximum = RECEIVE_MAXIMUM_MESSAGES
    return {"clean_start": False, "properties": properties}
