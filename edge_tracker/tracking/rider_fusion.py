"""Treats a two-wheeler and its riders as one road user."""

from __future__ import annotations

import numpy as np

from edge_tracker.datatypes.classes import CLASS_GROUPS, PERSON_GROUP, TWO_WHEELER_GROUP
from edge_tracker.datatypes.detections import Detections
from edge_tracker.geometry import boxes
from edge_tracker.tracking.log_boxes import CENTER, LOG_SIZE

# A person who passes a stationary or parked two-wheeler is not riding it.
STATIONARY_MIN_IOU = 0.7
PARKED_MIN_OVERLAP_FRACTION = 0.6  # of the detection's area, summed over all parked two-wheelers

# The position, size and score of a rider's box relative to the two-wheeler's.
MAX_LATERAL_OFFSET_WIDTHS = 0.35  # in widths of the wider box
FOOT_CLEARANCE_FRACTION = 0.3  # bottom of the person above bottom of the two-wheeler, in two-wheeler heights
FOOT_CLEARANCE_TOLERANCE = 0.4
HEAD_CLEARANCE_FRACTION = 0.3  # top of the person above top of the two-wheeler, in person heights
HEAD_CLEARANCE_TOLERANCE = 0.45
MIN_RIDER_HEIGHT_RATIO = 0.55
MIN_TWO_WHEELER_SCORE_RATIO = 0.4
# The bundled model's two-wheeler boxes include their riders. A person inside such a box is then not a second part of
# the road user but a competing class for it, as with a pedestrian in front of parked bicycles.
MAX_INCLUDED_HEAD_CLEARANCE_FRACTION = 0.12
MIN_COMPETING_SCORE_RATIO = 0.7

MAX_RIDER_ONLY_SECONDS = 3.0  # for how long a person detected without the two-wheeler still counts as its rider

# The next two are (4, 1): one value per log box coordinate.
# The rider's box alone gives the position of the whole, but not its size.
RIDER_ONLY_VARIANCE_FACTORS = np.array([[2], [10], [200], [200]])
# Between the boxes of the rider, the two-wheeler and both together. The center is in box sizes.
PARTIAL_BOX_STANDARD_DEVIATIONS = np.array([[0.05], [0.15], [0.4], [0.3]])


def fuse_riders(detections: Detections, stationary_xyxy: np.ndarray, parked_xyxy: np.ndarray) -> Detections:
    """Merge each rider's box into the box of the two-wheeler, and remove the rider's detection.

    `stationary_xyxy` (k, 4) are the tracked two-wheelers that are stationary now, and `parked_xyxy` those of them that
    never moved.
    """
    groups = CLASS_GROUPS[detections.classes]
    person_indices = (groups == PERSON_GROUP).nonzero()[0]
    two_wheeler_indices = (groups == TWO_WHEELER_GROUP).nonzero()[0]
    can_have_rider = _can_have_rider(detections.xyxy[two_wheeler_indices], stationary_xyxy, parked_xyxy)
    two_wheeler_indices = two_wheeler_indices[can_have_rider]
    if not len(person_indices) or not len(two_wheeler_indices):
        return detections

    rider_indices, ridden_indices = _match_riders(detections, person_indices, two_wheeler_indices)
    xyxy = detections.xyxy.copy()
    scores = detections.scores.copy()
    np.minimum.at(xyxy[:, :2], ridden_indices, xyxy[rider_indices, :2])
    np.maximum.at(xyxy[:, 2:], ridden_indices, xyxy[rider_indices, 2:])
    np.maximum.at(scores, ridden_indices, scores[rider_indices])
    kept_indices = np.delete(np.arange(len(detections)), rider_indices)
    return Detections(xyxy, scores, detections.classes, detections.colors)[kept_indices]


def add_two_wheeler_variance(
    variances: np.ndarray, groups: np.ndarray, other_groups: np.ndarray, areas: np.ndarray
) -> None:
    """Increase the (4, n) residual `variances` of pairs of boxes where the rider or the two-wheeler may be missing.

    `groups` and `other_groups` are the (n,) class groups of both boxes of each pair.
    """
    pair_indices = ((groups == TWO_WHEELER_GROUP) | (other_groups == TWO_WHEELER_GROUP)).nonzero()[0]
    if len(pair_indices):
        variances[CENTER, pair_indices] += PARTIAL_BOX_STANDARD_DEVIATIONS[CENTER] ** 2 * areas[pair_indices]
        variances[LOG_SIZE, pair_indices] += PARTIAL_BOX_STANDARD_DEVIATIONS[LOG_SIZE] ** 2


def _can_have_rider(xyxy: np.ndarray, stationary_xyxy: np.ndarray, parked_xyxy: np.ndarray) -> np.ndarray:
    is_stationary = (boxes.compute_iou(xyxy[:, None], stationary_xyxy) > STATIONARY_MIN_IOU).any(axis=1)
    parked_overlaps = boxes.compute_intersection_area(xyxy[:, None], parked_xyxy).sum(axis=1)
    return ~is_stationary & (parked_overlaps / boxes.compute_area(xyxy) < PARKED_MIN_OVERLAP_FRACTION)


def _match_riders(
    detections: Detections, person_indices: np.ndarray, two_wheeler_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the detection index of each rider, and that of the two-wheeler which the rider is on."""
    # These broadcast to (person count, two-wheeler count).
    person_cxcywh = boxes.xyxy_to_cxcywh(detections.xyxy[person_indices])
    person_x, person_y, person_width, person_height = person_cxcywh.T[:, :, None]
    bike_cxcywh = boxes.xyxy_to_cxcywh(detections.xyxy[two_wheeler_indices])
    bike_x, bike_y, bike_width, bike_height = bike_cxcywh.T[:, None]
    person_scores = detections.scores[person_indices, None]

    lateral_offsets = abs(person_x - bike_x) / np.maximum(person_width, bike_width)
    foot_clearances = (bike_y + bike_height / 2 - person_y - person_height / 2) / bike_height
    head_clearances = (bike_y - bike_height / 2 - person_y + person_height / 2) / person_height
    is_riding = lateral_offsets < MAX_LATERAL_OFFSET_WIDTHS
    is_riding &= abs(foot_clearances - FOOT_CLEARANCE_FRACTION) < FOOT_CLEARANCE_TOLERANCE
    is_riding &= abs(head_clearances - HEAD_CLEARANCE_FRACTION) < HEAD_CLEARANCE_TOLERANCE
    is_riding &= person_height > MIN_RIDER_HEIGHT_RATIO * bike_height
    includes_rider = head_clearances < MAX_INCLUDED_HEAD_CLEARANCE_FRACTION
    min_score_ratios = np.where(includes_rider, MIN_COMPETING_SCORE_RATIO, MIN_TWO_WHEELER_SCORE_RATIO)
    is_riding &= detections.scores[two_wheeler_indices] > min_score_ratios * person_scores

    is_rider = is_riding.any(axis=1)
    nearest_two_wheelers = np.where(is_riding, lateral_offsets, np.inf).argmin(axis=1)
    return person_indices[is_rider], two_wheeler_indices[nearest_two_wheelers[is_rider]]
