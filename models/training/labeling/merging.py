"""Merges a set's own labels with the detections of other models.

In the result, a two-wheeler's box includes its riders, and neither riders nor people inside vehicles have a box.
"""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from edge_tracker.datatypes.classes import PERSON_GROUP, TWO_WHEELER_GROUP, UNKNOWN_GROUP, VEHICLE_GROUP
from edge_tracker.geometry import boxes

from ..dataset import (
    BOX_COLUMNS,
    IGNORED,
    POSITIVE,
    SCORE_COLUMN,
    STATE_COLUMN,
    LabeledImage,
    get_class_groups,
    get_class_ids,
)

NMS_IOU = 0.55
SAME_OBJECT_IOU = 0.35
AGREEMENT_IOU = 0.45
CONTAINED_FRACTION = 0.85  # a detection this far inside a label of its class group is probably a part of that object

# DETR's scores are softmax probabilities, and so are much higher than the teacher's.
DETR_CERTAIN_SCORE = 0.97
DETR_CONFIDENT_SCORE = 0.88
DETR_PLAUSIBLE_SCORE = 0.75
DETR_AMBIGUOUS_SCORE = 0.45
TEACHER_POSITIVE_SCORE = 0.42
TEACHER_POSITIVE_SCORE_WITH_DETR = 0.25
TEACHER_IGNORED_SCORE = 0.22
TEACHER_IGNORED_SCORE_WITH_DETR = 0.12

# Loss weights of the background for classes that a set leaves unlabeled, by which models have labeled them.
DETR_NEGATIVE_WEIGHT = 0.25
TEACHER_NEGATIVE_WEIGHT = 0.85

OCCUPANT_MIN_CONTAINED_FRACTION = 0.95
OCCUPANT_MIN_CLEARANCE = 0.3  # from the person's bottom edge to the vehicle's, in vehicle heights
OCCUPANT_MAX_HEIGHT = 0.5  # in vehicle heights
RIDER_MAX_OFFSET = 0.33  # between the centers, horizontally, in widths of the wider box
RIDER_CLEARANCE_RANGE = (0.02, 0.8)  # from the person's bottom edge to the two-wheeler's, in two-wheeler heights
RIDER_HEADROOM_RANGE = (-0.12, 0.75)  # from the person's top edge to the two-wheeler's, in person heights
RIDER_HEIGHT_RANGE = (0.42, 2.4)  # in two-wheeler heights


def suppress_duplicates(detections: np.ndarray) -> np.ndarray:
    """Apply non-maximum suppression within each class group to a detection table."""
    xywh = boxes.xyxy_to_xywh(detections[:, BOX_COLUMNS])
    scores = detections[:, SCORE_COLUMN].tolist()
    kept_indices = cv2.dnn.NMSBoxesBatched(xywh.tolist(), scores, get_class_groups(detections).tolist(), 0, NMS_IOU)
    return detections[np.array(kept_indices, int)]


def compute_same_group_iou(table: np.ndarray, other_table: np.ndarray) -> np.ndarray:
    """Return the (len(table), len(other_table)) IoU, which is 0 between different class groups."""
    other_groups = get_class_groups(other_table)
    is_same_group = (get_class_groups(table)[:, None] == other_groups) | (other_groups == UNKNOWN_GROUP)
    return boxes.compute_iou(table[:, None, BOX_COLUMNS], other_table[:, BOX_COLUMNS]) * is_same_group


def compute_contained_fraction(xyxy: np.ndarray, container_xyxy: np.ndarray) -> np.ndarray:
    """Return the (len(xyxy), len(container_xyxy)) fraction of each box that lies inside each container."""
    intersection = boxes.compute_intersection_area(xyxy[:, None], container_xyxy)
    return intersection / np.maximum(boxes.compute_area(xyxy), 1e-6)[:, None]


def add_detections(
    labels: np.ndarray, detections: np.ndarray, is_positive: np.ndarray, is_ignored: np.ndarray
) -> np.ndarray:
    """Append the detections that match no label, as positive or ignored rows."""
    is_new = compute_same_group_iou(detections, labels).max(axis=1, initial=0) < SAME_OBJECT_IOU
    is_same_group = get_class_groups(detections)[:, None] == get_class_groups(labels)
    contained_fraction = compute_contained_fraction(detections[:, BOX_COLUMNS], labels[:, BOX_COLUMNS])
    is_contained = (is_same_group & (contained_fraction > CONTAINED_FRACTION)).any(axis=1)
    new_labels = detections.copy()
    new_labels[:, STATE_COLUMN] = np.where(is_positive & ~is_contained, POSITIVE, IGNORED)
    return np.vstack([labels, new_labels[is_new & (is_positive | (is_ignored & ~is_contained))]])


def find_occupants(person_xyxy: np.ndarray, vehicle_xyxy: np.ndarray) -> np.ndarray:
    """Return whether each person is inside a vehicle."""
    vehicle_heights = vehicle_xyxy[:, 3] - vehicle_xyxy[:, 1]
    person_heights = (person_xyxy[:, 3] - person_xyxy[:, 1])[:, None]
    clearances = vehicle_xyxy[:, 3] - person_xyxy[:, 3, None]
    is_occupant = compute_contained_fraction(person_xyxy, vehicle_xyxy) > OCCUPANT_MIN_CONTAINED_FRACTION
    is_occupant &= clearances > OCCUPANT_MIN_CLEARANCE * vehicle_heights
    is_occupant &= person_heights < OCCUPANT_MAX_HEIGHT * vehicle_heights
    return is_occupant.any(axis=1)


