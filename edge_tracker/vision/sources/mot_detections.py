"""A MOTChallenge sequence whose recorded detections replace the detector."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from edge_tracker.datatypes.classes import CLASS_NAMES, UNKNOWN_CLASS
from edge_tracker.datatypes.detections import EMPTY_DETECTIONS, MAX_DETECTIONS, Detections
from edge_tracker.errors import UserError
from edge_tracker.formats.mot_columns import CLASS_COLUMN, FRAME_COLUMN, SCORE_COLUMN, SIZE_COLUMNS, TOP_LEFT_COLUMNS
from edge_tracker.formats.mot_reader import read_mot_table, read_sequence_info
from edge_tracker.vision.detection.probabilities import apply_sigmoid
from edge_tracker.vision.frame import Frame
from edge_tracker.vision.sources.input_quality import InputQuality

DETECTIONS_FILE = Path("det", "det.txt")  # relative to the sequence directory
MIN_BOX_SIDE_PIXELS = 0.01  # some detectors clip a box to zero size at the frame border
MISSING_SCORE = -1
ROUNDING_TOLERANCE_FRAMES = 1e-6
PEDESTRIAN_BENCHMARK_PATTERN = r"MOT(16|17|20)-"  # the names of sequences whose detections are all pedestrians


class MotDetectionSource:
    """A `Recording` without pixels. Only frames 1, 1 + frame_stride, ... are returned.

    `default_class` is the name of the class of the detections that have none.
    """

    has_pixels = False

    def __init__(
        self, directory: Path, frame_stride: int = 1, seek_seconds: float = 0.0, default_class: str | None = None
    ) -> None:
        self._path = directory / DETECTIONS_FILE
        self._seek_seconds = seek_seconds
        self.input_quality = InputQuality()
        self._sequence_info = read_sequence_info(directory)
        self._frame_stride = frame_stride
        self.size = self._sequence_info.frame_size
        self.total_frame_count: int | None = self._sequence_info.frame_count
        self.frame_count = 0
        self.duration_seconds = 0.0

        rows = _read_detection_rows(self._path, self._sequence_info.frame_count)
        if default_class:
            rows[rows[:, CLASS_COLUMN] == UNKNOWN_CLASS, CLASS_COLUMN] = CLASS_NAMES.index(default_class)
        top_left = rows[:, TOP_LEFT_COLUMNS]
        xyxy = np.column_stack([top_left, top_left + rows[:, SIZE_COLUMNS]])
        scores = _convert_to_probabilities(rows[:, SCORE_COLUMN])
        self._detections = Detections(xyxy, scores, rows[:, CLASS_COLUMN].astype(int))
        self._frame_numbers = rows[:, FRAME_COLUMN].copy()  # sorted; one per detection

    def require_classes(self) -> None:
        """Raise UserError if a detection has no class, since it would be counted as a pedestrian."""
        is_pedestrian_benchmark = re.match(PEDESTRIAN_BENCHMARK_PATTERN, self._sequence_info.name)
        if (self._detections.classes == UNKNOWN_CLASS).any() and not is_pedestrian_benchmark:
            raise UserError(
                f"{self._path}: detections have no class in the eighth column; "
                f"set the camera's `default_class` to one of {', '.join(CLASS_NAMES)}"
            )

    def read_frame(self, due_time: float) -> Frame | None:
        fps = self._sequence_info.fps
        earliest_index = max(self.frame_count, max(due_time, self._seek_seconds) * fps - ROUNDING_TOLERANCE_FRAMES)
        frame_index = math.ceil(earliest_index / self._frame_stride) * self._frame_stride
        frame_number = frame_index + 1
        self.frame_count = min(frame_number, self._sequence_info.frame_count)
        self.duration_seconds = self.frame_count / fps
        if frame_number > self._sequence_info.frame_count:
            return None
        start_row, stop_row = self._frame_numbers.searchsorted((frame_number, frame_number + 1))
        return Frame(frame_index / fps, frame_number, self.size, self._detections[start_row:stop_row])

    def close(self) -> None:
        self._detections = EMPTY_DETECTIONS


def _read_detection_rows(path: Path, frame_count: int) -> np.ndarray:
    """Return the validated (n, 8) MOTChallenge rows of `path`, sorted by frame, without empty boxes."""
    rows = read_mot_table(path, frame_count)
    rows = rows[(rows[:, SIZE_COLUMNS] >= MIN_BOX_SIDE_PIXELS).all(axis=1)]
    is_valid_class = np.isin(rows[:, CLASS_COLUMN], range(UNKNOWN_CLASS, len(CLASS_NAMES)))
    if not is_valid_class.all():
        raise UserError(
            f"{path}: the eighth column must be a class id from 0 to {len(CLASS_NAMES) - 1}, "
            f"or {UNKNOWN_CLASS} if unknown, got {rows[is_valid_class.argmin(), CLASS_COLUMN]:g}"
        )
    _, detections_per_frame = np.unique(rows[:, FRAME_COLUMN], return_counts=True)
    if detections_per_frame.max(initial=0) > MAX_DETECTIONS:
        raise UserError(f"{path}: more than {MAX_DETECTIONS} detections in one frame")
    return rows


def _convert_to_probabilities(scores: np.ndarray) -> np.ndarray:
    """Map (n,) `scores` to [0, 1]. MOTChallenge does not define their scale."""
    if (scores == MISSING_SCORE).all():
        return np.ones_like(scores)
    if scores.min() < 0:  # classifier margins
        return apply_sigmoid(scores)
    if scores.max() > 1:  # percentages, or another positive scale
        return scores / scores.max()
    return scores
