"""Detects frames that have no detail, because the camera is black or covered."""

from __future__ import annotations

import math
from collections.abc import Iterable

import cv2
import numpy as np

from edge_tracker.geometry.polygons import PolygonVertices
from edge_tracker.vision.thumbnail import COARSE_SIDE_PIXELS, Thumbnail, build_valid_mask

LOCAL_MEAN_KERNEL_SIZE = (5, 5)
MAX_NOISE_LEVELS = 2.5  # gray levels, as a median absolute deviation
MIN_DETAIL_CONTRAST_LEVELS = 2.5
MIN_DETAIL_TO_NOISE_RATIO = 6.5  # more than four standard deviations of Gaussian noise
MIN_DETAIL_FRACTION = 0.002  # of the valid pixels; a frame with less is blank
CERTAIN_DETAIL_LEVELS = math.ceil(MIN_DETAIL_TO_NOISE_RATIO * MAX_NOISE_LEVELS)  # detail at any noise level


class BlankImageDetector:
    """Assesses the frames of one camera outside its privacy `masks`, which are in fractions of the frame size."""

    def __init__(self, masks: Iterable[PolygonVertices]) -> None:
        self._valid_mask = build_valid_mask(masks, COARSE_SIDE_PIXELS)
        self._certain_detail_levels = np.where(self._valid_mask, CERTAIN_DETAIL_LEVELS, 255).astype(np.uint8)
        self._min_detail_count = MIN_DETAIL_FRACTION * np.count_nonzero(self._valid_mask)

    def is_blank(self, thumbnail: Thumbnail) -> bool:
        """Return whether too few differences from the local mean exceed the noise. A fully masked frame is not."""
        rounded_contrast = cv2.absdiff(thumbnail.coarse, cv2.blur(thumbnail.coarse, LOCAL_MEAN_KERNEL_SIZE))
        if cv2.countNonZero(cv2.subtract(rounded_contrast, self._certain_detail_levels)) >= self._min_detail_count:
            return False  # Almost every frame returns here, before the slower noise estimate.
        pixels = thumbnail.coarse.astype(np.float32)
        contrast = cv2.absdiff(pixels, cv2.blur(pixels, LOCAL_MEAN_KERNEL_SIZE))[self._valid_mask > 0]
        median_index = contrast.size // 2
        noise_level = min(float(np.partition(contrast, median_index)[median_index]), MAX_NOISE_LEVELS)
        detail_threshold = max(MIN_DETAIL_CONTRAST_LEVELS, MIN_DETAIL_TO_NOISE_RATIO * noise_level)
        return bool(np.count_nonzero(contrast > detail_threshold) < self._min_detail_count)
