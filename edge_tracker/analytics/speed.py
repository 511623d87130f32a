"""Estimates a road user's ground speed: its mean while it is moving, and its spot speed at a line."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from edge_tracker.analytics.samples import Samples, divide_interval
from edge_tracker.analytics.trajectories import Trajectory
from edge_tracker.geometry.complex_polygons import to_frame_fractions
from edge_tracker.geometry.ground_plane import GroundPlane

SEGMENT_SECONDS = 1.0  # over a shorter time, box jitter adds to the distance
MAX_SEGMENT_COUNT = 600
MIN_MOVING_SPEED_MPS = 0.3
MIN_MOVING_SECONDS = 0.4
MAX_SPEED_KMH = 300.0
KMH_PER_MPS = 3.6
SPOT_HALF_WINDOW_SECONDS = 1.0


@dataclass
class _TravelTotals:
    distance_m: float = 0.0
    moving_seconds: float = 0.0


class SpeedEstimator:
    def __init__(self, ground_plane: GroundPlane, frame_size: tuple[int, int]) -> None:
        self._ground_plane = ground_plane
        self._frame_size = frame_size
        self._totals: dict[Trajectory, _TravelTotals] = {}

    def add_samples(self, trajectory: Trajectory, samples: Samples) -> None:
        """Add the distance and the moving time of `samples`, the next section of `trajectory`."""
        samples = samples[~samples.is_clipped]  # a box clipped by the frame moves at half the speed of its object
        if len(samples) < 2:
            return
        start_time = samples.time[0]
        end_time = samples.time[-1]
        segment_count = min(math.ceil((end_time - start_time) / SEGMENT_SECONDS), MAX_SEGMENT_COUNT)
        times = divide_interval(start_time, end_time, segment_count)
        segment_seconds = times[1] - times[0]
        image_points = to_frame_fractions(np.interp(times, samples.time, samples.point), self._frame_size)
        ground_points = self._ground_plane.image_to_ground(image_points)
        segments = ground_points[1:] - ground_points[:-1]
        lengths_m = np.hypot(segments[:, 0], segments[:, 1])
        moving_lengths_m = lengths_m[lengths_m > MIN_MOVING_SPEED_MPS * segment_seconds]  # also excludes NaN

        totals = self._totals.setdefault(trajectory, _TravelTotals())
        totals.distance_m += float(moving_lengths_m.sum())
        totals.moving_seconds += len(moving_lengths_m) * float(segment_seconds)

    def measure_spot_speed_kmh(self, trajectory: Trajectory, time: float) -> float | None:
        """Return the speed within SPOT_HALF_WINDOW_SECONDS of `time`, or None if too little of that was observed."""
        samples = trajectory.get_samples(since=time - SPOT_HALF_WINDOW_SECONDS)
        samples = samples[~samples.is_clipped]
        if len(samples) < 2:
            return None
        start_time = max(time - SPOT_HALF_WINDOW_SECONDS, samples.time[0])
        end_time = min(time + SPOT_HALF_WINDOW_SECONDS, samples.time[-1])
        if end_time - start_time < MIN_MOVING_SECONDS:
            return None
        points = np.interp((start_time, end_time), samples.time, samples.point)
        start_point, end_point = self._ground_plane.image_to_ground(to_frame_fractions(points, self._frame_size))
        speed_kmh = float(KMH_PER_MPS * math.dist(start_point, end_point) / (end_time - start_time))
        return speed_kmh if speed_kmh < MAX_SPEED_KMH else None  # also excludes NaN

    def pop_speed_kmh(self, trajectory: Trajectory) -> float | None:
        """Remove `trajectory` and return its speed, or None if it moved too briefly or implausibly fast."""
        totals = self._totals.pop(trajectory, _TravelTotals())
        is_plausible = KMH_PER_MPS * totals.distance_m < MAX_SPEED_KMH * totals.moving_seconds
        if totals.moving_seconds >= MIN_MOVING_SECONDS and is_plausible:
            return KMH_PER_MPS * totals.distance_m / totals.moving_seconds
        return None
