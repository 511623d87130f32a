"""Detects near misses by the post-encroachment time (PET) where two paths cross.

The PET is the time from the first road user clearing the crossing point until the second reaches it. Paths that meet
at a narrow angle are following, merging or passing, and are ignored. So are pairs of pedestrians.
"""

from __future__ import annotations

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_tracker.analytics.events import Conflict
from edge_tracker.analytics.samples import Samples, compute_ellipse_radius, divide_interval
from edge_tracker.analytics.trajectories import STOPPED_BOX_SIZES_PER_SECOND, Trajectory
from edge_tracker.datatypes.classes import PEDESTRIAN
from edge_tracker.geometry.complex_polygons import to_complex, to_frame_fractions
from edge_tracker.geometry.ground_plane import GroundPlane

SEGMENT_SECONDS = 0.5
MAX_SEGMENTS_PER_SECTION = 128
MAX_STORED_SEGMENTS = 20_000
MIN_CROSSING_ANGLE_RADIANS = math.radians(30)
MIN_SEGMENT_ANGLE_RADIANS = MIN_CROSSING_ANGLE_RADIANS / 3  # a looser prefilter, on single segments in the image
MAX_CLEARANCE_SECONDS = 4.0  # the longest time that both road users take to travel their own length
RETENTION_SECONDS = 90.0  # a section arrives up to 30 s late, and its track may then be occluded for as long
EVICTION_AGE_SECONDS = 1.2 * RETENTION_SECONDS  # so that segments are evicted in batches

# A local path samples a path at these arc length offsets from a crossing point.
LOCAL_PATH_OFFSETS_BOX_SIZES = np.linspace(-3, 3, 25)
BEHIND_INDEX = 8  # the offset -1
CROSSING_INDEX = 12  # the offset 0
AHEAD_INDEX = 16  # the offset 1

SEGMENT_DTYPE = np.dtype(
    [
        ("section_id", int),
        ("is_pedestrian", bool),
        ("start_time", float),
        ("start_arc_length", float),
        ("start_point", complex),
        ("vector", complex),
    ],
    align=True,
)


@dataclass(frozen=True)
class _PathSection:
    """A part of one trajectory, resampled at n equally spaced times."""

    trajectory_key: int  # unlike a reference to the trajectory, it does not keep the samples in memory
    track_id: int
    class_id: int
    times: np.ndarray  # (n,)
    points: np.ndarray  # (n,) complex pixels
    arc_lengths: np.ndarray  # (n,) pixels traveled while moving
    samples: Samples  # the first sample at or after each time, for the footprint

    def get_sample(self, arc_length: float) -> Samples:
        return self.samples[self.arc_lengths[:-1].searchsorted(arc_length)]

    def interpolate_time(self, arc_length: float) -> float:
        return np.interp(arc_length, self.arc_lengths, self.times)

    def interpolate_local_path(self, arc_length: float) -> np.ndarray:
        offsets = self.get_sample(arc_length).box_size * LOCAL_PATH_OFFSETS_BOX_SIZES
        return np.interp(arc_length + offsets, self.arc_lengths, self.points)


class _PathPosition(NamedTuple):
    section: _PathSection
    arc_length: float


