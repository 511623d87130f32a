"""Writes tracks as a MOTChallenge table, interpolating the frames between observations.

The row arrays in this module have the columns of `mot_columns`, with boxes in xyxy format until they are written.
"""

from __future__ import annotations

from collections import deque
from typing import TextIO

import numpy as np

from edge_tracker.datatypes.indexing import expand_ranges
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.formats.mot_columns import (
    BOX_COLUMNS,
    COLUMN_COUNT,
    FRAME_COLUMN,
    ID_COLUMN,
    SIZE_COLUMNS,
    TOP_LEFT_COLUMNS,
)
from edge_tracker.geometry import boxes

MIN_VISIBLE_FRACTION = 0.15
_ROW_FORMAT = "%d,%d,%.1f,%.1f,%.1f,%.1f,%.2f,%d\n"


class MotWriter:
    """Call `record_observed_frame` for each observation that the tracker receives, and `write_tracks` on its output.

    With `frame_size`, boxes are clipped to the frame, and those that are mostly outside it are left out.
    """

    def __init__(self, output: TextIO, frame_size: tuple[int, int] | None = None) -> None:
        self.frame_size = frame_size
        self._output = output
        self._pending_frame_numbers: deque[int] = deque()  # of the observations that are not finalized yet
        # The last finalized observation, which is the start of the next batch's interpolation.
        self._previous_frame_number = 0
        self._previous_rows = np.empty((0, COLUMN_COUNT))

    def record_observed_frame(self, frame_number: int) -> None:
        self._pending_frame_numbers.append(frame_number)

    def write_tracks(self, tracks: Tracks) -> None:
        """Write the rows of all frames up to the last observation in `tracks`, sorted by frame and then by id."""
        if len(tracks.observation_times) == 0:
            return
        # Observation 0 is the last one of the previous batch.
        batch_frame_numbers = [self._pending_frame_numbers.popleft() for _ in tracks.observation_times]
        frame_numbers = np.array([self._previous_frame_number, *batch_frame_numbers])
        observation_indices = tracks.observation_times.searchsorted(tracks.times) + 1
        observed_rows = np.column_stack(
            [frame_numbers[observation_indices], tracks.ids, tracks.xyxy, tracks.scores, tracks.classes]
        )

        interpolated_rows = _interpolate_rows(
            rows=np.concatenate([self._previous_rows, observed_rows]),
            observation_indices=np.concatenate([np.zeros(len(self._previous_rows), int), observation_indices]),
        )
        self._previous_frame_number = batch_frame_numbers[-1]
        self._previous_rows = observed_rows[observed_rows[:, FRAME_COLUMN] == self._previous_frame_number]
        self._write_rows(np.concatenate([observed_rows, interpolated_rows]))

    def _write_rows(self, rows: np.ndarray) -> None:
        if self.frame_size:
            whole_areas = boxes.compute_area(rows[:, BOX_COLUMNS])
            rows[:, BOX_COLUMNS] = rows[:, BOX_COLUMNS].clip(0, (*self.frame_size, *self.frame_size))
            rows = rows[boxes.compute_area(rows[:, BOX_COLUMNS]) > MIN_VISIBLE_FRACTION * whole_areas]
        rows = rows[np.lexsort((rows[:, ID_COLUMN], rows[:, FRAME_COLUMN]))]
        rows[:, SIZE_COLUMNS] -= rows[:, TOP_LEFT_COLUMNS]  # from (right, bottom) to (width, height)
        # Formatting all rows in one operation is faster than a loop.
        table_format = _ROW_FORMAT * len(rows)
        self._output.write(table_format % tuple(rows.ravel().tolist()))


def _interpolate_rows(rows: np.ndarray, observation_indices: np.ndarray) -> np.ndarray:
    """Return a row for each frame between two consecutive observations that both contain the same track.

    `rows` is (n, COLUMN_COUNT), in time order within each track, and `observation_indices` is (n,).
    Boxes are interpolated linearly. The score and the class are those of the earlier row.
    """
    track_order = np.argsort(rows[:, ID_COLUMN], kind="stable")
    rows = rows[track_order]
    is_same_track = np.diff(rows[:, ID_COLUMN]) == 0
    is_next_observation = np.diff(observation_indices[track_order]) == 1
    gap_starts = (is_same_track & is_next_observation).nonzero()[0]

    row_frame_numbers = rows[:, FRAME_COLUMN].astype(int)
    gap_indices, frame_numbers = expand_ranges(row_frame_numbers[gap_starts] + 1, row_frame_numbers[gap_starts + 1])
    earlier_rows = rows[gap_starts[gap_indices]]
    later_rows = rows[gap_starts[gap_indices] + 1]
    gap_frame_counts = later_rows[:, FRAME_COLUMN] - earlier_rows[:, FRAME_COLUMN]
    fractions = (frame_numbers - earlier_rows[:, FRAME_COLUMN]) / gap_frame_counts

    interpolated_rows = earlier_rows.copy()
    interpolated_rows[:, FRAME_COLUMN] = frame_numbers
    interpolated_rows[:, BOX_COLUMNS] += fractions[:, None] * (
        later_rows[:, BOX_COLUMNS] - earlier_rows[:, BOX_COLUMNS]
    )
    return interpolated_rows
