"""Sends outbox messages at QoS 1, with flow control and retries. It owns no thread and reads no clock.

- At most `connection.max_in_flight` messages are unacknowledged at a time.
- A rejected message stays in the outbox, does not block later ones, and is retried as `RetrySchedule` decides.
- Some brokers reject a message by closing the connection. After a disconnect, the messages that were in flight are
  resent one at a time, and one that is in flight alone during MAX_DISCONNECTS_PER_MESSAGE disconnects counts as
  rejected.
- A copy of the latest health message overtakes a backlog.
- Counts that the collector lacks are sent when nothing else is waiting.
"""

from __future__ import annotations

import logging
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from edge_tracker.protocol import topics
from edge_tracker.protocol.serialization import SerializedMessage
from edge_tracker.transport.connection import MqttConnection
from edge_tracker.transport.counts_resender import CountsResender
from edge_tracker.transport.health_priority import HealthPriority
from edge_tracker.transport.outbox import Outbox
from edge_tracker.transport.retry_schedule import RetryBatch, RetrySchedule

MAX_DISCONNECTS_PER_MESSAGE = 3
READ_BATCH_MESSAGES = 200

logger = logging.getLogger(__name__)


@dataclass
class DeliveryStats:
    """Totals since start-up. The publisher thread writes them and the main thread reads them."""

    connection_count: int = 0
    response_count: int = 0  # acknowledgements and rejections
    rejected_count: int = 0
    no_subscriber_count: int = 0
    has_counts_subscriber: bool = True  # as of the last acknowledgement; reporting it is optional for a broker
    last_error: str = "no response from the broker"


class _Attempt(NamedTuple):
    message: SerializedMessage
    retried_batch: RetryBatch | None = None


class OutboxSender:
    """Its state outlives a connection. Arguments named `now` are monotonic times in seconds."""

    def __init__(self, outbox: Outbox, resender: CountsResender, stats: DeliveryStats) -> None:
        self._outbox = outbox
        self._resender = resender
        self._stats = stats
        self._unsent: deque[_Attempt] = deque()  # already read from the outbox
        self._in_flight: dict[int, _Attempt] = {}  # by packet id
        self._serial_retry_count = 0  # this many messages are sent one at a time
        self._disconnect_count = 0  # consecutive, with a single message in flight
        self._health_priority = HealthPriority(outbox)
        self._retry_schedule = RetrySchedule()
        self._active_retry: RetryBatch | None = None  # its `first_position` advances as it is read

    def send_pending(self, connection: MqttConnection, now: float) -> bool:
        """Fill the in-flight window. Return True if nothing remains to be sent or acknowledged, apart from retries."""
        while len(self._in_flight) < (1 if self._serial_retry_count else connection.max_in_flight):
            if not self._unsent:
                attempts = self._read_attempts(now)
                if attempts is None:  # the writer thread holds the outbox
                    return False
                if not attempts:
                    return not self._in_flight
                self._queue_attempts(attempts)
            self._send_message(connection, self._unsent.popleft(), now)
        return False

    def process_acks(self, connection: MqttConnection, now: float) -> None:
        """Consume the PUBACKs that `connection` has received."""
        for packet_id, reason_code in connection.publish_acks:
            attempt = self._in_flight.pop(packet_id, None)
            if attempt is None:  # a status, discovery or live message
                continue
            if reason_code.is_failure:
                self._record_rejection(attempt, str(reason_code), now)
            else:
                self._record_acknowledgement(attempt.message, reason_code != "No matching subscribers", now)
        connection.publish_acks.clear()

    def requeue_in_flight(self, now: float) -> None:
        """Put the unacknowledged messages back at the front of the queue, after a disconnect."""
        attempts = list(self._in_flight.values())
        self._in_flight = {}
        if len(attempts) == 1:
            self._disconnect_count += 1
            if self._disconnect_count >= MAX_DISCONNECTS_PER_MESSAGE:
                reason = f"the connection closed on each of {MAX_DISCONNECTS_PER_MESSAGE} attempts to send it"
                self._record_rejection(attempts.pop(), reason, now)
        self._unsent.extendleft(reversed(attempts))
        self._serial_retry_count = max(self._serial_retry_count, len(attempts))

    def _queue_attempts(self, attempts: list[_Attempt]) -> None:
        is_backlog = len(attempts) == READ_BATCH_MESSAGES
        if is_backlog and (health := self._health_priority.build_early_copy([attempt.message for attempt in attempts])):
            self._unsent.append(_Attempt(health))
        self._unsent.extend(attempts)

    def _read_attempts(self, now: float) -> list[_Attempt] | None:
        """Return the next due retries, else new messages, else counts to send again. None means a locked outbox."""
        while True:
            if self._active_retry is None and not self._in_flight:
                self._active_retry = self._retry_schedule.pop_due_batch(now)
            batch = self._active_retry
            if batch is None:
                break
            messages = self._outbox.read_positions(batch.first_position, batch.last_position, READ_BATCH_MESSAGES)
            if messages is None:
                return None
            if messages:
                batch.first_position = messages[-1].position + 1
                return [_Attempt(message, batch) for message in messages]
            self._active_retry = None

        messages = self._outbox.read_pending(READ_BATCH_MESSAGES)
        if messages == [] and not self._in_flight:
            messages = self._resender.select_batch(now)
        return None if messages is None else [_Attempt(message) for message in messages]

    def _send_message(self, connection: MqttConnection, attempt: _Attempt, now: float) -> None:
        message = attempt.message
        if not self._outbox.is_allowed(message):  # the privacy level was lowered after it was read
            return
        if connection.is_within_size_limit(message.topic, message.payload):
            retain = self._health_priority.decide_retain(message, is_retry=attempt.retried_batch is not None)
            packet_id = connection.publish_message(message.topic, message.payload, retain=retain)
            self._in_flight[packet_id] = attempt
        else:
            self._record_rejection(attempt, "Packet too large", now)

    def _record_response(self) -> None:
        self._serial_retry_count = max(self._serial_retry_count - 1, 0)
        self._disconnect_count = 0
        self._stats.response_count += 1

    def _record_acknowledgement(self, message: SerializedMessage, has_subscriber: bool, now: float) -> None:
        self._record_response()
        if not has_subscriber:
            self._stats.no_subscriber_count += 1
        if message.message_type == topics.COUNTS:
            self._stats.has_counts_subscriber = has_subscriber
        self._resender.record_acknowledgement(message, now)
        if message.position:
            self._outbox.mark_acknowledged(message)

    def _record_rejection(self, attempt: _Attempt, reason: str, now: float) -> None:
        message = attempt.message
        self._record_response()
        self._stats.rejected_count += 1
        self._stats.last_error = f"message rejected: {reason}"
        if message.position:  # otherwise it is not queued, and a receipt or a later health message replaces it
            self._retry_schedule.add_rejection(message.position, attempt.retried_batch, now)
        logger.warning("%s: the broker rejected a message, which remains in the outbox: %s", message.topic, reason)
