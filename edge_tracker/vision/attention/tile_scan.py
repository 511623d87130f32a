"""Scans the whole frame, one tile at a time, for objects that are stationary or too faint for motion detection."""

from __future__ import annotations

import math

import numpy as np

from edge_tracker.vision.attention.regions import NO_ROIS, TARGET_OBJECT_SIZE_PIXELS, CandidateRois
from edge_tracker.vision.attention.size_prior import SizePrior
from edge_tracker.vision.frame import Size

# The first scan is quick. Later ones only find what motion detection missed, so their duration grows with the time
# since the start, up to ACTIVE_SCAN_SECONDS, and beyond that with the time since a track last moved.
SCAN_TO_ELAPSED_TIME_RATIO = 2
MIN_SCAN_SECONDS = 6.0
ACTIVE_SCAN_SECONDS = 30.0
MAX_SCAN_SECONDS = 90.0
MAX_BUDGET_FRACTION = 0.15  # a scan takes longer than those limits if it would exceed this

TARGET_TILE_PIXELS = 200_000  # after scaling
TILES_PER_SIDE_TOLERANCE = 0.25  # slightly larger tiles are better than another row and column
TILE_MARGIN_OBJECT_SIZES = 1


class TileScanner:
    def __init__(self, frame_size: Size, size_prior: SizePrior) -> None:
        self._frame_size = frame_size
        self._size_prior = size_prior
        self._tile_index = 0
        self._due_time = -math.inf
        self._start_time = math.inf
        self._idle_since = math.inf

    def record_activity(self, time: float, has_moving_tracks: bool) -> None:
        self._start_time = min(self._start_time, time)
        self._idle_since = time if has_moving_tracks else min(self._idle_since, time)

    def take_due_tile(self, time: float, budget_pixels_per_second: float) -> CandidateRois:
        """Return the next tile and schedule the one after it, or return no ROI if none is due at `time`."""
        if time < self._due_time:
            return NO_ROIS
        object_size = self._size_prior.estimate_small_object_size()
        scan_pixels = math.prod(self._frame_size) * (TARGET_OBJECT_SIZE_PIXELS / object_size) ** 2
        tiles_per_side = max(math.ceil(math.sqrt(scan_pixels / TARGET_TILE_PIXELS) - TILES_PER_SIDE_TOLERANCE), 1)
        tile_count = tiles_per_side**2

        idle_seconds = time - self._idle_since
        min_seconds = min(SCAN_TO_ELAPSED_TIME_RATIO * (time - self._start_time), ACTIVE_SCAN_SECONDS)
        scan_seconds = min(
            max(SCAN_TO_ELAPSED_TIME_RATIO * idle_seconds, min_seconds, MIN_SCAN_SECONDS), MAX_SCAN_SECONDS
        )
        scan_seconds = max(scan_seconds, scan_pixels / (MAX_BUDGET_FRACTION * budget_pixels_per_second))
        self._due_time = time + scan_seconds / tile_count

        self._tile_index = (self._tile_index + 1) % tile_count
        column, row = divmod(self._tile_index, tiles_per_side)
        width, height = self._frame_size
        xyxy = np.array([[column * width, row * height, (column + 1) * width, (row + 1) * height]]) / tiles_per_side
        return CandidateRois.from_objects(xyxy, np.array([object_size]), TILE_MARGIN_OBJECT_SIZES)
