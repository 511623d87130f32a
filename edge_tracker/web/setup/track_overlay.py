"""Converts tracks to the ground points that the page displays, in fractions of the frame."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edge_tracker.analytics.trajectories import get_ground_points
from edge_tracker.datatypes.classes import CLASS_NAMES, PEDESTRIAN, UNKNOWN_CLASS
from edge_tracker.datatypes.detections import TrackPredictions
from edge_tracker.datatypes.indexing import find_runs
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.vision.frame import Size

MAX_PATH_COUNT = 600
MAX_POINTS_PER_PATH = 40
COORDINATE_DECIMALS = 3


class TrackPath(NamedTuple):
    class_name: str
    points: np.ndarray  # (point_count, 2)


class TrackPosition(NamedTuple):
    class_name: str
    point: list[float]  # x, y


def extract_paths(tracks: Tracks, frame_size: Size, view: str) -> list[TrackPath]:
    """Return the subsampled paths of the latest MAX_PATH_COUNT tracks."""
    points = get_ground_points(tracks.xyxy, view) / frame_size
    first_indices, last_indices = find_runs(tracks.ids)
    paths = []
    for first_index, last_index in zip(first_indices[-MAX_PATH_COUNT:], last_indices[-MAX_PATH_COUNT:], strict=True):
        point_count = min(last_index + 1 - first_index, MAX_POINTS_PER_PATH)
        row_indices = np.linspace(first_index, last_index, point_count, dtype=int)
        paths.append(TrackPath(_get_class_name(tracks.classes[last_index]), points[row_indices]))
    return paths


def extract_positions(predictions: TrackPredictions, frame_size: Size, view: str) -> list[TrackPosition]:
    """Return the current position of each confirmed track."""
    points = get_ground_points(predictions.xyxy, view) / frame_size
    confirmed_points = points[predictions.is_confirmed].round(COORDINATE_DECIMALS).tolist()
    class_names = map(_get_class_name, predictions.classes[predictions.is_confirmed])
    return list(map(TrackPosition, class_names, confirmed_points))


def _get_class_name(class_id: int) -> str:
    return CLASS_NAMES[PEDESTRIAN if class_id == UNKNOWN_CLASS else class_id]
