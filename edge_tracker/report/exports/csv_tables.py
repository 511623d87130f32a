"""The CSV files of bins, totals and events. New columns go last, so that existing ones keep their positions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import numpy as np

from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.protocol.schema import MAX_SPEED_KMH
from edge_tracker.report.camera_data import MergedBin
from edge_tracker.report.camera_messages import ActivityRecord
from edge_tracker.report.exports.csv_text import (
    LINE_END,
    LOCAL_TIME_COLUMN,
    CsvRow,
    format_lines,
    format_times,
    write_csv_file,
)
from edge_tracker.report.model import CameraReport, Report
from edge_tracker.report.row_cache import SECONDS_DECIMALS, CountRow

RATIO_DECIMALS = 3
BIN_COLUMNS = ("start", "seconds", "observed_seconds")
BIN_FLAG_COLUMNS = ("partial", "clock_stepped", "clock_unsynced", "camera_turned")
ACTIVITY_COLUMNS = ("start", "seconds", "label", "confidence", LOCAL_TIME_COLUMN)
HISTOGRAM_COLUMNS = ("class", "from_kmh", "to_kmh", "count")
# The columns of counts.csv, and the CountRow attribute of each.
COUNT_ROW_COLUMNS = {
    "kind": "kind",
    "name": "name",
    "direction": "direction",
    "from": "origin",
    "to": "destination",
    "turn": "turn",
    "class": "class_name",
    "second_class": "second_class_name",
    "count": "road_user_count",
    "dwell_seconds": "dwell_seconds",
    "occupied_seconds": "occupied_seconds",
    "peak": "peak_occupancy",
}
NO_TRAFFIC_ROW = CountRow("track", "car", 0)  # distinguishes an observed bin without rows from an unobserved one


@dataclass(frozen=True)
class CsvTable:
    file_name: str
    columns: tuple[str, ...]  # after CAMERA_COLUMNS
    generate_rows: Callable[[CameraReport], Iterator[CsvRow]]


def write_csv_tables(report: Report, output_directory: Path) -> None:
    count_columns = (*BIN_COLUMNS, *COUNT_ROW_COLUMNS, LOCAL_TIME_COLUMN, "setup", "camera_turned")
    write_csv_file(output_directory / "counts.csv", count_columns, _generate_counts_text(report))
    for table in TABLES:
        write_csv_file(output_directory / table.file_name, table.columns, _generate_table_text(report, table))


def _generate_table_text(report: Report, table: CsvTable) -> Iterator[str]:
    for camera in report.cameras:
        lines = format_lines((camera.data.sensor, camera.data.camera, *row) for row in table.generate_rows(camera))
        yield LINE_END.join([*lines, ""])


def _generate_counts_text(report: Report) -> Iterator[str]:
    row_cache = report.cameras[0].data.row_cache  # shared by all cameras
    row_lines = format_lines(map(attrgetter(*COUNT_ROW_COLUMNS.values()), [*row_cache.rows, NO_TRAFFIC_ROW]))
    no_traffic_index = len(row_cache.rows)
    for camera in report.cameras:
        [camera_cells] = format_lines([(camera.data.sensor, camera.data.camera)])
        for count_bin in camera.data.bins:
            iso_time, local_time = format_times(report.period, count_bin.start)
            prefix = f"{camera_cells},{iso_time},{count_bin.seconds},{_get_total_seconds(count_bin)},"
            suffix = f",{local_time},{' '.join(count_bin.setups)},{int(count_bin.is_camera_shifted)}{LINE_END}"
            row_indices = count_bin.row_indices or count_bin.excluded_row_indices
            if row_indices or count_bin.observed_seconds:
                lines = map(row_lines.__getitem__, row_indices or [no_traffic_index])
                yield prefix + (suffix + prefix).join(lines) + suffix


def _get_total_seconds(count_bin: MergedBin) -> float:
    """Return the observed time that the sensor published, including that of a shifted camera."""
    return round(count_bin.observed_seconds + count_bin.excluded_seconds, SECONDS_DECIMALS)


def _generate_bin_rows(camera: CameraReport) -> Iterator[CsvRow]:
    for count_bin in camera.data.bins:
        iso_time, local_time = format_times(camera.data.period, count_bin.start)
        yield (
            iso_time,
            count_bin.seconds,
            _get_total_seconds(count_bin),
            count_bin.part_count,
            int(count_bin.is_partial),
            int(count_bin.is_clock_stepped),
            int(count_bin.is_clock_unsynced),
            int(count_bin.is_camera_shifted),
            local_time,
            " ".join(count_bin.setups),
            round(count_bin.excluded_seconds, SECONDS_DECIMALS),
        )


def _generate_day_rows(camera: CameraReport) -> Iterator[CsvRow]:
    """The count cells of an unobserved day are empty, never zero."""
    statistics = camera.statistics
    midnights = statistics.period.get_midnights(statistics.start, statistics.end)
    dates = [statistics.period.get_local_time(midnight).date() for midnight in midnights[:-1]]
    day_lengths_seconds = np.diff(midnights).astype(int).tolist()
    for series in statistics.series:
        daily_counts = statistics.sum_by_interval(midnights, series.counts).astype(int).tolist()
        daily_observed = statistics.sum_by_interval(midnights, series.observed_seconds).round(SECONDS_DECIMALS).tolist()
        days = zip(dates, day_lengths_seconds, daily_observed, daily_counts, strict=True)
        for date, day_seconds, observed_seconds, class_counts in days:
            count_cells = class_counts if observed_seconds or any(class_counts) else [None] * len(class_counts)
            yield series.row_kind, series.name, date, day_seconds, observed_seconds, *count_cells


def _generate_movement_rows(camera: CameraReport) -> Iterator[CsvRow]:
    totals = camera.statistics.sum_movements()
    rows = [(*movement, class_name, count) for (movement, class_name), count in totals.items()]
    yield from sorted(rows, key=str)  # Sorted as text, because None and a name cannot be compared.


def _generate_speed_rows(camera: CameraReport) -> Iterator[CsvRow]:
    for line_name, _, *histogram_cells in _generate_histogram_rows(camera):
        if line_name is None:
            yield histogram_cells


def _generate_line_speed_rows(camera: CameraReport) -> Iterator[CsvRow]:
    return (row for row in _generate_histogram_rows(camera) if row[0] is not None)


def _generate_histogram_rows(camera: CameraReport) -> Iterator[CsvRow]:
    """Yield the buckets as published. The speeds that the sensor suppressed form one bucket over all speeds."""
    for speeds in camera.speeds:
        for class_name, histogram in sorted(speeds.histograms_by_class.items()):
            for speed_range, count in sorted(histogram.counts_by_range.items()):
                yield speeds.line_name, speeds.direction, class_name, *speed_range, count
            if histogram.suppressed_count:
                yield speeds.line_name, speeds.direction, class_name, 0, MAX_SPEED_KMH, histogram.suppressed_count


def _generate_peak_rows(camera: CameraReport) -> Iterator[CsvRow]:
    weekday_peaks = camera.peak_hours.weekday
    for peak in camera.peak_hours.daily:
        iso_time, local_time = format_times(camera.data.period, peak.start)
        ratios = map(_round_ratio, (peak.factor, peak.heavy_vehicle_fraction))
        yield iso_time, peak.day_part, int(peak in weekday_peaks), peak.volume, *ratios, local_time


def _round_ratio(ratio: float | None) -> float | None:
    return None if ratio is None else round(ratio, RATIO_DECIMALS)


def _generate_near_miss_rows(camera: CameraReport) -> Iterator[CsvRow]:
    for conflict in camera.data.conflicts:
        iso_time, local_time = format_times(camera.data.period, conflict.time.timestamp())
        yield iso_time, conflict.class_, conflict.second_class, conflict.pet_seconds, local_time


def _generate_activity_rows(camera: CameraReport, activities: Iterable[ActivityRecord]) -> Iterator[CsvRow]:
    for activity in activities:
        iso_time, local_time = format_times(camera.data.period, activity.start)
        yield iso_time, activity.seconds, activity.label, activity.confidence, local_time


TABLES = (
    CsvTable(
        "bins.csv",
        (*BIN_COLUMNS, "parts", *BIN_FLAG_COLUMNS, LOCAL_TIME_COLUMN, "setup", "excluded_seconds"),
        _generate_bin_rows,
    ),
    CsvTable("days.csv", ("kind", "name", "date", "seconds", "observed_seconds", *CLASS_NAMES), _generate_day_rows),
    CsvTable("movements.csv", ("from", "to", "turn", "class", "count"), _generate_movement_rows),
    CsvTable("speeds.csv", HISTOGRAM_COLUMNS, _generate_speed_rows),
    CsvTable("line_speeds.csv", ("name", "direction", *HISTOGRAM_COLUMNS), _generate_line_speed_rows),
    CsvTable(
        "peaks.csv",
        ("start", "peak", "weekday_peak", "volume", "peak_hour_factor", "heavy_vehicle_share", LOCAL_TIME_COLUMN),
        _generate_peak_rows,
    ),
    CsvTable(
        "near_misses.csv", ("time", "class", "second_class", "pet_seconds", LOCAL_TIME_COLUMN), _generate_near_miss_rows
    ),
    CsvTable(
        "activities.csv",
        ACTIVITY_COLUMNS,
        lambda camera: _generate_activity_rows(camera, camera.data.activity_segments),
    ),
    CsvTable(
        "activity_clips.csv",
        ACTIVITY_COLUMNS,
        lambda camera: _generate_activity_rows(camera, camera.data.activity_clips),
    ),
)