def compute_rider_offsets(person_xyxy: np.ndarray, two_wheeler_xyxy: np.ndarray) -> np.ndarray:
    """Return the horizontal offset of each person from each two-wheeler, or infinity if they cannot be riding it."""
    person_x, _, person_width, person_height = boxes.xyxy_to_cxcywh(person_xyxy).clip(1).T[..., None]
    two_wheeler_x, _, two_wheeler_width, two_wheeler_height = boxes.xyxy_to_cxcywh(two_wheeler_xyxy).clip(1).T
    offsets = abs(person_x - two_wheeler_x) / np.maximum(person_width, two_wheeler_width)
    is_riding = offsets < RIDER_MAX_OFFSET
    for values, (minimum, maximum) in (
        ((two_wheeler_xyxy[:, 3] - person_xyxy[:, 3, None]) / two_wheeler_height, RIDER_CLEARANCE_RANGE),
        ((two_wheeler_xyxy[:, 1] - person_xyxy[:, 1, None]) / person_height, RIDER_HEADROOM_RANGE),
        (person_height / two_wheeler_height, RIDER_HEIGHT_RANGE),
    ):
        is_riding &= (values > minimum) & (values < maximum)
    return np.where(is_riding, offsets, np.inf)


def fuse_riders(labels: np.ndarray) -> np.ndarray:
    """Extend each two-wheeler over its riders, and remove the rows of riders and vehicle occupants."""
    labels = labels.copy()
    xyxy = labels[:, BOX_COLUMNS]
    groups = get_class_groups(labels)
    is_positive = labels[:, STATE_COLUMN] == POSITIVE
    person_indices = np.flatnonzero(groups == PERSON_GROUP)
    two_wheeler_indices = np.flatnonzero((groups == TWO_WHEELER_GROUP) & is_positive)
    person_xyxy = xyxy[person_indices]
    is_removed = find_occupants(person_xyxy, xyxy[(groups == VEHICLE_GROUP) & is_positive])
    if len(two_wheeler_indices):
        offsets = compute_rider_offsets(person_xyxy, xyxy[two_wheeler_indices])
        is_rider = np.isfinite(offsets).any(axis=1)
        ridden_indices = two_wheeler_indices[offsets[is_rider].argmin(axis=1)]
        np.minimum.at(xyxy[:, :2], ridden_indices, person_xyxy[is_rider, :2])
        np.maximum.at(xyxy[:, 2:], ridden_indices, person_xyxy[is_rider, 2:])
        is_removed |= is_rider
    return np.delete(labels, person_indices[is_removed], axis=0)


def merge_detr_labels(image: LabeledImage, detr_detections: np.ndarray) -> LabeledImage:
    """Return the labels that the teacher is trained on."""
    scores = detr_detections[:, SCORE_COLUMN]
    is_labeled_class = image.negative_weights[get_class_ids(detr_detections)] == 1
    is_positive = scores > np.where(is_labeled_class, DETR_CERTAIN_SCORE, DETR_CONFIDENT_SCORE)
    is_ignored = scores > np.where(is_labeled_class, DETR_PLAUSIBLE_SCORE, DETR_AMBIGUOUS_SCORE)
    labels = fuse_riders(add_detections(image.labels, detr_detections, is_positive, is_ignored))
    return replace(image, labels=labels, negative_weights=np.maximum(image.negative_weights, DETR_NEGATIVE_WEIGHT))


def merge_teacher_labels(
    image: LabeledImage, detr_detections: np.ndarray, teacher_detections: np.ndarray
) -> LabeledImage:
    """Return the labels that the detectors are trained on. The teacher needs a lower score where DETR agrees."""
    detr_scores = detr_detections[:, SCORE_COLUMN]
    no_detr_rows = np.zeros(len(detr_detections), bool)
    labels = fuse_riders(add_detections(image.labels, detr_detections, detr_scores > DETR_CERTAIN_SCORE, no_detr_rows))

    is_agreed = compute_same_group_iou(teacher_detections, detr_detections) > AGREEMENT_IOU
    agreed_scores = (is_agreed * detr_scores).max(axis=1, initial=0)
    scores = teacher_detections[:, SCORE_COLUMN]
    is_positive = scores > np.where(
        agreed_scores > DETR_PLAUSIBLE_SCORE, TEACHER_POSITIVE_SCORE_WITH_DETR, TEACHER_POSITIVE_SCORE
    )
    is_ignored = scores > np.where(
        agreed_scores > DETR_AMBIGUOUS_SCORE, TEACHER_IGNORED_SCORE_WITH_DETR, TEACHER_IGNORED_SCORE
    )
    labels = add_detections(labels, teacher_detections, is_positive, is_ignored)
    labels = fuse_riders(add_detections(labels, detr_detections, no_detr_rows, detr_scores > DETR_CONFIDENT_SCORE))
    return replace(image, labels=labels, negative_weights=np.maximum(image.negative_weights, TEACHER_NEGATIVE_WEIGHT))
