"""Point-in-polygon state with hysteresis: a trajectory enters at the boundary, and exits beyond a margin."""

from __future__ import annotations

import numpy as np

from edge_tracker.analytics.trajectories import HYSTERESIS_BOX_SIZES, Trajectory, TrajectoryBatch
from edge_tracker.geometry.complex_polygons import PolygonSet


class PolygonMembership:
    def __init__(self, polygons: PolygonSet) -> None:
        self._polygons = polygons
        self._outside_all = np.zeros(len(polygons), bool)
        self._last_membership: dict[Trajectory, np.ndarray] = {}  # each (polygons,)

    def update_membership(self, batch: TrajectoryBatch) -> np.ndarray:
        """Return whether each row of `batch` is in each polygon, as a (rows, polygons) array.

        The first row of a new trajectory is in no polygon, so that its entry is detected.
        """
        row_count = len(batch.points)
        polygon_count = len(self._polygons)
        is_inside = np.zeros((row_count, polygon_count), bool)
        is_decided = np.ones((row_count, polygon_count), bool)  # False within the hysteresis margin

        margins = HYSTERESIS_BOX_SIZES * batch.samples.box_size
        rows, polygon_indices = self._polygons.find_candidate_pairs(batch.points, margins)
        if len(rows):
            distances = self._polygons.compute_signed_distances(batch.points[rows], polygon_indices)
            is_inside[rows, polygon_indices] = distances > 0
            is_decided[rows, polygon_indices] = (distances > 0) | (distances < -margins[rows])
        is_inside[batch.first_rows] = [
            self._last_membership.get(trajectory, self._outside_all) for trajectory in batch.trajectories
        ]
        is_decided[batch.first_rows] = True

        # Forward fill: an undecided row takes the state of the last decided row.
        last_decided_rows = np.maximum.accumulate(np.where(is_decided, np.arange(row_count)[:, None], 0))
        membership = is_inside[last_decided_rows, np.arange(polygon_count)]
        self._last_membership.update(zip(batch.trajectories, membership[batch.stop_rows - 1], strict=True))
        return membership

    def set_membership(self, trajectory: Trajectory, polygon_indices: list[int]) -> None:
        self._last_membership[trajectory] = np.isin(np.arange(len(self._polygons)), polygon_indices)

    def remove_trajectory(self, trajectory: Trajectory) -> None:
        self._last_membership.pop(trajectory, None)
