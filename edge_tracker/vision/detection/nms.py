"""Reduces the many boxes that a detector outputs for one object to one."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from edge_tracker.datatypes.classes import BUS, CLASS_GROUPS, TRUCK
from edge_tracker.datatypes.detections import Detections, TrackPredictions
from edge_tracker.geometry import boxes

MAX_CANDIDATE_COUNT = 3000
NMS_IOU_THRESHOLD = 0.55
VOTING_IOU_THRESHOLD = 0.65
MIN_SELF_VOTE_WEIGHT = 1e-9  # keeps the sum of weights positive for a box of zero area

PART_CONTAINMENT_THRESHOLD = 0.7  # the fraction of a part's area that lies inside the whole vehicle's box
MIN_WHOLE_TO_PART_SCORE_RATIO = 0.5
TRACK_IOU_THRESHOLD = 0.5  # between a box and a track's prediction
MIN_MERGE_IOU_GAIN = 0.1  # of the merged box over the best single detection


def suppress_duplicates(detections: Detections) -> Detections:
    """Apply non-maximum suppression within each class group, with box voting."""
    if len(detections) < 2:
        return detections
    if len(detections) > MAX_CANDIDATE_COUNT:
        detections = detections[np.argpartition(-detections.scores, MAX_CANDIDATE_COUNT)[:MAX_CANDIDATE_COUNT]]
    xyxy = detections.xyxy
    scores = detections.scores
    groups = CLASS_GROUPS[detections.classes]
    xywh = boxes.xyxy_to_xywh(xyxy)
    nms_result = cv2.dnn.NMSBoxesBatched(
        xywh.tolist(), scores.tolist(), groups.tolist(), score_threshold=0, nms_threshold=NMS_IOU_THRESHOLD
    )
    kept_indices = np.array(nms_result, int)

    # Box voting: each kept box becomes the mean of the boxes that overlap it, weighted by their squared scores.
    # The IoU is computed only for boxes of its group whose center x lies within its width.
    center_x = (xyxy[:, 0] + xyxy[:, 2]) / 2
    kept_half_widths = xywh[kept_indices, 2:3] / 2
    is_near = abs(center_x[kept_indices, None] - center_x) <= kept_half_widths
    kept_rows, voter_indices = (is_near & (groups[kept_indices, None] == groups)).nonzero()
    is_voting = boxes.compute_iou(xyxy[kept_indices[kept_rows]], xyxy[voter_indices]) > VOTING_IOU_THRESHOLD
    weights = np.zeros((len(kept_indices), len(detections)))
    weights[kept_rows, voter_indices] = is_voting * scores[voter_indices] ** 2
    weights[np.arange(len(kept_indices)), kept_indices] += MIN_SELF_VOTE_WEIGHT
    voted_xyxy = weights @ xyxy / weights.sum(axis=1, keepdims=True)
    return Detections(voted_xyxy, scores[kept_indices], detections.classes[kept_indices])


def remove_vehicle_parts(detections: Detections) -> Detections:
    """Remove bus and truck boxes that lie inside a larger one.

    At too large a scale, the detector reports the parts of such a vehicle in addition to the whole.
    """
    vehicle_indices = _is_large_vehicle(detections.classes).nonzero()[0]
    xyxy = detections.xyxy[vehicle_indices]
    scores = detections.scores[vehicle_indices]
    areas = boxes.compute_area(xyxy)
    # These matrices are indexed by (part, whole).
    is_contained = boxes.compute_intersection_area(xyxy[:, None], xyxy) > PART_CONTAINMENT_THRESHOLD * areas[:, None]
    is_whole_larger = areas > areas[:, None]
    is_whole_confident = scores > MIN_WHOLE_TO_PART_SCORE_RATIO * scores[:, None]
    is_part = (is_contained & is_whole_larger & is_whole_confident).any(axis=1)
    return _delete_detections(detections, vehicle_indices[is_part])


def merge_vehicle_parts(detections: Detections, predictions: TrackPredictions) -> Detections:
    """Merge the separately detected sections or trailer of a bus or truck that is tracked as one object."""
    for track_index in (predictions.is_confirmed & _is_large_vehicle(predictions.classes)).nonzero()[0]:
        track_xyxy = predictions.xyxy[track_index]
        intersection_areas = boxes.compute_intersection_area(detections.xyxy, track_xyxy)
        is_contained = intersection_areas > PART_CONTAINMENT_THRESHOLD * boxes.compute_area(detections.xyxy)
        contained_indices = (is_contained & _is_large_vehicle(detections.classes)).nonzero()[0]

        # Indexed by (contained detection, track), and 0 for tentative tracks.
        track_ious = boxes.compute_iou(detections.xyxy[contained_indices, None], predictions.xyxy)
        track_ious = track_ious * predictions.is_confirmed
        # A detection that matches another confirmed track is a separate vehicle.
        best_other_ious = np.delete(track_ious, track_index, axis=1).max(axis=1, initial=0)
        part_indices = contained_indices[best_other_ious < TRACK_IOU_THRESHOLD]
        if len(part_indices) < 2:
            continue

        part_xyxy = detections.xyxy[part_indices]
        merged_xyxy = np.concatenate([part_xyxy[:, :2].min(axis=0), part_xyxy[:, 2:].max(axis=0)])
        min_merged_iou = max(TRACK_IOU_THRESHOLD, track_ious[:, track_index].max() + MIN_MERGE_IOU_GAIN)
        if boxes.compute_iou(merged_xyxy, track_xyxy) > min_merged_iou:
            detections = _replace_parts(detections, part_indices, merged_xyxy)
    return detections


def _replace_parts(detections: Detections, part_indices: np.ndarray, merged_xyxy: np.ndarray) -> Detections:
    """Give `merged_xyxy` to the part with the highest score, and delete the other parts."""
    best_index = part_indices[detections.scores[part_indices].argmax()]
    xyxy = detections.xyxy.copy()
    xyxy[best_index] = merged_xyxy
    return _delete_detections(replace(detections, xyxy=xyxy), part_indices[part_indices != best_index])


def _delete_detections(detections: Detections, indices: np.ndarray) -> Detections:
    return detections[np.delete(np.arange(len(detections)), indices)]


def _is_large_vehicle(classes: np.ndarray) -> np.ndarray:
    return (classes == BUS) | (classes == TRUCK)
