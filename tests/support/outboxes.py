"""Prepares outboxes, for tests and benchmarks."""

import contextlib
import json

from edge_tracker.config.models import OutboxConfig
from edge_tracker.protocol.serialization import SerializedMessage
from edge_tracker.transport.outbox import Outbox
from tests.support.message_factory import make_counts_message


def serialize_pair(message):
    """Convert a (topic, payload dict) pair of `message_factory`."""
    topic, payload = message
    return SerializedMessage(topic.rpartition("/")[2], topic, json.dumps(payload))


def make_serialized_counts(bin_count):
    return [serialize_pair(make_counts_message(bin_index)) for bin_index in range(bin_count)]


def fill_outbox(state_directory, messages):
    """Queue the serialized `messages` for the sensor `pole`."""
    state_directory.mkdir(exist_ok=True)
    with contextlib.closing(Outbox(state_directory / "outbox.sqlite", "pole", OutboxConfig())) as outbox:
        outbox.store_messages(messages, checkpoint_bins=[])
