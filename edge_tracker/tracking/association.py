"""Associates the measurements of one observation with the predicted tracks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edge_tracker.datatypes.classes import CLASS_GROUPS
from edge_tracker.tracking.assignment import solve_assignment
from edge_tracker.tracking.costs import CLASS_GROUP_COSTS, compute_color_costs, compute_residual_costs
from edge_tracker.tracking.gating import find_gated_pairs
from edge_tracker.tracking.kalman import CENTER_NOISE_BOX_SIZES, MEASUREMENT_NOISE_PIXELS
from edge_tracker.tracking.log_boxes import CENTER, CENTER_X, CENTER_Y, compute_areas
from edge_tracker.tracking.masks import is_all_true, is_any_true
from edge_tracker.tracking.measurements import Measurements
from edge_tracker.tracking.rider_fusion import add_two_wheeler_variance
from edge_tracker.tracking.track_state import TrackStates

GATE_STANDARD_DEVIATIONS = 4.0
GATE_NOISE_VARIANCE_FACTOR = 3  # the gate allows for a low-score measurement, which has this much more variance

# In nats. The gain of a pair is NO_MATCH_COST minus its cost; only pairs with a positive gain can be matched.
NO_MATCH_COST = 3.5
TENTATIVE_TRACK_COST = 2.0
MISSED_TRACK_COST = 1.0
NEW_TRACK_EXTRA_COST_LIMIT = 3.0  # how far past NO_MATCH_COST a new track may match a high-score measurement

# A match is ambiguous if its gain is small, or if a competing pair gains nearly as much.
MIN_UNAMBIGUOUS_GAIN = 0.1
COMPETING_GAIN_MARGIN = 1.0


class Matches(NamedTuple):
    """Each array has one entry per matched pair."""

    track_indices: np.ndarray
    measurement_indices: np.ndarray
    is_ambiguous: np.ndarray


def associate_measurements(
    tracks: TrackStates,
    measurements: Measurements,
    calibrated_scores: np.ndarray,
    measurement_variances: np.ndarray,
    has_colors: bool,
) -> Matches:
    """Match m `measurements`, with (m,) `calibrated_scores` and (4, m) `measurement_variances`, to `tracks`."""
    log_boxes = tracks.log_boxes
    box_variances = tracks.filters.box_variances
    areas = compute_areas(log_boxes)

    # Gate. From here on, arrays have one entry per candidate pair.
    gate_noise = GATE_NOISE_VARIANCE_FACTOR * CENTER_NOISE_BOX_SIZES**2 * areas + MEASUREMENT_NOISE_PIXELS**2
    gate_radii = GATE_STANDARD_DEVIATIONS * np.sqrt(box_variances[CENTER] + gate_noise)
    track_indices, measurement_indices = find_gated_pairs(log_boxes[CENTER], gate_radii, measurements.centers)

    # The negative log-likelihood of the residual. Subtracting the log area converts its density to box sizes.
    track_groups = CLASS_GROUPS[tracks.classes.astype(int)][track_indices]
    measurement_groups = CLASS_GROUPS[measurements.classes.astype(int)][measurement_indices]
    variances = box_variances.take(track_indices, 1) + measurement_variances.take(measurement_indices, 1)
    add_two_wheeler_variance(variances, track_groups, measurement_groups, areas[track_indices])
    residuals = measurements.log_boxes.take(measurement_indices, 1) - log_boxes.take(track_indices, 1)
    costs = compute_residual_costs(residuals * residuals / variances)
    costs += 0.5 * np.log(variances[CENTER_X] * variances[CENTER_Y])
    track_costs = TENTATIVE_TRACK_COST * tracks.is_tentative + MISSED_TRACK_COST * (tracks.missed_seconds > 0)
    track_costs -= np.log(areas)
    low_score_costs = 1 - calibrated_scores
    costs += track_costs[track_indices] + low_score_costs[measurement_indices]
    costs += CLASS_GROUP_COSTS[track_groups, measurement_groups]
    if has_colors:
        track_colors = tracks.colors.take(track_indices, 1)
        costs += compute_color_costs(track_colors, measurements.colors.take(measurement_indices, 1))
    gains = NO_MATCH_COST - costs

    # A track with one measurement has no velocity estimate, so it gets a relaxed cost limit. Such a gain is scaled
    # down, so that the pair is matched only if no other pair needs its track or measurement.
    is_new = tracks.start_times == tracks.last_measurement_times
    if is_any_true(is_new):
        relaxed_gains = gains + NEW_TRACK_EXTRA_COST_LIMIT * calibrated_scores[measurement_indices]
        relaxed_gains = relaxed_gains * MIN_UNAMBIGUOUS_GAIN / NEW_TRACK_EXTRA_COST_LIMIT
        np.maximum(gains, relaxed_gains, out=gains, where=is_new[track_indices])

    feasible = (gains > 0).nonzero()[0]
    return _select_matches(
        tracks, calibrated_scores, track_indices[feasible], measurement_indices[feasible], gains[feasible]
    )


def _select_matches(
    tracks: TrackStates,
    calibrated_scores: np.ndarray,
    track_indices: np.ndarray,
    measurement_indices: np.ndarray,
    gains: np.ndarray,
) -> Matches:
    """Solve the assignment over the candidate pairs, and flag the ambiguous matches."""
    is_selected = solve_assignment(track_indices, measurement_indices, gains)
    if is_all_true(is_selected):
        return Matches(track_indices, measurement_indices, gains < MIN_UNAMBIGUOUS_GAIN)

    matched_tracks = track_indices[is_selected]
    matched_measurements = measurement_indices[is_selected]
    matched_gains = gains[is_selected]
    gain_by_track = np.zeros(len(tracks))
    gain_by_track[matched_tracks] = matched_gains
    gain_by_measurement = np.zeros(len(calibrated_scores))
    gain_by_measurement[matched_measurements] = matched_gains

    # A rejected pair competes if it would gain nearly as much as the better of the two matches that it would break.
    is_rejected = ~is_selected
    rejected_tracks = track_indices[is_rejected]
    rejected_measurements = measurement_indices[is_rejected]
    displaced_gains = np.maximum(gain_by_track[rejected_tracks], gain_by_measurement[rejected_measurements])
    is_competing = gains[is_rejected] + COMPETING_GAIN_MARGIN > displaced_gains
    is_competing &= tracks.is_confirmed[rejected_tracks] & (calibrated_scores[rejected_measurements] > 0)

    # A match with a competitor counts as having no gain.
    gain_by_track[rejected_tracks[is_competing]] = 0
    gain_by_measurement[rejected_measurements[is_competing]] = 0
    effective_gains = np.minimum(gain_by_track[matched_tracks], gain_by_measurement[matched_measurements])
    return Matches(matched_tracks, matched_measurements, effective_gains < MIN_UNAMBIGUOUS_GAIN)
