"""study.xlsx: for each camera a summary, the counts by interval, and the peak hours."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from xlsxwriter import Workbook

from edge_tracker.report import summary_tables
from edge_tracker.report.exports import interval_sheets
from edge_tracker.report.exports.interval_sheets import SheetPlan
from edge_tracker.report.exports.worksheet import SheetFactory, SheetWriter
from edge_tracker.report.formatting import format_duration
from edge_tracker.report.model import CameraReport, Report
from edge_tracker.report.road_users import VEHICLE_IDS
from edge_tracker.report.tables import Column, Table
from edge_tracker.report.time_units import SECONDS_PER_HOUR

FILE_NAME = "study.xlsx"
MAX_DETAILED_CAMERAS = 50  # The overview sheet and the CSV files include all cameras.
# Beyond this size, which takes seconds to write and to open, intervals are summed by hour or by day.
MAX_INTERVAL_CELL_COUNT = 500_000
MAX_INTERVAL_ROW_COUNT = 3100  # a month of 15-minute intervals


def write_workbook(report: Report, output_directory: Path) -> None:
    content = io.BytesIO()
    cameras = report.cameras[:MAX_DETAILED_CAMERAS]
    plans_by_camera = [interval_sheets.plan_sheets(camera) for camera in cameras]
    column_count = sum(len(plan.columns) for plans in plans_by_camera for plan in plans)
    max_row_count = min(MAX_INTERVAL_CELL_COUNT // max(column_count, 1), MAX_INTERVAL_ROW_COUNT)
    with Workbook(content, {"in_memory": True}) as workbook:
        factory = SheetFactory(workbook, report.period)
        if len(report.cameras) > 1:
            _write_overview(factory.add_sheet("Overview"), report)
        for number, (camera, plans) in enumerate(zip(cameras, plans_by_camera, strict=True), start=1):
            name_prefix = f"{number} " if len(report.cameras) > 1 else ""
            _write_summary(factory.add_sheet(f"{name_prefix}Summary"), report, camera)
            _write_interval_sheets(factory, name_prefix, camera, plans, max_row_count)
            if camera.peak_hours.daily:
                _write_peaks(factory.add_sheet(f"{name_prefix}Peaks"), camera)
    (output_directory / FILE_NAME).write_bytes(content.getvalue())


def _write_overview(sheet: SheetWriter, report: Report) -> None:
    sheet.write_title("Traffic study")
    sheet.write_paragraph(report.describe_period())
    if len(report.cameras) > MAX_DETAILED_CAMERAS:
        sheet.write_paragraph(f"The first {MAX_DETAILED_CAMERAS} cameras have sheets. Select others with --sensor.")
    table = summary_tables.build_overview_table(report.cameras)
    numbered_rows = [[*row, number] for number, row in enumerate(table.rows, start=1)]
    sheet.write_table("Cameras", Table([*table.columns, Column("Sheets", "count")], numbered_rows))


def _write_summary(sheet: SheetWriter, report: Report, camera: CameraReport) -> None:
    sheet.write_title(camera.data.title)
    paragraphs = [
        f"Sensor {camera.data.sensor}, camera {camera.data.camera}",
        camera.data.describe_position(),
        report.describe_period(),
        *report.warnings,
        *camera.warnings,
        *report.notes,
        *camera.notes,
        camera.junction.describe_compass(),
        "An empty cell was not observed. Counts are as observed, never scaled up to fill a gap.",
    ]
    for paragraph in filter(None, paragraphs):
        sheet.write_paragraph(paragraph)
    sheet.write_table("Total", summary_tables.build_overview_table([camera]))
    sheet.write_table("Weekday peak hours", summary_tables.build_peak_table(camera.peak_hours.weekday, "Weekday "))
    sheet.write_table("Movements", summary_tables.build_movement_table(camera))
    sheet.write_table("Lines", summary_tables.build_line_table(camera))
    sheet.write_table("Speeds", summary_tables.build_speed_table(camera))
    sheet.write_table("Zones", summary_tables.build_zone_table(camera.statistics))
    sheet.write_table("Near misses", summary_tables.build_conflict_table(camera.statistics))
    if camera.comparison:
        sheet.write_table("Before and after", summary_tables.build_compared_period_table(camera.comparison))
        for note in camera.comparison.notes:
            sheet.write_paragraph(note)
        sheet.write_table("Change in volume", summary_tables.build_volume_comparison_table(camera.comparison))
        sheet.write_table("Change in speed", summary_tables.build_speed_comparison_table(camera, camera.comparison))
    sheet.write_heading("Accuracy")
    for statement in camera.accuracy_statements:
        sheet.write_paragraph(statement.text)
        if statement.accuracy:
            sheet.write_table("Errors", summary_tables.build_accuracy_table(statement.accuracy))


def _write_interval_sheets(
    factory: SheetFactory, name_prefix: str, camera: CameraReport, plans: Sequence[SheetPlan], max_row_count: int
) -> None:
    row_starts, row_length = _choose_rows(camera, max_row_count)
    resampled_tables = {id(table): table.resample(row_starts) for table in (camera.turning_counts, camera.line_counts)}
    for plan in plans:
        sheet = factory.add_sheet(name_prefix + plan.name)
        sheet.write_title(f"{camera.data.title} ({camera.data.camera})")
        sheet.write_texts([f"{plan.description}, {row_length}"], ["text"])
        table = resampled_tables[id(plan.table)]
        interval_sheets.write_interval_sheet(sheet, table, plan.columns, has_total=plan.has_total)


def _choose_rows(camera: CameraReport, max_row_count: int) -> tuple[np.ndarray, str]:
    """Return the start of the row that each interval belongs to, and a description of the rows."""
    starts = camera.intervals.starts
    interval_length = format_duration(camera.intervals.seconds)
    if len(starts) <= max_row_count:
        return starts, f"per {interval_length}"
    midnights = camera.data.period.get_midnights(starts[0], starts[-1] + 1).astype(int)
    row_starts = midnights[np.searchsorted(midnights, starts, side="right") - 1]
    row_length = "day"
    if len(starts) * camera.intervals.seconds / SECONDS_PER_HOUR <= max_row_count:
        row_starts = starts - (starts - row_starts) % SECONDS_PER_HOUR
        row_length = "hour"
    return row_starts, f"per {row_length}. For rows of {interval_length}, use the CSV files or a shorter period."


def _write_peaks(sheet: SheetWriter, camera: CameraReport) -> None:
    peaks = camera.peak_hours.daily
    table = summary_tables.build_peak_table(peaks)
    if camera.statistics.primary_series.row_kind != "movement":
        sheet.write_title(camera.data.title)
        sheet.write_table(f"Peak hours {camera.statistics.primary_series.location}", table)
        return
    sheet.write_title(f"{camera.data.title} ({camera.data.camera})")
    sheet.write_texts(["The peak hours of each day, in vehicles and bicycles"], ["text"])
    columns = interval_sheets.plan_turning_columns(camera, VEHICLE_IDS)
    column_types = interval_sheets.write_header(sheet, table.columns, columns, has_total=False)
    sheet.worksheet.set_column(0, 1, interval_sheets.TIME_COLUMN_WIDTH)
    counts = np.array([camera.turning_counts.counts[peak.interval_slice].sum(axis=0) for peak in peaks])
    count_rows = interval_sheets.sum_columns(counts, np.ones(counts.shape[:2], bool), columns, has_total=False)
    for peak_row, count_row in zip(table.rows, count_rows, strict=True):
        sheet.write_row([*peak_row, *count_row], column_types)
