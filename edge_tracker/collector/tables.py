"""The collector's tables, and the representation of times in them.

The tables and columns that the manual lists are public: users and the Grafana dashboard query them.
"""

from __future__ import annotations

from datetime import datetime, timezone

FORMAT_VERSION = 2
METADATA_TABLE = "edge_tracker"

VERSION_1_STATEMENTS = (
    "CREATE TABLE edge_tracker (version INTEGER NOT NULL, id TEXT NOT NULL)",
    """CREATE TABLE messages (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, sensor TEXT NOT NULL, camera TEXT,
    time TIMESTAMPTZ NOT NULL, received TIMESTAMPTZ NOT NULL, payload TEXT NOT NULL)""",
    "CREATE INDEX messages_by_sensor ON messages (sensor, kind, time)",
    "CREATE INDEX messages_by_age ON messages (received) WHERE kind <> 'counts'",
    """CREATE TABLE bins (
    id TEXT PRIMARY KEY, sensor TEXT NOT NULL, camera TEXT NOT NULL, start TIMESTAMPTZ NOT NULL,
    seconds INTEGER NOT NULL, observed_seconds DOUBLE PRECISION NOT NULL)""",
    "CREATE INDEX bins_by_sensor ON bins (sensor, start)",
    """CREATE TABLE counts (
    bin TEXT NOT NULL, number INTEGER NOT NULL, kind TEXT NOT NULL, name TEXT, direction TEXT, origin TEXT,
    destination TEXT, turn TEXT, class TEXT NOT NULL, second_class TEXT, count BIGINT NOT NULL,
    PRIMARY KEY (bin, number))""",
    "CREATE TABLE sensors (sensor TEXT PRIMARY KEY, status TEXT NOT NULL)",
    """CREATE TABLE rejects (
    id TEXT PRIMARY KEY, received TIMESTAMPTZ NOT NULL, topic TEXT NOT NULL, reason TEXT NOT NULL,
    bytes INTEGER NOT NULL, payload TEXT NOT NULL)""",
    "CREATE TABLE sessions (id TEXT PRIMARY KEY, broker TEXT NOT NULL, owner TEXT NOT NULL, beat BIGINT NOT NULL)",
)

_VERSION_2_BIN_COLUMNS = (
    "partial BOOLEAN",
    "clock_synced BOOLEAN",
    "clock_stepped BOOLEAN",
    "camera_turned BOOLEAN",
    "setup TEXT",
    "damaged_frames BIGINT",
    "stray_timestamps BIGINT",
    "skipped_files BIGINT",
    "gap_seconds DOUBLE PRECISION",
    "frozen_seconds DOUBLE PRECISION",
    "blank_seconds DOUBLE PRECISION",
    "assumed_fps DOUBLE PRECISION",
    "start_time_source TEXT",
    "run TEXT",
    "run_began TIMESTAMPTZ",
    "run_source TEXT",
    "recording TEXT",
    "run_start TIMESTAMPTZ",
    "run_end TIMESTAMPTZ",
)

VERSION_2_STATEMENTS = (
    "ALTER TABLE edge_tracker ADD COLUMN retention_days DOUBLE PRECISION",
    *(f"ALTER TABLE bins ADD COLUMN {column}" for column in _VERSION_2_BIN_COLUMNS),
    "CREATE TABLE replaced_bins AS SELECT * FROM bins WHERE 1 = 0",
    "CREATE INDEX replaced_bins_by_sensor ON replaced_bins (sensor, start)",
    "CREATE INDEX bins_by_run ON bins (run) WHERE recording IS NOT NULL",
    """CREATE TABLE run_conflicts (
    sensor TEXT NOT NULL, camera TEXT NOT NULL, kept_run TEXT NOT NULL, replaced_run TEXT NOT NULL,
    start TIMESTAMPTZ NOT NULL, PRIMARY KEY (sensor, camera, kept_run, replaced_run))""",
    """CREATE TABLE cameras (
    sensor TEXT NOT NULL, camera TEXT NOT NULL, state TEXT NOT NULL, turned BOOLEAN NOT NULL,
    frames_per_second DOUBLE PRECISION NOT NULL, last_heard TIMESTAMPTZ NOT NULL, PRIMARY KEY (sensor, camera))""",
    """CREATE TABLE alerts (
    id TEXT PRIMARY KEY, sensor TEXT NOT NULL, camera TEXT, fault TEXT NOT NULL, description TEXT NOT NULL,
    began TIMESTAMPTZ NOT NULL, cleared TIMESTAMPTZ)""",
    "CREATE INDEX open_alerts ON alerts (sensor) WHERE cleared IS NULL",
    # The remaining tables are internal. Their `hour` and `_time` columns hold seconds since the Unix epoch.
    "CREATE TABLE recorded_sensors (sensor TEXT PRIMARY KEY)",
    """CREATE TABLE recorded_runs (
    sensor TEXT NOT NULL, camera TEXT NOT NULL, recording TEXT NOT NULL, run TEXT NOT NULL,
    began_time DOUBLE PRECISION NOT NULL, start_time DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (sensor, camera, recording, run))""",
    "CREATE TABLE sensor_states (sensor TEXT PRIMARY KEY, state TEXT NOT NULL)",
    "CREATE TABLE sequence_ledgers (sensor TEXT PRIMARY KEY, state TEXT NOT NULL)",
    """CREATE TABLE notifications (
    number BIGINT PRIMARY KEY, created_time DOUBLE PRECISION NOT NULL, claim_end_time DOUBLE PRECISION NOT NULL,
    payload TEXT NOT NULL)""",
    """CREATE TABLE hourly_volumes (
    sensor TEXT NOT NULL, camera TEXT NOT NULL, hour BIGINT NOT NULL, series TEXT NOT NULL,
    count DOUBLE PRECISION NOT NULL, observed_seconds DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (sensor, camera, hour, series))""",
    """CREATE TABLE volume_cursors (
    sensor TEXT NOT NULL, camera TEXT NOT NULL, next_hour BIGINT NOT NULL, end_hour BIGINT NOT NULL,
    PRIMARY KEY (sensor, camera))""",
)


def format_timestamp(timestamp: datetime, timespec: str = "seconds") -> str:
    """Return text that sorts chronologically in SQLite and that PostgreSQL parses as a timestamp."""
    return timestamp.astimezone(timezone.utc).isoformat(timespec=timespec)


def format_unix_time(unix_time: float) -> str:
    return format_timestamp(datetime.fromtimestamp(unix_time, timezone.utc))


def parse_unix_time(value: datetime | str) -> float:
    """Convert the value of a TIMESTAMPTZ column, which is text in SQLite, to seconds since the Unix epoch."""
    return (datetime.fromisoformat(value) if isinstance(value, str) else value).timestamp()
