import numpy as np
import pytest

from edge_tracker.geometry.polygons import is_inside_polygon

U_SHAPE = [(0, 0), (1, 0), (1, 2), (2, 2), (2, 0), (3, 0), (3, 3), (0, 3)]


@pytest.mark.parametrize("polygon", [U_SHAPE, U_SHAPE[::-1]], ids=["forward", "reversed"])
@pytest.mark.parametrize(
    ("point", "expected"),
    [((0.5, 1), True), ((1.5, 1), False), ((2.5, 1), True), ((0.5, 2), True), ((-1, 2), False), ((4, 1), False)],
)
def test_is_inside_polygon_handles_concave_polygon(polygon, point, expected):
    assert is_inside_polygon(np.array([point]), polygon).tolist() == [expected]
