"""The thread that owns the sensor's broker connection and reconnects indefinitely."""

from __future__ import annotations

import contextlib
import logging
import math
import random
import socket
import threading
import time
from collections import deque

from edge_tracker.protocol import topics
from edge_tracker.protocol.receipts import MAX_RECEIPT_BYTES
from edge_tracker.protocol.serialization import SerializedMessage
from edge_tracker.transport.connection import (
    BrokerConnector,
    LastWill,
    MqttConnection,
    OversizedPacketError,
    SubscriptionRejectedError,
    describe_error,
)
from edge_tracker.transport.counts_resender import CONFIRMATION_TIMEOUT_SECONDS, CountsResender
from edge_tracker.transport.discovery_publisher import DiscoveryPublisher
from edge_tracker.transport.optional_operation import OptionalOperation
from edge_tracker.transport.outbox import Outbox
from edge_tracker.transport.outbox_sender import DeliveryStats, OutboxSender
from edge_tracker.transport.retained import publish_retained

MIN_RECONNECT_DELAY_SECONDS = 0.5
MAX_RECONNECT_DELAY_SECONDS = 30.0
RECONNECT_BACKOFF_FACTOR = 1.5
STABLE_CONNECTION_SECONDS = 30.0  # a connection that lasts longer resets the reconnect delay
# After an outage, outbox messages are delayed by this long. A restarted Mosquitto 2.0 has lost its shared
# subscriptions, and would acknowledge and discard messages that arrive before the collectors have resubscribed.
RECONNECT_GRACE_SECONDS = 3.0
# A drain waits until this long after subscribing for a first receipt, which a collector sends on the `online` status.
# If the outbox has counts of earlier runs, which may have been lost, it waits CONFIRMATION_TIMEOUT_SECONDS instead.
FIRST_RECEIPT_TIMEOUT_SECONDS = 2.0
MAX_RECEIVED_PACKET_BYTES = 2 * MAX_RECEIPT_BYTES  # leaves room for the topic and the properties
DUPLICATE_REPORT_INTERVAL_SECONDS = 30.0
POLL_TIMEOUT_SECONDS = 1.0
MAX_QUEUED_LIVE_MESSAGES = 64
WAKEUP_READ_BYTES = 4096

logger = logging.getLogger(__name__)


