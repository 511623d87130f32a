import numpy as np
import pytest

from edge_tracker.geometry.complex_polygons import PolygonSet, to_complex
from edge_tracker.geometry.polygons import is_inside_polygon

UNIT_SQUARE = [[0, 0], [1, 0], [1, 1], [0, 1]]
CONCAVE_POLYGON = [[0.1, 0.1], [0.9, 0.2], [0.5, 0.5], [0.8, 0.9], [0.2, 0.7]]


def test_signed_distance_is_in_pixels_and_positive_inside():
    polygons = PolygonSet([UNIT_SQUARE], frame_size=(200, 100))
    distances = polygons.compute_signed_distances(np.array([100 + 30j, 210 + 50j, -3 - 4j]), np.zeros(3, int))
    assert distances == pytest.approx([30, -10, -5])


def test_signed_distance_agrees_with_is_inside_polygon_on_a_concave_polygon():
    points = np.random.default_rng(0).random((500, 2))
    polygons = PolygonSet([UNIT_SQUARE, CONCAVE_POLYGON], frame_size=(1, 1))
    distances = polygons.compute_signed_distances(to_complex(points), np.ones(len(points), int))
    np.testing.assert_array_equal(distances > 0, is_inside_polygon(points, CONCAVE_POLYGON))
