"""Detects zone visits and measures zone occupancy."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from edge_tracker.analytics.events import ZoneOccupancy, ZoneVisit
from edge_tracker.analytics.polygon_membership import PolygonMembership
from edge_tracker.analytics.trajectories import Trajectory, TrajectoryBatch, TrajectoryEvent
from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.geometry.complex_polygons import PolygonSet
from edge_tracker.geometry.polygons import PolygonVertices


class ZoneCounter:
    def __init__(self, zones: Mapping[str, PolygonVertices], frame_size: tuple[int, int]) -> None:
        self._zones = list(zones.items())
        self._names = list(zones)
        self._membership = PolygonMembership(PolygonSet(zones.values(), frame_size))
        self._entry_times: dict[Trajectory, dict[int, float]] = {}  # the inner key is the zone index

    def copy_states(self, previous: ZoneCounter) -> None:
        """Continue the visits that `previous` has in progress in the zones that both counters have."""
        new_indices = {old: self._zones.index(zone) for old, zone in enumerate(previous._zones) if zone in self._zones}
        for trajectory, old_times in previous._entry_times.items():
            entry_times = {new_indices[index]: time for index, time in old_times.items() if index in new_indices}
            self._entry_times[trajectory] = entry_times
            self._membership.set_membership(trajectory, list(entry_times))

    def process_batch(self, batch: TrajectoryBatch) -> tuple[list[TrajectoryEvent], ZoneOccupancy]:
        """Return the visits that end in `batch`, and the occupancy during it."""
        is_inside = self._membership.update_membership(batch)  # (rows, zones)
        was_inside = np.concatenate([is_inside[:1], is_inside[:-1]])
        was_inside[batch.first_rows] = is_inside[batch.first_rows]
        return self._detect_visits(batch, is_inside, was_inside), self._measure_occupancy(batch, is_inside, was_inside)

    def end_trajectory(self, trajectory: Trajectory) -> list[TrajectoryEvent]:
        self._membership.remove_trajectory(trajectory)
        exit_time = float(trajectory.last_sample.time)
        return [
            self._build_visit(trajectory, zone_index, entry_time, exit_time)
            for zone_index, entry_time in self._entry_times.pop(trajectory, {}).items()
        ]

    def _detect_visits(
        self, batch: TrajectoryBatch, is_inside: np.ndarray, was_inside: np.ndarray
    ) -> list[TrajectoryEvent]:
        rows, zone_indices = (is_inside != was_inside).nonzero()
        entry_flags = is_inside[rows, zone_indices]
        # An entry is timed at the first row inside and an exit at the last, which offsets the hysteresis margin.
        times = batch.samples.time[np.where(entry_flags, rows, rows - 1)]

        visits = []
        for trajectory_index, zone_index, is_entry, time in zip(
            batch.trajectory_indices[rows].tolist(),
            zone_indices.tolist(),
            entry_flags.tolist(),
            times.tolist(),
            strict=True,
        ):
            trajectory = batch.trajectories[trajectory_index]
            if is_entry:
                self._entry_times.setdefault(trajectory, {})[zone_index] = time
            else:
                entry_time = self._entry_times[trajectory].pop(zone_index)
                visits.append(self._build_visit(trajectory, zone_index, entry_time, time))
        return visits

    def _measure_occupancy(
        self, batch: TrajectoryBatch, is_inside: np.ndarray, was_inside: np.ndarray
    ) -> ZoneOccupancy:
        times = batch.samples.time
        class_ids = np.array([trajectory.class_id for trajectory in batch.trajectories])[batch.trajectory_indices]
        is_counted = np.array([trajectory.is_road_user for trajectory in batch.trajectories])[batch.trajectory_indices]
        is_counted[batch.first_rows] = False
        rows, zone_indices = (is_inside & is_counted[:, None]).nonzero()

        # A cell is a flat index into a (zones, classes) array.
        shape = (len(self._names), len(CLASS_NAMES))
        cell_count = len(self._names) * len(CLASS_NAMES)
        cells = zone_indices * len(CLASS_NAMES) + class_ids[rows]
        step_seconds = np.where(was_inside[rows, zone_indices], times[rows] - times[rows - 1], 0.0)
        occupied_seconds = np.bincount(cells, weights=step_seconds, minlength=cell_count)

        # Count the rows that share a cell and an observation time, using one integer key for the pair.
        observation_times = np.sort(times[batch.is_observed])
        is_observed = batch.is_observed[rows]
        time_indices = observation_times.searchsorted(times[rows[is_observed]])
        keys, simultaneous_counts = np.unique(
            cells[is_observed] * len(observation_times) + time_indices, return_counts=True
        )
        peak_counts = np.zeros(cell_count, int)
        np.maximum.at(peak_counts, keys // len(observation_times), simultaneous_counts)
        return ZoneOccupancy(float(observation_times[0]), occupied_seconds.reshape(shape), peak_counts.reshape(shape))

    def _build_visit(
        self, trajectory: Trajectory, zone_index: int, entry_time: float, exit_time: float
    ) -> TrajectoryEvent:
        visit = ZoneVisit(exit_time, trajectory.class_id, self._names[zone_index], exit_time - entry_time)
        return TrajectoryEvent(trajectory, visit)