class PublisherThread(threading.Thread):
    """Publishes the sensor status, `discovery`, live messages and the contents of `outbox`, and reads receipts.

    Another thread may clear `waits_for_receipt` to shorten a drain.
    """

    def __init__(
        self,
        connector: BrokerConnector,
        outbox: Outbox,
        *,
        client_id: str,
        sensor_id: str,
        discovery: DiscoveryPublisher,
    ) -> None:
        super().__init__(name="publisher", daemon=True)
        self.stats = DeliveryStats()
        self.resender = CountsResender(outbox)
        self.waits_for_receipt = True
        self._connector = connector
        self._client_id = client_id
        self._status_topic = topics.build_topic(sensor_id, topics.STATUS)
        self._receipt_topic = topics.build_receipt_topic(sensor_id)
        self._discovery = discovery
        self._subscription_operation = OptionalOperation(f"subscription to {self._receipt_topic}")
        has_earlier_counts = any(state.last_counts for state in outbox.stream_states)
        self._first_receipt_timeout_seconds = (
            CONFIRMATION_TIMEOUT_SECONDS if has_earlier_counts else FIRST_RECEIPT_TIMEOUT_SECONDS
        )
        self._first_receipt_deadline = -math.inf
        self._next_duplicate_report_time = -math.inf
        self._sender = OutboxSender(outbox, self.resender, self.stats)
        self._live_messages: deque[SerializedMessage] = deque(maxlen=MAX_QUEUED_LIVE_MESSAGES)
        self._is_connected = False
        self._drain_requested = threading.Event()
        self._stop_requested = threading.Event()
        # Other threads write to this socket pair to interrupt select().
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_reader.setblocking(False)
        self._wakeup_writer.setblocking(False)

    def wake_thread(self) -> None:
        """Make the thread check for new work now."""
        with contextlib.suppress(OSError):  # a wakeup is already pending, or the thread has exited
            self._wakeup_writer.send(b".")

    def publish_live_message(self, message: SerializedMessage) -> None:
        """Publish `message` at QoS 0, or drop it if the connection is down or congested."""
        if self._is_connected:
            self._live_messages.append(message)
            self.wake_thread()

    def request_drain(self) -> None:
        """Exit once every stored message has a response and no receipt is awaited. No more may be stored after this."""
        self._drain_requested.set()
        self.wake_thread()

    def request_stop(self) -> None:
        """Exit without draining the outbox."""
        self._stop_requested.set()
        self.request_drain()

    def run(self) -> None:
        will = LastWill(self._status_topic, topics.STATUS_OFFLINE)
        reconnect_delay_seconds = MIN_RECONNECT_DELAY_SECONDS
        grace_seconds = 0.0
        with self._wakeup_reader, self._wakeup_writer:
            while not self._stop_requested.is_set():
                start_time = time.monotonic()
                try:
                    self._serve_connection(self._connector.connect(self._client_id, will), grace_seconds)
                    return
                except OSError as error:
                    self.stats.last_error = describe_error(error)
                    logger.warning("broker %s: %s; retrying", self._connector.name, self.stats.last_error)

                if self._is_connected and time.monotonic() - start_time > STABLE_CONNECTION_SECONDS:
                    reconnect_delay_seconds = MIN_RECONNECT_DELAY_SECONDS
                else:
                    reconnect_delay_seconds *= RECONNECT_BACKOFF_FACTOR
                    reconnect_delay_seconds = min(reconnect_delay_seconds, MAX_RECONNECT_DELAY_SECONDS)
                self._is_connected = False
                grace_seconds = RECONNECT_GRACE_SECONDS
                self._wait_before_reconnect(reconnect_delay_seconds)

    def _wait_before_reconnect(self, delay_seconds: float) -> None:
        """Sleep with jitter, so that a fleet does not reconnect all at once. A drain request shortens the delay."""
        is_draining = self._drain_requested.wait(random.uniform(delay_seconds / 2, delay_seconds))
        if is_draining:
            self._stop_requested.wait(random.uniform(0, MIN_RECONNECT_DELAY_SECONDS))

    def _serve_connection(self, connection: MqttConnection, grace_seconds: float) -> None:
        """Publish until a drain completes or a stop is requested. Raise OSError if the connection is lost."""
        try:
            connection.max_received_packet_bytes = MAX_RECEIVED_PACKET_BYTES
            publish_retained(connection, self._status_topic, topics.STATUS_ONLINE)
            logger.info("broker %s: connected with MQTT %s", self._connector.name, connection.protocol_version)
            self._live_messages.clear()
            self._is_connected = True
            self.stats.connection_count += 1

            self._run_publish_loop(connection, outbox_start_time=time.monotonic() + grace_seconds)

            publish_retained(connection, self._status_topic, topics.STATUS_STOPPED)
            connection.close()
        except OversizedPacketError as error:
            self._subscription_operation.suspend_attempts(str(error))
            raise
        finally:
            self._subscription_operation.is_complete = False
            self._discovery.operation.is_complete = False
            self._sender.process_acks(connection, time.monotonic())
            connection.close_socket()
            self._sender.requeue_in_flight(time.monotonic())

    def _run_publish_loop(self, connection: MqttConnection, outbox_start_time: float) -> None:
        while not self._stop_requested.is_set():
            # Read the flag before the outbox, or the last messages to be stored could be missed.
            is_draining = self._drain_requested.is_set()
            self._subscribe_if_due(connection)
            self._discovery.publish_if_due(connection)
            self._process_receipts(connection)
            self._send_live_messages(connection)
            now = time.monotonic()
            self._report_duplicate_sensor_id(connection, now)
            if now >= outbox_start_time:
                is_drained = self._sender.send_pending(connection, now)
                if is_drained and is_draining and not self._is_awaiting_receipt(now):
                    return
            connection.poll_network(POLL_TIMEOUT_SECONDS, wakeup_sockets=[self._wakeup_reader])
            with contextlib.suppress(BlockingIOError):
                self._wakeup_reader.recv(WAKEUP_READ_BYTES)
            self._sender.process_acks(connection, time.monotonic())

    def _send_live_messages(self, connection: MqttConnection) -> None:
        while self._live_messages:
            message = self._live_messages.popleft()
            if not connection.is_congested and connection.is_within_size_limit(message.topic, message.payload):
                connection.publish_message(message.topic, message.payload, qos=0)

    def _is_awaiting_receipt(self, now: float) -> bool:
        if not self.waits_for_receipt:
            return False
        if self.resender.receipt is None:
            return now < self._first_receipt_deadline and self.stats.has_counts_subscriber
        return self._subscription_operation.is_complete and self.resender.is_awaiting_receipt(now)

    def _subscribe_if_due(self, connection: MqttConnection) -> None:
        if self._subscription_operation.is_due:
            try:
                with self._subscription_operation.record_attempt():
                    connection.subscribe_topics([self._receipt_topic])
                self._first_receipt_deadline = time.monotonic() + self._first_receipt_timeout_seconds
            except SubscriptionRejectedError as error:
                reason = f"{error}, so counts that the broker drops are not sent again"
                self._subscription_operation.suspend_attempts(reason)

    def _process_receipts(self, connection: MqttConnection) -> None:
        """Pass on the latest receipt, which supersedes earlier ones."""
        if not connection.received_messages:
            return
        payload = bytes(connection.received_messages[-1].payload)
        for message in connection.received_messages:
            connection.acknowledge_message(message)
        connection.received_messages.clear()
        self.resender.accept_receipt(payload)

    def _report_duplicate_sensor_id(self, connection: MqttConnection, now: float) -> None:
        receipt = self.resender.receipt
        if receipt and receipt.duplicate_sensor_id and now >= self._next_duplicate_report_time:
            self._next_duplicate_report_time = now + DUPLICATE_REPORT_INTERVAL_SECONDS
            logger.error("the collector reports that another device uses this sensor_id; give each its own")
            # The other device may have replaced the retained status with `stopped` or `offline`.
            connection.publish_message(self._status_topic, topics.STATUS_ONLINE, retain=True)
