"""Converts batches of tracks to trajectories of ground points, the input of all analytics."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_tracker.analytics.events import ActiveMovement, DeferredEvent, LineCrossing, TurningMovement
from edge_tracker.analytics.samples import Samples
from edge_tracker.datatypes.classes import PEDESTRIAN
from edge_tracker.datatypes.indexing import expand_ranges, find_runs
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.geometry.complex_polygons import PolygonSet

HYSTERESIS_BOX_SIZES = 0.25  # the hysteresis margin of lines and polygons
MIN_DISPLACEMENT_BOX_SIZES = 0.5  # from the first position, for a track to count as having moved
MAX_BOX_GROWTH_FACTOR = 1.5  # the box size in that threshold is capped at this multiple of the first box size
STOPPED_BOX_SIZES_PER_SECOND = 0.15  # about 0.4 m/s for a car
STATIONARY_RADIUS_BOX_SIZES = 0.2
MAX_STATIONARY_CHUNKS = 3
MAX_STEP_BOX_SIZES = 0.6  # a longer step is subdivided, so that entries and exits are timed accurately
MAX_SUBSTEP_COUNT = 8
MAX_TRAJECTORY_SAMPLES = 2000
MAX_TRAJECTORY_CROSSINGS = 200
# Maps the two ends of a chord of a polygon to two points just inside them.
CHORD_INSET_MATRIX = np.array([[0.99, 0.01], [0.01, 0.99]])
FRAME_EDGE_MARGIN_FRACTION = 0.004  # of the frame width
OBLIQUE_FOOTPRINT_RADIUS_FRACTION = 0.25  # of the shorter box side: the vertical radius of a footprint in perspective


def get_ground_points(xyxy: np.ndarray, view: str) -> np.ndarray:
    """Return the (n, 2) points where boxes touch the ground: bottom centers in an oblique `view`, else centers."""
    points = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    if view == "oblique":
        points[:, 1] = xyxy[:, 3]
    return points


class Trajectory:
    """The samples of one road user, from its first finalized position until its track ends."""

    def __init__(self, track_id: int, first_sample: Samples) -> None:
        self.track_id = track_id
        self.first_sample = Samples(first_sample.values.copy())
        self.last_sample = self.first_sample
        self.last_moving_sample = self.first_sample
        self.class_id = PEDESTRIAN
        self.has_moved = False
        self.crossings: deque[LineCrossing] = deque(maxlen=MAX_TRAJECTORY_CROSSINGS)  # those that were counted
        self.movement: TurningMovement | None = None  # the last complete one that was counted, else the last
        self._chunks: list[np.ndarray] = []  # one array of samples per batch
        self._sample_count = 0
        self._stationary_chunk_count = 0

    @property
    def is_road_user(self) -> bool:
        """False for a pedestrian that has never moved, which may be a poster or a mannequin."""
        return self.has_moved or self.class_id != PEDESTRIAN

    def append_samples(self, samples: Samples, class_id: int, *, has_moved: bool, is_stationary: bool) -> None:
        """Append one batch. Of a stationary period, however long, only the first and the last batches are kept."""
        self.class_id = max(class_id, PEDESTRIAN)  # UNKNOWN_CLASS counts as a pedestrian
        self.has_moved = self.has_moved or has_moved
        self._stationary_chunk_count = self._stationary_chunk_count + 1 if is_stationary else 0
        if self._stationary_chunk_count > MAX_STATIONARY_CHUNKS:
            self._sample_count -= len(self._chunks.pop(-2))

        chunk = samples.values.copy()
        self._chunks.append(chunk)
        self._sample_count += len(chunk)
        self.last_sample = Samples(chunk[-1])
        if not is_stationary:
            self.last_moving_sample = self.last_sample
        if self._sample_count > MAX_TRAJECTORY_SAMPLES:
            self._downsample_chunks()

    def get_samples(self, since: float = -math.inf) -> Samples:
        """Return the samples from the last one at or before the time `since`."""
        samples = Samples(np.concatenate(self._chunks))
        first_index = max(samples.time.searchsorted(since, "right") - 1, 0)
        return samples[first_index:]

    def _downsample_chunks(self) -> None:
        values = np.concatenate(self._chunks)
        self._sample_count = MAX_TRAJECTORY_SAMPLES // 2
        kept_indices = np.linspace(0, len(values) - 1, self._sample_count).astype(int)
        self._chunks = [values[kept_indices]]
        self._stationary_chunk_count = 0


class TrajectoryEvent(NamedTuple):
    """An event, and the trajectory that caused it."""

    trajectory: Trajectory
    event: DeferredEvent | ActiveMovement


@dataclass(frozen=True)
class TrajectoryBatch:
    """The n rows of one batch, grouped by trajectory, with interpolated rows within long steps.

    The first row of each trajectory repeats its last sample of the previous batch, or its first sample if it is new.
    """

    trajectories: list[Trajectory]
    samples: Samples
    points: np.ndarray  # (n,) `samples.point`, computed once
    trajectory_indices: np.ndarray  # (n,) indices into `trajectories`
    first_rows: np.ndarray  # (trajectories,)
    is_observed: np.ndarray  # (n,) False for a repeated or an interpolated row

    @property
    def stop_rows(self) -> np.ndarray:
        """The row after the last row of each trajectory."""
        return np.append(self.first_rows[1:], len(self.points))

    def iterate_new_rows(self) -> Iterator[tuple[Trajectory, range]]:
        """Yield each trajectory with its row indices, excluding the repeated first row."""
        first_rows = self.first_rows.tolist()
        stop_rows = [*first_rows[1:], len(self.points)]
        for trajectory, first_row, stop_row in zip(self.trajectories, first_rows, stop_rows, strict=True):
            yield trajectory, range(first_row + 1, stop_row)


class TrajectoryStore:
    """The trajectories of the tracks that have not ended."""

    def __init__(self, view: str, frame_size: tuple[int, int]) -> None:
        self._view = view
        self._frame_size = frame_size
        self.trajectories_by_id: dict[int, Trajectory] = {}

    def remove_trajectory(self, track_id: int) -> Trajectory | None:
        return self.trajectories_by_id.pop(track_id, None)

    def add_tracks(self, tracks: Tracks, polygons: PolygonSet | None = None) -> TrajectoryBatch:
        """Append the rows of `tracks`, of which there must be at least one, to new or existing trajectories.

        The batch has rows inside each of `polygons` that a trajectory passes through, even within one step.
        """
        samples = self._build_samples(tracks)
        first_rows, last_rows = find_runs(tracks.ids)
        trajectories = []
        for track_id, first_row in zip(tracks.ids[first_rows].tolist(), first_rows.tolist(), strict=True):
            if track_id not in self.trajectories_by_id:
                self.trajectories_by_id[track_id] = Trajectory(track_id, samples[first_row])
            trajectories.append(self.trajectories_by_id[track_id])
        trajectory_indices = np.arange(len(trajectories)).repeat(last_rows - first_rows + 1)

        origins = Samples(np.array([trajectory.first_sample.values for trajectory in trajectories]))
        last_moving = Samples(np.array([trajectory.last_moving_sample.values for trajectory in trajectories]))
        previous_samples = Samples(np.array([trajectory.last_sample.values for trajectory in trajectories]))
        has_moved = np.logical_or.reduceat(_is_displaced(samples, origins[trajectory_indices]), first_rows)
        is_stationary = np.logical_and.reduceat(_is_stationary(samples, last_moving[trajectory_indices]), first_rows)

        for trajectory, first_row, last_row, class_id, track_has_moved, track_is_stationary in zip(
            trajectories,
            first_rows.tolist(),
            last_rows.tolist(),
            tracks.classes[last_rows].tolist(),
            has_moved.tolist(),
            is_stationary.tolist(),
            strict=True,
        ):
            trajectory.append_samples(
                samples[first_row : last_row + 1],
                class_id,
                has_moved=track_has_moved,
                is_stationary=track_is_stationary,
            )
        return _build_batch(trajectories, samples, previous_samples, trajectory_indices, first_rows, polygons)

    def _build_samples(self, tracks: Tracks) -> Samples:
        frame_width, frame_height = self._frame_size
        left, top, right, bottom = tracks.xyxy.T
        width = np.maximum(right - left, 1)
        height = np.maximum(bottom - top, 1)
        if self._view == "overhead":
            radius_y = height / 2
        else:
            radius_y = np.minimum(width, height) * OBLIQUE_FOOTPRINT_RADIUS_FRACTION
        edge_distance = np.minimum(np.minimum(left, top), np.minimum(frame_width - right, frame_height - bottom))
        return Samples.from_columns(
            time=tracks.times,
            ground_xy=get_ground_points(tracks.xyxy, self._view),
            box_size=np.sqrt(width * height),
            radius_x=width / 2,
            radius_y=radius_y,
            center_y=(top + bottom) / 2,
            is_clipped=edge_distance < FRAME_EDGE_MARGIN_FRACTION * frame_width,
        )


def _is_displaced(samples: Samples, origins: Samples) -> np.ndarray:
    displacements = np.hypot(samples.x - origins.x, samples.center_y - origins.center_y)
    box_sizes = np.minimum(samples.box_size, MAX_BOX_GROWTH_FACTOR * origins.box_size)
    return displacements > MIN_DISPLACEMENT_BOX_SIZES * box_sizes


def _is_stationary(samples: Samples, last_moving_samples: Samples) -> np.ndarray:
    return abs(samples.point - last_moving_samples.point) < STATIONARY_RADIUS_BOX_SIZES * samples.box_size


def _build_batch(
    trajectories: list[Trajectory],
    samples: Samples,
    previous_samples: Samples,
    trajectory_indices: np.ndarray,
    first_rows: np.ndarray,
    polygons: PolygonSet | None,
) -> TrajectoryBatch:
    """Prefix each trajectory's `samples` with its row of `previous_samples`, and subdivide long steps."""
    step_starts = np.concatenate([samples.values[:1], samples.values[:-1]])
    step_starts[first_rows] = previous_samples.values
    steps = Samples(samples.values - step_starts)
    substep_counts = abs(steps.point) // (MAX_STEP_BOX_SIZES * samples.box_size) + 1
    substep_counts = np.minimum(substep_counts, MAX_SUBSTEP_COUNT).astype(int)

    # Substep 0 is the start of a step. Only the first step of each trajectory includes it.
    first_substeps = np.ones(len(samples), int)
    first_substeps[first_rows] = 0
    step_indices, substeps = expand_ranges(first_substeps, substep_counts + 1)
    step_fractions = substeps / substep_counts[step_indices]
    if polygons:
        chord_steps, chord_fractions = polygons.find_chords(Samples(step_starts).point, samples.point)
        if len(chord_steps):
            step_indices = np.append(step_indices, chord_steps.repeat(2))
            step_fractions = np.append(step_fractions, chord_fractions @ CHORD_INSET_MATRIX)
            order = np.lexsort((step_fractions, step_indices))
            step_indices = step_indices[order]
            step_fractions = step_fractions[order]
    is_observed = step_fractions == 1
    interpolated_values = step_starts[step_indices] + steps.values[step_indices] * step_fractions[:, None]
    batch_samples = Samples(np.where(is_observed[:, None], samples.values[step_indices], interpolated_values))
    return TrajectoryBatch(
        trajectories=trajectories,
        samples=batch_samples,
        points=batch_samples.point,
        trajectory_indices=trajectory_indices[step_indices],
        first_rows=(step_fractions == 0).nonzero()[0],
        is_observed=is_observed,
    )
