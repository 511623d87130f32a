"""Publishes Home Assistant's discovery message on every connection, and after a reload."""

from __future__ import annotations

import contextlib

from edge_tracker.config import Config
from edge_tracker.transport.connection import MqttConnection
from edge_tracker.transport.home_assistant import DiscoveryMessage, build_discovery_message
from edge_tracker.transport.optional_operation import OptionalOperation
from edge_tracker.transport.retained import publish_retained


class DiscoveryPublisher:
    """A file holds the unique ids last published, so that the entities of a removed line or zone can be removed.

    An error in accessing it only leaves stale entities, and is ignored.
    """

    def __init__(self, config: Config) -> None:
        self.operation = OptionalOperation("Home Assistant discovery")
        self._ids_path = config.state_dir / f"home-assistant-v1-{config.sensor_id}.txt"
        self._latest_message = build_discovery_message(config)
        self._current_message = self._latest_message

    def apply_config(self, config: Config) -> None:
        """Replace the message. Any thread may call this."""
        self._latest_message = build_discovery_message(config)

    def publish_if_due(self, connection: MqttConnection) -> None:
        message = self._latest_message
        if message is not self._current_message:
            self._current_message = message
            self.operation.is_complete = False
        if message and self.operation.is_due:
            with self.operation.record_attempt():
                self._publish_message(connection, message)

    def _publish_message(self, connection: MqttConnection, message: DiscoveryMessage) -> None:
        published_ids = self._read_published_ids()
        removed_ids = sorted(published_ids - message.components.keys())
        if removed_ids:
            publish_retained(connection, message.topic, message.build_payload(removed_ids))
        is_accepted = publish_retained(connection, message.topic, message.build_payload())
        if is_accepted and published_ids != message.components.keys():
            with contextlib.suppress(OSError):
                self._ids_path.write_text("\n".join(message.components))

    def _read_published_ids(self) -> set[str]:
        with contextlib.suppress(OSError, UnicodeError):
            return set(self._ids_path.read_text().split())
        return set()
