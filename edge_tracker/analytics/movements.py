"""Detects turning movements: of vehicles from arm to arm, and of pedestrians from corner to corner.

An arm that a vehicle touches is a candidate. It becomes the origin once the vehicle has continued toward the center,
and the destination once it has continued away from it. Cutting across an arm, or creeping over the stop line and
back, is therefore no movement. A track that starts or ends just before an arm, aligned with it, is assigned to it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from edge_tracker.analytics.activity_intervals import find_pedestrian_interval, find_vehicle_intervals
from edge_tracker.analytics.events import ActiveMovement, TurningMovement
from edge_tracker.analytics.intersection import NO_REGION, IntersectionArms, IntersectionCorners
from edge_tracker.analytics.polygon_membership import PolygonMembership
from edge_tracker.analytics.trajectories import Trajectory, TrajectoryBatch, TrajectoryEvent
from edge_tracker.config.geometry import IntersectionConfig
from edge_tracker.datatypes.classes import PEDESTRIAN

INCOMPLETE_TURN = "incomplete"
CONFIRMATION_BOX_SIZES = 1.25  # far enough for the rear of a bus to be in the arm as well
U_TURN_CONFIRMATION_BOX_SIZES = CONFIRMATION_BOX_SIZES / 3  # for a track that ends in its origin arm


@dataclass
class _VehicleState:
    """A radius is the distance from the center of the intersection, in pixels."""

    current_arm: int = NO_REGION
    origin: int = NO_REGION
    departure_time: float | None = None  # from the origin
    candidate_arm: int = NO_REGION  # the last arm entered, until the vehicle continues toward the center
    arrival_time: float = 0.0  # at the candidate arm
    reference_radius: float = 0.0  # at that arrival; after an exit, the maximum since
    has_exited: bool = False
    has_reported_movement: bool = False

    def update_position(self, time: float, arm: int, radius: float, box_size: float) -> bool:
        """Process one sample. Return whether it confirms the candidate arm as the destination."""
        if arm != self.current_arm:
            self._change_arm(time, arm, radius)
        if self.candidate_arm == NO_REGION:
            return False
        confirmation_distance = CONFIRMATION_BOX_SIZES * box_size
        if radius < self.reference_radius - confirmation_distance:
            if self.origin == NO_REGION:
                self.origin = self.candidate_arm
            self.candidate_arm = NO_REGION
            self.has_exited = False
            return False
        if self.has_exited:
            self.reference_radius = max(self.reference_radius, radius)
            return False
        return radius > self.reference_radius + confirmation_distance

    def record_exit(self, radius: float) -> None:
        self.origin = NO_REGION
        self.departure_time = None
        self.reference_radius = radius
        self.has_exited = True
        self.has_reported_movement = True

    def _change_arm(self, time: float, arm: int, radius: float) -> None:
        if self.current_arm != NO_REGION and not self.has_exited and self.origin in (self.current_arm, NO_REGION):
            self.departure_time = time
        self.current_arm = arm
        is_reentry = arm == self.candidate_arm and self.origin == NO_REGION
        if arm == NO_REGION or is_reentry:
            return
        if self.origin == NO_REGION:  # on a roundabout, a vehicle reaches the next arm without nearing the center
            self.origin = self.candidate_arm
        self.candidate_arm = arm
        self.arrival_time = time
        self.reference_radius = radius
        self.has_exited = False


@dataclass
class _PedestrianState:
    origin: int
    current_corner: int = NO_REGION
    departure_time: float | None = None  # from the origin


class _VehicleMovementDetector:
    def __init__(self, arms: IntersectionArms) -> None:
        self._arms = arms
        self._membership = PolygonMembership(arms.polygon_set)
        self.states: dict[Trajectory, _VehicleState] = {}

    def process_batch(self, batch: TrajectoryBatch) -> list[TrajectoryEvent]:
        times = batch.samples.time.tolist()
        box_sizes = batch.samples.box_size.tolist()
        radii = abs(batch.points - self._arms.center).tolist()
        arm_indices = _get_region_indices(self._membership.update_membership(batch))

        events = []
        for trajectory, rows in batch.iterate_new_rows():
            if trajectory.class_id == PEDESTRIAN:
                continue
            if trajectory not in self.states:
                self.states[trajectory] = _VehicleState()
            state = self.states[trajectory]
            for row in rows:
                if state.update_position(times[row], arm_indices[row], radii[row], box_sizes[row]):
                    events += self._build_exit_events(trajectory, state)
                    state.record_exit(radii[row])
        return events

    def end_trajectory(self, trajectory: Trajectory) -> list[TrajectoryEvent]:
        self._membership.remove_trajectory(trajectory)
        state = self.states.pop(trajectory, None)
        if trajectory.class_id == PEDESTRIAN or state is None or state.has_exited:
            return []
        end_time = float(trajectory.last_sample.time)
        end_point = complex(trajectory.last_sample.point)

        if state.candidate_arm == NO_REGION:
            extrapolated_arm = self._arms.extrapolate_to_arm(trajectory.get_samples())
            if extrapolated_arm not in (NO_REGION, state.origin):
                state.candidate_arm = extrapolated_arm
                state.arrival_time = end_time
                state.reference_radius = 0.0

        if state.candidate_arm != NO_REGION:
            end_radius = abs(end_point - self._arms.center)
            outward_box_sizes = (end_radius - state.reference_radius) / trajectory.last_sample.box_size
            if state.origin == NO_REGION and outward_box_sizes < 0:
                return [_build_movement(trajectory, self._arms, end_time, state.candidate_arm, NO_REGION)]
            if state.candidate_arm != state.origin or outward_box_sizes > U_TURN_CONFIRMATION_BOX_SIZES:
                return self._build_exit_events(trajectory, state)

        if state.origin != NO_REGION:
            if state.departure_time is None and state.has_reported_movement:
                return []
            return [_build_movement(trajectory, self._arms, end_time, state.origin, NO_REGION)]

        start_point = complex(trajectory.first_sample.point)
        if self._arms.is_in_convex_hull(end_point) or self._arms.is_in_convex_hull(start_point):
            return [_build_movement(trajectory, self._arms, end_time, self._extrapolate_origin(trajectory), NO_REGION)]
        return []

    def _build_exit_events(self, trajectory: Trajectory, state: _VehicleState) -> list[TrajectoryEvent]:
        """Return the movement into the candidate arm and, if its origin is known, its active intervals."""
        origin = state.origin
        destination = state.candidate_arm
        departure_time = state.departure_time
        if origin == NO_REGION and not state.has_reported_movement:
            extrapolated_origin = self._extrapolate_origin(trajectory)
            if extrapolated_origin != destination:
                origin = extrapolated_origin
                departure_time = float(trajectory.first_sample.time)

        events = [_build_movement(trajectory, self._arms, state.arrival_time, origin, destination)]
        if origin == NO_REGION:
            return events
        if departure_time is None or departure_time > state.arrival_time:
            departure_time = state.arrival_time
        label = f"{self._arms.label_numbers[origin]}{self._arms.label_numbers[destination]}v"
        for interval in find_vehicle_intervals(
            trajectory, self._arms, origin, destination, departure_time, state.arrival_time
        ):
            events.append(TrajectoryEvent(trajectory, ActiveMovement(label, interval.start, interval.end)))
        return events

    def _extrapolate_origin(self, trajectory: Trajectory) -> int:
        return self._arms.extrapolate_to_arm(trajectory.get_samples()[::-1])


class _PedestrianMovementDetector:
    def __init__(self, corners: IntersectionCorners) -> None:
        self._corners = corners
        self._membership = PolygonMembership(corners.polygon_set)
        self.states: dict[Trajectory, _PedestrianState] = {}

    def process_batch(self, batch: TrajectoryBatch) -> list[TrajectoryEvent]:
        times = batch.samples.time.tolist()
        corner_indices = _get_region_indices(self._membership.update_membership(batch))

        events = []
        for trajectory, rows in batch.iterate_new_rows():
            if trajectory.class_id != PEDESTRIAN:
                continue
            if trajectory not in self.states:
                self.states[trajectory] = _PedestrianState(origin=self._find_initial_corner(trajectory))
            state = self.states[trajectory]
            for row in rows:
                if corner_indices[row] != state.current_corner:
                    events += self._change_corner(trajectory, state, times[row], corner_indices[row])
        return events

    def end_trajectory(self, trajectory: Trajectory) -> list[TrajectoryEvent]:
        self._membership.remove_trajectory(trajectory)
        state = self.states.pop(trajectory, None)
        if trajectory.class_id != PEDESTRIAN or state is None or state.current_corner != NO_REGION:
            return []
        if not self._corners.is_in_convex_hull(complex(trajectory.last_sample.point)):
            return []
        return [_build_movement(trajectory, self._corners, float(trajectory.last_sample.time), state.origin, NO_REGION)]

    def _find_initial_corner(self, trajectory: Trajectory) -> int:
        """Return the corner within one box size of the first sample, if any: a waiting group occludes its members."""
        corner_count = len(self._corners.names)
        distances = self._corners.polygon_set.compute_signed_distances(
            np.full(corner_count, trajectory.first_sample.point), np.arange(corner_count)
        )
        return int(distances.argmax()) if distances.max() > -trajectory.first_sample.box_size else NO_REGION

    def _change_corner(
        self, trajectory: Trajectory, state: _PedestrianState, time: float, corner: int
    ) -> list[TrajectoryEvent]:
        state.current_corner = corner
        if corner == NO_REGION:
            state.departure_time = time
            return []

        events = []
        start_time = float(trajectory.first_sample.time)
        if state.origin == NO_REGION:
            start_point = complex(trajectory.first_sample.point)
            if time > start_time and trajectory.has_moved and self._corners.is_in_convex_hull(start_point):
                events.append(_build_movement(trajectory, self._corners, time, NO_REGION, corner))
        elif corner != state.origin:
            departure_time = state.departure_time or start_time
            interval = find_pedestrian_interval(trajectory, self._corners, state.origin, corner, departure_time, time)
            label = f"{self._corners.label_numbers[state.origin]}{self._corners.label_numbers[corner]}p"
            events.append(_build_movement(trajectory, self._corners, time, state.origin, corner))
            events.append(TrajectoryEvent(trajectory, ActiveMovement(label, interval.start, interval.end)))
        state.origin = corner
        state.departure_time = None
        return events


class MovementDetector:
    """Returns a TurningMovement for each movement, and ActiveMovement events for each complete one."""

    def __init__(self, intersection: IntersectionConfig, frame_size: tuple[int, int]) -> None:
        self.arms = IntersectionArms(intersection.arms, frame_size)
        self.corners = IntersectionCorners(intersection.corners, frame_size) if intersection.corners else None
        self._detectors: list[_VehicleMovementDetector | _PedestrianMovementDetector] = []
        self._detectors.append(_VehicleMovementDetector(self.arms))
        if self.corners:
            self._detectors.append(_PedestrianMovementDetector(self.corners))

    def process_batch(self, batch: TrajectoryBatch) -> list[TrajectoryEvent]:
        """Return the events of `batch` in the order of its trajectories."""
        events = [event for detector in self._detectors for event in detector.process_batch(batch)]
        if len(events) > 1:
            ranks = {trajectory: rank for rank, trajectory in enumerate(batch.trajectories)}
            events.sort(key=lambda event: ranks[event.trajectory])
        return events

    def end_trajectory(self, trajectory: Trajectory) -> list[TrajectoryEvent]:
        return [event for detector in self._detectors for event in detector.end_trajectory(trajectory)]

    def get_earliest_departure_time(self) -> float:
        """Return the time at which the earliest unfinished movement began, or infinity if there is none."""
        departure_times = [state.departure_time for detector in self._detectors for state in detector.states.values()]
        return min((time for time in departure_times if time is not None), default=math.inf)


def _get_region_indices(membership: np.ndarray) -> list[int]:
    """Return the first region that contains each row of the (rows, regions) `membership`, or NO_REGION."""
    return np.where(membership.any(axis=1), membership.argmax(axis=1), NO_REGION).tolist()


def _build_movement(
    trajectory: Trajectory, regions: IntersectionArms | IntersectionCorners, time: float, origin: int, destination: int
) -> TrajectoryEvent:
    origin_name = None if origin == NO_REGION else regions.names[origin]
    destination_name = None if destination == NO_REGION else regions.names[destination]
    turn = INCOMPLETE_TURN if NO_REGION in (origin, destination) else regions.get_turn(origin, destination)
    return TrajectoryEvent(trajectory, TurningMovement(time, trajectory.class_id, origin_name, destination_name, turn))
