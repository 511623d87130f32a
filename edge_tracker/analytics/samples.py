"""The samples of a trajectory: time, ground point and footprint, in one contiguous array.

Points are complex pixel coordinates, x + iy. Tolerances throughout analytics are multiples of the box size (the square
root of the box area), so that one default suits both a near truck and a distant child.
"""

from __future__ import annotations

import numpy as np

_TIME = 0
_X = 1
_Y = 2
_BOX_SIZE = 3
_RADIUS_X = 4
_RADIUS_Y = 5
_CENTER_Y = 6
_IS_CLIPPED = 7
_COLUMN_COUNT = 8


class Samples:
    """Named access to an (n, 8) array of samples, or to the (8,) array of a single sample.

    Each property has the shape (n,), or is a scalar for a single sample.
    """

    __slots__ = ("values",)

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    @classmethod
    def from_columns(
        cls,
        *,
        time: np.ndarray,
        ground_xy: np.ndarray,
        box_size: np.ndarray,
        radius_x: np.ndarray,
        radius_y: np.ndarray,
        center_y: np.ndarray,
        is_clipped: np.ndarray,
    ) -> Samples:
        values = np.empty((len(time), _COLUMN_COUNT))
        values[:, _TIME] = time
        values[:, _X : _Y + 1] = ground_xy
        values[:, _BOX_SIZE] = box_size
        values[:, _RADIUS_X] = radius_x
        values[:, _RADIUS_Y] = radius_y
        values[:, _CENTER_Y] = center_y
        values[:, _IS_CLIPPED] = is_clipped
        return cls(values)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: int | np.integer | slice | np.ndarray) -> Samples:
        return Samples(self.values[index])

    @property
    def time(self) -> np.ndarray:
        return self.values.T[_TIME]

    @property
    def x(self) -> np.ndarray:
        return self.values.T[_X]

    @property
    def point(self) -> np.ndarray:
        """The ground point, as a complex number."""
        return self.values[..., _X : _Y + 1].copy().view(complex).T[0]

    @property
    def box_size(self) -> np.ndarray:
        return self.values.T[_BOX_SIZE]

    @property
    def radius_x(self) -> np.ndarray:
        """Half the width of the footprint on the ground, in pixels."""
        return self.values.T[_RADIUS_X]

    @property
    def radius_y(self) -> np.ndarray:
        """Half the height of the footprint on the ground, in pixels."""
        return self.values.T[_RADIUS_Y]

    @property
    def center_y(self) -> np.ndarray:
        return self.values.T[_CENTER_Y]

    @property
    def is_clipped(self) -> np.ndarray:
        """Whether the box touches the edge of the frame."""
        return self.values.T[_IS_CLIPPED] != 0

    def compute_footprint_radius(self, direction: complex | np.ndarray) -> np.ndarray:
        """Return the distance from the ground point to the edge of the elliptical footprint, along a unit vector."""
        return compute_ellipse_radius(self.radius_x, self.radius_y, direction)


def divide_interval(start: float, end: float, step_count: int) -> np.ndarray:
    """Return the `step_count` + 1 ends of equal steps. It is several times faster than np.linspace."""
    values = np.arange(step_count + 1) * ((end - start) / max(step_count, 1)) + start
    values[-1] = end
    return values


def compute_ellipse_radius(radius_x: np.ndarray, radius_y: np.ndarray, direction: complex | np.ndarray) -> np.ndarray:
    """Return the radius of an axis-aligned ellipse along the unit vector `direction`."""
    return 1 / np.hypot(direction.real / radius_x, direction.imag / radius_y)
