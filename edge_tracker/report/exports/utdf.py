"""utdf.csv: turning counts in the volume file format of Synchro's Universal Traffic Data Format.

A column is the direction of travel and the turn: NBL enters from the south arm and turns left. The file counts motor
vehicles with a complete movement, and has no row for an interval that was not completely observed.
"""

from __future__ import annotations

import csv
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from edge_tracker.report.junction import VEHICLE_TURNS
from edge_tracker.report.model import CameraReport, Report
from edge_tracker.report.road_users import MOTOR_VEHICLE_IDS
from edge_tracker.report.time_units import SECONDS_PER_MINUTE

FILE_NAME = "utdf.csv"
TURN_CODES = {"left": "L", "through": "T", "right": "R"}
STANDARD_COLUMNS = [direction + code for direction in ("NB", "SB", "EB", "WB") for code in TURN_CODES.values()]


def write_utdf(report: Report, output_directory: Path) -> None:
    """Write the junctions, numbered from 1. If there is none, delete the file that a previous report may have left."""
    path = output_directory / FILE_NAME
    cameras = report.junction_cameras
    if not cameras:
        path.unlink(missing_ok=True)
        return
    interval_seconds = math.lcm(*(camera.intervals.seconds for camera in cameras))  # The file states one length.
    column_maps = [_map_columns(camera) for camera in cameras]
    extra_columns = {column for column_map in column_maps for column in column_map} - set(STANDARD_COLUMNS)
    columns = STANDARD_COLUMNS + sorted(extra_columns)
    with path.open("w", encoding="ascii", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Turning Movement Count"])
        writer.writerow([f"{interval_seconds / SECONDS_PER_MINUTE:g} Minute Counts"])
        writer.writerow(["DATE", "TIME", "INTID", *columns])
        for intersection_id, (camera, column_map) in enumerate(zip(cameras, column_maps, strict=True), start=1):
            column_keys = [column_map.get(column, []) for column in columns]
            writer.writerows(_generate_rows(camera, intersection_id, column_keys, interval_seconds))


def _map_columns(camera: CameraReport) -> dict[str, list[int]]:
    """Return the indices of the movements that each column sums.

    A U-turn is added to the turn across the opposing traffic. Of several left or right turns from one approach, the
    gentlest is L or R, and the sharper ones are L2 or R2.
    """
    junction = camera.junction
    u_turn_code = "R" if junction.is_left_hand else "L"
    movement_totals = camera.merged_turning_counts.counts.sum(axis=(0, 2))
    column_map: dict[str, list[int]] = defaultdict(list)
    turns_by_column: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for key_index, movement in enumerate(camera.merged_turning_counts.keys):
        origin = junction.arms_by_name.get(movement.origin)
        destination = junction.arms_by_name.get(movement.destination)
        if origin is None or destination is None or movement.turn not in VEHICLE_TURNS:
            continue
        if movement.turn in TURN_CODES:
            deflection_degrees = abs((destination.compass_degrees - origin.compass_degrees) % 360 - 180)
            turns_by_column[origin.travel_direction + TURN_CODES[movement.turn]].append((deflection_degrees, key_index))
        elif movement_totals[key_index]:
            column_map[origin.travel_direction + u_turn_code].append(key_index)
    for column, turns in turns_by_column.items():
        gentlest_degrees, _ = min(turns)
        for deflection_degrees, key_index in turns:
            is_sharper = deflection_degrees > gentlest_degrees and not column.endswith("T")
            column_map[f"{column}2" if is_sharper else column].append(key_index)
    return column_map


def _generate_rows(
    camera: CameraReport, intersection_id: int, column_keys: Sequence[list[int]], interval_seconds: int
) -> Iterator[list[object]]:
    table = camera.merged_turning_counts.resample(camera.intervals.starts // interval_seconds * interval_seconds)
    volumes = table.counts[:, :, MOTOR_VEHICLE_IDS].sum(axis=2)
    cells = np.column_stack([volumes[:, keys].sum(axis=1) for keys in column_keys]).astype(object)
    is_complete = np.column_stack([table.is_complete(keys, interval_seconds) for keys in column_keys])
    cells[~is_complete] = None
    has_row = is_complete.any(axis=1)
    for start, row in zip(table.intervals.starts[has_row].tolist(), cells[has_row].tolist(), strict=True):
        date_and_time = camera.data.period.format_display_time(start, "%m/%d/%Y %H%M").split()
        yield [*date_and_time, intersection_id, *row]
