"""Stores, reads and expires the messages in the collector's database."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from edge_tracker.collector import message_rows, migrations, recorded_runs, sensor_writer, tables
from edge_tracker.collector.bin_writer import write_bins
from edge_tracker.collector.database import Database, TableRow
from edge_tracker.collector.message_rows import StatusMessage
from edge_tracker.collector.postgres import PostgresDatabase, is_postgres_url
from edge_tracker.collector.sequence_ledger import DeliveryGap
from edge_tracker.collector.sqlite import SqliteDatabase
from edge_tracker.collector.state_tables import SENSOR_STATES, SEQUENCE_LEDGERS
from edge_tracker.errors import ConfigError, UserError
from edge_tracker.protocol import parsing, schema, topics
from edge_tracker.protocol.receipts import Receipt
from edge_tracker.protocol.run_precedence import RunExtent

MAX_REJECT_ROWS = 10_000
DELETE_BATCH_MESSAGES = 5000  # in one transaction
# The `time` column holds one timestamp per message, but the items in a message can have earlier or later ones.
READ_MARGIN = timedelta(days=1)


def open_database(database_url: str, *, create: bool = False) -> Database:
    """Connect to `database_url`, which is a postgresql:// URL or the path of a SQLite file."""
    if is_postgres_url(database_url):
        return PostgresDatabase(database_url)
    if "://" in database_url:
        raise ConfigError("the database must be the path of a SQLite file or a postgresql:// URL")
    return SqliteDatabase(database_url, create=create)


class StoreResult(NamedTuple):
    reject_rows: list[TableRow]
    receipt_sensors: set[str]  # the sensors that are waiting for a receipt


