"""Point-in-polygon tests."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

PolygonVertices = Sequence[Sequence[float]]  # (x, y) pairs; the last vertex connects to the first


def is_inside_polygon(points: np.ndarray, polygon: PolygonVertices | np.ndarray) -> np.ndarray:
    """Return an (n,) mask of the (n, 2) `points` that are inside `polygon`, by the even-odd rule."""
    # Each edge connects (x1, y1) and (x2, y2). The comparisons broadcast to (points, edges).
    x1, y1 = np.asarray(polygon, float).T
    x2 = np.roll(x1, 1)
    y2 = np.roll(y1, 1)
    x = points[:, :1]
    y = points[:, 1:]

    # Count the edges that cross a ray from the point in the +x direction.
    edge_spans_y = (y1 > y) != (y2 > y)
    # Multiplying by (y2 - y1) avoids a division, and reverses the inequality where it is negative.
    is_left_of_edge = ((x - x1) * (y2 - y1) < (x2 - x1) * (y - y1)) == (y2 > y1)
    crossing_counts = (edge_spans_y & is_left_of_edge).sum(axis=1)
    return crossing_counts % 2 == 1


def is_inside_any_polygon(points: np.ndarray, polygons: Iterable[PolygonVertices]) -> np.ndarray:
    """Return an (n,) mask of the (n, 2) `points` that are inside at least one of `polygons`."""
    is_inside = np.zeros(len(points), bool)
    for polygon in polygons:
        is_inside |= is_inside_polygon(points, polygon)
    return is_inside
