"""Assigns sequence numbers, inside the transaction that stores the messages, so that none is skipped or reused."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from typing import Any

import msgspec

from edge_tracker.privacy.random_ids import generate_id
from edge_tracker.protocol import topics
from edge_tracker.protocol.schema import MAX_STREAMS, StreamState
from edge_tracker.protocol.serialization import SerializedMessage

_SELECT_STATES_SQL = """
    SELECT stream, last_counts, last_individual,
        (SELECT min(sequence) FROM history WHERE stream = streams.stream),
        (SELECT min(sequence) FROM messages WHERE stream = streams.stream AND message_type = 'counts')
    FROM streams WHERE sensor = ? ORDER BY owner IS ? DESC, rowid DESC LIMIT ?
"""


def add_payload_fields(message: SerializedMessage, **fields: Any) -> SerializedMessage:
    payload = msgspec.json.decode(message.payload, type=dict) | fields
    return message._replace(payload=msgspec.json.encode(payload).decode())


def merge_stream_states(states: Iterable[StreamState]) -> tuple[StreamState, ...]:
    """Combine the states that two queues have of one stream, and return the first MAX_STREAMS streams."""
    merged_states: dict[str, StreamState] = {}
    for state in states:
        other = merged_states.get(state.stream, state)
        merged_states[state.stream] = StreamState(
            stream=state.stream,
            last_counts=max(state.last_counts, other.last_counts),
            first_kept_counts=min(state.first_kept_counts, other.first_kept_counts),
            last_individual=max(state.last_individual, other.last_individual),
        )
    return tuple(merged_states.values())[:MAX_STREAMS]


class StreamTable:
    """The `streams` table. Only streams of `owner` are continued, so a copy on another device starts its own."""

    def __init__(self, connection: sqlite3.Connection, owner: str) -> None:
        self._connection = connection
        self._owner = owner

    def number_message(self, message: SerializedMessage, device_id: str) -> SerializedMessage:
        """Return `message` with the next number of its series. One that another queue has numbered is unchanged."""
        topic_parts = topics.parse_topic(message.topic)
        if topic_parts is None:
            return message
        is_counts = message.message_type == topics.COUNTS
        column = "last_counts" if is_counts else "last_individual"
        if message.stream is None:
            stream, last_sequence = self._open_stream(topic_parts.sensor, column)
            fields = {"device": device_id} if is_counts else {}
            message = add_payload_fields(message, stream=stream, sequence=last_sequence + 1, **fields)
            message = message._replace(stream=stream, sequence=last_sequence + 1)
        else:
            insert_sql = "INSERT OR IGNORE INTO streams (stream, sensor) VALUES (?, ?)"
            self._connection.execute(insert_sql, (message.stream, topic_parts.sensor))
        update_sql = f"UPDATE streams SET {column} = max({column}, ?) WHERE stream = ?"
        self._connection.execute(update_sql, (message.sequence, message.stream))
        return message

    def retire_stream(self, stream: str) -> None:
        """Assign no more numbers in `stream`."""
        self._connection.execute("UPDATE streams SET owner = NULL WHERE stream = ? AND owner NOT NULL", (stream,))

    def read_states(self, sensor_id: str) -> list[StreamState]:
        """Return the states of the streams of `sensor_id`: the current one, then the others from newest to oldest."""
        rows = self._connection.execute(_SELECT_STATES_SQL, (sensor_id, self._owner, MAX_STREAMS))
        return [
            StreamState(
                stream=stream,
                last_counts=last_counts,
                first_kept_counts=min(filter(None, first_sequences), default=last_counts + 1),
                last_individual=last_individual,
            )
            for stream, last_counts, last_individual, *first_sequences in rows
        ]

    def _open_stream(self, sensor_id: str, column: str) -> tuple[str, int]:
        """Return the current stream of `sensor_id`, creating it if necessary, and the value of its `column`."""
        select_sql = f"SELECT stream, {column} FROM streams WHERE sensor = ? AND owner = ?"
        row = self._connection.execute(select_sql, (sensor_id, self._owner)).fetchone()
        if row is not None:
            return row
        stream = generate_id()
        insert_sql = "INSERT INTO streams (stream, sensor, owner) VALUES (?, ?, ?)"
        self._connection.execute(insert_sql, (stream, sensor_id, self._owner))
        return stream, 0
