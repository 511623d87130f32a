"""Chooses the time between inference passes."""

from __future__ import annotations

import math

import numpy as np

from edge_tracker.datatypes.classes import PEDESTRIAN
from edge_tracker.datatypes.detections import Detections, TrackPredictions
from edge_tracker.vision.attention.regions import compute_object_sizes
from edge_tracker.vision.frame import Size

MIN_INTERVAL_SECONDS = 0.12
MAX_INTERVAL_SECONDS = 0.28  # while there is motion or a due track
IDLE_INTERVAL_SECONDS = 0.45
NEW_OBJECT_INTERVAL_SECONDS = 0.2  # the limit after detecting an object whose speed is not yet known

# The faster tracks should move about this far between passes.
TARGET_DISPLACEMENT_BOX_SIZES = 0.5
FAST_SPEED_QUANTILE = 0.75
DEFAULT_SPEED_BOX_SIZES_PER_SECOND = 2.0
MIN_SPEED_BOX_SIZES_PER_SECOND = 1e-3

# An object's transit time is how long it would take to cross the frame. The fastest should get this many passes.
PASSES_PER_TRANSIT = 9
MIN_TRANSIT_INTERVAL_SECONDS = 0.09
TRANSIT_MEMORY_SECONDS = 600.0  # the limit that a fast object sets grows by a factor of e in this time
TRANSIT_UPDATE_WEIGHT = 0.3  # of one faster track in one pass, so that a wrong velocity has little effect
NEW_VEHICLE_SPEED_BOX_SIZES_PER_SECOND = 3.0


class PassTimer:
    """Learns how briefly objects stay in view, and shortens every interval accordingly, even while nothing moves."""

    def __init__(self, frame_size: Size) -> None:
        self._frame_size = frame_size
        self._transit_interval_seconds = IDLE_INTERVAL_SECONDS
        self._time = -math.inf

    def record_tracks(self, time: float, predictions: TrackPredictions) -> None:
        growth = math.exp(min((time - self._time) / TRANSIT_MEMORY_SECONDS, 1))
        self._transit_interval_seconds = min(self._transit_interval_seconds * growth, IDLE_INTERVAL_SECONDS)
        self._time = time
        transits_per_second = (abs(predictions.velocity[predictions.is_confirmed]) / self._frame_size).max(initial=0)
        excess_seconds = self._transit_interval_seconds - _compute_transit_interval(transits_per_second)
        self._transit_interval_seconds -= TRANSIT_UPDATE_WEIGHT * max(excess_seconds, 0)

    def get_idle_interval(self) -> float:
        return self._transit_interval_seconds

    def compute_active_interval(self, speeds: np.ndarray) -> float:
        """Return the interval in seconds for tracks with these `speeds`, in box sizes per second."""
        fast_speed = DEFAULT_SPEED_BOX_SIZES_PER_SECOND
        if len(speeds):
            fast_speed = np.sort(speeds)[int(FAST_SPEED_QUANTILE * len(speeds))]
        interval_seconds = TARGET_DISPLACEMENT_BOX_SIZES / max(fast_speed, MIN_SPEED_BOX_SIZES_PER_SECOND)
        return min(max(interval_seconds, MIN_INTERVAL_SECONDS), MAX_INTERVAL_SECONDS, self._transit_interval_seconds)

    def compute_new_object_interval(self, detections: Detections) -> float:
        """Return the longest interval after `detections` that have no track yet. A near vehicle may be gone soon."""
        vehicle_size = compute_object_sizes(detections.xyxy[detections.classes != PEDESTRIAN]).max(initial=0)
        transits_per_second = NEW_VEHICLE_SPEED_BOX_SIZES_PER_SECOND * vehicle_size / max(self._frame_size)
        return min(NEW_OBJECT_INTERVAL_SECONDS, _compute_transit_interval(transits_per_second))


def _compute_transit_interval(transits_per_second: float) -> float:
    """Return the interval for an object that moves this many frame widths or heights in a second."""
    if transits_per_second == 0:
        return math.inf
    return max(1 / (PASSES_PER_TRANSIT * transits_per_second), MIN_TRANSIT_INTERVAL_SECONDS)