class ConflictDetector:
    def __init__(self, max_pet_seconds: float, ground_plane: GroundPlane | None, frame_size: tuple[int, int]) -> None:
        self._max_pet_seconds = max_pet_seconds
        self._ground_plane = ground_plane
        self._frame_size = frame_size
        self._segments = np.zeros(0, SEGMENT_DTYPE)
        self._sections: dict[int, _PathSection] = {}  # by section id, oldest first
        self._next_section_id = 0

    def add_samples(self, trajectory: Trajectory, samples: Samples) -> list[Conflict]:
        """Store `samples`, the next section of `trajectory`, and return its conflicts with the stored sections."""
        end_time = samples.time[-1]
        start_time = max(samples.time[0], end_time - SEGMENT_SECONDS * MAX_SEGMENTS_PER_SECTION)
        times = divide_interval(start_time, end_time, math.ceil((end_time - start_time) / SEGMENT_SECONDS))
        points = np.interp(times, samples.time, samples.point)
        nearest_samples = samples[samples.time.searchsorted(times)]
        vectors = points[1:] - points[:-1]
        lengths = abs(vectors)
        is_moving = lengths > STOPPED_BOX_SIZES_PER_SECOND * SEGMENT_SECONDS * nearest_samples.box_size[1:]
        if not is_moving.any():
            return []
        arc_lengths = np.append(0, np.where(is_moving, lengths, 0.0).cumsum())

        # The start time distinguishes trajectories that have the same address at different times.
        trajectory_key = hash((id(trajectory), float(trajectory.first_sample.time)))
        section = _PathSection(
            trajectory_key, trajectory.track_id, trajectory.class_id, times, points, arc_lengths, nearest_samples
        )
        segments = np.zeros(len(vectors), SEGMENT_DTYPE)
        segments["section_id"] = self._next_section_id
        segments["is_pedestrian"] = trajectory.class_id == PEDESTRIAN
        segments["start_time"] = times[:-1]
        segments["start_arc_length"] = arc_lengths[:-1]
        segments["start_point"] = points[:-1]
        segments["vector"] = vectors
        segments = segments[is_moving]

        conflicts = self._find_conflicts(section, segments)
        self._sections[self._next_section_id] = section
        self._next_section_id += 1
        # Copying bytes is much faster than NumPy's field-by-field copy of a structured array.
        all_segments = np.concatenate([self._segments.view(np.uint8), segments.view(np.uint8)]).view(SEGMENT_DTYPE)
        self._segments = all_segments[-MAX_STORED_SEGMENTS:]
        return conflicts

    def evict_expired_sections(self, current_time: float) -> None:
        if len(self._segments) and self._segments[0]["start_time"] < current_time - EVICTION_AGE_SECONDS:
            self._segments = self._segments[self._segments["start_time"] > current_time - RETENTION_SECONDS]
        min_section_id = self._segments[0]["section_id"] if len(self._segments) else self._next_section_id
        while self._sections:
            oldest_section_id = next(iter(self._sections))
            if oldest_section_id >= min_section_id:
                break
            del self._sections[oldest_section_id]

    def _find_conflicts(self, section: _PathSection, segments: np.ndarray) -> list[Conflict]:
        """Return the conflict with the lowest PET between `section` and each other trajectory."""
        conflicts_by_trajectory: dict[int, Conflict] = {}
        for new_position, stored_position in self._find_crossing_points(section, segments):
            conflict = self._evaluate_crossing(new_position, stored_position)
            if conflict is None:
                continue
            trajectory_key = stored_position.section.trajectory_key
            previous_conflict = conflicts_by_trajectory.get(trajectory_key)
            if previous_conflict is None or conflict.pet_seconds <= previous_conflict.pet_seconds:
                conflicts_by_trajectory[trajectory_key] = conflict
        return list(conflicts_by_trajectory.values())

    def _find_crossing_points(
        self, section: _PathSection, new_segments: np.ndarray
    ) -> list[tuple[_PathPosition, _PathPosition]]:
        """Intersect `new_segments` with the stored segments that are close in time. Return (new, stored) positions."""
        stored_segments = self._segments
        stored_times = stored_segments["start_time"]
        max_gap_seconds = self._max_pet_seconds + MAX_CLEARANCE_SECONDS
        is_candidate = stored_times > section.times[0] - max_gap_seconds
        is_candidate &= stored_times < section.times[-1] + max_gap_seconds
        if section.class_id == PEDESTRIAN:
            is_candidate &= ~stored_segments["is_pedestrian"]
        candidate_indices = is_candidate.nonzero()[0]
        if not len(candidate_indices):
            return []

        # (new, candidates): the stored segments in coordinates where the new one runs from 0 to 1 on the real axis.
        scales = 1 / new_segments["vector"][:, None]
        starts = (stored_segments["start_point"][candidate_indices] - new_segments["start_point"][:, None]) * scales
        vectors = stored_segments["vector"][candidate_indices] * scales
        crosses_real_axis = (starts.imag < 0) != (starts.imag + vectors.imag < 0)
        can_reach_unit_interval = abs(starts.real - 0.5) <= abs(vectors.real) + 0.5
        new_indices, columns = (crosses_real_axis & can_reach_unit_interval).nonzero()
        stored_indices = candidate_indices[columns]
        starts = starts[new_indices, columns]
        vectors = vectors[new_indices, columns]

        stored_fractions = -starts.imag / vectors.imag
        new_fractions = starts.real + stored_fractions * vectors.real
        is_crossing = (new_fractions >= 0) & (new_fractions < 1)
        is_crossing &= abs(new_segments["start_time"][new_indices] - stored_times[stored_indices]) < max_gap_seconds
        is_crossing &= abs(vectors.imag) > abs(vectors) * math.sin(MIN_SEGMENT_ANGLE_RADIANS)

        crossing_points = []
        for index in is_crossing.nonzero()[0]:
            stored_segment = stored_segments[stored_indices[index]]
            stored_section = self._sections[stored_segment["section_id"]]
            new_position = _locate_on_segment(section, new_segments[new_indices[index]], new_fractions[index])
            stored_position = _locate_on_segment(stored_section, stored_segment, stored_fractions[index])
            crossing_points.append((new_position, stored_position))
        return crossing_points

    def _evaluate_crossing(self, *positions: _PathPosition) -> Conflict | None:
        """Return the conflict at a crossing point, given its position on each of two paths, or None."""
        if positions[0].section.trajectory_key == positions[1].section.trajectory_key:
            return None
        first, second = sorted(positions, key=lambda position: position.section.interpolate_time(position.arc_length))

        image_paths = np.array([section.interpolate_local_path(arc_length) for section, arc_length in (first, second)])
        if not _is_transverse_crossing(self._project_to_ground(image_paths)):
            return None

        chords = _compute_chords(image_paths)
        footprints = np.array([section.get_sample(arc_length).values for section, arc_length in (first, second)])
        first_clearance, second_clearance = _compute_clearance_distances(Samples(footprints), chords / abs(chords))
        exit_time = first.section.interpolate_time(first.arc_length + first_clearance)
        entry_time = second.section.interpolate_time(second.arc_length - second_clearance)
        if entry_time - exit_time > self._max_pet_seconds:
            return None

        crossing_point = np.interp(first.arc_length, first.section.arc_lengths, first.section.points)
        x, y = to_frame_fractions(np.asarray(crossing_point), self._frame_size).tolist()
        return Conflict(
            time=float(max(entry_time, exit_time)),
            class_id=first.section.class_id,
            second_class_id=second.section.class_id,
            pet_seconds=max(float(entry_time - exit_time), 0.0),
            position=(x, y),
            track_id=first.section.track_id,
            second_track_id=second.section.track_id,
        )

    def _project_to_ground(self, paths: np.ndarray) -> np.ndarray:
        """Convert complex pixels to complex meters. Without a calibration, return `paths` unchanged."""
        if self._ground_plane is None:
            return paths
        ground_points = self._ground_plane.image_to_ground(to_frame_fractions(paths.ravel(), self._frame_size))
        return to_complex(ground_points).reshape(paths.shape)


