"""sumo.xml: turning counts and line counts of motor vehicles, as the data file that SUMO's routeSampler.py reads.

Times are seconds from the first interval. The format is described at https://sumo.dlr.de/docs/Tools/Turns.html
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np

from edge_tracker.report.exports.csv_text import format_distinct_values
from edge_tracker.report.interval_counts import IntervalCounts
from edge_tracker.report.junction import VEHICLE_TURNS
from edge_tracker.report.model import CameraReport, Report
from edge_tracker.report.road_users import MOTOR_VEHICLE_IDS

FILE_NAME = "sumo.xml"
FORBIDDEN_ID_PATTERN = r"""[\s|\\;,'"<>&]"""

# The start of an element, up to the value of its count, and the indices of the keys whose counts it sums.
ElementKeys = dict[str, list[int]]


def write_sumo_counts(report: Report, output_directory: Path) -> None:
    """Write the file if there is a junction. Otherwise, delete the file that a previous report may have left."""
    path = output_directory / FILE_NAME
    if not report.junction_cameras:
        path.unlink(missing_ok=True)
        return
    elements_by_interval: dict[tuple[int, int], list[str]] = defaultdict(list)
    for camera in report.cameras:
        id_prefix = f"{camera.data.sensor}_{camera.data.camera}_" if len(report.cameras) > 1 else ""
        for table, element_keys in (
            (camera.merged_turning_counts, _map_edge_relations(camera, id_prefix)),
            (camera.line_counts, _map_edges(camera, id_prefix)),
        ):
            for start, elements in _format_elements(table, element_keys):
                elements_by_interval[start, start + camera.intervals.seconds].append(elements)

    origin, _ = min(elements_by_interval, default=(report.start, report.end))
    with path.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write(f"<!-- Motor vehicles. Time 0 is {report.period.format_iso_time(origin)}. -->\n<data>\n")
        for (start, end), element_texts in sorted(elements_by_interval.items()):
            interval_id = report.period.format_iso_time(start)
            file.write(f'  <interval id="{interval_id}" begin="{start - origin}" end="{end - origin}">\n')
            file.writelines(element_texts)
            file.write("  </interval>\n")
        file.write("</data>\n")


def _quote_edge_id(configured_id: str | None, default_name: str) -> str:
    return quoteattr(configured_id or re.sub(FORBIDDEN_ID_PATTERN, "_", default_name))


def _map_edge_relations(camera: CameraReport, id_prefix: str) -> ElementKeys:
    """U-turns that nobody made are omitted, because most networks have no connection for them."""
    movement_totals = camera.merged_turning_counts.counts.sum(axis=(0, 2))
    element_keys: ElementKeys = defaultdict(list)
    for key_index, movement in enumerate(camera.merged_turning_counts.keys):
        if movement.turn not in VEHICLE_TURNS or (movement.turn == "u-turn" and not movement_totals[key_index]):
            continue
        origin = camera.junction.arms_by_name.get(movement.origin)
        destination = camera.junction.arms_by_name.get(movement.destination)
        from_id = _quote_edge_id(origin.place.sumo_in if origin else None, f"{id_prefix}{movement.origin}_in")
        to_id = _quote_edge_id(
            destination.place.sumo_out if destination else None, f"{id_prefix}{movement.destination}_out"
        )
        element_keys[f'    <edgeRelation from={from_id} to={to_id} count="'].append(key_index)
    return element_keys


def _map_edges(camera: CameraReport, id_prefix: str) -> ElementKeys:
    element_keys: ElementKeys = defaultdict(list)
    for key_index, key in enumerate(camera.line_counts.keys):
        edge_id = _quote_edge_id(None, f"{id_prefix}{key.name}_{key.direction}")
        element_keys[f'    <edge id={edge_id} entered="'].append(key_index)
    return element_keys


def _format_elements(table: IntervalCounts[Any], element_keys: ElementKeys) -> Iterator[tuple[int, str]]:
    """Yield the start and the XML elements of each completely observed interval."""
    if not element_keys:
        return
    key_volumes = table.counts[:, :, MOTOR_VEHICLE_IDS].sum(axis=2)
    columns = []
    for element_start, keys in element_keys.items():
        template = element_start.replace("{", "{{").replace("}", "}}") + '{}"/>\n'
        column = format_distinct_values(key_volumes[:, keys].sum(axis=1), template)
        column[~table.is_complete(keys, table.intervals.seconds)] = ""
        columns.append(column)
    for start, elements in zip(table.intervals.starts.tolist(), np.column_stack(columns).tolist(), strict=True):
        if any(elements):
            yield start, "".join(elements)
