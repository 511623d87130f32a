"""Learns the size of objects by position, to choose a scale for regions that have no track yet."""

from __future__ import annotations

import math

import numpy as np

from edge_tracker.geometry import boxes
from edge_tracker.vision.attention.grid import GRID_CELL_COUNT, find_grid_cells
from edge_tracker.vision.attention.regions import (
    MIN_SOURCE_OBJECT_SIZE_PIXELS,
    OBJECT_SIZE_QUANTILE,
    TARGET_OBJECT_SIZE_PIXELS,
    compute_object_sizes,
)
from edge_tracker.vision.frame import Size

# Until something is detected, the default size is the one that scales the whole frame to this many pixels.
DEFAULT_SCALED_FRAME_PIXELS = 200_000
MAX_DEFAULT_SCALE_FACTOR = 1.5

MAX_SAMPLES_PER_CELL = 200  # beyond this, older samples decay
MIN_MOTION_TO_MEAN_SIZE_RATIO = 0.5
MAX_SMALL_TO_DEFAULT_SIZE_RATIO = 1.5


class SizePrior:
    """The geometric mean size, in frame pixels, of the high-confidence detections in each grid cell."""

    def __init__(self, frame_size: Size) -> None:
        self._frame_size = frame_size
        scale_factor = min(math.sqrt(DEFAULT_SCALED_FRAME_PIXELS / math.prod(frame_size)), MAX_DEFAULT_SCALE_FACTOR)
        self._default_size = TARGET_OBJECT_SIZE_PIXELS / scale_factor
        self._sample_counts = np.zeros(GRID_CELL_COUNT)
        self._log_size_sums = np.zeros(GRID_CELL_COUNT)

    def record_detections(self, xyxy: np.ndarray) -> None:
        cells = find_grid_cells(xyxy, self._frame_size)
        self._sample_counts += np.bincount(cells, minlength=GRID_CELL_COUNT)
        self._log_size_sums += np.bincount(cells, np.log(boxes.compute_area(xyxy)) / 2, GRID_CELL_COUNT)
        decay_factors = MAX_SAMPLES_PER_CELL / np.maximum(self._sample_counts, MAX_SAMPLES_PER_CELL)
        self._sample_counts *= decay_factors
        self._log_size_sums *= decay_factors

    def estimate_small_object_size(self) -> float:
        """Return the size of the smaller objects in the frame, which a tile scan has to resolve."""
        has_samples = self._sample_counts > 0
        size = self._default_size
        if has_samples.any():
            mean_log_sizes = self._log_size_sums[has_samples] / self._sample_counts[has_samples]
            size = float(np.exp(np.quantile(mean_log_sizes, OBJECT_SIZE_QUANTILE)))
        return max(min(size, MAX_SMALL_TO_DEFAULT_SIZE_RATIO * self._default_size), MIN_SOURCE_OBJECT_SIZE_PIXELS)

    def estimate_object_sizes(self, motion_xyxy: np.ndarray, allow_upscaling: bool) -> np.ndarray:
        """Return the expected size of the object in each motion region.

        In a cell without samples, this is the frame's mean size or, with `allow_upscaling`, the region's own size.
        """
        total_count = self._sample_counts.sum()
        mean_size = math.exp(self._log_size_sums.sum() / total_count) if total_count else self._default_size
        fallback_sizes: np.ndarray | float = mean_size
        if allow_upscaling:
            motion_sizes = compute_object_sizes(motion_xyxy).clip(MIN_SOURCE_OBJECT_SIZE_PIXELS, self._default_size)
            min_size = MIN_MOTION_TO_MEAN_SIZE_RATIO * mean_size if total_count else 0
            fallback_sizes = np.maximum(motion_sizes, min_size)

        cells = find_grid_cells(motion_xyxy, self._frame_size)
        sample_counts = self._sample_counts[cells]
        cell_sizes = np.exp(self._log_size_sums[cells] / np.maximum(sample_counts, 1))
        return np.where(sample_counts > 0, cell_sizes, fallback_sizes)
