"""Restricts a path to the part that several other road users have also used, so that it leads to no single door.

The state is a pair of heat maps on the grid of published points: how many road users passed each cell, and how many
tracks began or ended near it. Pedestrians and wheeled road users have separate maps. The counts decay, so that one
household's trips never add up to several road users, and road users that travel together count once.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from edge_tracker.analytics.events import Conflict, FinishedTrack
from edge_tracker.datatypes.classes import PEDESTRIAN
from edge_tracker.privacy.coarsening import ResampledPath

HALF_LIFE_SECONDS = 3600.0
DECAY_INTERVAL_SECONDS = 60.0
DECAY_TOLERANCE_USERS = 0.5  # so that N recent road users meet a minimum of N
MIN_HEADWAY_SECONDS = 2.0  # road users that pass a cell within this time are one group
END_RADIUS_FRACTION = 0.05  # of the frame
MAX_SKIPPED_POINT_COUNT = 1  # a longer run of unshared points splits a path
# Where few tracks begin, the first shared point is opposite the door. The path then starts in the next block of the
# frame that is at least MIN_CUT_FRACTION away, which is the same position for all doors of a block.
BLOCKS_PER_FRAME = 3
MIN_CUT_FRACTION = 0.1

PASSED_MAP = 0
ENDED_MAP = 1

# Keys of the exported state, which are part of the stored view file's format.
COUNTS_KEY = "path_usage"
TIME_KEY = "path_usage_time"


class PathUsage:
    """`grid_step` is a fraction of the frame. Times are Unix times."""

    def __init__(self, grid_step: float) -> None:
        self.grid_step = grid_step
        self._side_cell_count = round(1 / grid_step) + 1
        # (is pedestrian, map, y, x)
        self._counts = np.zeros((2, 2, self._side_cell_count, self._side_cell_count))
        self._last_count_times = np.full(self._counts.shape, -math.inf)
        self._decay_time = -math.inf
        self._end_radius_cells = max(int(END_RADIUS_FRACTION / grid_step), 1)

    def record_track(self, track: FinishedTrack, path: ResampledPath, utc_offset: float) -> None:
        self._apply_decay(track.time + utc_offset)
        counts = self._counts[_get_layer(track.class_id)]
        last_count_times = self._last_count_times[_get_layer(track.class_id)]
        times = path.times + utc_offset
        x, y = self._find_cells(path.points)

        is_new = abs(times - last_count_times[PASSED_MAP, y, x]) >= MIN_HEADWAY_SECONDS
        cells = (PASSED_MAP, y[is_new], x[is_new])
        counts[cells] += 1  # adds once to a cell that is listed repeatedly
        last_count_times[cells] = times[is_new]

        ended_counts = counts[ENDED_MAP]
        is_counted = np.zeros(ended_counts.shape, bool)  # a track that returns to its start counts once
        for index in (0, -1):
            area = self._get_end_area(int(x[index]), int(y[index]))
            area_times = last_count_times[ENDED_MAP][area]
            is_new = abs(times[index] - area_times) >= MIN_HEADWAY_SECONDS
            area_times[is_new] = times[index]
            is_counted[area] |= is_new
        ended_counts += is_counted

    def select_shared_points(self, track: FinishedTrack, points: np.ndarray, min_user_count: int) -> np.ndarray:
        """Return the indices of those (n, 2) grid `points` of a recorded `track` that may be published."""
        counts = self._counts[_get_layer(track.class_id)]
        min_count = min_user_count + 1 - DECAY_TOLERANCE_USERS  # the counts include `track`
        x, y = self._find_cells(points)
        indices = (counts[PASSED_MAP, y, x] >= min_count).nonzero()[0]
        if len(indices) < len(points):
            split_positions = (np.diff(indices) > MAX_SKIPPED_POINT_COUNT + 1).nonzero()[0] + 1
            indices = max(np.split(indices, split_positions), key=len)
        if len(indices) < 2:
            return indices[:0]

        end_x, end_y = self._find_cells(track.points[[0, -1]])
        is_start_shared, is_end_shared = counts[ENDED_MAP, end_y, end_x] >= min_count
        if not is_start_shared or indices[0] > 0:
            indices = _cut_to_next_block(points, indices)
        if len(indices) and (not is_end_shared or indices[-1] < len(points) - 1):
            indices = _cut_to_next_block(points, indices[::-1])[::-1]
        return indices if len(indices) >= 2 else indices[:0]

    def is_conflict_position_shared(self, conflict: Conflict, utc_offset: float, min_user_count: int) -> bool:
        """Return whether `min_user_count` other road users passed `conflict.position`, in the layer of each class.

        The position lies on both paths, so one layer is not enough: a driveway crosses a shared sidewalk.
        """
        x, y = self._find_cells(np.array(conflict.position))
        # A conflict can precede the end of its tracks, and so the decay that `record_track` applies.
        decay_factor = _compute_decay_factor(max(conflict.time + utc_offset - self._decay_time, 0))
        # The counts may already include the road users of `conflict`.
        own_counts = Counter(map(_get_layer, (conflict.class_id, conflict.second_class_id)))
        return all(
            self._counts[layer, PASSED_MAP, y, x] * decay_factor - own_count >= min_user_count - DECAY_TOLERANCE_USERS
            for layer, own_count in own_counts.items()
        )

    def export_state(self, min_user_count: int) -> dict[str, Any]:
        """Return the cells that `min_user_count` road users have used. The others could show one person's path."""
        is_shared = self._counts >= min_user_count - DECAY_TOLERANCE_USERS
        if min_user_count == 0 or not is_shared.any():
            return {}
        shared_counts = np.where(is_shared, self._counts.round(), 0).astype(np.float32)
        return {COUNTS_KEY: shared_counts, TIME_KEY: self._decay_time // HALF_LIFE_SECONDS * HALF_LIFE_SECONDS}

    def restore_state(self, state: Mapping[str, Any]) -> None:
        """Load the result of `export_state`, unless it is absent or was made with another grid."""
        if TIME_KEY in state and np.shape(state.get(COUNTS_KEY, ())) == self._counts.shape:
            self._counts[:] = state[COUNTS_KEY]
            self._decay_time = float(state[TIME_KEY])

    def _apply_decay(self, time: float) -> None:
        # The absolute value also covers a clock that was set back.
        elapsed_seconds = abs(time - self._decay_time)
        if time - self._decay_time >= DECAY_INTERVAL_SECONDS or elapsed_seconds >= HALF_LIFE_SECONDS:
            self._counts *= _compute_decay_factor(elapsed_seconds)
            self._decay_time = time

    def _find_cells(self, points: np.ndarray) -> np.ndarray:
        """Return the (2, n) x and y indices of the (n, 2) `points`. Points outside the frame map to its edge."""
        return np.minimum(np.maximum(np.rint(points.T / self.grid_step), 0), self._side_cell_count - 1).astype(int)

    def _get_end_area(self, x: int, y: int) -> tuple[slice, slice]:
        radius = self._end_radius_cells
        return slice(max(y - radius, 0), y + radius + 1), slice(max(x - radius, 0), x + radius + 1)


def remove_path_usage(learned_state: Mapping[str, Any]) -> dict[str, Any]:
    """Return `learned_state` without the keys of `PathUsage.export_state`."""
    return {key: value for key, value in learned_state.items() if key not in (COUNTS_KEY, TIME_KEY)}


def _get_layer(class_id: int) -> int:
    return int(class_id == PEDESTRIAN)


def _compute_decay_factor(elapsed_seconds: float) -> float:
    return 0.5 ** (elapsed_seconds / HALF_LIFE_SECONDS)


def _cut_to_next_block(points: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Remove the first `indices` up to a block boundary, along the axis on which their `points` travel farther."""
    axis = abs(points[indices[-1]] - points[indices[0]]).argmax()
    coordinates = points[indices, axis]
    distant_positions = (abs(coordinates - coordinates[0]) >= MIN_CUT_FRACTION).nonzero()[0]
    if not len(distant_positions):
        return indices[:0]
    first_position = distant_positions[0]
    blocks = np.minimum(coordinates[first_position:] * BLOCKS_PER_FRAME, BLOCKS_PER_FRAME - 1).astype(int)
    later_positions = (blocks != blocks[0]).nonzero()[0]
    return indices[first_position + later_positions[0] :] if len(later_positions) else indices[:0]
