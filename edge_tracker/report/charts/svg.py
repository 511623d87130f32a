"""Coordinates of the diagrams. A point is the complex number x + iy in SVG user units, with y pointing down."""

from __future__ import annotations

VIEW_BOX_WIDTH = 440


def format_points(*points: complex) -> str:
    """Format `points` for a `points` or `d` attribute."""
    return " ".join(f"{point.real:.4g},{point.imag:.4g}" for point in points)
