"""Parses received messages, and converts them to table rows."""

from __future__ import annotations

import contextlib
import hashlib
import math
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from edge_tracker.collector.database import Database, TableRow
from edge_tracker.collector.tables import format_timestamp, format_unix_time
from edge_tracker.protocol import parsing, schema, topics

MAX_REJECT_PAYLOAD_BYTES = 64 * 1024
MAX_REJECT_TOPIC_CHARS = 200
REJECT_ID_CHARS = 32

# The attribute of `schema.Row` for each column of `counts`, in column order. A row type without it stores NULL.
ROW_ATTRIBUTES_BY_COLUMN = {
    "kind": "kind",
    "name": "name",
    "direction": "direction",
    "origin": "from_",
    "destination": "to",
    "turn": "turn",
    "class": "class_",
    "second_class": "second_class",
    "count": "count",
}
INPUT_QUALITY_COLUMNS = (
    "damaged_frames",
    "stray_timestamps",
    "skipped_files",
    "gap_seconds",
    "frozen_seconds",
    "blank_seconds",
    "assumed_fps",
    "start_time_source",
)


class StatusMessage(NamedTuple):
    sensor: str
    status: str | None  # None if the retained status was cleared, which retires the sensor


def parse_received_message(topic: str, payload: bytes) -> schema.Message | StatusMessage | None:
    """Return None for a message without content. Raise InvalidMessageError for an invalid one."""
    message_type = topics.get_message_type(topic)
    if message_type == topics.STATUS:
        # An empty payload is not a valid status, so a placeholder is parsed to validate the topic.
        sensor, status = parsing.parse_status(topic, payload or topics.STATUS_STOPPED.encode())
        return StatusMessage(sensor, status if payload else None)
    if message_type == topics.HEALTH and not payload:
        return None  # clears the retained message
    message = parsing.parse_message(topic, payload)
    is_permission_probe = isinstance(message, schema.Events) and not message.events  # from `check --live`
    return None if is_permission_probe else message


def load_counts_messages(database: Database, bin_ids: Iterable[str]) -> list[schema.Counts]:
    messages = []
    for (payload,) in database.execute_for_values("SELECT payload FROM messages WHERE id IN :values", bin_ids):
        with contextlib.suppress(ValueError):  # edited by a user; `report` lists such messages
            messages.append(schema.Counts.model_validate_json(payload))
    return messages


def build_message_row(message: schema.Message, payload: bytes, received_time: datetime) -> TableRow:
    timestamps = parsing.get_timestamps(message)
    received_unix_time = received_time.timestamp()
    if isinstance(message, schema.IndividualMessage):
        received_unix_time -= received_unix_time % _get_time_step(message, timestamps)
    received_timestamp = format_unix_time(received_unix_time)
    return {
        "id": message.id,
        "kind": message.kind,
        "sensor": message.sensor,
        "camera": message.camera if isinstance(message, schema.CameraMessage) else None,
        "time": format_timestamp(max(timestamps)) if timestamps else received_timestamp,
        "received": received_timestamp,
        "payload": payload.decode(),
    }


def _get_time_step(message: schema.IndividualMessage, timestamps: list[datetime]) -> int:
    """Return the sensor's `privacy.time_step`. Release 0.1.0 omits it, so it is inferred from `timestamps`."""
    if message.time_step is not None:
        return message.time_step
    return math.gcd(schema.MAX_TIME_STEP_SECONDS, *(int(timestamp.timestamp()) for timestamp in timestamps))


def build_bin_row(counts: schema.Counts) -> TableRow:
    run = counts.run
    return {
        "id": counts.id,
        "sensor": counts.sensor,
        "camera": counts.camera,
        "start": format_timestamp(counts.start),
        "seconds": counts.seconds,
        "observed_seconds": counts.observed_seconds,
        "partial": counts.partial,
        "clock_synced": counts.clock_synced,
        "clock_stepped": counts.clock_stepped,
        "camera_turned": counts.camera_turned,
        "setup": counts.setup,
        **{column: getattr(counts.input, column, None) for column in INPUT_QUALITY_COLUMNS},
        "run": run and run.id,
        "run_began": run and format_timestamp(run.began, "microseconds"),
        "run_source": run and run.source,
        "recording": run and run.recording,
        "run_start": run and format_timestamp(run.start, "microseconds"),
        "run_end": run and format_timestamp(run.end, "microseconds"),
    }


def build_count_rows(counts: schema.Counts) -> list[TableRow]:
    table_rows = []
    for row_index, row in enumerate(counts.rows):
        attributes = vars(row)  # getattr() is slow for an attribute that a pydantic model lacks
        values = {column: attributes.get(attribute) for column, attribute in ROW_ATTRIBUTES_BY_COLUMN.items()}
        table_rows.append({"bin": counts.id, "number": row_index, **values})
    return table_rows


def build_reject_row(topic: str, payload: bytes, reason: str, received_time: datetime) -> TableRow:
    payload_text = payload[:MAX_REJECT_PAYLOAD_BYTES].decode(errors="backslashreplace")
    return {
        "id": hashlib.sha256(topic.encode() + payload).hexdigest()[:REJECT_ID_CHARS],
        "received": format_timestamp(received_time),
        "topic": parsing.escape_text(topic[:MAX_REJECT_TOPIC_CHARS]),
        "reason": reason,
        "bytes": len(payload),
        "payload": payload_text.replace("\0", "\\x00"),  # PostgreSQL text cannot contain NUL
    }
