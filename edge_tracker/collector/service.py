"""The main loop of `edge-tracker collect`: subscribes to the broker and stores the messages.

A message is acknowledged only after its commit, so the broker redelivers it after any failure.
"""

from __future__ import annotations

import contextlib
import logging
import math
import random
import time
from collections.abc import Callable
from datetime import datetime, timedelta, timezone, tzinfo

from edge_tracker.collector import alerts
from edge_tracker.collector.database import DatabaseError
from edge_tracker.collector.message_store import MessageStore
from edge_tracker.collector.receipt_publisher import ReceiptPublisher
from edge_tracker.collector.session_leases import SessionLeases
from edge_tracker.protocol import parsing, topics
from edge_tracker.transport.connection import (
    RECEIVE_MAXIMUM_MESSAGES,
    SESSION_NEVER_EXPIRES,
    BrokerConnector,
    MqttConnection,
    describe_error,
)

SHAREABLE_MESSAGE_TYPES = (topics.COUNTS, *topics.INDIVIDUAL_MESSAGE_TYPES)

MAX_BATCH_MESSAGES = RECEIVE_MAXIMUM_MESSAGES // 2  # the broker can keep sending during a commit
MAX_BATCH_BYTES = 8_000_000
MAX_BATCH_SECONDS = 0.5
FIRST_MESSAGE_TIMEOUT_SECONDS = 0.02
NEXT_MESSAGE_TIMEOUT_SECONDS = 0.002  # a longer gap ends the batch

MIN_LEASE_RENEWAL_SECONDS = 0.25
MAX_LEASE_RENEWAL_SECONDS = 0.5
MIN_DATABASE_RETRY_SECONDS = 1.0
MAX_DATABASE_RETRY_SECONDS = 2.0
DISCONNECTED_SLEEP_SECONDS = 0.1
RETENTION_INTERVAL_SECONDS = 600.0
ALERT_INTERVAL_SECONDS = 1.0
MAX_LISTENING_GAP_SECONDS = 10.0  # a longer disconnection restarts the timers of the silence alert

logger = logging.getLogger(__name__)


