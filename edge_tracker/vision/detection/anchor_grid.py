"""The anchor points of an anchor-free, one-stage detector."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

STRIDES = (8, 16, 32)  # of the feature pyramid's levels, in input pixels


@lru_cache(maxsize=64)
def get_anchor_points(width: int, height: int) -> np.ndarray:
    """Return (n, 3) float32 rows of center x, center y and stride, in pixels, for an input of that size.

    The order is that of the model's outputs: the finest level first, and row-major within a level.
    """
    levels = []
    for stride in STRIDES:
        center_x = np.arange(stride // 2, width, stride)
        center_y = np.arange(stride // 2, height, stride)
        level = np.full((len(center_y), len(center_x), 3), stride, np.float32)
        level[..., 0] = center_x
        level[..., 1] = center_y[:, None]
        levels.append(level.reshape(-1, 3))
    return np.concatenate(levels)
