"""Finds the possible links between tracklets, and computes their costs from the motion on both sides of each gap.

A link leads from the end of a source tracklet to the start of a target tracklet. Costs are in nats.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edge_tracker.datatypes.classes import CLASS_GROUPS
from edge_tracker.tracking.costs import CLASS_GROUP_COSTS, compute_color_costs, compute_residual_costs
from edge_tracker.tracking.endpoints import MAX_MOVING_GAP_SECONDS, TrackletEndpoints
from edge_tracker.tracking.gating import find_gated_pairs
from edge_tracker.tracking.kalman import compute_velocity_process_noise
from edge_tracker.tracking.log_boxes import CENTER, CENTER_Y, LOG_SIZE, compute_areas, compute_squared_norms
from edge_tracker.tracking.rider_fusion import add_two_wheeler_variance

GATE_STANDARD_DEVIATIONS = 2
GATE_BASE_VARIANCE_BOX_AREAS = 0.1
GATE_MAX_VELOCITY_ERROR_SECONDS = 1  # for how long the velocity's uncertainty widens the gate

# The constant-velocity model. Boxes are least accurate where a track breaks, hence the extra noise at the endpoints.
LINK_BASE_COST = 3.0
GAP_COST_PER_SECOND = 0.7
ENDPOINT_CENTER_NOISE_BOX_SIZES = 0.1
ENDPOINT_LOG_SIZE_NOISE = 0.15
LOG_SIZE_VARIANCE_PER_SECOND = 0.02
SECONDS_PER_SQUARED_BOX_SIZE_TRAVELED = 0.3  # travel adds to the log size variance as time does
MAX_LOG_MAGNIFICATION_PER_BOX_SIZE = 0.5  # of movement down the image, and so toward the camera

# The maneuver model, for a sharp turn or a box that jumps.
MANEUVER_BASE_COST = 4.5
MANEUVER_GAP_COST_PER_SECOND = 1.5
MANEUVER_DISTANCE_BOX_SIZES = 1.5

# A long displacement against the velocity usually links an object that has left to the one that follows it. The
# tolerance applies to the dot product of the two, in box sizes squared per second.
REVERSAL_COST = 5.0
REVERSAL_TOLERANCE = 0.4

_BOX_ROWS = slice(0, 4)  # of the residuals; the last two rows are the velocity


class CandidateLinks(NamedTuple):
    """Each array has one entry per link."""

    source_indices: np.ndarray
    target_indices: np.ndarray
    gap_seconds: np.ndarray


def find_candidate_links(sources: TrackletEndpoints, targets: TrackletEndpoints, latest_time: float) -> CandidateLinks:
    """Return the pairs whose target starts after its source ends, near the path extrapolated up to `latest_time`."""
    areas = compute_areas(sources.log_boxes)
    process_noise = compute_velocity_process_noise(areas, compute_squared_norms(sources.velocities))
    seconds_ahead = np.minimum(latest_time - sources.times, MAX_MOVING_GAP_SECONDS)
    position_deviations = np.sqrt(
        sources.velocity_variances * np.minimum(seconds_ahead, GATE_MAX_VELOCITY_ERROR_SECONDS) ** 2
        + process_noise * seconds_ahead**3 / 3
        + GATE_BASE_VARIANCE_BOX_AREAS * areas
    )
    half_displacements = sources.velocities * seconds_ahead / 2
    gate_centers = sources.log_boxes[CENTER] + half_displacements
    gate_radii = abs(half_displacements) + GATE_STANDARD_DEVIATIONS * position_deviations
    source_indices, target_indices = find_gated_pairs(gate_centers, gate_radii, targets.log_boxes[CENTER])

    gap_seconds = targets.times[target_indices] - sources.times[source_indices]
    is_possible = (gap_seconds > 0) & (gap_seconds <= sources.compute_max_gap_seconds()[source_indices])
    return CandidateLinks(source_indices[is_possible], target_indices[is_possible], gap_seconds[is_possible])


def compute_link_costs(sources: TrackletEndpoints, targets: TrackletEndpoints, links: CandidateLinks) -> np.ndarray:
    """Return the cost of each link: that of the better of two motion models, plus class, direction and color terms."""
    source_indices, target_indices, gap_seconds = links
    # Only stationary objects have longer gaps, and they do not drift any further.
    seconds = np.minimum(gap_seconds, MAX_MOVING_GAP_SECONDS)
    areas = np.sqrt(compute_areas(sources.log_boxes)[source_indices] * compute_areas(targets.log_boxes)[target_indices])
    source_groups = CLASS_GROUPS[sources.classes][source_indices]
    target_groups = CLASS_GROUPS[targets.classes][target_indices]

    # Perspective explains a change of size that agrees with the vertical displacement. Both velocities are converted
    # to the scale at the middle of the gap.
    box_changes = targets.log_boxes[:, target_indices] - sources.log_boxes[:, source_indices]
    displacements = box_changes[CENTER]
    log_size_changes = box_changes[LOG_SIZE]
    limits = MAX_LOG_MAGNIFICATION_PER_BOX_SIZE * box_changes[CENTER_Y] / np.sqrt(areas)
    log_magnifications = np.clip(log_size_changes.mean(axis=0), np.minimum(limits, 0), np.maximum(limits, 0))
    magnifications = np.exp(log_magnifications)
    velocities = sources.velocities[:, source_indices] * magnifications
    velocity_residuals = targets.velocities[:, target_indices] / magnifications - velocities
    size_residuals = log_size_changes - log_magnifications

    # Constant velocity: the residual of the velocity, then that of the position given the velocity.
    position_variances, covariances, velocity_variances = _predict_covariances(sources, targets, links, seconds, areas)
    position_residuals = displacements - velocities * seconds - velocity_residuals * covariances / velocity_variances
    squared_distances = compute_squared_norms(displacements) / areas
    effective_seconds = seconds + SECONDS_PER_SQUARED_BOX_SIZE_TRAVELED * squared_distances
    size_variances = ENDPOINT_LOG_SIZE_NOISE**2 + LOG_SIZE_VARIANCE_PER_SECOND * effective_seconds
    residuals = np.concatenate([position_residuals, size_residuals, velocity_residuals])
    variances = np.vstack([position_variances, size_variances, size_variances, velocity_variances])
    add_two_wheeler_variance(variances[_BOX_ROWS], source_groups, target_groups, areas)
    # The normalization of the density: for the position in box sizes, and for the velocity relative to a new track's.
    new_track_variances = (targets.prior_velocity_variances + targets.velocity_variances)[:, target_indices]
    variance_ratios = np.minimum(velocity_variances / new_track_variances, 1)
    normalization_costs = 0.5 * np.log(variances[CENTER] / areas * variance_ratios).sum(axis=0)
    constant_velocity_costs = compute_residual_costs(residuals**2 / variances)
    constant_velocity_costs += normalization_costs + LINK_BASE_COST + GAP_COST_PER_SECOND * seconds

    # A maneuver: the velocity may change freely, and the target only has to start where and when the source ends.
    maneuver_residuals = displacements - seconds * (velocities + velocity_residuals / 2)
    maneuver_costs = (
        compute_squared_norms(maneuver_residuals) / (MANEUVER_DISTANCE_BOX_SIZES**2 * areas)
        + compute_squared_norms(size_residuals)
        + MANEUVER_BASE_COST
        + MANEUVER_GAP_COST_PER_SECOND * gap_seconds
    )

    costs = np.minimum(constant_velocity_costs, maneuver_costs) + CLASS_GROUP_COSTS[source_groups, target_groups]
    costs += _compute_reversal_costs(displacements, velocities, areas)
    costs += _compute_reversal_costs(displacements, velocities + velocity_residuals, areas)
    if sources.colors.any():
        costs += compute_color_costs(sources.colors[:, source_indices], targets.colors[:, target_indices])
    return costs


def _predict_covariances(
    sources: TrackletEndpoints,
    targets: TrackletEndpoints,
    links: CandidateLinks,
    seconds: np.ndarray,
    areas: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Propagate each source's covariance over `seconds`, and add the target's.

    Return three (2, link count) arrays: the variance of the position given the velocity, the covariance of position
    and velocity, and the variance of the velocity.
    """
    source_indices, target_indices, _ = links
    squared_speeds = compute_squared_norms(sources.velocities)
    process_noise = compute_velocity_process_noise(compute_areas(sources.log_boxes), squared_speeds)[source_indices]
    source_variances = sources.velocity_variances[:, source_indices]
    source_covariances = sources.covariances[:, source_indices]

    velocity_variances = source_variances + process_noise * seconds + targets.velocity_variances[:, target_indices]
    covariances = source_covariances + source_variances * seconds + process_noise * seconds**2 / 2
    covariances += targets.covariances[:, target_indices]
    position_variances = sources.position_variances[:, source_indices]
    position_variances += seconds * (
        2 * source_covariances + seconds * (source_variances + process_noise * seconds / 3)
    )
    position_variances += (
        targets.position_variances[:, target_indices]
        + ENDPOINT_CENTER_NOISE_BOX_SIZES**2 * areas
        - covariances**2 / velocity_variances
    )
    return position_variances, covariances, velocity_variances


def _compute_reversal_costs(displacements: np.ndarray, velocities: np.ndarray, areas: np.ndarray) -> np.ndarray:
    reversals = -(displacements * velocities).sum(axis=0) / areas
    return REVERSAL_COST * (reversals - REVERSAL_TOLERANCE).clip(0, 1)
