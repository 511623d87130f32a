"""Solves the linear assignment problem on a sparse list of candidate pairs."""

from __future__ import annotations

import lap  # scipy.optimize would add 20 MB of memory and a third of the start-up time
import numpy as np

MAX_DENSE_MATRIX_CELLS = 40_000  # beyond this, the sparse solver is faster


def solve_assignment(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return a mask of the pairs that form the one-to-one matching with the greatest total gain.

    Each argument has one entry per pair. The pairs must be distinct, and `gains` must be positive.
    """
    # A pair that shares neither its row nor its column with another pair needs no solver.
    is_selected = np.bincount(rows)[rows] + np.bincount(columns)[columns] == 2
    conflicting_pairs = (~is_selected).nonzero()[0]
    if not len(conflicting_pairs):
        return is_selected

    rows, row_count = _compact_indices(rows[conflicting_pairs])
    columns, column_count = _compact_indices(columns[conflicting_pairs])
    matrix_side = max(row_count, column_count)
    if matrix_side**2 <= MAX_DENSE_MATRIX_CELLS:
        column_by_row = _solve_dense(rows, columns, gains[conflicting_pairs], matrix_side)
    else:
        column_by_row = _solve_sparse(rows, columns, gains[conflicting_pairs], row_count, column_count)
    is_selected[conflicting_pairs] = column_by_row[rows] == columns
    return is_selected


def _compact_indices(indices: np.ndarray) -> tuple[np.ndarray, int]:
    """Renumber `indices` consecutively from 0. Also return the number of distinct values."""
    ranks = (np.bincount(indices) > 0).cumsum()
    return ranks[indices] - 1, int(ranks[-1])


def _solve_dense(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray, matrix_side: int) -> np.ndarray:
    cost_matrix = np.zeros((matrix_side, matrix_side))
    cost_matrix[rows, columns] = -gains
    column_by_row, _ = lap.lapjv(cost_matrix, return_cost=False)
    return column_by_row


def _solve_sparse(
    rows: np.ndarray, columns: np.ndarray, gains: np.ndarray, row_count: int, column_count: int
) -> np.ndarray:
    from scipy.sparse import csgraph, csr_array

    # Each row gets a dummy column with no gain, so that a full matching exists. The solver needs nonzero weights, so
    # all of them are raised by 1.
    dummy_rows = np.arange(row_count)
    all_rows = np.concatenate([rows, dummy_rows]).astype(np.int32)
    all_columns = np.concatenate([columns, column_count + dummy_rows]).astype(np.int32)
    weights = np.concatenate([gains + 1, np.ones(row_count)])
    weight_matrix = csr_array((weights, (all_rows, all_columns)))
    _, column_by_row = csgraph.min_weight_full_bipartite_matching(weight_matrix, maximize=True)
    return column_by_row
