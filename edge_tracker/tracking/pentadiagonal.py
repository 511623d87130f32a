"""Solves many small, symmetric, positive definite pentadiagonal systems at once.

scipy.linalg.solveh_banded does the same, but importing it takes 30 MB, a sixth of the daemon's memory.
"""

from __future__ import annotations

import numpy as np

from edge_tracker.datatypes.indexing import expand_ranges

BANDWIDTH = 2


def solve_pentadiagonal_systems(
    bands: np.ndarray, right_sides: np.ndarray, first_indices: np.ndarray, last_indices: np.ndarray
) -> np.ndarray:
    """Return the (k, n) solutions for k matrices in lower banded form, (3, k, n), and their (k, n) `right_sides`.

    Each matrix is block diagonal. Block i spans `first_indices[i]` to `last_indices[i]`, inclusive.
    """
    # Lay the blocks side by side, padded with the identity, so that each step of the elimination serves all of them.
    block_indices, indices = expand_ranges(first_indices, last_indices + 1)
    row_indices = indices - first_indices[block_indices]
    row_count = row_indices.max() + 1
    padded = np.zeros((4, row_count + BANDWIDTH, len(first_indices), len(right_sides)))
    diagonal, first_subdiagonal, second_subdiagonal, values = padded
    diagonal.fill(1)
    padded[:, row_indices, block_indices] = np.concatenate([bands, right_sides[None]]).transpose(0, 2, 1)

    for row in range(row_count):
        first_factors = first_subdiagonal[row] / diagonal[row]
        second_factors = second_subdiagonal[row] / diagonal[row]
        diagonal[row + 1] -= first_factors * first_subdiagonal[row]
        first_subdiagonal[row + 1] -= first_factors * second_subdiagonal[row]
        diagonal[row + 2] -= second_factors * second_subdiagonal[row]
        values[row + 1] -= first_factors * values[row]
        values[row + 2] -= second_factors * values[row]
    for row in reversed(range(row_count)):
        values[row] -= first_subdiagonal[row] * values[row + 1] + second_subdiagonal[row] * values[row + 2]
        values[row] /= diagonal[row]
    return np.ascontiguousarray(values[row_indices, block_indices].T)
