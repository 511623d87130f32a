"""Decides when and where the detector runs, within a budget of pixels per second.

An inference pass covers the tracks that are due, motion that no track explains, the detections that a region's border
truncated in the previous pass, and occasionally one tile of a scan of the whole frame.
"""

from __future__ import annotations

import math

import numpy as np

from edge_tracker.datatypes.detections import EMPTY_DETECTIONS, Detections, TrackPredictions
from edge_tracker.geometry import boxes
from edge_tracker.vision.attention.false_motion import FalseMotionFilter
from edge_tracker.vision.attention.motion import MotionDetector
from edge_tracker.vision.attention.pass_interval import IDLE_INTERVAL_SECONDS, PassTimer
from edge_tracker.vision.attention.pixel_budget import PixelBudget
from edge_tracker.vision.attention.region_inference import (
    detect_in_regions,
    is_high_confidence,
    weight_scores_by_motion,
)
from edge_tracker.vision.attention.region_planner import RegionPlanner
from edge_tracker.vision.attention.regions import (
    CandidateRois,
    ScaledRegions,
    add_downscaled_copies,
    compute_object_sizes,
)
from edge_tracker.vision.attention.size_prior import SizePrior
from edge_tracker.vision.attention.tile_scan import TileScanner
from edge_tracker.vision.attention.track_rois import TrackRois, build_track_rois
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.detection.nms import merge_vehicle_parts
from edge_tracker.vision.frame import Size

TRUNCATED_MARGIN_OBJECT_SIZES = 1
TRUNCATED_EXTRA_SIZE_PIXELS = 1
# A vehicle with plain sides shows motion only at its edges. This many of the largest motion regions are therefore
# expanded to squares, and treated as possible large objects.
LARGE_MOTION_REGION_COUNT = 2
# A detection with less overlap is of a new object, or of one whose velocity the tracker has not found yet.
MIN_TRACKED_IOU = 0.2


class InferenceScheduler:
    """`due_time` is the earliest time for the next call of `run_pass`."""

    def __init__(self, frame_size: Size, detector: Detector, budget_pixels_per_second: float) -> None:
        self.due_time = -math.inf
        self._frame_size = frame_size
        self._detector = detector
        self._budget = PixelBudget(budget_pixels_per_second)
        self._pass_timer = PassTimer(frame_size)
        self._motion_detector = MotionDetector(frame_size)
        self._false_motion_filter = FalseMotionFilter(frame_size)
        self._size_prior = SizePrior(frame_size)
        self._tile_scanner = TileScanner(frame_size, self._size_prior)
        self._planner = RegionPlanner(frame_size, self._size_prior, self._budget, detector.input_size)
        self._truncated_xyxy = np.empty((0, 4))  # from the previous pass

    def run_pass(
        self, image: np.ndarray, time: float, predictions: TrackPredictions, budget_fraction: float
    ) -> tuple[Detections, np.ndarray]:
        """Return the detections in a BGR `image`, and the (k, 4) xyxy of the inspected regions, which may be none."""
        self._budget.refill_bucket(time, budget_fraction)
        tracks = build_track_rois(predictions)
        motion_xyxy = self._motion_detector.detect_motion(image, tracks.explained_motion_xyxy)
        motion_xyxy = self._false_motion_filter.filter_regions(motion_xyxy, time)
        self._pass_timer.record_tracks(time, predictions)
        if len(motion_xyxy) or tracks.is_due.any():
            interval_seconds = self._pass_timer.compute_active_interval(tracks.confirmed_due_speeds)
        else:
            interval_seconds = self._pass_timer.get_idle_interval()
        due_rois = self._collect_due_rois(tracks, time)
        regions = self._planner.plan_regions(due_rois, tracks.rois[~tracks.is_due], motion_xyxy, interval_seconds)

        if len(regions):
            object_xyxy = self._list_expected_objects(predictions.xyxy[tracks.is_due], motion_xyxy)
            detections = self._detect_objects(image, regions, object_xyxy, predictions)
            self._motion_detector.update_reference(np.concatenate([regions.xyxy, tracks.explained_motion_xyxy]))
            confident_detections = detections[is_high_confidence(detections, self._detector.threshold)]
            confident_xyxy = confident_detections.xyxy
            self._size_prior.record_detections(confident_xyxy)
            self._false_motion_filter.record_inference(motion_xyxy, confident_xyxy, time)
            is_tracked = (boxes.compute_iou(confident_xyxy[:, None], predictions.xyxy) > MIN_TRACKED_IOU).any(axis=1)
            if not is_tracked.all():
                new_object_interval = self._pass_timer.compute_new_object_interval(confident_detections[~is_tracked])
                interval_seconds = min(interval_seconds, new_object_interval)
        else:
            detections = EMPTY_DETECTIONS
            self._truncated_xyxy = np.empty((0, 4))

        # An exceeded budget delays the next pass, but never beyond the idle interval.
        self.due_time = max(time + interval_seconds, min(self._budget.empty_time, time + IDLE_INTERVAL_SECONDS))
        return detections, regions.xyxy

    def _collect_due_rois(self, tracks: TrackRois, time: float) -> CandidateRois:
        """Return the ROIs of the due tracks, the due tile and the truncated detections."""
        self._tile_scanner.record_activity(time, tracks.has_moving_tracks)
        tile_rois = self._tile_scanner.take_due_tile(time, self._budget.pixels_per_second)
        sizes = compute_object_sizes(self._truncated_xyxy) + TRUNCATED_EXTRA_SIZE_PIXELS
        truncated_rois = CandidateRois.from_objects(self._truncated_xyxy, sizes, TRUNCATED_MARGIN_OBJECT_SIZES)
        return CandidateRois.concatenate_rois([tracks.rois[tracks.is_due], tile_rois, truncated_rois])

    def _list_expected_objects(self, due_track_xyxy: np.ndarray, motion_xyxy: np.ndarray) -> np.ndarray:
        """Return the xyxy of the objects that this pass may contain, clipped to the frame."""
        large_motion_xyxy = motion_xyxy[:LARGE_MOTION_REGION_COUNT]
        sides = large_motion_xyxy[:, 2:] - large_motion_xyxy[:, :2]
        square_xyxy = boxes.expand_boxes(large_motion_xyxy, (sides.max(axis=1, keepdims=True) - sides) / 2)
        object_xyxy = np.concatenate([due_track_xyxy, square_xyxy, self._truncated_xyxy])
        return object_xyxy.clip(0, (*self._frame_size, *self._frame_size))

    def _detect_objects(
        self, image: np.ndarray, regions: ScaledRegions, object_xyxy: np.ndarray, predictions: TrackPredictions
    ) -> Detections:
        """Run the detector, update the budget, and keep the truncated detections for the next pass."""
        result = detect_in_regions(self._detector, image, add_downscaled_copies(regions, object_xyxy, self._frame_size))
        self._budget.consume_pixels(result.pixel_count)
        self._truncated_xyxy = result.truncated_xyxy
        detections = merge_vehicle_parts(result.detections, predictions)
        return weight_scores_by_motion(detections, self._motion_detector.measure_motion_fractions(detections.xyxy))
