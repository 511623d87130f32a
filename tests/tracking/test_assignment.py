import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from edge_tracker.tracking import assignment
from edge_tracker.tracking.gating import find_gated_pairs


@pytest.mark.parametrize("max_dense_cells", [assignment.MAX_DENSE_MATRIX_CELLS, 0], ids=["dense", "sparse"])
def test_assignment_matches_reference_solver(monkeypatch, max_dense_cells):
    monkeypatch.setattr(assignment, "MAX_DENSE_MATRIX_CELLS", max_dense_cells)
    rng = np.random.default_rng(0)
    gain_matrix = (rng.random((60, 50)) < 0.08) * rng.uniform(0.1, 3, (60, 50))
    is_expected = np.zeros(gain_matrix.shape, bool)
    is_expected[linear_sum_assignment(gain_matrix, maximize=True)] = True

    rows, columns = gain_matrix.nonzero()
    is_selected = assignment.solve_assignment(rows, columns, gain_matrix[rows, columns])
    assert is_selected.tolist() == is_expected[rows, columns].tolist()


@pytest.mark.parametrize(("gate_count", "point_count"), [(30, 20), (300, 200)], ids=["brute-force", "banded"])
def test_gating_finds_exactly_the_points_within_each_gate(gate_count, point_count):
    rng = np.random.default_rng(0)
    centers = rng.uniform(-50, 1050, (2, gate_count))
    radii = rng.uniform(1, 90, (2, gate_count))
    points = rng.uniform(0, 1000, (2, point_count))
    expected_pairs = np.argwhere((abs(centers[:, :, None] - points[:, None]) <= radii[:, :, None]).all(axis=0))
    assert len(expected_pairs) > 0
    assert sorted(np.column_stack(find_gated_pairs(centers, radii, points)).tolist()) == expected_pairs.tolist()
