"""Completes the boxes that the frame's edge truncates, and extends tracks to the edge where their motion supports it.

A truncated box has the wrong ground point and speed. And an object that enters or leaves between two observations
crosses part of the frame unobserved, which for a fast vehicle can be most of it.

Track i is the columns `first_indices[i]` to `last_indices[i]` of the arrays, inclusive, in order of time.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edge_tracker.geometry import boxes
from edge_tracker.tracking.log_boxes import CENTER, LOG_SIZE, compute_areas, log_boxes_to_xyxy

# A side this close to the frame's edge is truncated.
EDGE_TOLERANCE_PIXELS = 2.0
EDGE_TOLERANCE_BOX_SIDES = 0.03

MAX_EXTENSION_SECONDS = 0.6
MIN_EXTENSION_SPEED_BOX_SIZES_PER_SECOND = 0.5
# An object that is more visible than this at the adjacent observation would have been detected in it.
MAX_UNDETECTED_VISIBLE_FRACTION = 0.9
MAX_EXTENSION_LOG_SIZE_CHANGE = 0.3


class TimedBoxes(NamedTuple):
    log_boxes: np.ndarray  # (4, n)
    times: np.ndarray


def find_truncated_sides(log_boxes: np.ndarray, frame_size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return whether the left and top sides lie on the frame's edge, and the right and bottom sides. Each is (2, n)."""
    sides = np.exp(log_boxes[LOG_SIZE])
    tolerances = EDGE_TOLERANCE_PIXELS + EDGE_TOLERANCE_BOX_SIDES * sides
    is_start_truncated = abs(log_boxes[CENTER] - sides / 2) < tolerances
    is_end_truncated = abs(log_boxes[CENTER] + sides / 2 - np.array(frame_size)[:, None]) < tolerances
    return is_start_truncated, is_end_truncated


def complete_truncated_boxes(boxes_by_track: TimedBoxes, track_keys: np.ndarray, frame_size: tuple[int, int]) -> None:
    """Extend each truncated box past the frame's edge, in place, to the size of its track's nearest whole box."""
    log_boxes, times = boxes_by_track
    sides = np.exp(log_boxes[LOG_SIZE])
    is_start_truncated, is_end_truncated = find_truncated_sides(log_boxes, frame_size)
    is_truncated = (is_start_truncated | is_end_truncated).any(axis=0)
    truncated_indices = is_truncated.nonzero()[0]
    whole_indices = (~is_truncated).nonzero()[0]
    if not len(truncated_indices) or not len(whole_indices):
        return

    # The whole boxes before and after each truncated one: (2, truncated count).
    neighbors = whole_indices.take(whole_indices.searchsorted(truncated_indices) - [[1], [0]], mode="clip")
    is_same_track = track_keys[neighbors] == track_keys[truncated_indices]
    time_distances = np.where(is_same_track, abs(times[neighbors] - times[truncated_indices]), np.inf)
    has_reference = is_same_track.any(axis=0)
    reference_indices = np.choose(time_distances.argmin(axis=0), neighbors)[has_reference]
    indices = truncated_indices[has_reference]

    # A visible side that is longer than the reference's shows that the object is nearer to the camera.
    visible_sides = sides[:, indices]
    reference_sides = sides[:, reference_indices]
    whole_sides = reference_sides * np.maximum((visible_sides / reference_sides).max(axis=0), 1)
    directions = is_end_truncated[:, indices].astype(int) - is_start_truncated[:, indices]
    log_boxes[CENTER, indices] += directions * (whole_sides - visible_sides) / 2
    log_boxes[LOG_SIZE, indices] = np.log(np.where(directions, whole_sides, visible_sides))


def extend_tracks(
    boxes_by_track: TimedBoxes,
    first_indices: np.ndarray,
    last_indices: np.ndarray,
    includes_track_start: np.ndarray,
    observation_times: np.ndarray,
    frame_size: tuple[int, int],
) -> tuple[TimedBoxes, np.ndarray]:
    """Add a box at the observation before a track enters the frame, and at the one after it leaves.

    `includes_track_start` is false for a track whose earlier boxes are no longer given. Return all boxes, in the same
    order, and for each the index of the given box that it is or was extrapolated from.
    """
    has_velocity = last_indices > first_indices
    start_indices = first_indices[has_velocity & includes_track_start]
    entry_indices, entries = _extrapolate_ends(boxes_by_track, start_indices, -1, observation_times, frame_size)
    exit_indices, exits = _extrapolate_ends(
        boxes_by_track, last_indices[has_velocity], 1, observation_times, frame_size
    )
    source_indices = np.concatenate([entry_indices, np.arange(len(boxes_by_track.times)), exit_indices])
    order = source_indices.argsort(kind="stable")
    log_boxes, times = (np.concatenate(parts, axis=-1) for parts in zip(entries, boxes_by_track, exits, strict=True))
    return TimedBoxes(log_boxes[:, order], times[order]), source_indices[order]


def _extrapolate_ends(
    boxes_by_track: TimedBoxes,
    end_indices: np.ndarray,
    direction: int,
    observation_times: np.ndarray,
    frame_size: tuple[int, int],
) -> tuple[np.ndarray, TimedBoxes]:
    """Extrapolate the boxes at `end_indices` to the previous (`direction` -1) or next (+1) of `observation_times`.

    Return the indices of the ends whose object is then further outside the frame, and those extrapolated boxes.
    """
    log_boxes, times = boxes_by_track
    end_times = times[end_indices]
    end_boxes = log_boxes[:, end_indices]
    velocities = (end_boxes - log_boxes[:, end_indices - direction]) / (end_times - times[end_indices - direction])
    observation_indices = observation_times.searchsorted(end_times)
    target_times = observation_times.take(observation_indices + direction, mode="clip")
    seconds = target_times - end_times
    changes = velocities * seconds
    changes[LOG_SIZE] = changes[LOG_SIZE].clip(-MAX_EXTENSION_LOG_SIZE_CHANGE, MAX_EXTENSION_LOG_SIZE_CHANGE)
    target_boxes = end_boxes + changes

    speeds = np.hypot(*velocities[CENTER]) / np.sqrt(compute_areas(end_boxes))
    end_visible_fractions = _compute_visible_fractions(end_boxes, frame_size)
    target_visible_fractions = _compute_visible_fractions(target_boxes, frame_size)
    # An end outside `observation_times` is extended in another batch.
    is_supported = observation_times.take(observation_indices, mode="clip") == end_times
    is_supported &= (seconds != 0) & (abs(seconds) <= MAX_EXTENSION_SECONDS)
    is_supported &= speeds > MIN_EXTENSION_SPEED_BOX_SIZES_PER_SECOND
    is_supported &= target_visible_fractions < MAX_UNDETECTED_VISIBLE_FRACTION * end_visible_fractions
    return end_indices[is_supported], TimedBoxes(target_boxes[:, is_supported], target_times[is_supported])


def _compute_visible_fractions(log_boxes: np.ndarray, frame_size: tuple[int, int]) -> np.ndarray:
    frame_xyxy = np.array([0, 0, *frame_size])
    return boxes.compute_intersection_area(log_boxes_to_xyxy(log_boxes), frame_xyxy) / compute_areas(log_boxes)
