"""Creates the tables, and upgrades a database of an earlier format in one transaction. No row is deleted."""

from __future__ import annotations

import contextlib
import logging
import secrets
import time

from edge_tracker.collector import hourly_volumes, sensor_writer, tables
from edge_tracker.collector.database import Database
from edge_tracker.collector.message_rows import StatusMessage, load_counts_messages
from edge_tracker.errors import UserError
from edge_tracker.protocol import schema

DATABASE_ID_BYTES = 6
DEFAULT_RETENTION_DAYS = 30  # for a new database only
BACKFILL_BATCH_BINS = 1000

logger = logging.getLogger(__name__)


def read_format_version(database: Database) -> int:
    """Return the format version, or 0 if the tables do not exist. Raise UserError if it is too new."""
    if tables.METADATA_TABLE not in database.list_tables():
        return 0
    [(format_version,)] = database.execute("SELECT version FROM edge_tracker")
    if format_version > tables.FORMAT_VERSION:
        raise UserError(f"{database.name}: created by a newer edge-tracker (format {format_version}); upgrade this one")
    return format_version


def upgrade_database(database: Database) -> None:
    if read_format_version(database) == tables.FORMAT_VERSION:
        return
    with database.open_transaction(exclusive=True):
        format_version = read_format_version(database)  # another collector may have got the lock first
        if format_version == 0:
            _create_version_1(database)
            _upgrade_to_version_2(database)
            database.execute("UPDATE edge_tracker SET retention_days = :days", days=DEFAULT_RETENTION_DAYS)
        elif format_version == 1:
            logger.info("%s: upgrading from format 1 to format 2", database.name)
            with database.suspend_timeout():
                _upgrade_to_version_2(database)


def _create_version_1(database: Database) -> None:
    for statement in tables.VERSION_1_STATEMENTS:
        database.execute(statement)
    database.insert_rows(tables.METADATA_TABLE, [{"version": 1, "id": secrets.token_hex(DATABASE_ID_BYTES)}])


def _upgrade_to_version_2(database: Database) -> None:
    for statement in tables.VERSION_2_STATEMENTS:
        database.execute(statement)
    _backfill_bin_flags(database)
    _backfill_hourly_volumes(database)
    _backfill_sensor_states(database)
    database.execute("UPDATE edge_tracker SET version = 2")


def _backfill_bin_flags(database: Database) -> None:
    def format_field(name: str) -> str:
        return database.PAYLOAD_FIELD_TEMPLATE.format(name=name)

    def format_flag(name: str, default: str) -> str:
        return f"COALESCE({format_field(name)} IN ('true', '1'), {default})"

    database.execute(
        f"""UPDATE bins SET (partial, clock_synced, clock_stepped, camera_turned, setup) = (
        SELECT {format_flag("partial", "FALSE")}, {format_flag("clock_synced", "NULL")},
        {format_flag("clock_stepped", "FALSE")}, {format_flag("camera_turned", "FALSE")}, {format_field("setup")}
        FROM messages WHERE messages.id = bins.id)"""
    )


def _backfill_sensor_states(database: Database) -> None:
    """Apply each sensor's status, and its latest counts and health."""
    query = "SELECT payload FROM messages WHERE sensor = :sensor AND kind = :kind ORDER BY time DESC LIMIT 1"
    messages: list[schema.Message | StatusMessage] = []
    for sensor, status in database.execute("SELECT sensor, status FROM sensors"):
        for model in (schema.Counts, schema.Health):
            for (payload,) in database.execute(query, sensor=sensor, kind=model.kind):
                with contextlib.suppress(ValueError):  # edited by a user
                    messages.append(model.model_validate_json(payload))
        messages.append(StatusMessage(sensor, status))
    sensor_writer.update_states(database, messages, time.time())


def _backfill_hourly_volumes(database: Database) -> None:
    """Provide the history for the volume alert, without raising alerts about that history."""
    cutoff = tables.format_unix_time(time.time() - hourly_volumes.HISTORY_SECONDS)
    bin_ids = [bin_id for (bin_id,) in database.execute("SELECT id FROM bins WHERE start >= :cutoff", cutoff=cutoff)]
    for start_index in range(0, len(bin_ids), BACKFILL_BATCH_BINS):
        messages = load_counts_messages(database, bin_ids[start_index : start_index + BACKFILL_BATCH_BINS])
        hourly_volumes.add_bins(database, messages)
    database.execute("UPDATE volume_cursors SET next_hour = end_hour")
