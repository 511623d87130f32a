"""The geometry of an intersection: the entry edge of each arm, and the name of each turn.

Turns are named from the cyclic order of the arms and from which of them are collinear. Perspective preserves both,
whereas it can map a right angle to any angle.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

import numpy as np

from edge_tracker.analytics.samples import Samples
from edge_tracker.geometry.complex_polygons import (
    PolygonSet,
    compute_centroid,
    compute_doubled_areas,
    find_nearest_boundary_point,
)
from edge_tracker.geometry.polygons import PolygonVertices

NO_REGION = -1
MAX_THROUGH_ANGLE_RADIANS = math.radians(45)
HEADING_BASELINE_BOX_SIZES = 0.5  # the length at the end of a path that gives its heading
EXTRAPOLATION_BOX_SIZES = 1.25
EXTRAPOLATION_POINT_COUNT = 5
CENTER_ITERATION_COUNT = 8
TRAILING_DIGIT_PATTERN = r"(?<!\d)([1-8])$"


class IntersectionRegions:
    """Named polygons around a center: the arms of an intersection, or its corners."""

    def __init__(self, polygons: Mapping[str, PolygonVertices], frame_size: tuple[int, int]) -> None:
        self.names = list(polygons)
        self.label_numbers = _assign_label_numbers(self.names)
        self.polygon_set = PolygonSet(polygons.values(), frame_size)
        self._centroids = np.array([compute_centroid(polygon) for polygon in self.polygon_set.polygons])
        self.center = complex(self._centroids.mean())

    def compute_bearings(self) -> list[float]:
        """Return the direction of each region from the center, in degrees clockwise from up in the image."""
        return (np.angle((self._centroids - self.center) * 1j, deg=True) % 360).tolist()

    def is_in_convex_hull(self, point: complex) -> bool:
        """Return whether `point` is in the convex hull of all regions: no half plane around it is free of vertices."""
        angles = np.sort(np.angle(self.polygon_set.vertices - point))
        angular_gaps = np.diff(angles, append=angles[0] + 2 * math.pi)
        return bool(angular_gaps.max() < math.pi)

    def _compute_cyclic_offsets(self) -> np.ndarray:
        """Return an array whose element [i, j] counts the steps from region i to j, counterclockwise in the image."""
        ranks = np.argsort(self.compute_bearings()).argsort()
        return (ranks[:, None] - ranks) % len(ranks)


class IntersectionCorners(IntersectionRegions):
    def get_turn(self, origin: int, destination: int) -> str:
        is_adjacent = self._compute_cyclic_offsets()[origin, destination] in (1, len(self.names) - 1)
        return "crossing" if is_adjacent else "diagonal"


class IntersectionArms(IntersectionRegions):
    """The entry edge of an arm is the edge facing the center that subtends the largest angle there."""

    def __init__(self, polygons: Mapping[str, PolygonVertices], frame_size: tuple[int, int]) -> None:
        super().__init__(polygons, frame_size)
        self._frame_size = frame_size
        arm_polygons = self.polygon_set.polygons

        # One long arm biases the mean of the centroids, so refine the center from the nearest point of each arm.
        center = self.center
        for _ in range(CENTER_ITERATION_COUNT):
            center = complex(np.mean([find_nearest_boundary_point(polygon, center) for polygon in arm_polygons]))
        edge_starts, edge_ends = np.array([_find_entry_edge(polygon, center) for polygon in arm_polygons]).T

        self.entry_midpoints = (edge_starts + edge_ends) / 2
        self.center = complex(self.entry_midpoints.mean())
        outward_directions = self._centroids - self.entry_midpoints
        normals = 1j * (edge_ends - edge_starts) / abs(edge_ends - edge_starts)
        points_inward = (normals * outward_directions.conj()).real < 0
        self.entry_normals = np.where(points_inward, -normals, normals)  # unit vectors, away from the center
        self._turns = _build_turn_table(outward_directions, self._compute_cyclic_offsets())

    def get_turn(self, origin: int, destination: int) -> str:
        return self._turns[origin][destination]

    def extrapolate_to_arm(self, samples: Samples) -> int:
        """Return the arm that the path of `samples` was about to enter, or NO_REGION.

        A track often ends just before an arm that is at the edge of the frame or is occluded.
        """
        path = samples.point
        box_size = samples.box_size[-1]
        end_point = path[-1]
        earlier_points = path[abs(path - end_point) > HEADING_BASELINE_BOX_SIZES * box_size]
        if not len(earlier_points):
            return NO_REGION
        baseline_point = earlier_points[-1]

        heading = (end_point - baseline_point) / abs(end_point - baseline_point)
        probes = end_point + heading * box_size * np.linspace(0, EXTRAPOLATION_BOX_SIZES, EXTRAPOLATION_POINT_COUNT)
        frame_width, frame_height = self._frame_size
        probes = probes.real.clip(0, frame_width) + 1j * probes.imag.clip(0, frame_height)

        arm_count = len(self.names)
        distances = self.polygon_set.compute_signed_distances(
            np.tile(probes, arm_count), np.arange(arm_count).repeat(len(probes))
        )
        max_distances = distances.reshape(arm_count, -1).max(axis=1)
        is_outbound = abs(end_point - self.center) > abs(baseline_point - self.center)
        if is_outbound and max_distances.max() > 0:
            return int(max_distances.argmax())
        return NO_REGION


def _build_turn_table(outward_directions: np.ndarray, cyclic_offsets: np.ndarray) -> list[list[str]]:
    """Return the name of each turn, indexed by origin arm and destination arm."""
    arm_count = len(outward_directions)
    turn_angles = np.angle(-outward_directions * outward_directions[:, None].conj())  # positive to the right
    np.fill_diagonal(turn_angles, -math.pi)
    straightest_arms = abs(turn_angles).argmin(axis=1)

    turn_table = []
    for origin, straightest_arm in enumerate(straightest_arms):
        is_mutual = straightest_arms[straightest_arm] == origin
        # The cyclic offset of the through movement. It lies halfway between two arms if there is none.
        if arm_count == 4:
            through_offset = 2.0
        elif is_mutual and abs(turn_angles[origin, straightest_arm]) < MAX_THROUGH_ANGLE_RADIANS:
            through_offset = cyclic_offsets[origin, straightest_arm]
        elif arm_count == 3:
            through_offset = 1.5
        else:
            right_turn_count = (turn_angles[origin] > 0).sum()
            through_offset = right_turn_count + 0.5
        turn_table.append([_classify_turn(offset, through_offset) for offset in cyclic_offsets[origin]])
    return turn_table


def _classify_turn(cyclic_offset: int, through_offset: float) -> str:
    if cyclic_offset == 0:
        return "u-turn"
    if cyclic_offset < through_offset:
        return "right"
    if cyclic_offset == through_offset:
        return "through"
    return "left"


def _assign_label_numbers(names: list[str]) -> list[int]:
    """Return the trailing digit of each name if each has a distinct one, else 1, 2, ... in configuration order."""
    matches = [re.search(TRAILING_DIGIT_PATTERN, name) for name in names]
    digits = [int(match[1]) for match in matches if match]
    if len(set(digits)) == len(names):
        return digits
    return list(range(1, len(names) + 1))


def _find_entry_edge(vertices: np.ndarray, center: complex) -> tuple[complex, complex]:
    next_vertices = np.roll(vertices, -1)
    winding = np.sign(compute_doubled_areas(vertices).sum())
    # Positive for the edges that face the center.
    subtended_angles = -winding * np.angle((next_vertices - center) * (vertices - center).conj())
    edge_index = np.where(next_vertices == vertices, -np.inf, subtended_angles).argmax()
    return vertices[edge_index], next_vertices[edge_index]