class MessageStore:
    """Opens a database that `edge-tracker collect` created, in a format no newer than this version's.

    With `create`, it is opened for writing, and the tables are created or upgraded. Otherwise it is not changed.
    `id` is a random identifier of the database.
    """

    def __init__(self, database_url: str, *, create: bool = False) -> None:
        self.database = open_database(database_url, create=create)
        try:
            if create:
                migrations.upgrade_database(self.database)
                self.database.configure_for_writing()
            self._format_version = migrations.read_format_version(self.database)
            if not self._format_version:
                raise UserError(f"{self.database.name}: not a database created by edge-tracker collect")
            [(self.id,)] = self.database.execute("SELECT id FROM edge_tracker")
        except UserError:
            self.database.close()
            raise

    def close(self) -> None:
        self.database.close()

    def store_messages(self, received_messages: Iterable[tuple[str, bytes]], received_time: datetime) -> StoreResult:
        """Commit (topic, payload) pairs, skipping those already stored. Invalid ones go to `rejects`."""
        messages: list[schema.Message | StatusMessage] = []
        rows_by_id: dict[str, TableRow] = {}
        reject_rows = []
        for topic, payload in received_messages:
            try:
                message = message_rows.parse_received_message(topic, payload)
            except parsing.InvalidMessageError as error:
                reject_rows.append(message_rows.build_reject_row(topic, payload, str(error), received_time))
                continue
            if message is not None:
                messages.append(message)
            if isinstance(message, schema.Message) and message.id not in rows_by_id:
                rows_by_id[message.id] = message_rows.build_message_row(message, payload, received_time)

        database = self.database
        # Exclusive, because the bins and the sensor states are read before they are written.
        with database.open_transaction(exclusive=True):
            for (stored_id,) in database.execute_for_values("SELECT id FROM messages WHERE id IN :values", rows_by_id):
                del rows_by_id[stored_id]
            # The ids are random, so their order does not preserve the order of arrival.
            database.insert_rows("messages", [rows_by_id[message_id] for message_id in sorted(rows_by_id)])
            database.insert_rows("rejects", reject_rows)
            new_messages = [
                message
                for message in messages
                if isinstance(message, StatusMessage) or rows_by_id.pop(message.id, None) is not None
            ]
            write_bins(database, [message for message in new_messages if isinstance(message, schema.Counts)])
            sensor_writer.update_states(database, new_messages, received_time.timestamp())
            receipt_sensors = sensor_writer.update_ledgers(database, messages)
        return StoreResult(reject_rows, receipt_sensors)

    def build_receipts(self, sensors: list[str]) -> dict[str, Receipt]:
        states = SENSOR_STATES.load_states(self.database, sensors)
        return {
            sensor: Receipt(
                streams=ledger.build_stream_receipts(),
                duplicate_sensor_id=states[sensor].has_duplicate_id(time.time()),
                missing_individual=min(ledger.count_missing_messages().lost_individual, schema.MAX_EXACT_INTEGER),
            )
            for sensor, ledger in SEQUENCE_LEDGERS.load_states(self.database, sensors).items()
        }

    def list_active_sensors(self) -> list[str]:
        states = SENSOR_STATES.load_all_states(self.database)
        return [sensor for sensor, state in states.items() if not state.is_retired]

    def read_retention_days(self) -> float | None:
        """Return the age at which messages other than counts expire, or None if they never do."""
        [(retention_days,)] = self.database.execute("SELECT retention_days FROM edge_tracker")
        return retention_days

    def write_retention_days(self, retention_days: float | None) -> None:
        self.database.execute("UPDATE edge_tracker SET retention_days = :days", days=retention_days)

    def delete_expired_messages(self, cutoff_time: datetime) -> bool:
        """Delete one batch of the messages received before `cutoff_time`, and return True if none remains.

        Counts are never deleted. Rejects are deleted if they are expired or exceed MAX_REJECT_ROWS.
        """
        cutoff = tables.format_timestamp(cutoff_time)
        expired_ids_query = "SELECT id FROM messages WHERE kind <> 'counts' AND received < :cutoff"
        oldest_kept_query = f"SELECT received FROM rejects ORDER BY received DESC LIMIT 1 OFFSET {MAX_REJECT_ROWS}"
        with self.database.open_transaction(exclusive=True):
            self.database.execute(
                f"DELETE FROM messages WHERE id IN ({expired_ids_query} LIMIT {DELETE_BATCH_MESSAGES})", cutoff=cutoff
            )
            self.database.execute(
                f"DELETE FROM rejects WHERE received < :cutoff OR received < ({oldest_kept_query})", cutoff=cutoff
            )
            remaining_rows = self.database.execute(f"{expired_ids_query} LIMIT 1", cutoff=cutoff)
        return not remaining_rows

    def read_camera_messages(
        self, start: datetime | None, end: datetime | None, sensor: str | None
    ) -> Iterator[tuple[str, str]]:
        """Yield (topic, payload) for the camera messages from `start` to `end`, extended by READ_MARGIN.

        An argument that is None does not restrict the result.
        """
        query = (
            "SELECT sensor, camera, kind, payload FROM messages "
            "WHERE kind <> 'health' AND time >= :start AND time < :end"
        )
        parameters = {
            "start": tables.format_timestamp((start or parsing.MIN_TIMESTAMP) - READ_MARGIN),
            "end": tables.format_timestamp((end or parsing.MAX_TIMESTAMP) + READ_MARGIN),
        }
        if sensor:
            query += " AND sensor = :sensor"
            parameters["sensor"] = sensor
        for sensor_id, camera_name, message_type, payload in self.database.stream_rows(query, **parameters):
            yield topics.build_topic(sensor_id, message_type, camera_name), payload

    def read_recorded_runs(self, sensor: str, camera: str) -> list[RunExtent]:
        """Return the camera's runs over recordings, of any time."""
        if self._format_version == 1:
            return []
        return recorded_runs.load_runs(self.database, sensor, camera)

    def read_delivery_gaps(self, sensor: str | None = None) -> list[DeliveryGap]:
        """Return the messages that `sensor`, or any sensor, has numbered but that have not arrived."""
        if self._format_version == 1:
            return []
        if sensor is None:
            ledgers = SEQUENCE_LEDGERS.load_all_states(self.database)
        else:
            ledgers = SEQUENCE_LEDGERS.load_states(self.database, [sensor])
        return [gap for name in sorted(ledgers) for gap in ledgers[name].list_gaps(name)]

    def read_duplicate_sensor_ids(self) -> list[str]:
        """Return the sensor ids that two devices have ever used at the same time."""
        if self._format_version == 1:
            return []
        states = SENSOR_STATES.load_all_states(self.database)
        return sorted(sensor for sensor, state in states.items() if state.duplicate_id_time is not None)