class Collector:
    """Stores messages in `database_url`, publishes receipts and updates alerts.

    `time_zone` defines the hours of the week for the volume alert; None selects the system time zone.
    """

    def __init__(self, connector: BrokerConnector, database_url: str, time_zone: tzinfo | None) -> None:
        self._connector = connector
        self._database_url = database_url
        self._time_zone = time_zone
        self._leases = SessionLeases(connector.name)
        self._receipts = ReceiptPublisher(connector.name)
        self._connections: dict[str, MqttConnection] = {}  # by client id
        self._uses_shared_subscriptions = False
        self._listening_time = 0.0  # the Unix time since which messages have been received without a gap
        self._last_connected_time = -math.inf
        self._next_alert_time = -math.inf
        self._next_retention_time = -math.inf

    def is_connected(self) -> bool:
        """Return whether the broker and the database are both connected. Any thread may call it."""
        return bool(self._connections)

    def collect_messages(self, should_stop: Callable[[], bool]) -> None:
        """Run until `should_stop()`. Database errors are retried indefinitely."""
        while not should_stop():
            try:
                with contextlib.closing(MessageStore(self._database_url, create=True)) as store:
                    self._run_main_loop(store, should_stop)
            except DatabaseError as error:
                logger.warning("%s; retrying while the broker queues the messages", str(error))
                time.sleep(random.uniform(MIN_DATABASE_RETRY_SECONDS, MAX_DATABASE_RETRY_SECONDS))

    def _run_main_loop(self, store: MessageStore, should_stop: Callable[[], bool]) -> None:
        next_renewal_time = -math.inf
        try:
            while not should_stop():
                now = time.monotonic()
                if now >= next_renewal_time:
                    self._update_connections(store, self._leases.renew_leases(store.database, now))
                    self._apply_retention(store, now)
                    self._update_alerts(store, now)
                    renewal_delay_seconds = random.uniform(MIN_LEASE_RENEWAL_SECONDS, MAX_LEASE_RENEWAL_SECONDS)
                    next_renewal_time = time.monotonic() + renewal_delay_seconds
                for client_id, connection in list(self._connections.items()):
                    try:
                        _receive_batch(connection)
                        self._receipts.request_receipts(_store_batch(connection, store))
                        if client_id == min(self._connections):
                            self._receipts.publish_receipts(connection, store)
                    except OSError as error:
                        self._drop_connection(client_id, error)
                if not self._connections:
                    time.sleep(DISCONNECTED_SLEEP_SECONDS)
        finally:
            self._close_connections(set(self._connections))
        self._leases.release_leases(store.database)

    def _update_connections(self, store: MessageStore, client_ids: set[str]) -> None:
        """Close and open connections so that there is one for each of `client_ids`."""
        # A single collector avoids shared subscriptions, because Mosquitto 2.0 loses them when it restarts.
        if self._uses_shared_subscriptions != self._leases.has_multiple_sessions:
            self._uses_shared_subscriptions = self._leases.has_multiple_sessions
            self._close_connections(set(self._connections))  # they must subscribe again
        self._close_connections(self._connections.keys() - client_ids)

        for client_id in client_ids - self._connections.keys():
            try:
                self._connections[client_id] = self._connector.connect(client_id, persistent=True)
                self._subscribe_topics(self._connections[client_id], store.id)
            except OSError as error:
                self._drop_connection(client_id, error)
                return
            self._warn_about_session_loss(client_id)
            logger.info("broker %s: collecting into %s", self._connector.name, store.database.name)

    def _warn_about_session_loss(self, client_id: str) -> None:
        """Warn if the broker has discarded the session's queue, or will do so."""
        connection = self._connections[client_id]
        consequence = "sensors send the missing counts again, but not tracks or events"
        if not connection.is_session_present and client_id not in self._leases.created_client_ids:
            logger.warning("broker %s: lost the session and its queued messages; %s", self._connector.name, consequence)
        self._leases.created_client_ids.discard(client_id)
        if connection.session_expiry_seconds != SESSION_NEVER_EXPIRES:
            logger.warning(
                "broker %s: keeps messages for only %d s while the collector is disconnected; %s",
                self._connector.name,
                connection.session_expiry_seconds,
                consequence,
            )

    def _subscribe_topics(self, connection: MqttConnection, database_id: str) -> None:
        message_filters = [topics.build_topic_filter(message_type) for message_type in SHAREABLE_MESSAGE_TYPES]
        # Never shared: these are retained, and a shared subscription receives no retained messages.
        retained_filters = [topics.build_topic_filter(message_type) for message_type in topics.SENSOR_MESSAGE_TYPES]
        if self._uses_shared_subscriptions and connection.supports_shared_subscriptions:
            # Each database has its own group, so that each gets all messages.
            shared_filters = [f"$share/edge-tracker-{database_id}/{topic_filter}" for topic_filter in message_filters]
            connection.subscribe_topics([*shared_filters, *retained_filters])
            connection.unsubscribe_topics(message_filters)  # the session may have them from an earlier connection
        else:
            # With several collectors, each receives every message and the store ignores the duplicates.
            connection.subscribe_topics([*message_filters, *retained_filters])

    def _close_connections(self, client_ids: set[str]) -> None:
        for client_id in client_ids:
            self._connections.pop(client_id).close()

    def _drop_connection(self, client_id: str, error: OSError) -> None:
        """Discard a failed connection. The next lease renewal reconnects."""
        logger.warning("broker %s: %s; retrying", self._connector.name, describe_error(error))
        if client_id in self._connections:
            self._connections.pop(client_id).close_socket()

    def _update_alerts(self, store: MessageStore, now: float) -> None:
        if not self._connections:
            return  # the stored states may be out of date
        if now > self._last_connected_time + MAX_LISTENING_GAP_SECONDS:
            self._listening_time = time.time()
        self._last_connected_time = now
        if now >= self._next_alert_time:
            self._next_alert_time = now + ALERT_INTERVAL_SECONDS
            alerts.update_health_alerts(store.database, time.time(), self._listening_time)
        alerts.update_volume_alerts(store.database, self._time_zone)

    def _apply_retention(self, store: MessageStore, now: float) -> None:
        if now < self._next_retention_time:
            return
        # Without a retention period nothing expires, but the size of the `rejects` table is still limited.
        cutoff_time = parsing.MIN_TIMESTAMP
        if retention_days := store.read_retention_days():
            cutoff_time = datetime.now(timezone.utc) - timedelta(days=retention_days)
        alerts.delete_expired_notifications(store.database, time.time())
        is_complete = store.delete_expired_messages(cutoff_time)
        if is_complete:
            self._next_retention_time = now + RETENTION_INTERVAL_SECONDS


def _receive_batch(connection: MqttConnection) -> None:
    """Read into `connection.received_messages` until the broker is idle or a batch limit is reached."""
    batch = connection.received_messages
    batch_bytes = 0
    deadline = time.monotonic() + MAX_BATCH_SECONDS
    while len(batch) < MAX_BATCH_MESSAGES and batch_bytes < MAX_BATCH_BYTES and time.monotonic() < deadline:
        previous_length = len(batch)
        if not connection.poll_network(NEXT_MESSAGE_TIMEOUT_SECONDS if batch else FIRST_MESSAGE_TIMEOUT_SECONDS):
            break
        batch_bytes += sum(len(message.payload) for message in batch[previous_length:])


def _store_batch(connection: MqttConnection, store: MessageStore) -> set[str]:
    """Commit `connection.received_messages`, and only then acknowledge them. Return the sensors that need a receipt."""
    batch = connection.received_messages
    if not batch:
        return set()
    received_messages = [(message.topic, bytes(message.payload)) for message in batch]
    result = store.store_messages(received_messages, datetime.now(timezone.utc))
    for reject_row in result.reject_rows:
        logger.warning("%s: stored an invalid message in `rejects`: %s", reject_row["topic"], reject_row["reason"])
    for message in batch:
        connection.acknowledge_message(message)
    batch.clear()
    return result.receipt_sensors
