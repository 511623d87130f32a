"""Detects crossings of directed line segments.

A trajectory changes sides only once it is beyond the hysteresis margin. That is a crossing if its last intersection
with the line was between the two endpoints. At the first and last sample of a track a third of the margin is enough,
so that a line near the edge of the frame still counts.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from edge_tracker.analytics.events import LineCrossing
from edge_tracker.analytics.samples import Samples
from edge_tracker.analytics.trajectories import HYSTERESIS_BOX_SIZES, Trajectory, TrajectoryBatch, TrajectoryEvent
from edge_tracker.geometry.complex_polygons import to_complex_pixels
from edge_tracker.geometry.polygons import PolygonVertices

TRACK_END_HYSTERESIS_BOX_SIZES = HYSTERESIS_BOX_SIZES / 3

RIGHT_SIDE = 1
LEFT_SIDE = -1
UNKNOWN_SIDE = 0  # within the hysteresis margin


@dataclass
class _CrossingState:
    """The state of one trajectory with respect to one line."""

    side: int
    intersection_time: float | None = None  # of the last intersection; None if that was beyond an endpoint


class LineCounter:
    def __init__(self, lines: Mapping[str, PolygonVertices], frame_size: tuple[int, int]) -> None:
        self._lines = list(lines.items())
        self._names = list(lines)
        endpoints = to_complex_pixels(np.array(list(lines.values())), frame_size)  # (lines, 2)
        directions = endpoints[:, 1] - endpoints[:, 0]
        self._starts = endpoints[:, 0]
        self._lengths = abs(directions)
        self._rotations = self._lengths / directions  # unit complex numbers that rotate each line onto the real axis
        self._states: dict[Trajectory, dict[int, _CrossingState]] = {}  # the inner key is the line index

    def copy_states(self, previous: LineCounter) -> None:
        """Continue the crossings that `previous` has in progress on the lines that both counters have."""
        new_indices = {old: self._lines.index(line) for old, line in enumerate(previous._lines) if line in self._lines}
        self._states = {
            trajectory: {new_indices[index]: state for index, state in states.items() if index in new_indices}
            for trajectory, states in previous._states.items()
        }

    def process_batch(self, batch: TrajectoryBatch) -> list[TrajectoryEvent]:
        # (rows, lines): the real part is the distance along the line, the imaginary part the distance to its right.
        line_coordinates = (batch.points[:, None] - self._starts) * self._rotations
        is_right = line_coordinates.imag >= 0
        is_beyond_margin = abs(line_coordinates.imag) > HYSTERESIS_BOX_SIZES * batch.samples.box_size[:, None]

        # Only a step that intersects a line or leaves its margin can change the state.
        step_intersects = is_right[1:] != is_right[:-1]
        step_leaves_margin = is_beyond_margin[1:] & ~is_beyond_margin[:-1]
        is_relevant_step = step_intersects | step_leaves_margin
        is_relevant_step[batch.first_rows[1:] - 1] = False  # these pairs of rows belong to two trajectories
        start_rows, line_indices = is_relevant_step.nonzero()
        end_rows = start_rows + 1

        step_starts = line_coordinates[start_rows, line_indices]
        step_ends = line_coordinates[end_rows, line_indices]
        intersects = step_intersects[start_rows, line_indices]
        step_fractions = step_starts.imag / np.where(intersects, step_starts.imag - step_ends.imag, 1)
        distances_along_line = (step_starts + step_fractions * (step_ends - step_starts)).real
        is_between_endpoints = (distances_along_line >= 0) & (distances_along_line <= self._lengths[line_indices])
        times = batch.samples.time
        intersection_times = times[start_rows] * (1 - step_fractions) + times[end_rows] * step_fractions
        sides = np.where(is_right[end_rows, line_indices], RIGHT_SIDE, LEFT_SIDE)
        sides[~is_beyond_margin[end_rows, line_indices]] = UNKNOWN_SIDE

        events = []
        for trajectory_index, line_index, has_intersected, is_on_segment, intersection_time, side in zip(
            batch.trajectory_indices[end_rows].tolist(),
            line_indices.tolist(),
            intersects.tolist(),
            is_between_endpoints.tolist(),
            intersection_times.tolist(),
            sides.tolist(),
            strict=True,
        ):
            trajectory = batch.trajectories[trajectory_index]
            states = self._states.setdefault(trajectory, {})
            if line_index not in states:
                states[line_index] = _CrossingState(self._get_side_at_track_end(trajectory.first_sample, line_index))
            if has_intersected:
                states[line_index].intersection_time = intersection_time if is_on_segment else None
            events += self._update_side(trajectory, line_index, states[line_index], side)
        return events

    def end_trajectory(self, trajectory: Trajectory) -> list[TrajectoryEvent]:
        events = []
        for line_index, state in self._states.pop(trajectory, {}).items():
            if state.intersection_time is not None:
                side = self._get_side_at_track_end(trajectory.last_sample, line_index)
                events += self._update_side(trajectory, line_index, state, side)
        return events

    def _update_side(
        self, trajectory: Trajectory, line_index: int, state: _CrossingState, side: int
    ) -> list[TrajectoryEvent]:
        """Record that `trajectory` is on `side`, and return the crossing if that completes one."""
        if side == UNKNOWN_SIDE:
            return []
        events = []
        has_changed_sides = state.side not in (side, UNKNOWN_SIDE)
        if has_changed_sides and state.intersection_time is not None:
            crossing = LineCrossing(
                state.intersection_time, trajectory.class_id, self._names[line_index], is_forward=side == RIGHT_SIDE
            )
            events.append(TrajectoryEvent(trajectory, crossing))
        state.side = side
        state.intersection_time = None
        return events

    def _get_side_at_track_end(self, sample: Samples, line_index: int) -> int:
        offset = ((complex(sample.point) - self._starts[line_index]) * self._rotations[line_index]).imag
        if abs(offset) < TRACK_END_HYSTERESIS_BOX_SIZES * sample.box_size:
            return UNKNOWN_SIDE
        return RIGHT_SIDE if offset > 0 else LEFT_SIDE
