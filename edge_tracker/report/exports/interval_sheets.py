"""The workbook's sheets with one row per interval or peak hour, and one column per movement or line direction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from edge_tracker.datatypes.classes import CLASS_NAMES, PEDESTRIAN
from edge_tracker.report.exports.worksheet import SheetWriter, get_header_style
from edge_tracker.report.interval_counts import IntervalCounts
from edge_tracker.report.junction import PEDESTRIAN_TURNS, VEHICLE_TURNS, Movement
from edge_tracker.report.line_directions import describe_direction
from edge_tracker.report.model import CameraReport
from edge_tracker.report.road_users import VEHICLE_IDS
from edge_tracker.report.summary_tables import UNKNOWN_ARM, list_counted_classes
from edge_tracker.report.tables import Cell, Column, ColumnType

TIME_COLUMN_WIDTH = 17  # in characters
COUNT_COLUMN_WIDTH = 10
COLUMNS_PER_PAGE = 16
HEADER_ROW_COUNT = 2
HEADER_HEIGHT_POINTS = 45
INTERVAL_COLUMNS = (Column("Start", "time"), Column("Observed", "duration"))


class CountColumn(NamedTuple):
    group: str
    title: str
    key_indices: list[int]
    class_ids: list[int]


class SheetPlan(NamedTuple):
    name: str
    description: str
    table: IntervalCounts[Any]
    columns: list[CountColumn]
    has_total: bool = True  # whether the last column sums the others


def plan_sheets(camera: CameraReport) -> list[SheetPlan]:
    """Plan the turning sheet of all classes, one for each counted vehicle class, and the line sheet."""
    plans = []
    class_ids = list_counted_classes(camera)
    if camera.turning_counts.keys:
        columns = plan_turning_columns(camera, list(range(len(CLASS_NAMES))))
        description = "Vehicles and bicycles by approach and turn, and pedestrians by crosswalk"
        plans.append(SheetPlan("Turns", description, camera.turning_counts, columns))
        for class_id in class_ids:
            if class_id != PEDESTRIAN:
                name = CLASS_NAMES[class_id]
                columns = plan_turning_columns(camera, [class_id])
                plans.append(SheetPlan(f"Turns, {name}", f"The class {name} only", camera.turning_counts, columns))
    if camera.line_counts.keys:
        columns = [
            CountColumn(
                f"{key.name}: {describe_direction(camera.data.layout, *key)}",
                CLASS_NAMES[class_id],
                [index],
                [class_id],
            )
            for index, key in enumerate(camera.line_counts.keys)
            for class_id in class_ids or VEHICLE_IDS
        ]
        description = "Crossings by line, direction and class"
        # A road user may cross several lines, so their sum is not a volume.
        plans.append(SheetPlan("Lines", description, camera.line_counts, columns, has_total=False))
    return plans


def plan_turning_columns(camera: CameraReport, class_ids: list[int]) -> list[CountColumn]:
    """Plan the columns for `class_ids`. Both directions of a crosswalk share a column, as do incomplete movements."""
    columns: dict[tuple[str, str], CountColumn] = {}
    for key_index, movement in enumerate(camera.turning_counts.keys):
        if movement.turn not in PEDESTRIAN_TURNS or PEDESTRIAN in class_ids:
            titles = _get_movement_titles(camera, movement)
            columns.setdefault(titles, CountColumn(*titles, [], class_ids)).key_indices.append(key_index)
    return list(columns.values())


def write_interval_sheet(
    sheet: SheetWriter, table: IntervalCounts[Any], columns: Sequence[CountColumn], *, has_total: bool
) -> None:
    """Write the header, a row for each interval of `table`, and the totals."""
    starts = table.intervals.starts.tolist()
    observed_seconds = table.observed_seconds.max(axis=1).tolist()
    column_types = write_header(sheet, INTERVAL_COLUMNS, columns, has_total=has_total)
    rows = sum_columns(table.counts, table.is_observed, columns, has_total=has_total)
    for start, seconds, row in zip(starts, observed_seconds, rows, strict=True):
        sheet.write_row([start, seconds, *row], column_types)
    is_ever_observed = table.is_observed.any(axis=0, keepdims=True)
    [totals] = sum_columns(table.counts.sum(axis=0, keepdims=True), is_ever_observed, columns, has_total=has_total)
    total_types: list[ColumnType] = ["total" if name != "duration" else name for name in column_types]
    sheet.write_row(["Total", sum(observed_seconds), *totals], total_types)


def write_header(
    sheet: SheetWriter, leading_columns: Sequence[Column], columns: Sequence[CountColumn], *, has_total: bool
) -> list[ColumnType]:
    """Write the group row and the title row, freeze them, and return the type of each column."""
    all_columns = [*leading_columns, *(Column(column.title, "count") for column in columns)]
    groups = [""] * len(leading_columns) + [column.group for column in columns]
    if has_total:
        all_columns.append(Column("Total", "total"))
        groups.append("All")
    group_cells = ["" if index and group == groups[index - 1] else group for index, group in enumerate(groups)]
    sheet.worksheet.set_column(0, 0, TIME_COLUMN_WIDTH)
    sheet.worksheet.set_column(1, len(all_columns), COUNT_COLUMN_WIDTH)
    sheet.worksheet.fit_to_pages(math.ceil(len(all_columns) / COLUMNS_PER_PAGE), 0)
    sheet.worksheet.repeat_columns(0)
    sheet.write_texts(group_cells, ["group header" if text else "text header" for text in group_cells])
    sheet.worksheet.set_row(sheet.row_index, HEADER_HEIGHT_POINTS)
    title_styles = [get_header_style(column) for column in all_columns]
    sheet.write_texts([column.title for column in all_columns], title_styles)
    sheet.worksheet.freeze_panes(sheet.row_index, 1)
    sheet.worksheet.repeat_rows(sheet.row_index - HEADER_ROW_COUNT, sheet.row_index - 1)
    return [column.type for column in all_columns]


def sum_columns(
    counts: np.ndarray, is_observed: np.ndarray, columns: Sequence[CountColumn], *, has_total: bool
) -> list[list[Cell]]:
    """Convert `counts` (row_count, key_count, class_count) to cells, which are None where no key `is_observed`."""
    values = [counts[:, column.key_indices][:, :, column.class_ids].sum(axis=(1, 2)) for column in columns]
    masks = [is_observed[:, column.key_indices].any(axis=1) for column in columns]
    if has_total:
        values.append(np.sum(values, axis=0))
        masks.append(np.any(masks, axis=0))
    cells = np.column_stack(values).astype(object)
    cells[~np.column_stack(masks)] = None
    return cells.tolist()


def _get_movement_titles(camera: CameraReport, movement: Movement) -> tuple[str, str]:
    leg = camera.junction.get_leg(movement)
    if movement.turn in VEHICLE_TURNS:
        group = f"From {movement.origin}" + (f" ({leg.travel_direction})" if leg else "")
        return (
            group,
            "U-turn" if movement.turn == "u-turn" else f"{movement.turn.capitalize()} to {movement.destination}",
        )
    if movement.turn in PEDESTRIAN_TURNS:
        corner_names = sorted(name or UNKNOWN_ARM for name in (movement.origin, movement.destination))
        return "Pedestrians", f"Across {leg.name}" if leg and movement.turn == "crossing" else " / ".join(corner_names)
    return "Incomplete", f"From {leg.name}" if leg else "Other"
