import numpy as np
import pytest
from scipy.linalg import solveh_banded

from edge_tracker.tracking.pentadiagonal import solve_pentadiagonal_systems


def test_solutions_equal_those_of_scipy():
    rng = np.random.default_rng(0)
    first_indices = np.array([0, 1, 3, 12])
    last_indices = np.array([0, 2, 11, 15])
    bands = rng.uniform(-1, 1, (3, 2, 16))
    bands[0] += 5
    bands[1:, :, last_indices] = 0
    bands[2, :, last_indices - 1] = 0
    right_sides = rng.normal(size=(2, 16))

    solutions = solve_pentadiagonal_systems(bands, right_sides, first_indices, last_indices)

    for index, solution in enumerate(solutions):
        assert solution == pytest.approx(solveh_banded(bands[:, index], right_sides[index], lower=True))