def _locate_on_segment(section: _PathSection, segment: np.void, fraction: float) -> _PathPosition:
    return _PathPosition(section, segment["start_arc_length"] + fraction * abs(segment["vector"]))


def _compute_chords(local_paths: np.ndarray) -> np.ndarray:
    """Return the vector of each local path from one box size before the crossing point to one box size after it."""
    return local_paths[:, AHEAD_INDEX] - local_paths[:, BEHIND_INDEX]


def _is_transverse_crossing(local_paths: np.ndarray) -> bool:
    """Return whether the (2, 25) `local_paths` meet at a wide angle, and each diverges from the other at one end.

    Two road users that take one bend on slightly different lines can meet at a wide angle, but do not diverge.
    """
    chords = _compute_chords(local_paths)
    angle = abs(cmath.phase(chords[0] * chords[1].conjugate()))
    if not MIN_CROSSING_ANGLE_RADIANS < angle < math.pi - MIN_CROSSING_ANGLE_RADIANS:
        return False
    endpoints = local_paths[:, [0, -1]]
    distances_to_other_path = abs(endpoints[:, :, None] - local_paths[::-1, None]).min(axis=2)
    baselines = np.maximum(abs(endpoints - local_paths[:, CROSSING_INDEX, None]), abs(chords[:, None]))
    is_diverging = distances_to_other_path > math.sin(MIN_CROSSING_ANGLE_RADIANS) * baselines
    return bool(is_diverging.any(axis=1).all())


def _compute_clearance_distances(samples: Samples, headings: np.ndarray) -> np.ndarray:
    """Return the distance from the crossing point within which each of two road users obstructs the other.

    A diagonal car fills little of its axis-aligned box, so its width is derived from the box and its heading.
    """
    half_lengths = samples.compute_footprint_radius(headings)
    half_widths = (samples.radius_x + samples.radius_y) / (abs(headings.real) + abs(headings.imag)) - half_lengths
    radii_along_other_path = compute_ellipse_radius(half_lengths, half_widths, headings[0] / headings[1])
    return half_lengths + radii_along_other_path[::-1]
