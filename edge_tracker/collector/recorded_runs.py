"""Lists the runs over recordings, so that a run is found from its recording, whatever time its bins cover."""

from __future__ import annotations

from collections.abc import Iterable

from edge_tracker.collector.database import Database
from edge_tracker.protocol.run_precedence import RunExtent, find_superseded_run_ids

_RUN_QUERY = """SELECT run, began_time, recording, start_time FROM recorded_runs
    WHERE sensor = :sensor AND camera = :camera"""


def add_runs(database: Database, sensor: str, camera: str, runs: Iterable[RunExtent]) -> set[str]:
    """Store those `runs` that have a recording. Return the ids of all superseded runs of these recordings."""
    recorded_runs = {run.id: run for run in runs if run.recording is not None}.values()
    rows = [
        {
            "sensor": sensor,
            "camera": camera,
            "recording": run.recording,
            "run": run.id,
            "began_time": run.began,
            "start_time": run.start,
        }
        for run in recorded_runs
    ]
    database.insert_rows("recorded_runs", rows)
    recordings = {run.recording for run in recorded_runs if run.recording}
    query = f"{_RUN_QUERY} AND recording IN :values"
    stored_rows = database.execute_for_values(query, recordings, sensor=sensor, camera=camera)
    return find_superseded_run_ids(_parse_run(*row) for row in stored_rows)


def load_runs(database: Database, sensor: str, camera: str) -> list[RunExtent]:
    return [_parse_run(*row) for row in database.execute(_RUN_QUERY, sensor=sensor, camera=camera)]


def _parse_run(run_id: str, began_time: float, recording: str, start_time: float) -> RunExtent:
    """Return the run as of its first frame, because the table does not store its end."""
    return RunExtent(id=run_id, began=began_time, is_live=False, recording=recording, start=start_time, end=start_time)
