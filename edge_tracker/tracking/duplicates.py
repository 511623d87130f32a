"""Recognizes duplicate tracks: a second box on an object that already has a confirmed track, the original.

The log-odds of a duplicate do not increase until it separates from its original.
"""

from __future__ import annotations

import numpy as np

from edge_tracker.geometry import boxes
from edge_tracker.tracking.gating import find_gated_pairs
from edge_tracker.tracking.log_boxes import CENTER, LOG_SIZE, compute_areas, log_boxes_to_xyxy
from edge_tracker.tracking.track_state import TrackStates

MIN_OVERLAP_FRACTION = 0.75  # of the smaller box
MAX_AREA_RATIO = 3.5


def find_originals(log_boxes: np.ndarray, tracks: TrackStates) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the `log_boxes` that duplicate a confirmed track, and the keys of those tracks."""
    confirmed_tracks = tracks.filter_columns(tracks.is_confirmed)
    box_sides = np.exp(log_boxes[LOG_SIZE])
    box_indices, track_indices = find_gated_pairs(log_boxes[CENTER], box_sides, confirmed_tracks.centers)
    is_duplicate = _is_same_object(log_boxes[:, box_indices], confirmed_tracks.log_boxes[:, track_indices])
    return box_indices[is_duplicate], confirmed_tracks.track_keys[track_indices[is_duplicate]]


def is_still_duplicate(log_boxes: np.ndarray, original_keys: np.ndarray, tracks: TrackStates) -> np.ndarray:
    """Return whether each original is still among `tracks` and still covers the same object as its log box."""
    indices = tracks.track_keys.searchsorted(original_keys)
    original_exists = tracks.track_keys.take(indices, mode="clip") == original_keys
    return original_exists & _is_same_object(log_boxes, tracks.log_boxes.take(indices, 1, mode="clip"))


def _is_same_object(log_boxes: np.ndarray, other_log_boxes: np.ndarray) -> np.ndarray:
    areas = compute_areas(log_boxes)
    other_areas = compute_areas(other_log_boxes)
    smaller_areas = np.minimum(areas, other_areas)
    larger_areas = np.maximum(areas, other_areas)
    overlaps = boxes.compute_intersection_area(log_boxes_to_xyxy(log_boxes), log_boxes_to_xyxy(other_log_boxes))
    return (overlaps > MIN_OVERLAP_FRACTION * smaller_areas) & (larger_areas < MAX_AREA_RATIO * smaller_areas)
