"""Quantizes times, points and paths. Points are fractions of the frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

import numpy as np

from edge_tracker.geometry.complex_polygons import to_complex
from edge_tracker.geometry.polygons import PolygonVertices, is_inside_any_polygon
from edge_tracker.protocol.schema import MAX_PATH_POINTS

UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
ROUNDING_TOLERANCE_STEPS = 1e-4  # so that floating-point error does not round an exact multiple down
COORDINATE_DECIMALS = 4
SUBDIVISION_COUNT = 2  # resampled points per published point, so that a path marks every cell that it passes
# A grid point often lies exactly on the edge of a mask, so it is tested at these four offsets.
MASK_PROBE_OFFSETS = 1e-5 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])


class ResampledPath(NamedTuple):
    """A path with points spaced by distance and not by time, so that they reveal neither speed nor stops."""

    times: np.ndarray  # (n,)
    points: np.ndarray  # (n, 2)


def quantize_time(utc_seconds: float, step_seconds: float) -> datetime:
    """Round `utc_seconds` down to a multiple of `step_seconds`."""
    step_count = math.floor(utc_seconds / step_seconds + ROUNDING_TOLERANCE_STEPS)
    return UNIX_EPOCH + timedelta(milliseconds=round(step_count * step_seconds * 1000))


def quantize_points(
    points: np.ndarray, grid_step: float, masks: Sequence[PolygonVertices]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 2) `points` rounded to the grid, and whether each is outside `masks` before and after rounding."""
    grid_points = ((points / grid_step).round() * grid_step).clip(0, 1).round(COORDINATE_DECIMALS)
    grid_points += 0.0  # converts -0.0 to 0.0
    if not masks:
        return grid_points, np.ones(len(points), bool)
    probes = np.concatenate([points[None], grid_points + MASK_PROBE_OFFSETS[:, None]])  # (5, n, 2)
    is_probe_masked = is_inside_any_polygon(probes.reshape(-1, 2), masks).reshape(probes.shape[:2])
    return grid_points, ~is_probe_masked.any(axis=0)


def resample_path(times: np.ndarray, points: np.ndarray, grid_step: float) -> ResampledPath:
    path = to_complex(points)
    arc_lengths = np.zeros(len(path))
    abs(path[1:] - path[:-1]).cumsum(out=arc_lengths[1:])
    step_count = min(int(arc_lengths[-1] / grid_step), MAX_PATH_POINTS - 1) * SUBDIVISION_COUNT
    resampled_arc_lengths = np.arange(step_count + 1) * (arc_lengths[-1] / max(step_count, 1))
    resampled_points = np.interp(resampled_arc_lengths, arc_lengths, path).view(float).reshape(-1, 2)
    return ResampledPath(np.interp(resampled_arc_lengths, arc_lengths, times), resampled_points)


def quantize_path(
    path: ResampledPath, grid_step: float, trim_radius: float, masks: Sequence[PolygonVertices]
) -> ResampledPath:
    """Return the grid points of `path` that are in the frame, outside `masks` and `trim_radius` from both its ends.

    A single remaining point is dropped.
    """
    points = path.points[::SUBDIVISION_COUNT]
    grid_points, is_unmasked = quantize_points(points, grid_step, masks)
    is_in_frame = (abs(points - grid_points) <= grid_step).all(axis=1)

    grid_path = to_complex(grid_points)
    is_beyond_trim = abs(grid_path - complex(*points[0])) >= trim_radius
    is_beyond_trim &= abs(grid_path - complex(*points[-1])) >= trim_radius
    kept_indices = (is_unmasked & is_in_frame & is_beyond_trim).nonzero()[0]
    is_new_point = np.ones(len(kept_indices), bool)
    is_new_point[1:] = grid_path[kept_indices[1:]] != grid_path[kept_indices[:-1]]
    kept_indices = kept_indices[is_new_point]
    if len(kept_indices) < 2:
        kept_indices = kept_indices[:0]
    return ResampledPath(path.times[::SUBDIVISION_COUNT][kept_indices], grid_points[kept_indices])
