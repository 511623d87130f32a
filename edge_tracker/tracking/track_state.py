"""The state of the online tracker's tracks."""

from __future__ import annotations

import math

import numpy as np

from edge_tracker.datatypes.detections import COLOR_FEATURE_COUNT
from edge_tracker.tracking.kalman import FILTER_SHAPE, KalmanFilters
from edge_tracker.tracking.row_views import define_row_view

CONFIRMED_LOG_ODDS = 1.5  # a track is tentative below this value, and confirmed from it
NO_ORIGINAL_KEY = 0  # keys start at 1

_FILTER_ROWS = slice(0, math.prod(FILTER_SHAPE))
_FIRST_COLOR_ROW = 31
_ROW_COUNT = _FIRST_COLOR_ROW + COLOR_FEATURE_COUNT


class TrackStates:
    """n tracks, one per column of a float `array`. Each view has the shape (n,) unless another is given."""

    # Rows 0 to 19 belong to `filters`. These two views are shortcuts into them.
    log_boxes: np.ndarray = define_row_view(slice(0, 4))  # (4, n)
    centers: np.ndarray = define_row_view(slice(0, 2))  # (2, n)

    track_keys: np.ndarray = define_row_view(20)  # internal; the ids that are reported come from TrackRegistry
    tracklet_keys: np.ndarray = define_row_view(21)  # of the current tracklet
    classes: np.ndarray = define_row_view(22)
    log_odds: np.ndarray = define_row_view(23)  # the track score: log-odds that the track is a real object
    scores: np.ndarray = define_row_view(24)  # of the last measurement
    missed_seconds: np.ndarray = define_row_view(25)  # time since the last measurement in which it was inspected
    start_times: np.ndarray = define_row_view(26)
    last_measurement_times: np.ndarray = define_row_view(27)
    last_motion_times: np.ndarray = define_row_view(28)  # equal to start_times until the track moves
    last_class_times: np.ndarray = define_row_view(29)  # when a measurement last set the class
    original_keys: np.ndarray = define_row_view(30)  # the track that this one duplicates, or NO_ORIGINAL_KEY
    colors: np.ndarray = define_row_view(slice(_FIRST_COLOR_ROW, _ROW_COUNT))  # (COLOR_FEATURE_COUNT, n)

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __len__(self) -> int:
        return self.array.shape[1]

    @staticmethod
    def create_zeros(track_count: int) -> TrackStates:
        return TrackStates(np.zeros((_ROW_COUNT, track_count)))

    @property
    def filters(self) -> KalmanFilters:
        """A view of the tracks' Kalman filters."""
        return KalmanFilters(self.array[_FILTER_ROWS].reshape(*FILTER_SHAPE, -1))

    @property
    def is_confirmed(self) -> np.ndarray:
        return self.log_odds >= CONFIRMED_LOG_ODDS

    @property
    def is_tentative(self) -> np.ndarray:
        return self.log_odds < CONFIRMED_LOG_ODDS

    def take_columns(self, indices: np.ndarray) -> TrackStates:
        """Return a copy of the tracks at the integer `indices`."""
        return TrackStates(self.array.take(indices, 1))

    def filter_columns(self, mask: np.ndarray) -> TrackStates:
        """Return a copy of the tracks where the boolean `mask` is true."""
        return TrackStates(self.array.compress(mask, 1))

    def put_columns(self, indices: np.ndarray, tracks: TrackStates) -> None:
        """Overwrite the tracks at `indices`: the inverse of `take_columns`."""
        self.array[:, indices] = tracks.array

    def append_columns(self, tracks: TrackStates) -> None:
        self.array = np.concatenate([self.array, tracks.array], axis=1)
