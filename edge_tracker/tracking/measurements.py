"""Measurements: detections in the tracker's box format, with the track and tracklet that each was assigned to."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from edge_tracker.datatypes.detections import COLOR_FEATURE_COUNT, Detections
from edge_tracker.tracking.log_boxes import xyxy_to_log_boxes
from edge_tracker.tracking.row_views import define_row_view

_FIRST_COLOR_ROW = 11
_ROW_COUNT = _FIRST_COLOR_ROW + COLOR_FEATURE_COUNT


class Measurements:
    """n measurements, one per column of a float `array`. Each view has the shape (n,) unless another is given."""

    log_boxes: np.ndarray = define_row_view(slice(0, 4))  # (4, n)
    centers: np.ndarray = define_row_view(slice(0, 2))  # (2, n), part of log_boxes
    times: np.ndarray = define_row_view(4)
    track_keys: np.ndarray = define_row_view(5)
    tracklet_keys: np.ndarray = define_row_view(6)
    scores: np.ndarray = define_row_view(7)  # as the detector gave them
    classes: np.ndarray = define_row_view(8)
    log_odds: np.ndarray = define_row_view(9)  # contribution to the log-odds that the track is a real object
    weights: np.ndarray = define_row_view(10)  # relative precision of the box, at most 1
    colors: np.ndarray = define_row_view(slice(_FIRST_COLOR_ROW, _ROW_COUNT))  # (COLOR_FEATURE_COUNT, n)

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __len__(self) -> int:
        return self.array.shape[1]

    @staticmethod
    def create_empty() -> Measurements:
        return Measurements(np.empty((_ROW_COUNT, 0)))

    @staticmethod
    def from_detections(time: float, detections: Detections) -> Measurements:
        """Convert `detections`. The keys, log-odds and weights are left at 0."""
        measurements = Measurements(np.zeros((_ROW_COUNT, len(detections))))
        measurements.log_boxes = xyxy_to_log_boxes(detections.xyxy)
        measurements.times.fill(time)
        measurements.scores = detections.scores
        measurements.classes = detections.classes
        if detections.colors is not None:
            measurements.colors = detections.colors.T
        return measurements

    @staticmethod
    def concatenate_tables(tables: Sequence[Measurements]) -> Measurements:
        return Measurements(np.concatenate([table.array for table in tables], axis=1))

    def take_columns(self, indices: np.ndarray) -> Measurements:
        """Return a copy of the measurements at the integer `indices`."""
        return Measurements(self.array.take(indices, 1))

    def take_columns_without_colors(self, indices: np.ndarray) -> Measurements:
        """Like `take_columns`, but faster: `colors` of the result has no rows."""
        return Measurements(self.array[:_FIRST_COLOR_ROW].take(indices, 1))

    def filter_columns(self, mask: np.ndarray) -> Measurements:
        """Return a copy of the measurements where the boolean `mask` is true."""
        return Measurements(self.array.compress(mask, 1))
