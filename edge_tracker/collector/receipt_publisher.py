"""Publishes each sensor's receipt, within the broker's limit on unacknowledged messages."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterable

from edge_tracker.collector.message_store import MessageStore
from edge_tracker.protocol import topics
from edge_tracker.transport.connection import MqttConnection

# A broker may close the connection when it refuses a message, so repeated attempts would stop the collection.
MAX_CONSECUTIVE_FAILURES = 3
SUSPENSION_SECONDS = 600.0

_CONNECTION_CLOSED = "connection closed"

logger = logging.getLogger(__name__)


class ReceiptPublisher:
    def __init__(self, broker_name: str) -> None:
        self._broker_name = broker_name
        self._due_sensors: dict[str, None] = {}  # an insertion-ordered set
        self._connection: MqttConnection | None = None
        self._in_flight_count = 0
        self._failure_count = 0
        self._resume_time = -math.inf

    def request_receipts(self, sensors: Iterable[str]) -> None:
        self._due_sensors.update(dict.fromkeys(sensors))

    def publish_receipts(self, connection: MqttConnection, store: MessageStore) -> None:
        """Publish some of the due receipts. Pass the same `connection` for as long as it is open."""
        if connection is not self._connection:
            self._switch_connection(connection)
            self.request_receipts(store.list_active_sensors())
        for publish_ack in connection.publish_acks:
            self._in_flight_count -= 1
            if publish_ack.reason_code.is_failure:
                self._record_failure(str(publish_ack.reason_code))
            else:
                self._failure_count = 0
        connection.publish_acks.clear()
        if not self._due_sensors or time.monotonic() < self._resume_time:
            return
        sensors = list(self._due_sensors)[: connection.max_in_flight - self._in_flight_count]
        for sensor, receipt in store.build_receipts(sensors).items():
            del self._due_sensors[sensor]
            topic = topics.build_receipt_topic(sensor)
            payload = receipt.to_json()
            if connection.is_within_size_limit(topic, payload):
                connection.publish_message(topic, payload, retain=True)
                self._in_flight_count += 1

    def _switch_connection(self, connection: MqttConnection) -> None:
        if self._in_flight_count:
            self._record_failure(_CONNECTION_CLOSED)
        self._connection = connection
        self._in_flight_count = 0

    def _record_failure(self, reason: str) -> None:
        self._failure_count += 1
        if self._failure_count >= MAX_CONSECUTIVE_FAILURES:
            self._resume_time = time.monotonic() + SUSPENSION_SECONDS
        elif reason == _CONNECTION_CLOSED:
            return  # probably a network fault
        logger.warning(
            "broker %s: receipt rejected (%s); lost counts are not sent again until this user may publish to %s",
            self._broker_name,
            reason,
            topics.build_receipt_topic("+"),
        )
