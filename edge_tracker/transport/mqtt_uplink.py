"""The uplink to an MQTT broker.

A writer thread stores messages in the outbox and a publisher thread sends them. The main loop therefore never waits
for the network, and waits for the disk only once MAX_PENDING_CHECKPOINTS checkpoints are queued.
"""

from __future__ import annotations

import hashlib
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from edge_tracker.config import Config
from edge_tracker.protocol import topics
from edge_tracker.protocol.schema import Message, OutboxHealth
from edge_tracker.protocol.serialization import SerializedMessage, serialize_message
from edge_tracker.transport.connection import CLIENT_ID_PREFIX, BrokerConnector
from edge_tracker.transport.discovery_publisher import DiscoveryPublisher
from edge_tracker.transport.open_bins_file import OpenBinsFile
from edge_tracker.transport.outbox import OUTBOX_FILE_NAME, Outbox
from edge_tracker.transport.publisher import PublisherThread
from edge_tracker.transport.uplink import Uplink

CLIENT_ID_HASH_CHARS = 10
MAX_PENDING_CHECKPOINTS = 64
NO_PROGRESS_TIMEOUT_SECONDS = 15.0  # in `close`, since the broker's last response
SHUTDOWN_TIMEOUT_SECONDS = 5.0  # in `close`, since `can_wait()` was last true
JOIN_TIMEOUT_SECONDS = 1.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Checkpoint:
    messages: list[SerializedMessage]
    open_bins: list[SerializedMessage]


def derive_client_id(outbox_token: str, sensor_id: str) -> str:
    """Return the default MQTT client id.

    It is stable across restarts; otherwise the previous session's last will would overwrite the new status.
    It includes `sensor_id`, so that devices cloned from one disk image get different ids.
    """
    digest = hashlib.sha256(f"{outbox_token}{sensor_id}".encode()).hexdigest()
    return CLIENT_ID_PREFIX + digest[:CLIENT_ID_HASH_CHARS]


def open_outbox(config: Config) -> Outbox:
    path = config.state_dir / OUTBOX_FILE_NAME
    return Outbox(path, config.sensor_id, config.outbox, allows_individuals=_allows_individuals(config))


def _allows_individuals(config: Config) -> bool:
    return config.privacy.level != "counts"


