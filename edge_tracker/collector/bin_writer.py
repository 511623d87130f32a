"""Writes `bins` and `counts`, and keeps in them only what no later run has replaced, so that their sums are right."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from edge_tracker.collector import hourly_volumes, recorded_runs
from edge_tracker.collector.database import Database
from edge_tracker.collector.message_rows import build_bin_row, build_count_rows, load_counts_messages
from edge_tracker.collector.tables import format_unix_time, parse_unix_time
from edge_tracker.protocol import schema
from edge_tracker.protocol.run_precedence import BinExtent, RunConflict, RunExtent, describe_bin, resolve_precedence

SHORT_BIN_SECONDS = 60  # limits the number of rows that are read to find the bins that intersect an interval

_EXTENT_QUERY = """SELECT id, start, seconds, observed_seconds,
    run, run_began, run_source, recording, run_start, run_end
    FROM {table} WHERE sensor = :sensor AND camera = :camera AND start >= :long_bin_start AND start < :end
    AND (start >= :short_bin_start OR seconds > :short_bin_seconds)"""

logger = logging.getLogger(__name__)


def write_bins(database: Database, messages: Sequence[schema.Counts]) -> None:
    """Insert `messages`, which must be new to the database. Call it in an exclusive transaction."""
    database.insert_rows("bins", [build_bin_row(counts) for counts in messages])
    database.insert_rows("counts", [row for counts in messages for row in build_count_rows(counts)])
    hourly_volumes.add_bins(database, messages)

    extents_by_camera: dict[tuple[str, str], list[BinExtent]] = defaultdict(list)
    for counts in messages:
        extents_by_camera[counts.sensor, counts.camera].append(describe_bin(counts))
    recorded_sensors = _update_recorded_sensors(database, extents_by_camera)
    for (sensor, camera), new_extents in extents_by_camera.items():
        if sensor in recorded_sensors:  # live bins never replace each other
            _apply_precedence(database, sensor, camera, new_extents)


def _update_recorded_sensors(database: Database, extents_by_camera: dict[tuple[str, str], list[BinExtent]]) -> set[str]:
    """Return those of the sensors that have ever sent a bin of a recording."""
    rows = [
        {"sensor": sensor}
        for (sensor, _), extents in extents_by_camera.items()
        if any(extent.is_recorded for extent in extents)
    ]
    database.insert_rows("recorded_sensors", rows)
    query = "SELECT sensor FROM recorded_sensors WHERE sensor IN :values"
    return {sensor for (sensor,) in database.execute_for_values(query, {sensor for sensor, _ in extents_by_camera})}


def _apply_precedence(database: Database, sensor: str, camera: str, new_extents: list[BinExtent]) -> None:
    start = min(extent.start for extent in new_extents)
    parameters = {
        "sensor": sensor,
        "camera": camera,
        "long_bin_start": format_unix_time(start - schema.MAX_BIN_SECONDS),
        "short_bin_start": format_unix_time(start - SHORT_BIN_SECONDS),
        "short_bin_seconds": SHORT_BIN_SECONDS,
        "end": format_unix_time(max(extent.end for extent in new_extents)),
    }
    current_rows = database.execute(_EXTENT_QUERY.format(table="bins"), **parameters)
    replaced_rows = database.execute(_EXTENT_QUERY.format(table="replaced_bins"), **parameters)
    precedence = resolve_precedence(_parse_extent(*row) for row in current_rows + replaced_rows)

    bin_ids = precedence.replaced_ids & {bin_id for bin_id, *_ in current_rows}
    bin_ids |= _find_superseded_bin_ids(database, sensor, camera, new_extents)
    hourly_volumes.subtract_bins(database, load_counts_messages(database, bin_ids))
    database.execute_for_values("INSERT INTO replaced_bins SELECT * FROM bins WHERE id IN :values", bin_ids)
    database.execute_for_values("DELETE FROM bins WHERE id IN :values", bin_ids)
    database.execute_for_values("DELETE FROM counts WHERE bin IN :values", bin_ids)
    for conflict in precedence.conflicts:
        _record_conflict(database, sensor, camera, conflict)


def _find_superseded_bin_ids(database: Database, sensor: str, camera: str, new_extents: list[BinExtent]) -> set[str]:
    """Store the runs of `new_extents`, and return the ids in `bins` of the superseded runs of their recordings."""
    run_ids = recorded_runs.add_runs(database, sensor, camera, (extent.run for extent in new_extents if extent.run))
    # With `sensor` in the WHERE clause, SQLite could choose the less selective index bins_by_sensor.
    query = "SELECT id, sensor, camera FROM bins WHERE recording IS NOT NULL AND run IN :values"
    rows = database.execute_for_values(query, run_ids)
    return {bin_id for bin_id, *names in rows if names == [sensor, camera]}


def _parse_extent(
    bin_id: str, start: Any, seconds: int, observed_seconds: float, run_id: str | None, *run_values: Any
) -> BinExtent:
    run = None
    if run_id is not None:
        began, source, recording, run_start, run_end = run_values
        run = RunExtent(
            id=run_id,
            began=parse_unix_time(began),
            is_live=source == "live",
            recording=recording,
            start=parse_unix_time(run_start),
            end=parse_unix_time(run_end),
        )
    start_time = parse_unix_time(start)
    return BinExtent(bin_id, start_time, start_time + seconds, observed_seconds, run)


def _record_conflict(database: Database, sensor: str, camera: str, conflict: RunConflict) -> None:
    key = {
        "sensor": sensor,
        "camera": camera,
        "kept_run": conflict.kept_run_id,
        "replaced_run": conflict.replaced_run_id or "",
    }
    condition = " AND ".join(f"{column} = :{column}" for column in key)
    if database.execute(f"SELECT 1 FROM run_conflicts WHERE {condition}", **key):
        return
    start = format_unix_time(conflict.start)
    database.insert_rows("run_conflicts", [{**key, "start": start}])
    logger.warning(
        "%s/%s: two different recordings or sources cover %s, and the later run replaced the earlier one; "
        "if both are valid, give them different camera names or start times",
        sensor,
        camera,
        start,
    )
