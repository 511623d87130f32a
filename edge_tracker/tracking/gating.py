"""Gating: finds the pairs that are close enough for their cost to be computed."""

from __future__ import annotations

import numpy as np

from edge_tracker.datatypes.indexing import expand_ranges

MAX_BRUTE_FORCE_PAIRS = 2500
MAX_CANDIDATES_PER_BAND = 256  # for one gate; bounds the work when many boxes share a position
MAX_BAND_COUNT = 256
BAND_HEIGHT_GATE_RADII = 3
MIN_BAND_HEIGHT_PIXELS = 1e-6

_X = 0
_Y = 1


def find_gated_pairs(centers: np.ndarray, radii: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the gate index and the point index of every point that lies within a rectangular gate.

    `centers` and `radii` (half sides) of the gates are (2, n), and `points` is (2, m): a row of x and a row of y.
    """
    if centers.shape[1] * points.shape[1] >= MAX_BRUTE_FORCE_PAIRS:
        return _search_bands(centers, radii, points)
    is_within = abs(centers[:, :, None] - points[:, None]) <= radii[:, :, None]
    gate_indices, point_indices = (is_within[_X] & is_within[_Y]).nonzero()
    return gate_indices, point_indices


def _search_bands(centers: np.ndarray, radii: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the points by horizontal band and then by x, so that a gate's candidates are a few contiguous ranges."""
    lower_bounds = points.min(axis=1)[:, None]
    upper_bounds = points.max(axis=1)[:, None]
    extent = (upper_bounds - lower_bounds).ravel()
    band_height = max(BAND_HEIGHT_GATE_RADII * radii[_Y].mean(), extent[_Y] / MAX_BAND_COUNT, MIN_BAND_HEIGHT_PIXELS)
    band_width = extent[_X] + 1

    point_bands = np.floor((points[_Y] - lower_bounds[_Y]) / band_height)
    sort_keys = point_bands * band_width + (points[_X] - lower_bounds[_X])
    point_order = sort_keys.argsort()
    sort_keys = sort_keys[point_order]

    # One range of the sorted points for each band that a gate overlaps.
    gate_starts = np.maximum(centers - radii, lower_bounds) - lower_bounds
    gate_stops = np.minimum(centers + radii, upper_bounds) - lower_bounds
    first_bands = (gate_starts[_Y] / band_height).astype(int)
    last_bands = (gate_stops[_Y] / band_height).astype(int)
    range_gates, range_bands = expand_ranges(first_bands, last_bands + 1)
    band_offsets = range_bands * band_width
    range_starts = sort_keys.searchsorted(band_offsets + gate_starts[_X][range_gates])
    range_stops = sort_keys.searchsorted(band_offsets + gate_stops[_X][range_gates], "right")
    range_stops = np.minimum(range_stops, range_starts + MAX_CANDIDATES_PER_BAND)

    range_numbers, sorted_indices = expand_ranges(range_starts, range_stops)
    gate_indices = range_gates[range_numbers]
    point_indices = point_order[sorted_indices]
    is_within = abs(centers[_Y][gate_indices] - points[_Y][point_indices]) <= radii[_Y][gate_indices]
    return gate_indices[is_within], point_indices[is_within]
