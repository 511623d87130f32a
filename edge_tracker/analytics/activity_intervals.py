"""Finds the intervals in which one road user's movement is an activity, by the rules of the ATARS dataset."""

from __future__ import annotations

import numpy as np

from edge_tracker.analytics.intersection import IntersectionArms, IntersectionCorners
from edge_tracker.analytics.samples import divide_interval
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.analytics.trajectories import STOPPED_BOX_SIZES_PER_SECOND, Trajectory

TICK_SECONDS = 0.1  # the time resolution of activities
MAX_MOVEMENT_SECONDS = 300.0  # the rest of a longer movement is ignored
SPEED_HALF_WINDOW_SECONDS = 0.4
MAX_CURB_LEAD_SECONDS = 0.4
MIN_INTERVAL_DISPLACEMENT_BOX_SIZES = 0.1


def find_vehicle_intervals(
    trajectory: Trajectory,
    arms: IntersectionArms,
    origin: int,
    destination: int,
    departure_time: float,
    arrival_time: float,
) -> list[TimeInterval]:
    """Return the time from the front passing the origin's entry edge until the rear passes the destination's.

    Stops are excluded, and so is everything that a turning vehicle does before its last stop in the intersection.
    """
    samples = trajectory.get_samples(since=arrival_time - MAX_MOVEMENT_SECONDS)
    times = samples.time
    path = samples.point

    def measure_arm_depth(arm: int) -> tuple[np.ndarray, np.ndarray]:
        """Return how far the ground point is beyond the entry edge of `arm`, and the footprint radius toward it."""
        normal = complex(arms.entry_normals[arm])
        depths = ((path - arms.entry_midpoints[arm]) * normal.conjugate()).real
        return depths, samples.compute_footprint_radius(normal)

    origin_depths, origin_radii = measure_arm_depth(origin)
    destination_depths, destination_radii = measure_arm_depth(destination)
    start_time = _find_last_exit_time(times, origin_depths - origin_radii, departure_time)
    end_time = _find_first_entry_time(times, destination_depths - destination_radii, arrival_time)
    end_time = min(end_time, arrival_time + MAX_MOVEMENT_SECONDS)

    tick_count = max(round((end_time - start_time) / TICK_SECONDS), 1)
    tick_times = divide_interval(start_time, end_time, tick_count)
    box_sizes = np.interp(tick_times, times, samples.box_size)
    window_starts = np.maximum(tick_times - SPEED_HALF_WINDOW_SECONDS, times[0])
    window_ends = np.minimum(tick_times + SPEED_HALF_WINDOW_SECONDS, times[-1])
    displacements = abs(np.interp(window_ends, times, path) - np.interp(window_starts, times, path))
    is_moving = displacements > STOPPED_BOX_SIZES_PER_SECOND * box_sizes * (window_ends - window_starts)

    if arms.get_turn(origin, destination) != "through":
        front_is_before_destination = np.interp(tick_times, times, destination_depths + destination_radii) < 0
        last_waiting_tick = (~is_moving & front_is_before_destination).nonzero()[0].max(initial=0)
        is_moving[:last_waiting_tick] = False

    points = np.interp(tick_times, times, path)
    padded_flags = np.concatenate([[False], is_moving, [False]])
    transitions = (padded_flags[1:] != padded_flags[:-1]).nonzero()[0]
    first_ticks = transitions[::2]
    last_ticks = transitions[1::2] - 1
    return [
        TimeInterval(float(tick_times[first_tick]), float(tick_times[last_tick]))
        for first_tick, last_tick in zip(first_ticks, last_ticks, strict=True)
        if abs(points[last_tick] - points[first_tick]) > MIN_INTERVAL_DISPLACEMENT_BOX_SIZES * box_sizes[first_tick]
    ]


def find_pedestrian_interval(
    trajectory: Trajectory,
    corners: IntersectionCorners,
    origin: int,
    destination: int,
    departure_time: float,
    arrival_time: float,
) -> TimeInterval:
    """Return the time from leaving the corner `origin` until reaching the corner `destination`, stops included."""
    samples = trajectory.get_samples(since=arrival_time - MAX_MOVEMENT_SECONDS)
    path = samples.point
    origin_depths = corners.polygon_set.compute_signed_distances(path, np.full(len(path), origin))
    destination_depths = corners.polygon_set.compute_signed_distances(path, np.full(len(path), destination))
    exit_time = _find_last_exit_time(samples.time, origin_depths, departure_time)
    # A pedestrian who waits on the curb itself has not left until beyond the hysteresis margin.
    start_time = max(exit_time, departure_time - MAX_CURB_LEAD_SECONDS)
    return TimeInterval(start_time, _find_first_entry_time(samples.time, destination_depths, arrival_time))


def _find_last_exit_time(times: np.ndarray, depths: np.ndarray, max_time: float) -> float:
    """Return the interpolated time at which `depths` last fell below zero, up to `max_time`."""
    inside_indices = ((depths >= 0) & (times <= max_time)).nonzero()[0]
    if not len(inside_indices):
        return float(times[0])
    index = inside_indices[-1]
    if index + 1 == len(times) or depths[index + 1] >= 0:
        return float(times[index])
    step_seconds = times[index + 1] - times[index]
    return float(times[index] + step_seconds * depths[index] / (depths[index] - depths[index + 1]))


def _find_first_entry_time(times: np.ndarray, depths: np.ndarray, min_time: float) -> float:
    """Return the time at which `depths` first rose to zero, from `min_time`: the last exit with time reversed."""
    return -_find_last_exit_time(-times[::-1], depths[::-1], -min_time)
