"""turning_counts.csv and line_counts.csv: every interval, with zeros where observed and empty cells where not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.report.exports.csv_text import (
    LINE_END,
    LOCAL_TIME_COLUMN,
    CsvRow,
    format_distinct_values,
    format_lines,
    format_times,
    write_csv_file,
)
from edge_tracker.report.interval_counts import IntervalCounts
from edge_tracker.report.line_directions import describe_direction
from edge_tracker.report.model import CameraReport, Report

INTERVAL_COLUMNS = ("start", LOCAL_TIME_COLUMN, "seconds")
COUNT_COLUMNS = ("observed_seconds", *CLASS_NAMES, "total")
TURNING_COLUMNS = (*INTERVAL_COLUMNS, "approach", "direction", "turn", "from", "to", *COUNT_COLUMNS)
LINE_COLUMNS = (*INTERVAL_COLUMNS, "name", "direction", "direction_name", *COUNT_COLUMNS)
CHUNK_ROW_COUNT = 20_000  # bounds the memory for text


def write_interval_tables(report: Report, output_directory: Path) -> None:
    write_csv_file(output_directory / "turning_counts.csv", TURNING_COLUMNS, _generate_turning_text(report))
    write_csv_file(output_directory / "line_counts.csv", LINE_COLUMNS, _generate_line_text(report))


def _generate_turning_text(report: Report) -> Iterator[str]:
    for camera in report.cameras:
        key_rows = []
        for movement in camera.turning_counts.keys:
            leg = camera.junction.get_leg(movement)
            direction = leg.travel_direction if leg and movement.turn != "crossing" else None
            key_rows.append(
                (leg.name if leg else None, direction, movement.turn, movement.origin, movement.destination)
            )
        yield from _generate_interval_text(camera, camera.turning_counts, key_rows)


def _generate_line_text(report: Report) -> Iterator[str]:
    for camera in report.cameras:
        key_rows = [(*key, describe_direction(camera.data.layout, *key)) for key in camera.line_counts.keys]
        yield from _generate_interval_text(camera, camera.line_counts, key_rows)


def _generate_interval_text(
    camera: CameraReport, table: IntervalCounts[Any], key_rows: Sequence[CsvRow]
) -> Iterator[str]:
    """Yield one line for each interval and element of `key_rows`, which describes the keys of `table`."""
    if not key_rows:
        return
    data = camera.data
    interval_lines = format_lines(
        (data.sensor, data.camera, *format_times(data.period, start), table.intervals.seconds, "")
        for start in table.intervals.starts.tolist()
    )
    key_lines = format_lines(key_rows)
    is_observed = table.is_observed
    chunk_interval_count = CHUNK_ROW_COUNT // len(key_rows) + 1
    for first_index in range(0, len(interval_lines), chunk_interval_count):
        chunk = slice(first_index, first_index + chunk_interval_count)
        counts = table.counts[chunk]
        count_cells = format_distinct_values(np.dstack([counts, counts.sum(axis=2)]), ",{}")
        count_cells[~is_observed[chunk]] = ","
        leading_cells = (
            np.array(interval_lines[chunk], object)[:, None],
            np.array(key_lines, object),
            format_distinct_values(table.observed_seconds[chunk], ",{:g}"),
        )
        line_ends = np.full(counts.shape[:2], LINE_END, object)
        cells = np.dstack([*np.broadcast_arrays(*leading_cells), count_cells, line_ends])
        yield "".join(cells.ravel().tolist())
