"""The tracks that have been output and have not ended: their ids, their class votes and whether they have moved."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edge_tracker.datatypes.classes import CLASS_GROUPS, TWO_WHEELER_GROUP, UNKNOWN_CLASS
from edge_tracker.tracking.log_boxes import CENTER, compute_areas, compute_squared_norms
from edge_tracker.tracking.masks import is_all_true, is_any_true
from edge_tracker.tracking.measurements import Measurements
from edge_tracker.tracking.scene_model import SceneModel

MOVED_SQUARED_DISTANCE = 0.25  # box sizes squared, from the track's first position

# For how long a track that has never moved is reported, by class group.
MAX_UNMOVED_SECONDS_BY_GROUP = np.array(
    [
        120,  # person: after that, it is a poster or a mannequin
        -np.inf,  # two-wheeler: not a road user until it is ridden
        np.inf,  # vehicle
        np.inf,  # unknown
    ]
)

CLASS_CHANGE_VOTE_RATIO = 1.5  # the lead that another class needs to replace the reported one
# A rider is often detected without the two-wheeler, but a pedestrian is seldom detected with one.
TWO_WHEELER_VOTE_WEIGHT = 2.5

_CLASS_COUNT = len(CLASS_GROUPS)  # including UNKNOWN_CLASS, which indexes the last entry
_VOTE_WEIGHTS = np.where(CLASS_GROUPS == TWO_WHEELER_GROUP, TWO_WHEELER_VOTE_WEIGHT, 1.0)
_VOTE_WEIGHTS[UNKNOWN_CLASS] = 0

_RECORD_DTYPE = np.dtype(
    [
        ("key", float),
        ("id", int),
        ("class_id", int),
        ("class_votes", float, _CLASS_COUNT),
        ("has_moved", bool),
        # The sum of each score minus the high-confidence score. It is negative for signs and manhole covers.
        ("score_margin", float),
        ("start_time", float),
        ("first_log_box", float, 4),
        ("last_log_box", float, 4),
    ]
)


class TrackLabels(NamedTuple):
    """Each array has one entry per track."""

    ids: np.ndarray
    classes: np.ndarray
    is_road_user: np.ndarray
    has_moved: np.ndarray


class TrackRegistry:
    """The caller identifies tracks by its own keys. The registry gives them consecutive ids from 1."""

    def __init__(self, scene_model: SceneModel) -> None:
        self._scene_model = scene_model
        self._records = np.zeros(0, _RECORD_DTYPE)
        self._last_id = 0

    @property
    def keys(self) -> np.ndarray:
        """The keys of the registered tracks, in ascending order."""
        return self._records["key"]

    def get_start_times(self, keys: np.ndarray) -> np.ndarray:
        return self._records["start_time"][self.keys.searchsorted(keys)]

    def register_tracks(self, keys: np.ndarray, first_measurements: Measurements) -> None:
        new_records = np.zeros(len(keys), _RECORD_DTYPE)
        new_records["key"] = keys
        new_records["id"] = self._last_id + 1 + np.arange(len(keys))
        new_records["class_id"] = UNKNOWN_CLASS
        new_records["start_time"] = first_measurements.times
        new_records["first_log_box"] = first_measurements.log_boxes.T
        new_records["last_log_box"] = new_records["first_log_box"]
        self._last_id += len(keys)
        records = np.concatenate([self._records, new_records])
        self._records = records[records["key"].argsort()]

    def add_class_votes(self, keys: np.ndarray, classes: np.ndarray, scores: np.ndarray) -> None:
        """Count one vote per measurement, weighted by its score. A key may occur more than once."""
        records = self._records
        indices = self.keys.searchsorted(keys)
        score_margins = scores - self._scene_model.score_calibrator.high_confidence_score
        records["score_margin"] += np.bincount(indices, score_margins, len(records))

        votes = records["class_votes"]
        flat_indices = indices * _CLASS_COUNT + classes % _CLASS_COUNT
        votes += np.bincount(flat_indices, scores * _VOTE_WEIGHTS[classes], votes.size).reshape(votes.shape)
        current_classes = records["class_id"]
        leading_classes = votes.argmax(axis=1)
        if is_any_true(leading_classes != current_classes):
            current_votes = votes[np.arange(len(records)), current_classes]
            changes_class = votes.max(axis=1) > CLASS_CHANGE_VOTE_RATIO * current_votes
            np.copyto(current_classes, leading_classes, where=changes_class)

    def record_displacements(self, keys: np.ndarray, log_boxes: np.ndarray) -> None:
        """Mark the tracks whose (4, n) `log_boxes` are away from their first position as having moved."""
        records = self._records
        indices = self.keys.searchsorted(keys)
        displacements = log_boxes[CENTER] - records["first_log_box"][indices, CENTER].T
        squared_distances = compute_squared_norms(displacements)
        records["has_moved"][indices] |= squared_distances > MOVED_SQUARED_DISTANCE * compute_areas(log_boxes)

    def update_positions(self, keys: np.ndarray, log_boxes: np.ndarray, time: float) -> TrackLabels:
        """Record the latest (4, n) `log_boxes` of the tracks with `keys`, and return their labels at `time`."""
        records = self._records
        indices = self.keys.searchsorted(keys)
        records["last_log_box"][indices] = log_boxes.T
        ids = records["id"][indices]
        classes = records["class_id"][indices]
        has_moved = records["has_moved"][indices]
        if is_all_true(has_moved):
            return TrackLabels(ids, classes, has_moved, has_moved)

        self.record_displacements(keys, log_boxes)
        has_moved = records["has_moved"][indices]
        is_recent = records["start_time"][indices] > time - MAX_UNMOVED_SECONDS_BY_GROUP[CLASS_GROUPS[classes]]
        has_high_scores = records["score_margin"][indices] > 0
        return TrackLabels(ids, classes, has_moved | (is_recent & has_high_scores), has_moved)

    def end_tracks(self, is_ending: np.ndarray) -> tuple[int, ...]:
        """Delete the tracks that `is_ending` selects, in the order of `keys`, and return their ids."""
        if not is_any_true(is_ending):
            return ()
        ended_records = self._records[is_ending]
        self._records = self._records[~is_ending]
        moved_records = ended_records[ended_records["has_moved"]]
        self._scene_model.record_endpoints(moved_records["first_log_box"].T, moved_records["last_log_box"].T)
        return tuple(ended_records["id"].tolist())
