"""Turns one camera's frames into observations."""

from __future__ import annotations

import math
from dataclasses import replace

import cv2

from edge_tracker.config import CameraConfig
from edge_tracker.datatypes.detections import Detections, Observation, TrackPredictions
from edge_tracker.geometry import boxes
from edge_tracker.geometry.polygons import is_inside_any_polygon
from edge_tracker.vision.attention.scheduler import InferenceScheduler
from edge_tracker.vision.color_features import extract_color_features
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.frame import PIXELS_PER_MEGAPIXEL, Frame, Size
from edge_tracker.vision.masking import fill_masks

cv2.setNumThreads(0)  # on images this small, OpenCV's worker threads cost more CPU than they save


class FrameProcessor:
    """For each frame, call `apply_masks` and then `observe_frame`.

    `detector` may be None if the frames hold recorded detections instead of images.
    """

    def __init__(
        self, camera: CameraConfig, frame_size: Size, detector: Detector | None, budget_megapixels_per_second: float
    ) -> None:
        self.score_threshold = detector.threshold if detector else None
        self._frame_size = frame_size
        self._masks = camera.masks
        self._excluded_polygons = camera.masks + camera.exclude  # in fractions of the frame
        pixels_per_second = budget_megapixels_per_second * PIXELS_PER_MEGAPIXEL
        self._scheduler = InferenceScheduler(frame_size, detector, pixels_per_second) if detector else None

    @property
    def due_time(self) -> float:
        """The earliest timestamp of the next frame to observe."""
        return self._scheduler.due_time if self._scheduler else -math.inf

    def apply_masks(self, frame: Frame) -> None:
        """Fill the camera's privacy masks in the frame's image, in place. A frame without pixels is left as it is."""
        if frame.has_pixels:
            fill_masks(frame.image, self._masks)

    def observe_frame(self, frame: Frame, predictions: TrackPredictions, budget_fraction: float = 1.0) -> Observation:
        """Detect objects in `frame`, which must already be masked, using `budget_fraction` of the pixel budget."""
        if not frame.has_pixels:
            return Observation(frame.time, self._remove_excluded(frame.detections))
        assert self._scheduler, "a frame with pixels requires a detector"
        image = frame.image
        detections, inspected_xyxy = self._scheduler.run_pass(image, frame.time, predictions, budget_fraction)
        detections = replace(detections, colors=extract_color_features(image, detections.xyxy))
        return Observation(frame.time, self._remove_excluded(detections), inspected_xyxy)

    def _remove_excluded(self, detections: Detections) -> Detections:
        """Remove the detections whose center is in a mask or an excluded polygon."""
        if not self._excluded_polygons:
            return detections
        centers = boxes.compute_centers(detections.xyxy) / self._frame_size
        return detections[~is_inside_any_polygon(centers, self._excluded_polygons)]
