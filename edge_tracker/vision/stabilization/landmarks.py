"""Coarse registration at any offset: sets of corners with binary descriptors, one set per lighting condition.

A stored set never changes, so registering to it removes the error that a chain of keyframes accumulates. A descriptor
is 256 comparisons of two pixels' local contrast. No brightness and no pixel is stored.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from edge_tracker.vision.frame import Size
from edge_tracker.vision.stabilization.features import BORDER_PIXELS, ContrastImage
from edge_tracker.vision.stabilization.motion_fit import (
    Correspondences,
    FitLimits,
    MotionFit,
    compute_hull_area,
    fit_camera_motion,
)
from edge_tracker.vision.stabilization.transforms import transform_points

DESCRIPTOR_BYTES = 32
PATCH_SIDE_PIXELS = 31  # the one size for which ORB's sampling pattern is a fixed table
MAX_HAMMING_DISTANCE_BITS = 64

GOOD_MATCH_INLIER_COUNT = 35  # a view that matches no stored set this well is stored as a new set
MAX_SET_COUNT = 12
MIN_ADDITION_INTERVAL_SECONDS = 60.0

# Keys of the exported state. They are part of the stored view file's format.
POSITIONS_KEY = "landmarks"
DESCRIPTORS_KEY = "landmark_descriptors"
SET_INDICES_KEY = "landmark_sets"
STATE_KEYS = (POSITIONS_KEY, DESCRIPTORS_KEY, SET_INDICES_KEY)


@dataclass(frozen=True)
class LandmarkSet:
    points: np.ndarray  # in frame pixels, or in reference pixels after `map_to_reference`
    descriptors: np.ndarray  # (n, DESCRIPTOR_BYTES) uint8

    @classmethod
    def from_corners(cls, image: ContrastImage, corners: np.ndarray) -> LandmarkSet:
        """Describe `corners`, in thumbnail pixels. The descriptors are upright, since the camera hardly rotates."""
        extractor = cv2.ORB.create(nlevels=1, edgeThreshold=BORDER_PIXELS, patchSize=PATCH_SIDE_PIXELS)
        keypoints = [cv2.KeyPoint(x, y, PATCH_SIDE_PIXELS, 0) for x, y in corners.tolist()]
        described_keypoints, descriptors = extractor.compute(image.pixels, keypoints)
        if not described_keypoints:
            return cls(np.empty((0, 2)), np.empty((0, DESCRIPTOR_BYTES), np.uint8))
        return cls(np.array([keypoint.pt for keypoint in described_keypoints]) * image.thumbnail_to_frame, descriptors)

    def map_to_reference(self, transform: np.ndarray) -> LandmarkSet:
        return LandmarkSet(transform_points(self.points, np.linalg.inv(transform)), self.descriptors)

    def match_landmarks(self, frame_landmarks: LandmarkSet) -> Correspondences:
        """Pair the landmarks of this set and of a frame that are each other's nearest neighbor."""
        pairs = []
        if len(frame_landmarks.points) and len(self.points):
            matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
            matches = matcher.match(self.descriptors, frame_landmarks.descriptors)
            pairs = [
                (match.queryIdx, match.trainIdx) for match in matches if match.distance <= MAX_HAMMING_DISTANCE_BITS
            ]
        own_indices, frame_indices = np.array(pairs, int).reshape(-1, 2).T
        hull_area = compute_hull_area(self.points)
        return Correspondences(self.points[own_indices], frame_landmarks.points[frame_indices], hull_area)


class LandmarkStore:
    """The stored sets of one camera, in reference pixels. `state` is the result of `export_state`.

    Attributes:
        sets: oldest first. Empty until the reference is established, and after loading a view file of version 1.
    """

    def __init__(self, frame_size: Size, limits: FitLimits, state: Mapping[str, Any]) -> None:
        self._frame_size = frame_size
        self._limits = limits
        self._next_addition_time = -math.inf
        self.sets: list[LandmarkSet] = []
        for index in sorted(set(state.get(SET_INDICES_KEY, ()))):
            is_in_set = state[SET_INDICES_KEY] == index
            points = state[POSITIONS_KEY][is_in_set].astype(float) * frame_size
            self.sets.append(LandmarkSet(points, state[DESCRIPTORS_KEY][is_in_set]))

    def fit_landmarks(
        self,
        reference_set: LandmarkSet,
        frame_landmarks: LandmarkSet,
        previous_transform: np.ndarray,
        object_xyxy: np.ndarray,
    ) -> MotionFit | None:
        """Register `frame_landmarks` to `reference_set`."""
        return fit_camera_motion(
            reference_set.match_landmarks(frame_landmarks), previous_transform, object_xyxy, self._limits
        )

    def correct_drift(
        self,
        frame_landmarks: LandmarkSet,
        transform: np.ndarray,
        time: float,
        object_xyxy: np.ndarray,
        *,
        may_add_set: bool,
    ) -> np.ndarray:
        """Return `transform`, corrected by the oldest set that matches `frame_landmarks`. If none does, store them."""
        inlier_counts = []
        for reference_set in self.sets:
            fit = self.fit_landmarks(reference_set, frame_landmarks, transform, object_xyxy)
            inlier_counts.append(len(fit.inlier_points) if fit else 0)
            # Half of a small set is also a good match: a night view may have few corners.
            if fit and inlier_counts[-1] >= min(GOOD_MATCH_INLIER_COUNT, len(frame_landmarks.points) / 2):
                return fit.transform
        if self.sets and may_add_set and time >= self._next_addition_time:
            self._next_addition_time = time + MIN_ADDITION_INTERVAL_SECONDS
            if len(self.sets) == MAX_SET_COUNT:
                # Replacing the most similar set, or else the newest, keeps those of other lighting conditions.
                del self.sets[max(range(1, MAX_SET_COUNT), key=lambda index: (inlier_counts[index], index))]
            self.sets.append(frame_landmarks.map_to_reference(transform))
        return transform

    def export_state(self) -> dict[str, np.ndarray]:
        """Return the arrays to store. Positions are fractions of the frame size, so they hold at any resolution."""
        if not self.sets:
            return {}
        set_sizes = [len(landmarks.points) for landmarks in self.sets]
        positions = np.concatenate([landmarks.points for landmarks in self.sets]) / self._frame_size
        return {
            POSITIONS_KEY: positions.astype(np.float32),
            DESCRIPTORS_KEY: np.concatenate([landmarks.descriptors for landmarks in self.sets]),
            SET_INDICES_KEY: np.repeat(np.arange(len(set_sizes), dtype=np.uint8), set_sizes),
        }
