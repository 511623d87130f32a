"""Vectorized index computations for data that is stored by column."""

from __future__ import annotations

import numpy as np


def find_runs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and the last index (inclusive) of each run of equal values in the (n,) `keys`.

    For example, keys [7, 7, 9] give ([0, 2], [1, 2]).
    """
    is_boundary = np.ones(len(keys) + 1, bool)
    is_boundary[1:-1] = keys[1:] != keys[:-1]
    boundaries = is_boundary.nonzero()[0]
    return boundaries[:-1], boundaries[1:] - 1


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate `range(start, stop)` for each pair in the (n,) `starts` and `stops`.

    Returns two arrays of equal length: the number of the range that each index belongs to, and the indices.
    For example, starts [5, 20] and stops [7, 21] give ([0, 0, 1], [5, 6, 20]).
    """
    lengths = np.maximum(stops - starts, 0)
    range_numbers = np.arange(len(lengths)).repeat(lengths)
    output_starts = lengths.cumsum() - lengths
    offsets = starts - output_starts
    return range_numbers, np.arange(len(range_numbers)) + offsets[range_numbers]
