"""Runs the detector on the regions of a frame, and post-processes its detections."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from edge_tracker.datatypes.detections import Detections
from edge_tracker.geometry import boxes
from edge_tracker.vision.attention.mosaic import RegionMosaic
from edge_tracker.vision.attention.regions import ScaledRegions
from edge_tracker.vision.detection.detector import DEFAULT_SCORE_THRESHOLD, Detector
from edge_tracker.vision.detection.nms import remove_vehicle_parts, suppress_duplicates
from edge_tracker.vision.frame import get_image_size

MIN_DETECTION_AREA_PIXELS = 1
COVERED_AREA_FRACTION = 0.8

# False positives seldom move, so a score's weight depends on the fraction of its box that has motion. It is
# interpolated between these two points.
STATIC_MOTION_FRACTION = 0.05
STATIC_SCORE_WEIGHT = 0.9
MOVING_MOTION_FRACTION = 0.4
MOVING_SCORE_WEIGHT = 1.3


@dataclass(frozen=True)
class InferenceResult:
    detections: Detections  # in frame pixels, without the truncated ones
    truncated_xyxy: np.ndarray  # (n, 4) high-confidence detections that a region's border truncated
    pixel_count: int  # of the detector's input


def detect_in_regions(detector: Detector, image: np.ndarray, regions: ScaledRegions) -> InferenceResult:
    """Run `detector` once, on a mosaic of the `regions` of a BGR `image`."""
    mosaic = RegionMosaic(image, regions, detector.allowed_sizes)
    detections, is_truncated = mosaic.map_to_frame(detector.detect_objects(mosaic.image))
    truncated_xyxy = detections.xyxy[is_truncated & is_high_confidence(detections, detector.threshold)]
    has_area = (detections.xyxy[:, 2:] > detections.xyxy[:, :2]).all(axis=1)
    detections = detections[~is_truncated & has_area]
    if len(regions) > 1:  # an object may appear in several regions
        detections = remove_vehicle_parts(suppress_duplicates(detections))
    if len(truncated_xyxy):  # an object that another region shows whole needs no further pass
        covered_areas = boxes.compute_intersection_area(truncated_xyxy[:, None], detections.xyxy).max(axis=1, initial=0)
        truncated_xyxy = truncated_xyxy[covered_areas < COVERED_AREA_FRACTION * boxes.compute_area(truncated_xyxy)]
    input_size = detector.choose_input_size(get_image_size(mosaic.image))
    return InferenceResult(detections, truncated_xyxy, math.prod(input_size))


def weight_scores_by_motion(detections: Detections, motion_fractions: np.ndarray) -> Detections:
    """Raise the scores of moving detections, and lower those of static ones. Scores stay in [0, 1]."""
    weights = np.interp(
        motion_fractions, (STATIC_MOTION_FRACTION, MOVING_MOTION_FRACTION), (STATIC_SCORE_WEIGHT, MOVING_SCORE_WEIGHT)
    )
    return replace(detections, scores=1 - (1 - detections.scores) ** weights)


def is_high_confidence(detections: Detections, score_threshold: float | None) -> np.ndarray:
    has_high_score = detections.scores > (score_threshold or DEFAULT_SCORE_THRESHOLD)
    return has_high_score & (boxes.compute_area(detections.xyxy) > MIN_DETECTION_AREA_PIXELS)
