"""Tests on one-dimensional boolean masks, for code that runs at every step.

For the short masks of one observation, `np.count_nonzero` is several times faster than `any` and `all`.
"""

from __future__ import annotations

import numpy as np


def is_any_true(mask: np.ndarray) -> bool:
    return bool(np.count_nonzero(mask))


def is_all_true(mask: np.ndarray) -> bool:
    return bool(np.count_nonzero(mask) == len(mask))
