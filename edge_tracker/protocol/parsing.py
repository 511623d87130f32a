"""Decodes and validates received messages, which are untrusted input."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from typing import Any

import msgspec
from msgspec.json import Decoder
from pydantic import ValidationError

from edge_tracker.protocol import schema, topics

# Exclusive bounds. The lower one leaves a margin before the Unix epoch, where a device without a clock starts.
MIN_TIMESTAMP = datetime(1969, 1, 1, tzinfo=timezone.utc)
MAX_TIMESTAMP = datetime(2200, 1, 1, tzinfo=timezone.utc)

MAX_SENSOR_NAME_CHARS = 64
MAX_STATUS_BYTES = 10  # longer than every valid status, so that a truncated payload never matches one
MAX_FIELD_PATH_CHARS = 60  # in an error message
BYTES_PER_MEGABYTE = 2**20

_OBJECT_DECODER = Decoder(dict[str, Any])


class InvalidMessageError(Exception):
    """A received message is invalid. The text gives the reason and quotes none of the message's values."""


def decode_json(text: bytes | str | msgspec.Raw, decoder: Decoder[Any] = _OBJECT_DECODER) -> Any:
    """Decode `text` with `decoder`, by default as a JSON object."""
    if len(text) > schema.MAX_PAYLOAD_BYTES:
        raise InvalidMessageError(f"payload exceeds the limit of {schema.MAX_PAYLOAD_BYTES // BYTES_PER_MEGABYTE} MB")
    try:
        return decoder.decode(text)
    except msgspec.ValidationError as error:
        raise InvalidMessageError(f"unexpected JSON structure: {error}") from None
    except RecursionError:
        raise InvalidMessageError("JSON is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeError):
        raise InvalidMessageError("payload is not valid UTF-8 JSON") from None


def validate_message(topic: str, data: dict[str, Any]) -> schema.Message:
    """Validate the decoded payload `data`. The last level of `topic` must be a key of `schema.MESSAGE_MODELS`."""
    schema_version = data.get("schema")
    if isinstance(schema_version, int) and schema_version > schema.SCHEMA_VERSION:
        raise InvalidMessageError("schema version is newer than this edge-tracker supports; upgrade it")

    model = schema.MESSAGE_MODELS[topics.get_message_type(topic)]
    with translate_validation_errors():
        message = model.model_validate(data)

    # The broker's ACL restricts topics and not payloads, so this check stops one sensor from impersonating another.
    if message.topic != topic:
        raise InvalidMessageError("sensor or camera does not match the topic")
    if not all(MIN_TIMESTAMP < timestamp < MAX_TIMESTAMP for timestamp in get_timestamps(message)):
        raise InvalidMessageError("timestamp is outside the range 1970 to 2200")
    return message


def parse_message(topic: str, payload: bytes) -> schema.Message:
    """Decode and validate the JSON `payload` that was received on `topic`."""
    return validate_message(topic, decode_json(payload))


def parse_status(topic: str, payload: bytes) -> tuple[str, str]:
    """Return the sensor name and the status of a message on a status topic."""
    topic_parts = topics.parse_topic(topic)
    if topic_parts is None or not topic_parts.sensor.isprintable() or len(topic_parts.sensor) > MAX_SENSOR_NAME_CHARS:
        raise InvalidMessageError(f"topic must name a sensor of at most {MAX_SENSOR_NAME_CHARS} printable characters")
    status = payload[:MAX_STATUS_BYTES].decode(errors="replace")
    if status not in topics.SENSOR_STATUSES:
        raise InvalidMessageError(f"status must be one of {', '.join(topics.SENSOR_STATUSES)}")
    return topic_parts.sensor, status


def get_timestamps(message: schema.Message) -> list[datetime]:
    """Return the time of `message`, or one time per item for a batch of events or activities."""
    if isinstance(message, schema.Events):
        return [event.time for event in message.events]
    if isinstance(message, schema.Activities):
        return [activity.start for activity in message.segments + message.clips]
    if isinstance(message, schema.Counts | schema.Track):
        return [message.start]
    if isinstance(message, schema.Health | schema.Live):
        return [message.time]
    return []


def escape_text(text: str) -> str:
    """Backslash-escape control and non-ASCII characters, so that untrusted `text` is safe to log and store."""
    quoted_text = ascii(text)
    return quoted_text[1:-1]


@contextmanager
def translate_validation_errors() -> Iterator[None]:
    """Convert a pydantic ValidationError to an InvalidMessageError that names the first invalid field."""
    try:
        yield
    except ValidationError as error:
        first_error = error.errors(include_input=False)[0]
        field_path = ".".join(map(str, first_error["loc"]))
        if first_error["type"] == "union_tag_invalid":
            reason = "unknown kind"  # pydantic's text would quote the value
        else:
            reason = first_error["msg"].removeprefix("Value error, ")
        raise InvalidMessageError(f"{escape_text(field_path[:MAX_FIELD_PATH_CHARS])}: {reason}") from None
