"""Learns the positions of persistent false detections, such as a road marking that is detected as a car.

A parked vehicle and a marking both never move, but traffic drives over only the marking. A *traversal* is the ground
point of a moving track inside the footprint of a static track's box.
"""

from __future__ import annotations

import numpy as np

from edge_tracker.geometry import boxes
from edge_tracker.tracking.gating import find_gated_pairs

MAX_POSITION_COUNT = 64
MIN_TRAVERSAL_COUNT = 3  # by different tracks
SAME_POSITION_IOU = 0.6
# The part of a box that a real object would occupy on the ground, in fractions of the box.
FOOTPRINT_XYXY = np.array([0.25, 0.55, 0.75, 0.95])
# A much smaller object can pass through the empty corner of a large vehicle's box.
MIN_TRAVERSING_AREA_RATIO = 0.7


class FalsePositiveMap:
    """All boxes are (n, 4) xyxy."""

    def __init__(self) -> None:
        self._xyxy = np.empty((0, 4))  # oldest first
        self._traversing_ids: dict[int, set[int]] = {}  # by the id of a static track

    def is_false_positive(self, static_xyxy: np.ndarray) -> np.ndarray:
        """Return whether each box of a track that has never moved lies at a learned position."""
        return (boxes.compute_iou(static_xyxy[:, None], self._xyxy) > SAME_POSITION_IOU).any(axis=1)

    def record_traversals(
        self, static_ids: np.ndarray, static_xyxy: np.ndarray, moving_ids: np.ndarray, moving_xyxy: np.ndarray
    ) -> None:
        """Learn from one batch: the tracks that have never moved, and every box of the tracks that are moving."""
        sides = static_xyxy[:, 2:] - static_xyxy[:, :2]
        footprints = boxes.xyxy_to_cxcywh(np.tile(static_xyxy[:, :2], 2) + np.tile(sides, 2) * FOOTPRINT_XYXY).T
        ground_points = np.stack([(moving_xyxy[:, 0] + moving_xyxy[:, 2]) / 2, moving_xyxy[:, 3]])
        static_indices, moving_indices = find_gated_pairs(footprints[:2], footprints[2:] / 2, ground_points)
        area_ratios = boxes.compute_area(moving_xyxy[moving_indices]) / boxes.compute_area(static_xyxy[static_indices])
        is_traversal = area_ratios > MIN_TRAVERSING_AREA_RATIO
        for index, moving_id in zip(
            static_indices[is_traversal], moving_ids[moving_indices[is_traversal]], strict=True
        ):
            traversing_ids = self._traversing_ids.setdefault(static_ids[index], set())
            traversing_ids.add(moving_id)
            if len(traversing_ids) >= MIN_TRAVERSAL_COUNT:
                traversing_ids.clear()
                self._xyxy = np.vstack([self._xyxy, static_xyxy[index]])[-MAX_POSITION_COUNT:]

    def delete_tracks(self, ended_ids: tuple[int, ...]) -> None:
        for track_id in ended_ids:
            self._traversing_ids.pop(track_id, None)
