"""Estimates the position and velocity at one end of a tracklet, from the measurements near that end."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edge_tracker.datatypes.indexing import expand_ranges
from edge_tracker.tracking.kalman import compute_measurement_variances
from edge_tracker.tracking.log_boxes import CENTER, compute_areas, compute_squared_norms
from edge_tracker.tracking.measurements import Measurements
from edge_tracker.tracking.scene_model import SceneModel

# A measurement's weight decays exponentially with its distance from the end. The distance is in time constants, but
# it is limited per measurement, so that the fit still has several measurements at a low observation rate.
WEIGHT_TIME_CONSTANT_SECONDS = 0.5
MAX_TIME_CONSTANTS_PER_MEASUREMENT = 0.8
MAX_FIT_TIME_CONSTANTS = 3
ERROR_CORRELATION_SECONDS = 0.2  # measurements that are closer in time share their error

MAX_MOVING_GAP_SECONDS = 4.0
MAX_STATIONARY_GAP_SECONDS = 30.0  # a stationary object may be occluded by a bus for a whole red phase
STATIONARY_SQUARED_SPEED = 0.01  # (box sizes per second) squared


@dataclass(frozen=True)
class TrackletEndpoints:
    """One end of each of n tracklets. Positions are in pixels, and velocities in pixels per second."""

    times: np.ndarray  # (n,) of the outermost measurement
    classes: np.ndarray  # (n,) of the outermost measurement
    log_boxes: np.ndarray  # (4, n)
    velocities: np.ndarray  # (2, n)
    position_variances: np.ndarray  # (2, n)
    covariances: np.ndarray  # (2, n) between position and velocity
    velocity_variances: np.ndarray  # (2, n)
    prior_velocity_variances: np.ndarray  # (2, n) from the scene model, before these measurements
    colors: np.ndarray  # (COLOR_FEATURE_COUNT, n)

    def compute_max_gap_seconds(self) -> np.ndarray:
        """Return for how long each track may be occluded after this end."""
        squared_speeds = compute_squared_norms(self.velocities)
        is_stationary = squared_speeds < STATIONARY_SQUARED_SPEED * compute_areas(self.log_boxes)
        return np.where(is_stationary, MAX_STATIONARY_GAP_SECONDS, MAX_MOVING_GAP_SECONDS)


def fit_endpoints(
    measurements: Measurements,
    first_indices: np.ndarray,
    last_indices: np.ndarray,
    end_indices: np.ndarray,
    scene_model: SceneModel,
) -> TrackletEndpoints:
    """Fit a constant-velocity model by weighted least squares, with the scene model's velocity as the prior.

    Tracklet i is the columns `first_indices[i]` to `last_indices[i]` of `measurements`, inclusive. `end_indices[i]` is
    one of those two columns, and selects the end.
    """
    outermost = measurements.take_columns(end_indices)
    classes = outermost.classes.astype(int)

    # Select and weight the measurements near each end.
    tracklets, indices = expand_ranges(first_indices, last_indices + 1)
    time_offsets = measurements.times[indices] - outermost.times[tracklets]
    distances = np.minimum(
        abs(time_offsets) / WEIGHT_TIME_CONSTANT_SECONDS,
        abs(indices - end_indices[tracklets]) * MAX_TIME_CONSTANTS_PER_MEASUREMENT,
    )
    is_near = distances <= MAX_FIT_TIME_CONSTANTS
    tracklets = tracklets[is_near]
    time_offsets = time_offsets[is_near]
    samples = measurements.take_columns(indices[is_near])
    tracklet_starts = tracklets.searchsorted(np.arange(len(end_indices)))
    weights = samples.weights * np.exp(-distances[is_near])
    fit_seconds = np.maximum.reduceat(abs(time_offsets), tracklet_starts)
    independent_sample_counts = 1 + fit_seconds / ERROR_CORRELATION_SECONDS
    weights *= np.minimum(independent_sample_counts / np.bincount(tracklets), 1)[tracklets]

    def sum_weighted(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values * weights, tracklet_starts, axis=-1)

    # Solve the 2x2 normal equations for the position at the end and the velocity.
    time_powers = np.stack([np.ones_like(time_offsets), time_offsets, time_offsets**2])
    weight_sums, time_sums, squared_time_sums = sum_weighted(time_powers)
    log_boxes = sum_weighted(samples.log_boxes) / weight_sums
    prior_velocities, prior_variances = scene_model.get_velocity_prior(outermost.log_boxes, classes)
    noise_variances = compute_measurement_variances(log_boxes)[CENTER]
    squared_time_sums = squared_time_sums + noise_variances / prior_variances
    position_time_sums = sum_weighted(samples.centers * time_offsets)
    position_time_sums += prior_velocities * noise_variances / prior_variances
    determinants = weight_sums * squared_time_sums - time_sums**2
    velocities = weight_sums * (position_time_sums - time_sums * log_boxes[CENTER]) / determinants
    log_boxes[CENTER] -= velocities * time_sums / weight_sums

    covariance_scales = noise_variances / determinants
    return TrackletEndpoints(
        times=outermost.times,
        classes=classes,
        log_boxes=log_boxes,
        velocities=velocities,
        position_variances=covariance_scales * squared_time_sums,
        covariances=-covariance_scales * time_sums,
        velocity_variances=covariance_scales * weight_sums,
        prior_velocity_variances=prior_variances,
        colors=sum_weighted(samples.colors) / weight_sums,
    )
