"""Estimates each frame's transform, for both stabilization and shift detection. It tries the cheapest method first:

1. The steady probe: the camera has not moved since the last registration.
2. Optical flow from the keyframe.
3. Matching the landmarks of the keyframe and the stored landmark sets.
4. The edge profile, which can only confirm the last transform.

If all fail, the last transform is kept and nothing is learned, so an occlusion cannot replace the reference.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edge_tracker.geometry import boxes
from edge_tracker.geometry.polygons import PolygonVertices
from edge_tracker.vision.frame import Size
from edge_tracker.vision.stabilization.edge_profile import EdgeProfile, ViewMatch
from edge_tracker.vision.stabilization.features import ContrastImage
from edge_tracker.vision.stabilization.keyframe import Keyframe
from edge_tracker.vision.stabilization.landmarks import LandmarkSet, LandmarkStore
from edge_tracker.vision.stabilization.motion_fit import FitLimits, MotionFit, fit_camera_motion, is_inside_any_box
from edge_tracker.vision.stabilization.steady_probe import SteadyProbe
from edge_tracker.vision.stabilization.transforms import IDENTITY, rescale_transform, transform_points
from edge_tracker.vision.thumbnail import FINE_SIDE_PIXELS, Thumbnail

# Distances in pixels of the fine thumbnail, but at least MIN_DEAD_BAND_FRAME_PIXELS.
FLOW_TOLERANCE_PIXELS = 0.7
FLOW_DEAD_BAND_PIXELS = 0.25
LANDMARK_TOLERANCE_PIXELS = 1.5
LANDMARK_DEAD_BAND_PIXELS = 0.7
MIN_DEAD_BAND_FRAME_PIXELS = 1.0

MIN_FLOW_INLIER_COUNT = 8
MIN_LANDMARK_INLIER_COUNT = 14
MIN_KEYFRAME_CORNER_COUNT = 16

MAX_PROBE_AGE_SECONDS = 20.0
MAX_KEYFRAME_AGE_SECONDS = 60.0
MIN_KEYFRAME_AGE_SECONDS = 5.0
MIN_KEYFRAME_INLIER_FRACTION = 0.35  # with fewer, the keyframe is replaced at its minimum age
PROVISIONAL_SECONDS = 2.0  # the first keyframe becomes the reference only if it still matches after this time
PROVISIONAL_TIMEOUT_SECONDS = 4.0  # until then, it is discarded after this long without a match
SEARCH_INTERVAL_SECONDS = 1.0  # between attempts, once a frame has not been registered for this long
FEATURELESS_SEARCH_INTERVAL_SECONDS = 3.0  # while only the edge profile matches
OBJECT_MARGIN_FRACTION = 0.1  # of a predicted box, for its error and the object's shadow
MAX_OCCLUDED_FRACTION = 0.6  # of the keyframe's corners; with more under tracked objects, a failure is no evidence

TRANSFORM_KEY = "view_transform"  # of the exported state, in fractions of the frame size
UNIT_SIZE = (1, 1)


class ViewRegistration:
    """Registers the frames of one camera at one `frame_size`. `state` is the result of `export_state`, or empty.

    Attributes:
        transform: the last known transform. It is the same object for as long as the camera does not move.
        dead_band_pixels: the smallest camera motion that changes `transform`.
        is_learning: set to False to keep the stored reference unchanged, while the camera is shifted.
    """

    def __init__(self, frame_size: Size, masks: Sequence[PolygonVertices], state: Mapping[str, Any]) -> None:
        self._frame_size = frame_size
        self._masks = masks
        self._flow_limits = _scale_limits(
            frame_size, FLOW_TOLERANCE_PIXELS, FLOW_DEAD_BAND_PIXELS, MIN_FLOW_INLIER_COUNT
        )
        landmark_limits = _scale_limits(
            frame_size, LANDMARK_TOLERANCE_PIXELS, LANDMARK_DEAD_BAND_PIXELS, MIN_LANDMARK_INLIER_COUNT
        )
        self.dead_band_pixels = self._flow_limits.dead_band_pixels
        self.is_learning = True
        self.transform = IDENTITY
        if not np.allclose(state.get(TRANSFORM_KEY, IDENTITY), IDENTITY):
            self.transform = rescale_transform(state[TRANSFORM_KEY], UNIT_SIZE, frame_size)

        self._edge_profile = EdgeProfile(masks, state)
        self._is_edge_profile_provisional = False
        self._landmarks = LandmarkStore(frame_size, landmark_limits, state)
        self._keyframe: Keyframe | None = None
        self._keyframe_landmarks: LandmarkSet | None = None
        self._probe: SteadyProbe | None = None
        self._last_match = ViewMatch.UNKNOWN
        self._last_fit_time = -math.inf
        self._last_flow_time = -math.inf
        self._next_search_time = -math.inf
        self._next_profile_time = -math.inf
        self._next_keyframe_time = -math.inf

    def register_frame(self, thumbnail: Thumbnail, time: float, object_xyxy: np.ndarray) -> ViewMatch:
        """Update `transform`. `object_xyxy` are the (n, 4) boxes of the tracked objects, in frame pixels."""
        max_probe_age_seconds = MAX_PROBE_AGE_SECONDS if self._landmarks.sets else PROVISIONAL_SECONDS
        if self._probe and time < self._last_fit_time + max_probe_age_seconds and self._probe.is_unchanged(thumbnail):
            self._learn_edge_profile(thumbnail, time)
            return ViewMatch.MATCHED
        if time < self._next_search_time:
            return self._last_match

        image = ContrastImage(thumbnail)
        margins = OBJECT_MARGIN_FRACTION * (object_xyxy[:, 2:] - object_xyxy[:, :2])
        object_xyxy = boxes.expand_boxes(object_xyxy, margins)
        fit = self._fit_keyframe(image, self.transform, time, object_xyxy)
        fit = fit or self._search_landmarks(image, time, object_xyxy)
        if fit:
            self._accept_fit(fit, thumbnail, image, time, object_xyxy)
            self._last_match = ViewMatch.MATCHED
        else:
            self._probe = None
            self._last_match = self._handle_failure(thumbnail, image, time, object_xyxy)
        return self._last_match

    def export_state(self) -> dict[str, Any]:
        return {
            **self._edge_profile.export_state(),
            **self._landmarks.export_state(),
            TRANSFORM_KEY: rescale_transform(self.transform, self._frame_size, UNIT_SIZE),
        }

    def _fit_keyframe(
        self, image: ContrastImage, initial_transform: np.ndarray, time: float, object_xyxy: np.ndarray
    ) -> MotionFit | None:
        if self._keyframe is None:
            return None
        matches = self._keyframe.track_corners(image, initial_transform)
        fit = fit_camera_motion(matches, self.transform, object_xyxy, self._flow_limits)
        if fit:
            self._last_flow_time = time
        return fit

    def _search_landmarks(self, image: ContrastImage, time: float, object_xyxy: np.ndarray) -> MotionFit | None:
        """Register `image` at any offset. If the keyframe no longer matches, `image` replaces it."""
        landmark_sets = [self._keyframe_landmarks] if self._keyframe_landmarks else []
        landmark_sets += [
            reference_set for reference_set in self._landmarks.sets if reference_set is not self._keyframe_landmarks
        ]
        if not landmark_sets:
            return None
        masked_image = image.apply_masks(self._masks, self.transform)
        corners = masked_image.find_corners(self._masks, self.transform, object_xyxy)
        frame_landmarks = LandmarkSet.from_corners(masked_image, corners)
        fits = (
            self._landmarks.fit_landmarks(reference_set, frame_landmarks, self.transform, object_xyxy)
            for reference_set in landmark_sets
        )
        coarse_fit = next(filter(None, fits), None)
        if coarse_fit is None:
            return None
        precise_fit = self._fit_keyframe(image, coarse_fit.transform, time, object_xyxy)
        # The delay keeps a single blurred frame from replacing a valid keyframe.
        if precise_fit is None and time >= self._last_flow_time + SEARCH_INTERVAL_SECONDS:
            self.transform = coarse_fit.transform
            self._create_keyframe(image, time, object_xyxy, previous_keyframe=None)
            return MotionFit(self.transform, coarse_fit.inlier_points)
        return precise_fit or coarse_fit

    def _accept_fit(
        self, fit: MotionFit, thumbnail: Thumbnail, image: ContrastImage, time: float, object_xyxy: np.ndarray
    ) -> None:
        # A camera that has just moved will probably move again, so no probe is created.
        is_steady = fit.transform is self.transform
        self._probe = SteadyProbe(thumbnail, fit.inlier_points, self.dead_band_pixels) if is_steady else None
        self.transform = fit.transform
        self._last_fit_time = time
        self._edge_profile.clear_window()
        self._learn_edge_profile(thumbnail, time)
        if self._keyframe is None or self._keyframe_landmarks is None:
            return
        age_seconds = time - self._keyframe.time
        if not self._landmarks.sets and age_seconds >= PROVISIONAL_SECONDS:
            self._landmarks.sets.append(self._keyframe_landmarks)
        is_weak = len(fit.inlier_points) < MIN_KEYFRAME_INLIER_FRACTION * len(self._keyframe.reference_points)
        if time >= self._next_keyframe_time and (is_weak or age_seconds >= MAX_KEYFRAME_AGE_SECONDS):
            self._create_keyframe(image, time, object_xyxy, self._keyframe)

    def _handle_failure(
        self, thumbnail: Thumbnail, image: ContrastImage, time: float, object_xyxy: np.ndarray
    ) -> ViewMatch:
        """Classify a frame in which no corners matched."""
        if time >= self._last_fit_time + SEARCH_INTERVAL_SECONDS:
            self._next_search_time = time + SEARCH_INTERVAL_SECONDS
        if self._keyframe and not self._landmarks.sets:
            if time < max(self._keyframe.time, self._last_fit_time) + PROVISIONAL_TIMEOUT_SECONDS:
                return ViewMatch.UNKNOWN
            # The provisional keyframe showed a vehicle or noise. So did an edge profile that began with it.
            self._keyframe = None
            self._keyframe_landmarks = None
            if self._is_edge_profile_provisional:
                self._edge_profile = EdgeProfile(self._masks, state={})
                self.transform = IDENTITY
        if self._edge_profile.is_warming_up and not self._landmarks.sets:
            self._edge_profile.learn_view(thumbnail, self.transform, time)
            self._create_keyframe(image, time, object_xyxy, previous_keyframe=None)
            self._is_edge_profile_provisional = self._keyframe is not None
            return ViewMatch.UNKNOWN
        if self._is_occluded(object_xyxy):
            return ViewMatch.UNKNOWN
        if time < self._next_profile_time:
            return self._last_match
        self._next_profile_time = time + SEARCH_INTERVAL_SECONDS
        match = self._edge_profile.compare_view(thumbnail, self.transform, object_xyxy)
        if match is ViewMatch.MATCHED and self._edge_profile.has_full_window:
            self._learn_edge_profile(thumbnail, time)
            self._next_search_time = time + FEATURELESS_SEARCH_INTERVAL_SECONDS
            self._create_keyframe(image, time, object_xyxy, previous_keyframe=None)
        return match

    def _learn_edge_profile(self, thumbnail: Thumbnail, time: float) -> None:
        if self.is_learning:
            self._edge_profile.learn_view(thumbnail, self.transform, time)

    def _is_occluded(self, object_xyxy: np.ndarray) -> bool:
        if self._keyframe is None:
            return False
        corners = transform_points(self._keyframe.reference_points, self.transform)
        return bool(is_inside_any_box(corners, object_xyxy).mean() > MAX_OCCLUDED_FRACTION)

    def _create_keyframe(
        self, image: ContrastImage, time: float, object_xyxy: np.ndarray, previous_keyframe: Keyframe | None
    ) -> None:
        """Make `image` the keyframe, if it has enough corners. Only those also in `previous_keyframe` are used."""
        self._next_keyframe_time = time + MIN_KEYFRAME_AGE_SECONDS
        masked_image = image.apply_masks(self._masks, self.transform)
        corners = masked_image.find_corners(self._masks, self.transform, object_xyxy)
        if previous_keyframe:
            corners = previous_keyframe.select_static_corners(image, corners, self.transform)
        if len(corners) < MIN_KEYFRAME_CORNER_COUNT:
            return
        frame_landmarks = LandmarkSet.from_corners(masked_image, corners)
        self.transform = self._landmarks.correct_drift(
            frame_landmarks, self.transform, time, object_xyxy, may_add_set=self.is_learning
        )
        self._keyframe = Keyframe(image, corners, self.transform, time)
        self._keyframe_landmarks = frame_landmarks.map_to_reference(self.transform)
        self._next_search_time = -math.inf


def _scale_limits(frame_size: Size, tolerance_pixels: float, dead_band_pixels: float, min_count: int) -> FitLimits:
    """Convert distances from thumbnail pixels to frame pixels."""
    scale = max(frame_size) / FINE_SIDE_PIXELS
    frame_dead_band_pixels = max(dead_band_pixels * scale, MIN_DEAD_BAND_FRAME_PIXELS)
    return FitLimits(max(tolerance_pixels * scale, frame_dead_band_pixels), frame_dead_band_pixels, min_count)