class MqttUplink(Uplink):
    """Publishes live positions immediately at QoS 0, and all other messages through the outbox at QoS 1."""

    def __init__(self, config: Config) -> None:
        assert config.mqtt is not None
        self._outbox_path = config.state_dir / OUTBOX_FILE_NAME
        self._connector = BrokerConnector(config.mqtt)
        self._outbox = open_outbox(config)
        self._recover_stdout_bins(OpenBinsFile(config.state_dir))
        self._discovery = DiscoveryPublisher(config)
        self._publisher = PublisherThread(
            self._connector,
            self._outbox,
            client_id=config.mqtt.client_id or derive_client_id(self._outbox.token, config.sensor_id),
            sensor_id=config.sensor_id,
            discovery=self._discovery,
        )
        self._buffered_messages: list[SerializedMessage] = []
        self._stored_open_bins: list[SerializedMessage] = []
        # None tells the writer thread to exit.
        self._checkpoints: queue.Queue[_Checkpoint | None] = queue.Queue(MAX_PENDING_CHECKPOINTS)
        self._writer = threading.Thread(target=self._store_checkpoints, name="outbox-writer", daemon=True)
        self._writer.start()
        self._publisher.start()

    def publish_messages(self, messages: Iterable[Message]) -> None:
        for message in map(serialize_message, messages):
            if message.message_type == topics.LIVE:
                self._publisher.publish_live_message(message)
            else:
                self._buffered_messages.append(message)

    def write_checkpoint(self, open_bins: Iterable[Message]) -> None:
        serialized_bins = [serialize_message(open_bin) for open_bin in open_bins]
        self._checkpoints.put(_Checkpoint(self._buffered_messages, serialized_bins))
        self._buffered_messages = []

    def apply_config(self, config: Config) -> None:
        self._outbox.allows_individuals = _allows_individuals(config)
        self._discovery.apply_config(config)
        self._publisher.wake_thread()

    def get_health(self) -> OutboxHealth:
        dropped_counts = self._outbox.dropped_counts.copy()  # the writer thread modifies it
        dropped_tracks = dropped_counts.pop(topics.TRACKS, 0)
        dropped_bins = dropped_counts.pop(topics.COUNTS, 0)
        return OutboxHealth(
            depth=self._outbox.depth,
            bytes=self._outbox.size_bytes,
            disk_ok=self._outbox.disk_ok,
            shed_tracks=dropped_tracks,
            shed_counts=dropped_bins,
            shed_other=dropped_counts.total(),
            refused=self._publisher.stats.rejected_count,
            reconnects=max(self._publisher.stats.connection_count - 1, 0),
            resets=self._outbox.reset_count,
            resent=self._publisher.resender.resent_count,
            unconfirmed=self._publisher.resender.count_unconfirmed(),
            no_subscriber=self._publisher.stats.no_subscriber_count,
        )

    def close(self, can_wait: Callable[[], bool]) -> str | None:
        self._checkpoints.put(None)
        self._writer.join()
        self._drain_outbox(can_wait)
        self._publisher.request_stop()
        self._publisher.join(JOIN_TIMEOUT_SECONDS)
        self._commit_acknowledgements()
        self._outbox.close()
        if self._outbox.depth:
            return self._describe_undelivered()
        self._log_unconfirmed()
        return None

    def _recover_stdout_bins(self, open_bins_file: OpenBinsFile) -> None:
        """Queue the open bins of a run that had no broker and crashed."""
        open_bins = open_bins_file.read_bins()
        if open_bins:
            self._outbox.store_messages(open_bins, checkpoint_bins=[])
            open_bins_file.write_bins([])

    def _log_unconfirmed(self) -> None:
        if not self._publisher.waits_for_receipt:
            return
        unconfirmed_count = self._publisher.resender.count_unconfirmed()
        if unconfirmed_count:
            problem = f"the collector has not confirmed {unconfirmed_count} counts messages"
        elif not self._publisher.stats.has_counts_subscriber:
            problem = "the broker has no subscriber for the counts"
        else:
            return
        logger.warning("%s; a later run with this state_dir sends them again if a collector lacks them", problem)

    def _store_checkpoints(self) -> None:
        """Run the writer thread."""
        while (checkpoint := self._checkpoints.get()) is not None:
            self._stored_open_bins = checkpoint.open_bins
            self._outbox.store_messages(checkpoint.messages, checkpoint.open_bins)
            self._publisher.wake_thread()

    def _drain_outbox(self, can_wait: Callable[[], bool]) -> None:
        """Wait until the publisher has sent everything, or until one of the two timeouts expires."""
        publisher = self._publisher
        publisher.waits_for_receipt = can_wait()
        publisher.request_drain()
        response_count = publisher.stats.response_count
        progress_deadline = time.monotonic() + NO_PROGRESS_TIMEOUT_SECONDS
        shutdown_deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        while publisher.is_alive() and time.monotonic() < min(progress_deadline, shutdown_deadline):
            publisher.join(JOIN_TIMEOUT_SECONDS)
            self._commit_acknowledgements()
            publisher.waits_for_receipt = can_wait()
            publisher.wake_thread()
            if publisher.stats.response_count != response_count:
                response_count = publisher.stats.response_count
                progress_deadline = time.monotonic() + NO_PROGRESS_TIMEOUT_SECONDS
            if can_wait():
                shutdown_deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS

    def _commit_acknowledgements(self) -> None:
        """Remove the acknowledged messages from the queue, once the writer thread has exited."""
        self._outbox.store_messages([], self._stored_open_bins)

    def _describe_undelivered(self) -> str:
        description = (
            f"broker {self._connector.name}: {self._publisher.stats.last_error}; "
            f"{self._outbox.depth} messages remain queued in {self._outbox_path} for the next start"
        )
        if self._outbox.memory_depth:
            description += f", except for {self._outbox.memory_depth} that could not be written to disk and are lost"
        return description
