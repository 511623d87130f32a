"""The turning movement diagram. Points are complex numbers, and lengths are in SVG user units.

North is at the top. Each approach has one arrow to each exit, whose width is proportional to the volume.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_tracker.report.charts.svg import VIEW_BOX_WIDTH, format_points
from edge_tracker.report.compass import Arm
from edge_tracker.report.junction import Junction
from edge_tracker.report.road_users import VEHICLE_IDS
from edge_tracker.report.tables import Column, Table

CENTER = complex(VIEW_BOX_WIDTH / 2, VIEW_BOX_WIDTH / 2)
# Distances from the center, along an arm.
ARM_START_DISTANCE = 92
MIN_CONTROL_POINT_DISTANCE = 0.3 * ARM_START_DISTANCE
CURVE_END_DISTANCE = 100
COUNT_LABEL_DISTANCE = 105
ARROWHEAD_BASE_DISTANCE = 137
ARROW_SHAFT_END_DISTANCE = 138  # overlaps the arrowhead, so that no seam shows
ARROW_TIP_DISTANCE = 148
ROAD_END_DISTANCE = 156
ARM_LABEL_DISTANCE = 192

# Beyond these limits the counts do not fit beside their arrows, and a table replaces them.
MAX_LABELED_ARM_COUNT = 4
MAX_LABELED_VOLUME = 99_999
ARM_NAME_LENGTH_BUDGET = 100  # characters, shared by at least MIN_ARM_POSITION_COUNT arms

MAX_ROAD_HALF_WIDTH = 74
ROAD_MARGIN_LANES = 0.2
FIRST_LANE_OFFSET_LANES = 0.55
MIN_ARROW_WIDTH = 1
ARROW_CLEARANCE = 4
ARROWHEAD_OVERHANG = 2
MIN_ARROWHEAD_HALF_WIDTH = 4
MIN_ARM_POSITION_COUNT = 4  # Three arms are drawn as a T, in three of four positions.
ROTATION_STEP_RADIANS = np.pi / 4
ARM_COLORS = ("#2f7fc1", "#d55e00", "#009e73", "#8a5cc2", "#b8860b", "#cc79a7", "#3b3566", "#5b6875")


class MovementArrow(NamedTuple):
    width: float
    path: str
    arrowhead_points: str
    color: str
    tooltip: str


class TextOrientation(NamedTuple):
    rotation_degrees: int
    anchor: str  # the SVG text-anchor


class CountLabel(NamedTuple):
    position: complex
    orientation: TextOrientation
    volume: float


class ArmLabel(NamedTuple):
    name: str
    compass: str
    position: complex
    rotation_degrees: int
    color: str
    entering_volume: float
    leaving_volume: float


@dataclass(frozen=True)
class TurningDiagram:
    road_points: str
    arrows: list[MovementArrow]  # widest first, so that narrow arrows are drawn on top
    count_labels: list[CountLabel]
    arm_labels: list[ArmLabel]
    max_name_length: int
    volume_table: Table | None  # replaces the count labels and the arms' totals


class _ArmGeometry:
    """The directions and lane positions of the arms, which must be in clockwise order.

    Arms that are 45 degrees apart would overlap, so they are spaced evenly and rotated to fit their compass directions.
    """

    def __init__(self, arms: Sequence[Arm], is_left_hand: bool) -> None:
        self._exit_side = -1 if is_left_hand else 1
        self._arm_count = len(arms)
        position_count = MIN_ARM_POSITION_COUNT if self._arm_count == 3 else self._arm_count
        even_angles = np.arange(self._arm_count) * 2 * np.pi / position_count
        bearings = np.radians([arm.compass_degrees for arm in arms])

        def sum_residual_vectors(angles: np.ndarray) -> complex:
            """The magnitude is the quality of the fit, and the argument is the best rotation of `angles`."""
            return np.exp(1j * (bearings - angles)).sum()

        assignments = [np.roll(even_angles, shift) for shift in range(self._arm_count)]
        self._angles = max(assignments, key=lambda angles: abs(sum_residual_vectors(angles)))
        rotation_steps = round(np.angle(sum_residual_vectors(self._angles)) / ROTATION_STEP_RADIANS)
        # Unit vectors away from the center. A bearing of 0 points up, which is -i.
        self.directions = -1j * np.exp(1j * (self._angles + rotation_steps * ROTATION_STEP_RADIANS))

        half_sector_radians = math.pi / max(self._arm_count, MIN_ARM_POSITION_COUNT)
        self._road_half_width = min(MAX_ROAD_HALF_WIDTH, ARM_START_DISTANCE * math.tan(half_sector_radians))
        self.lane_width = self._road_half_width / (self._arm_count + ROAD_MARGIN_LANES)

    def get_point(self, arm_index: int, distance: float, lateral_offset: float) -> complex:
        """Return a point on an arm. A positive `lateral_offset` is on the exit side."""
        return complex(self.directions[arm_index] * (distance + 1j * self._exit_side * lateral_offset) + CENTER)

    def get_lane_offset(self, origin_index: int, destination_index: int) -> float:
        lane_index = self._exit_side * (destination_index - origin_index) % self._arm_count
        return self.lane_width * (lane_index + FIRST_LANE_OFFSET_LANES)

    def get_road_outline(self) -> list[complex]:
        corners = [
            (ARM_START_DISTANCE, -self._road_half_width),
            (ROAD_END_DISTANCE, -self._road_half_width),
            (ROAD_END_DISTANCE, self._road_half_width),
            (ARM_START_DISTANCE, self._road_half_width),
        ]
        arm_indices = np.argsort(self._exit_side * self._angles).tolist()
        return [self.get_point(arm_index, *corner) for arm_index in arm_indices for corner in corners]


def build_turning_diagram(junction: Junction, movement_counts: np.ndarray) -> TurningDiagram:
    """Draw `movement_counts` (movement_count, class_count), in the order of `junction.movements`."""
    arms = junction.arms
    geometry = _ArmGeometry(arms, junction.is_left_hand)
    volumes = _build_volume_matrix(junction, movement_counts)
    complete_volumes = volumes[:-1, :-1]

    arrows = []
    count_labels = []
    for origin_index, destination_index in zip(*np.nonzero(complete_volumes), strict=True):
        volume = complete_volumes[origin_index, destination_index]
        width = MIN_ARROW_WIDTH + (geometry.lane_width - ARROW_CLEARANCE) * volume / complete_volumes.max()
        tooltip = f"{arms[origin_index].name} → {arms[destination_index].name}"
        arrows.append(_build_arrow(geometry, origin_index, destination_index, width, tooltip))
        lane_offset = geometry.get_lane_offset(origin_index, destination_index)
        label_position = geometry.get_point(origin_index, COUNT_LABEL_DISTANCE, -lane_offset)
        count_labels.append(CountLabel(label_position, _orient_text(geometry.directions[origin_index]), volume))

    arm_labels = [
        ArmLabel(
            name=arm.name,
            compass=arm.compass,
            position=geometry.get_point(arm_index, ARM_LABEL_DISTANCE, 0),
            rotation_degrees=_orient_text(geometry.directions[arm_index] * 1j).rotation_degrees,  # across the arm
            color=ARM_COLORS[arm_index],
            entering_volume=volumes[arm_index].sum(),
            leaving_volume=volumes[:, arm_index].sum(),
        )
        for arm_index, arm in enumerate(arms)
    ]
    road_points = format_points(*geometry.get_road_outline())
    max_name_length = ARM_NAME_LENGTH_BUDGET // max(len(arms), MIN_ARM_POSITION_COUNT)
    volume_table = None
    if len(arms) > MAX_LABELED_ARM_COUNT or complete_volumes.max() > MAX_LABELED_VOLUME:
        volume_table = _build_volume_table(arms, complete_volumes)
        count_labels = []
    arrows.sort(reverse=True)
    return TurningDiagram(road_points, arrows, count_labels, arm_labels, max_name_length, volume_table)


def _build_volume_table(arms: Sequence[Arm], volumes: np.ndarray) -> Table:
    columns = [Column("From"), *(Column(f"To {arm.compass}", "count") for arm in arms)]
    return Table(columns, [[arm.compass, *row] for arm, row in zip(arms, volumes.tolist(), strict=True)])


def _build_volume_matrix(junction: Junction, movement_counts: np.ndarray) -> np.ndarray:
    """Return the origin-destination matrix without pedestrians, of shape (arm_count + 1, arm_count + 1).

    The last row and column are for an origin or a destination that was not observed.
    """
    arms = junction.arms
    unknown_index = len(arms)
    arm_indices: dict[str | None, int] = {arm.name: index for index, arm in enumerate(arms)}
    volumes = np.zeros((len(arms) + 1, len(arms) + 1))
    for movement, count in zip(junction.movements, movement_counts[:, VEHICLE_IDS].sum(axis=1), strict=True):
        origin_index = arm_indices.get(movement.origin, unknown_index)
        destination_index = arm_indices.get(movement.destination, unknown_index)
        volumes[origin_index, destination_index] += count
    return volumes


def _build_arrow(
    geometry: _ArmGeometry, origin_index: int, destination_index: int, width: float, tooltip: str
) -> MovementArrow:
    """Build a cubic Bézier curve from the approach to the exit, followed by a straight shaft and an arrowhead."""
    lane_offset = geometry.get_lane_offset(origin_index, destination_index)
    control_distance = max(lane_offset, MIN_CONTROL_POINT_DISTANCE)
    start_point = format_points(geometry.get_point(origin_index, CURVE_END_DISTANCE, -lane_offset))
    curve_points = format_points(
        geometry.get_point(origin_index, control_distance, -lane_offset),
        geometry.get_point(destination_index, control_distance, lane_offset),
        geometry.get_point(destination_index, CURVE_END_DISTANCE, lane_offset),
    )
    end_point = format_points(geometry.get_point(destination_index, ARROW_SHAFT_END_DISTANCE, lane_offset))

    arrowhead_half_width = max(width / 2 + ARROWHEAD_OVERHANG, MIN_ARROWHEAD_HALF_WIDTH)
    arrowhead_points = format_points(
        geometry.get_point(destination_index, ARROWHEAD_BASE_DISTANCE, lane_offset - arrowhead_half_width),
        geometry.get_point(destination_index, ARROW_TIP_DISTANCE, lane_offset),
        geometry.get_point(destination_index, ARROWHEAD_BASE_DISTANCE, lane_offset + arrowhead_half_width),
    )
    path = f"M{start_point}C{curve_points}L{end_point}"
    return MovementArrow(width, path, arrowhead_points, ARM_COLORS[origin_index], tooltip)


def _orient_text(direction: complex) -> TextOrientation:
    """Orient text so that it extends along `direction` from its position and is not upside down."""
    angle_degrees = round(math.degrees(np.angle(direction)))
    if -90 <= angle_degrees < 90:
        return TextOrientation(angle_degrees, "start")
    return TextOrientation(angle_degrees - 180, "end")
