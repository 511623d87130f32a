"""Cost terms that online association and tracklet linking share. Costs are negative log-likelihoods, in nats."""

from __future__ import annotations

import numpy as np

from edge_tracker.tracking.log_boxes import compute_squared_norms

# Residuals follow Student's t: a half-occluded box is far more common than a Gaussian allows.
RESIDUAL_DEGREES_OF_FREEDOM = 5.0

NEUTRAL_COLOR_DISTANCE = 1.0  # in color feature levels; a smaller distance has a negative cost
MAX_COLOR_COST = 4

# Indexed by the class groups of both boxes: person, two-wheeler, vehicle, unknown. A change between person and
# two-wheeler is cheap, because the detector often misses either the rider or the two-wheeler.
CLASS_GROUP_COSTS = np.array(
    [
        [0, 1.5, 8, 0],
        [1.5, 0, 4, 0],
        [8, 4, 0, 0],
        [0, 0, 0, 0],
    ]
)


def compute_residual_costs(normalized_squared_residuals: np.ndarray) -> np.ndarray:
    """Return the (n,) total cost of (k, n) squared residuals that have been divided by their variances."""
    degrees = RESIDUAL_DEGREES_OF_FREEDOM
    return ((degrees + 1) / 2 * np.log1p(normalized_squared_residuals / degrees)).sum(axis=0)


def compute_color_costs(colors: np.ndarray, other_colors: np.ndarray) -> np.ndarray:
    """Return the (n,) costs of pairs of color features, each array (COLOR_FEATURE_COUNT, n)."""
    distances = np.sqrt(compute_squared_norms(colors - other_colors))
    return np.minimum(distances - NEUTRAL_COLOR_DISTANCE, MAX_COLOR_COST)
