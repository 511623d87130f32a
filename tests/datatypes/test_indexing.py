import numpy as np
import pytest

from edge_tracker.datatypes.indexing import expand_ranges, find_runs


@pytest.mark.parametrize(
    ("keys", "expected_first", "expected_last"),
    [([], [], []), ([4], [0], [0]), ([7, 7, 9, 7], [0, 2, 3], [1, 2, 3])],
)
def test_find_runs_returns_inclusive_bounds(keys, expected_first, expected_last):
    first_indices, last_indices = find_runs(np.array(keys))
    assert first_indices.tolist() == expected_first
    assert last_indices.tolist() == expected_last


def test_expand_ranges_skips_empty_and_reversed_ranges():
    range_numbers, indices = expand_ranges(starts=np.array([5, 3, 9, 0]), stops=np.array([7, 3, 2, 1]))
    assert range_numbers.tolist() == [0, 0, 3]
    assert indices.tolist() == [5, 6, 0]
