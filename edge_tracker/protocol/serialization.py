"""Converts schema messages to the text that is stored and published."""

from __future__ import annotations

from typing import NamedTuple

from edge_tracker.protocol.schema import Message


class SerializedMessage(NamedTuple):
    message_type: str
    topic: str
    payload: str  # JSON
    # The outbox assigns the following fields.
    position: int = 0  # in the queue; 0 if the message is not queued
    stream: str | None = None
    sequence: int = 0


def serialize_message(message: Message) -> SerializedMessage:
    """Serialize `message`. Every uplink uses this function, so only data that the schema allows is published.

    The sensor status and the Home Assistant discovery message are not schema messages; they are built from the
    configuration alone.
    """
    if not isinstance(message, Message):
        raise TypeError(f"message must be a schema.Message, got {type(message).__name__}")
    return SerializedMessage(message.kind, message.topic, message.to_json())
