"""Conversion between WGS 84 coordinates and meters on a local tangent plane."""

from __future__ import annotations

import math

import numpy as np

WGS84_SEMI_MAJOR_AXIS_M = 6_378_137.0
WGS84_ECCENTRICITY_SQUARED = 0.00669438


class LocalTangentPlane:
    """A linear approximation of the ellipsoid, in meters east and north of `origin_lonlat`."""

    def __init__(self, origin_lonlat: np.ndarray) -> None:
        self._origin_lonlat = origin_lonlat
        self._meters_per_degree = _compute_meters_per_degree(latitude_degrees=origin_lonlat[1])

    def lonlat_to_meters(self, lonlat: np.ndarray) -> np.ndarray:
        """Convert (n, 2) degrees of longitude and latitude to (n, 2) meters east and north."""
        return _wrap_degrees(lonlat - self._origin_lonlat) * self._meters_per_degree

    def meters_to_lonlat(self, points_m: np.ndarray) -> np.ndarray:
        """The inverse of `lonlat_to_meters`."""
        return _wrap_degrees(points_m / self._meters_per_degree + self._origin_lonlat)


def _wrap_degrees(degrees: np.ndarray) -> np.ndarray:
    """Wrap to [-180, 180), so that a site can span the antimeridian."""
    return (degrees + 180) % 360 - 180


def _compute_meters_per_degree(latitude_degrees: float) -> np.ndarray:
    """Return the length of one degree of longitude and of latitude, from the ellipsoid's two radii of curvature."""
    latitude = math.radians(latitude_degrees)
    # The prime vertical radius is a / w, and the meridional radius is a (1 - e²) / w³.
    w_squared = 1 - WGS84_ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
    east_factor = math.cos(latitude)
    north_factor = (1 - WGS84_ECCENTRICITY_SQUARED) / w_squared
    return np.radians([east_factor, north_factor]) * WGS84_SEMI_MAJOR_AXIS_M / math.sqrt(w_squared)
