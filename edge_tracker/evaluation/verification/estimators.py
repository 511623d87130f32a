"""The count error of a whole recording, estimated from a sample of its intervals."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

CONFIDENCE_LEVEL = 0.95
TAIL_PROBABILITY = (1 - CONFIDENCE_LEVEL) / 2
# The upper confidence limit of a Poisson mean when no event was seen: 3.69.
UNSEEN_MISCOUNT_LIMIT = -math.log(TAIL_PROBABILITY)
MAX_LEVERAGE = 0.5  # one interval can have all of a rare movement
CENSUS_FRACTION = 0.999  # of the observed time; a sample this large has no sampling error
SECONDS_PER_HOUR = 3600


class ErrorEstimate(NamedTuple):
    error: float | None = None
    low: float | None = None
    high: float | None = None


def estimate_relative_error(
    manual_counts: np.ndarray, automatic_counts: np.ndarray, sampled_fraction: float
) -> ErrorEstimate:
    """Return automatic / manual - 1 and its confidence interval, from the (n,) counts of n intervals.

    This is the ratio estimator of a cluster sample, with Student's t and the finite population correction. Intervals
    are the sampling unit because errors within one are correlated. Miscounts are rare, so a small sample often has none
    and a sample variance of 0. UNSEEN_MISCOUNT_LIMIT is therefore added to the margin in quadrature.
    """
    manual_total = int(manual_counts.sum())
    if manual_total == 0:
        return ErrorEstimate()
    ratio = int(automatic_counts.sum()) / manual_total
    error = ratio - 1
    if sampled_fraction >= CENSUS_FRACTION:
        return ErrorEstimate(error, error, error)
    interval_count = len(manual_counts)
    if interval_count < 2:
        return ErrorEstimate(error)

    # Leave-one-out residuals (HC3): a busy interval pulls the ratio toward itself, which shrinks its plain residual.
    leverages = np.minimum(manual_counts / manual_total, MAX_LEVERAGE)
    residuals = (automatic_counts - ratio * manual_counts) / (1 - leverages)
    total_standard_error = math.hypot(*residuals)
    t_quantile = float(stdtrit(interval_count - 1, 1 - TAIL_PROBABILITY))
    count_margin = math.hypot(t_quantile * total_standard_error, UNSEEN_MISCOUNT_LIMIT)
    margin = count_margin * math.sqrt(1 - sampled_fraction) / manual_total
    return ErrorEstimate(error, max(error - margin, -1.0), error + margin)


def compute_geh(manual_count: int, automatic_count: int, seconds: float) -> float:
    """Return the GEH statistic of two counts over `seconds`. It is defined on hourly flow rates."""
    if manual_count == automatic_count:
        return 0.0
    manual_flow = manual_count * SECONDS_PER_HOUR / seconds
    automatic_flow = automatic_count * SECONDS_PER_HOUR / seconds
    return math.sqrt(2 * (automatic_flow - manual_flow) ** 2 / (automatic_flow + manual_flow))
