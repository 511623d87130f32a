"""Polygon geometry on points stored as complex pixel coordinates, x + iy.

For two vectors a and b, `a * b.conj()` has their dot product as its real part and their cross product as its
imaginary part.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from edge_tracker.datatypes.indexing import expand_ranges
from edge_tracker.geometry.polygons import PolygonVertices

ZERO_EDGE_EPSILON = 1e-12  # prevents a division by zero where a vertex is repeated
MIN_DOUBLED_AREA_PIXELS = 1  # the centroid formula is unstable for a smaller polygon


def to_complex_pixels(fractions: np.ndarray, frame_size: tuple[int, int]) -> np.ndarray:
    """Convert (..., 2) fractions of the frame to (...) complex pixel coordinates."""
    width, height = frame_size
    return fractions @ (width, 1j * height)


def to_frame_fractions(points: np.ndarray, frame_size: tuple[int, int]) -> np.ndarray:
    """Convert (...) complex pixel coordinates to (..., 2) fractions of the frame."""
    return np.ascontiguousarray(points[..., None], complex).view(float) / frame_size


def to_complex(xy: np.ndarray) -> np.ndarray:
    """Convert (..., 2) coordinates to (...) complex numbers in the same unit."""
    return xy @ (1, 1j)


def compute_doubled_areas(vertices: np.ndarray) -> np.ndarray:
    """Return the (n,) terms of the shoelace formula. Their sum is twice the polygon's signed area."""
    return (vertices.conj() * np.roll(vertices, -1)).imag


def compute_centroid(vertices: np.ndarray) -> complex:
    doubled_areas = compute_doubled_areas(vertices)
    if abs(doubled_areas.sum()) <= MIN_DOUBLED_AREA_PIXELS:
        return vertices.mean()
    return ((vertices + np.roll(vertices, -1)) * doubled_areas).sum() / (3 * doubled_areas.sum())


def find_nearest_boundary_point(vertices: np.ndarray, point: complex) -> complex:
    edges = np.roll(vertices, -1) - vertices
    edge_fractions = ((point - vertices) * edges.conj()).real / (abs(edges) ** 2 + ZERO_EDGE_EPSILON)
    projections = vertices + edges * edge_fractions.clip(0, 1)
    return projections[abs(projections - point).argmin()]


class PolygonSet:
    """Polygons with their edges concatenated, so that one vectorized pass serves all of them."""

    def __init__(self, polygons: Iterable[PolygonVertices], frame_size: tuple[int, int]) -> None:
        self.polygons = [to_complex_pixels(np.array(polygon), frame_size) for polygon in polygons]
        self.vertices = np.concatenate(self.polygons)
        self._edges = np.concatenate([np.roll(polygon, -1) for polygon in self.polygons]) - self.vertices
        self._vertex_offsets = np.cumsum([0, *map(len, self.polygons)])
        self._min_x = np.array([polygon.real.min() for polygon in self.polygons])
        self._max_x = np.array([polygon.real.max() for polygon in self.polygons])
        self._min_y = np.array([polygon.imag.min() for polygon in self.polygons])
        self._max_y = np.array([polygon.imag.max() for polygon in self.polygons])

    def __len__(self) -> int:
        return len(self.polygons)

    def find_candidate_pairs(self, points: np.ndarray, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (point indices, polygon indices) where a point is within its margin of a polygon's bounding box."""
        x = points.real[:, None]
        y = points.imag[:, None]
        margin = margins[:, None]
        overlaps_x = (x + margin > self._min_x) & (x - margin < self._max_x)
        overlaps_y = (y + margin > self._min_y) & (y - margin < self._max_y)
        point_indices, polygon_indices = (overlaps_x & overlaps_y).nonzero()
        return point_indices, polygon_indices

    def find_chords(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find where the (n,) segments from `starts` to `ends` cross the boundary of one polygon twice.

        Returns the (m,) segment indices, and the (m, 2) fractions of those segments at two consecutive intersections.
        """
        vectors = ends - starts
        segment_indices, polygon_indices = self.find_candidate_pairs(starts + vectors / 2, abs(vectors) / 2)
        pair_indices, edge_indices = expand_ranges(
            self._vertex_offsets[polygon_indices], self._vertex_offsets[polygon_indices + 1]
        )
        rows = segment_indices[pair_indices]
        offsets = self.vertices[edge_indices] - starts[rows]
        edges = self._edges[edge_indices]
        with np.errstate(divide="ignore", invalid="ignore"):  # a parallel edge gives no finite fraction
            scales = 1 / (edges * vectors[rows].conj()).imag
            segment_fractions = (edges * offsets.conj()).imag * scales
            edge_fractions = (vectors[rows] * offsets.conj()).imag * scales
        intersects = (segment_fractions > 0) & (segment_fractions < 1) & (edge_fractions >= 0) & (edge_fractions < 1)

        pair_indices = pair_indices[intersects]
        fractions = segment_fractions[intersects]
        fractions = fractions[np.lexsort((fractions, pair_indices))]  # `pair_indices` is already sorted
        first_indices = (pair_indices[1:] == pair_indices[:-1]).nonzero()[0]
        return segment_indices[pair_indices[first_indices]], fractions[first_indices[:, None] + (0, 1)]

    def compute_signed_distances(self, points: np.ndarray, polygon_indices: np.ndarray) -> np.ndarray:
        """Return the distance from each of the (n,) `points` to the boundary of its polygon, positive inside.

        The sign follows the even-odd rule, as `is_inside_polygon` does. It is computed here from the cross products
        that the distance needs anyway, and can differ from that function's result on the boundary.
        """
        pair_indices, edge_indices = expand_ranges(
            self._vertex_offsets[polygon_indices], self._vertex_offsets[polygon_indices + 1]
        )
        pair_starts = pair_indices.searchsorted(np.arange(len(polygon_indices)))
        offsets = points[pair_indices] - self.vertices[edge_indices]
        edges = self._edges[edge_indices]
        products = offsets * edges.conj()

        edge_fractions = (products.real / (edges.real**2 + edges.imag**2 + ZERO_EDGE_EPSILON)).clip(0, 1)
        distances = np.minimum.reduceat(abs(offsets - edge_fractions * edges), pair_starts)

        edge_spans_y = (offsets.imag < 0) != (offsets.imag < edges.imag)
        ray_crosses_edge = edge_spans_y & ((products.imag > 0) == (edges.imag > 0))
        is_inside = np.logical_xor.reduceat(ray_crosses_edge, pair_starts)
        return np.where(is_inside, distances, -distances)
