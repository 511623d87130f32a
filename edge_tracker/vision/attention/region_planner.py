"""Fits the regions of one inference pass into the pixel budget."""

from __future__ import annotations

import math

import numpy as np

from edge_tracker.geometry import boxes
from edge_tracker.vision.attention.pass_interval import (
    IDLE_INTERVAL_SECONDS,
    MAX_INTERVAL_SECONDS,
    MIN_INTERVAL_SECONDS,
)
from edge_tracker.vision.attention.pixel_budget import PixelBudget
from edge_tracker.vision.attention.regions import NO_REGIONS, CandidateRois, ScaledRegions, merge_rois_by_depth
from edge_tracker.vision.attention.size_prior import SizePrior
from edge_tracker.vision.frame import Size

MOTION_MARGIN_OBJECT_SIZES = 0.5

# Over budget, regions shrink by up to this factor before passes become less frequent.
SHRINK_FACTOR_AT_MIN_INTERVAL = 0.6
SHRINK_FACTOR_AT_MAX_INTERVAL = 0.8


class RegionPlanner:
    """Reads `size_prior` and `budget`. `fixed_input_size` is set for a detector that takes only one input size."""

    def __init__(
        self, frame_size: Size, size_prior: SizePrior, budget: PixelBudget, fixed_input_size: Size | None
    ) -> None:
        self._frame_size = frame_size
        self._size_prior = size_prior
        self._budget = budget
        self._fixed_input_size = fixed_input_size

    def plan_regions(
        self, due_rois: CandidateRois, idle_track_rois: CandidateRois, motion_xyxy: np.ndarray, interval_seconds: float
    ) -> ScaledRegions:
        """Return regions that cover `due_rois` and `motion_xyxy`, if the next pass follows after `interval_seconds`.

        Over budget, the motion regions lose their upscaling first, and then all regions shrink.
        """
        if not len(due_rois) and not len(motion_xyxy):
            return NO_REGIONS
        # Using up to `target_pixels` keeps the interval. Using more, up to `max_pixels`, delays the next pass.
        if self._fixed_input_size:
            target_pixels: float = math.prod(self._fixed_input_size)
            max_pixels = target_pixels
        else:
            target_pixels = self._budget.get_available_pixels(interval_seconds)
            max_pixels = self._budget.get_available_pixels(IDLE_INTERVAL_SECONDS)
        min_shrink_factor = float(
            np.interp(
                interval_seconds,
                (MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS),
                (SHRINK_FACTOR_AT_MIN_INTERVAL, SHRINK_FACTOR_AT_MAX_INTERVAL),
            )
        )

        regions = self._merge_candidates(due_rois, idle_track_rois, motion_xyxy, upscale_motion=True)
        if len(motion_xyxy) and regions.pixel_count * min_shrink_factor**2 > max_pixels:
            regions = self._merge_candidates(due_rois, idle_track_rois, motion_xyxy, upscale_motion=False)

        pixel_count = max(regions.pixel_count, 1)
        preferred_factor = max(math.sqrt(target_pixels / pixel_count), min_shrink_factor)
        max_factor = math.sqrt(min(max_pixels, self._budget.max_pass_pixels) / pixel_count)
        return ScaledRegions(regions.xyxy, regions.scale_factors * min(preferred_factor, max_factor, 1))

    def _merge_candidates(
        self, due_rois: CandidateRois, idle_track_rois: CandidateRois, motion_xyxy: np.ndarray, *, upscale_motion: bool
    ) -> ScaledRegions:
        motion_sizes = self._size_prior.estimate_object_sizes(motion_xyxy, upscale_motion)
        motion_rois = CandidateRois.from_objects(motion_xyxy, motion_sizes, MOTION_MARGIN_OBJECT_SIZES)
        rois = CandidateRois.concatenate_rois([due_rois, motion_rois])
        # A track that is not due is covered whole or not at all, or a part of it would be detected as a new object.
        is_overlapped = (boxes.compute_intersection_area(idle_track_rois.xyxy[:, None], rois.xyxy) > 0).any(axis=1)
        rois = CandidateRois.concatenate_rois([rois, idle_track_rois[is_overlapped]])
        return merge_rois_by_depth(rois, self._frame_size)
