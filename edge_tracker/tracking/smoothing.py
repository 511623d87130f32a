"""Smooths and interpolates the boxes of many tracks at once.

Track i is the columns `first_indices[i]` to `last_indices[i]` of the measurements, inclusive, in order of time.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edge_tracker.datatypes.indexing import expand_ranges
from edge_tracker.tracking.log_boxes import CENTER, LOG_SIZE, compute_areas, compute_squared_norms
from edge_tracker.tracking.measurements import Measurements
from edge_tracker.tracking.pentadiagonal import solve_pentadiagonal_systems

# Weights of the integral of the squared acceleration, relative to the squared residuals.
CENTER_PENALTY_SECONDS_CUBED = 0.02
LOG_SIZE_PENALTY_SECONDS_CUBED = 0.2
ERROR_CORRELATION_SECONDS = 0.1  # measurements within this time count as one
MIN_TIME_STEP_SECONDS = 1e-3
MIN_SPEED_BASELINE_SECONDS = 0.1
MIN_MEASUREMENT_COUNT = 3  # an acceleration needs three

MAX_INTERPOLATED_GAP_SECONDS = 4.0
TIME_TOLERANCE_SECONDS = 1e-6


class InterpolatedBoxes(NamedTuple):
    """One column or entry per track and observation time, ordered by track and then by time."""

    log_boxes: np.ndarray  # (4, n)
    times: np.ndarray
    measurement_indices: np.ndarray  # of the track's latest measurement at that time


def smooth_boxes(measurements: Measurements, first_indices: np.ndarray, last_indices: np.ndarray) -> np.ndarray:
    """Return (4, n) log boxes that minimize the weighted residuals plus an acceleration penalty (Whittaker smoothing).

    The time steps may be uneven. Each track is one banded linear system.
    """
    log_boxes = measurements.log_boxes
    times = measurements.times
    if len(times) < MIN_MEASUREMENT_COUNT:
        return log_boxes
    time_steps = np.maximum(times[1:] - times[:-1], MIN_TIME_STEP_SECONDS)
    time_steps[last_indices[:-1]] = 1.0  # a placeholder between two tracks, where the penalty is 0

    # The path of a fast object bends more in the image, so its penalty is lower. Speeds are in box sizes per second.
    displacements = log_boxes[CENTER, last_indices] - log_boxes[CENTER, first_indices]
    squared_speeds = compute_squared_norms(displacements) / compute_areas(log_boxes[:, last_indices])
    squared_speeds /= np.maximum(times[last_indices] - times[first_indices], MIN_SPEED_BASELINE_SECONDS) ** 2
    penalties = np.repeat(1 / (1 + squared_speeds), last_indices - first_indices + 1)
    penalties[first_indices] = 0
    penalties[last_indices] = 0
    penalty_bands = _build_penalty_bands(penalties, time_steps)

    weights = measurements.weights * min(float(time_steps.min()) / ERROR_CORRELATION_SECONDS, 1.0)
    bands = np.empty((len(penalty_bands), *log_boxes.shape))
    bands[:, CENTER] = penalty_bands[:, None] * CENTER_PENALTY_SECONDS_CUBED
    bands[:, LOG_SIZE] = penalty_bands[:, None] * LOG_SIZE_PENALTY_SECONDS_CUBED
    bands[0] += weights
    return solve_pentadiagonal_systems(bands, log_boxes * weights, first_indices, last_indices)


def interpolate_boxes(
    log_boxes: np.ndarray, times: np.ndarray, last_indices: np.ndarray, observation_times: np.ndarray
) -> InterpolatedBoxes:
    """Interpolate the (4, n) `log_boxes` at `times` linearly to the sorted `observation_times`.

    A track gets no box before its first measurement, after its last, or in a gap over MAX_INTERPOLATED_GAP_SECONDS.
    """
    # Each measurement covers the observation times from its own up to, but excluding, that of the next one.
    covered_seconds = np.append(times[1:] - times[:-1], 0)
    covered_seconds[last_indices] = 0
    covered_seconds[covered_seconds > MAX_INTERPOLATED_GAP_SECONDS] = 0
    stop_times = times + np.maximum(covered_seconds - TIME_TOLERANCE_SECONDS, TIME_TOLERANCE_SECONDS)
    indices, time_indices = expand_ranges(
        observation_times.searchsorted(times), observation_times.searchsorted(stop_times)
    )

    output_times = observation_times[time_indices]
    fractions = (output_times - times[indices]) / np.maximum(covered_seconds[indices], TIME_TOLERANCE_SECONDS)
    output_boxes = log_boxes.take(indices, 1)
    output_boxes += fractions * (log_boxes.take(indices + 1, 1, mode="clip") - output_boxes)
    return InterpolatedBoxes(output_boxes, output_times, indices)


def _build_penalty_bands(penalties: np.ndarray, time_steps: np.ndarray) -> np.ndarray:
    """Return D' W D in lower banded form, (3, n), where D takes second differences and W holds the (n,) `penalties`."""
    weights = penalties[1:-1] * 2 / (time_steps[1:] + time_steps[:-1])
    # The three coefficients of each row of D.
    left = 1 / time_steps[:-1]
    right = 1 / time_steps[1:]
    middle = -left - right

    bands = np.zeros((3, len(penalties)))
    diagonal, first_subdiagonal, second_subdiagonal = bands
    diagonal[:-2] += weights * left**2
    diagonal[1:-1] += weights * middle**2
    diagonal[2:] += weights * right**2
    first_subdiagonal[:-2] += weights * left * middle
    first_subdiagonal[1:-1] += weights * middle * right
    second_subdiagonal[:-2] = weights * left * right
    return bands
