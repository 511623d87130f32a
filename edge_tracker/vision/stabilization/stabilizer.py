"""Keeps one camera's frames in its reference view, and reports when that is no longer possible."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from edge_tracker.config import CameraConfig
from edge_tracker.geometry import boxes
from edge_tracker.vision.frame import Size
from edge_tracker.vision.monitoring.camera_shift import IS_SHIFTED_KEY, CameraShiftDetector, ViewEvidence
from edge_tracker.vision.stabilization import edge_profile, landmarks
from edge_tracker.vision.stabilization.edge_profile import REFERENCE_KEY, ViewMatch
from edge_tracker.vision.stabilization.registration import TRANSFORM_KEY, ViewRegistration
from edge_tracker.vision.stabilization.transforms import IDENTITY, compute_max_difference, transform_boxes
from edge_tracker.vision.stabilization.warping import simplify_transform
from edge_tracker.vision.thumbnail import Thumbnail

# The largest displacement of a frame corner that is not a shift, as a fraction of the frame's longer side.
MAX_COMPENSATED_FRACTION = 0.12
MAX_UNCOMPENSATED_FRACTION = 0.025  # with `stabilize: false`
# A line, zone, arm or corner with less of its bounding box in the frame would be undercounted, so that is a shift too.
MIN_VISIBLE_SHAPE_FRACTION = 0.5
SHAPE_MARGIN_FRACTION = 0.02  # of the frame; gives an axis-parallel line an area

STATE_KEYS = (*edge_profile.STATE_KEYS, *landmarks.STATE_KEYS, TRANSFORM_KEY, IS_SHIFTED_KEY)


class Stabilizer:
    """`learned_state` is the result of `export_state` in an earlier run. It is ignored if it lacks REFERENCE_KEY.

    Attributes:
        reference_to_frame: the transform to compensate in the last frame, or None if there is none.
    """

    def __init__(self, camera: CameraConfig, learned_state: Mapping[str, Any]) -> None:
        self._camera = camera
        self._initial_state: dict[str, Any] = {}
        if REFERENCE_KEY in learned_state:
            self._initial_state = {key: learned_state[key] for key in STATE_KEYS if key in learned_state}
        self._shape_xyxy = _compute_shape_boxes(camera)
        self.shift_detector = CameraShiftDetector(bool(self._initial_state.get(IS_SHIFTED_KEY, False)))
        self.reference_to_frame: np.ndarray | None = None

        self._frame_size: Size | None = None
        self._registration: ViewRegistration | None = None
        # These two are derived from `_assessed_transform`, and recomputed only when the camera moves.
        self._assessed_transform: np.ndarray | None = None
        self._is_in_range = True
        self._compensation: np.ndarray | None = None

    def register_frame(self, thumbnail: Thumbnail, time: float, object_xyxy: np.ndarray) -> None:
        """Update `reference_to_frame` and `shift_detector`. `object_xyxy` are the track boxes, in frame pixels."""
        if self._registration is None or thumbnail.frame_size != self._frame_size:
            state = self._registration.export_state() if self._registration else self._initial_state
            self._registration = ViewRegistration(thumbnail.frame_size, self._camera.masks, state)
            self._frame_size = thumbnail.frame_size
            self._assessed_transform = None
        self._registration.is_learning = self._is_in_range and not self.shift_detector.is_shifted
        match = self._registration.register_frame(thumbnail, time, object_xyxy)
        if self._registration.transform is not self._assessed_transform:
            self._assess_transform(self._registration, thumbnail.frame_size)
        self.shift_detector.record_evidence(self._classify_match(match), time)
        # A shifted camera keeps counting in its own view, whose geometry an operator may redraw.
        self.reference_to_frame = None if self.shift_detector.is_shifted else self._compensation

    def update_camera(self, camera: CameraConfig) -> None:
        """Apply a `camera` that has the same geometry and masks, but may differ in `stabilize`."""
        self._camera = camera
        self._assessed_transform = None

    def export_state(self) -> dict[str, Any]:
        """Return a copy of the state that must survive a restart. It holds no image."""
        view_state = self._registration.export_state() if self._registration else self._initial_state
        return {**view_state, IS_SHIFTED_KEY: self.shift_detector.is_shifted}

    def _assess_transform(self, registration: ViewRegistration, frame_size: Size) -> None:
        transform = registration.transform
        self._assessed_transform = transform
        displacement_fraction = compute_max_difference(transform, IDENTITY, frame_size) / max(frame_size)
        if not self._camera.stabilize:
            self._is_in_range = displacement_fraction <= MAX_UNCOMPENSATED_FRACTION
            self._compensation = None
            return
        can_compensate = displacement_fraction <= MAX_COMPENSATED_FRACTION
        self._is_in_range = can_compensate and self._are_shapes_visible(transform, frame_size)
        self._compensation = simplify_transform(transform, frame_size, registration.dead_band_pixels)

    def _are_shapes_visible(self, transform: np.ndarray, frame_size: Size) -> bool:
        if len(self._shape_xyxy) == 0:
            return True
        xyxy = transform_boxes(self._shape_xyxy * (*frame_size, *frame_size), transform)
        visible_areas = boxes.compute_intersection_area(xyxy, np.array([0, 0, *frame_size]))
        return bool((visible_areas >= MIN_VISIBLE_SHAPE_FRACTION * boxes.compute_area(xyxy)).all())

    def _classify_match(self, match: ViewMatch) -> ViewEvidence:
        if match is ViewMatch.MATCHED:
            return ViewEvidence.IN_RANGE if self._is_in_range else ViewEvidence.OUT_OF_RANGE
        return ViewEvidence.UNRECOGNIZED if match is ViewMatch.MISMATCHED else ViewEvidence.NONE


def remove_reference_view(learned_state: Mapping[str, Any]) -> dict[str, Any]:
    """Return `learned_state` without a Stabilizer's keys. The next frame then becomes the reference view."""
    return {key: value for key, value in learned_state.items() if key not in STATE_KEYS}


def _compute_shape_boxes(camera: CameraConfig) -> np.ndarray:
    """Return the (n, 4) bounding boxes of the camera's counting geometry, in fractions of the frame."""
    shapes = [*camera.lines.values(), *camera.zones.values()]
    if camera.intersection:
        shapes += [*camera.intersection.arms.values(), *camera.intersection.corners.values()]
    xyxy = np.array([[*np.min(shape, axis=0), *np.max(shape, axis=0)] for shape in shapes]).reshape(-1, 4)
    return boxes.expand_boxes(xyxy, SHAPE_MARGIN_FRACTION).clip(0, 1)
