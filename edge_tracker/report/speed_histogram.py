"""Speed distributions, accumulated over bins."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from edge_tracker.protocol import schema
from edge_tracker.report.speed_samples import SpeedSample

BUCKET_COUNT = 305  # of 1 km/h each: the schema's maximum of 300 km/h, plus one coarse bucket of 5 km/h
MAX_QUANTILE_UNCERTAINTY_KMH = 1
P85_FRACTION = 0.85


class SpeedUnit(NamedTuple):
    symbol: str
    kmh_per_unit: float

    def convert_speed(self, speed_kmh: float | None) -> float | None:
        return None if speed_kmh is None else speed_kmh / self.kmh_per_unit


SPEED_UNITS = {"kmh": SpeedUnit("km/h", 1), "mph": SpeedUnit("mph", 1.609344)}


@dataclass(frozen=True)
class SpeedHistogram:
    """With `privacy.min_count`, the sensor zeroes sparse buckets, but `sample_count` and the mean include them."""

    sample_count: int
    sum_kmh: float
    counts_by_range: Counter[tuple[int, int]]  # by lower and upper km/h, as published
    exact_p85_kmh: float | None  # known only for one bin and class

    @property
    def mean_kmh(self) -> float:
        return self.sum_kmh / self.sample_count

    @property
    def suppressed_count(self) -> int:
        return max(self.sample_count - self.counts_by_range.total(), 0)

    @cached_property
    def bucket_counts(self) -> np.ndarray:
        """(BUCKET_COUNT,) Element i counts the speeds from i to i + 1 km/h. A wider range is distributed uniformly."""
        bucket_counts = np.zeros(BUCKET_COUNT)
        for (lower_kmh, upper_kmh), count in self.counts_by_range.items():
            bucket_counts[lower_kmh:upper_kmh] += count / (upper_kmh - lower_kmh)
        return bucket_counts

    def estimate_quantile_kmh(self, fraction: float) -> float | None:
        """Return the quantile, or None if the suppressed speeds, which may have any value, could change it."""
        if fraction == P85_FRACTION and self.exact_p85_kmh is not None:
            return self.exact_p85_kmh
        published_count = self.counts_by_range.total()
        highest_rank = fraction * (published_count + self.suppressed_count)
        lowest_rank = highest_rank - self.suppressed_count
        if lowest_rank <= 0 or highest_rank >= published_count:
            return None
        lowest_kmh = compute_quantile_kmh(self.bucket_counts, lowest_rank / published_count)
        highest_kmh = compute_quantile_kmh(self.bucket_counts, highest_rank / published_count)
        if highest_kmh - lowest_kmh > MAX_QUANTILE_UNCERTAINTY_KMH:
            return None
        return (lowest_kmh + highest_kmh) / 2


def sum_samples(samples: Sequence[SpeedSample]) -> SpeedHistogram:
    counts_by_range: Counter[tuple[int, int]] = Counter()
    for step_kmh in {sample.step_kmh for sample in samples}:
        histograms = [sample.histogram for sample in samples if sample.step_kmh == step_kmh]
        for index, count in enumerate(map(sum, zip_longest(*histograms, fillvalue=0))):
            if count and index * step_kmh <= schema.MAX_SPEED_KMH:
                counts_by_range[index * step_kmh, (index + 1) * step_kmh] = count
    return SpeedHistogram(
        sample_count=sum(sample.sample_count for sample in samples),
        sum_kmh=sum(sample.sample_count * sample.mean_kmh for sample in samples),
        counts_by_range=counts_by_range,
        exact_p85_kmh=samples[0].p85_kmh if len(samples) == 1 else None,
    )


def sum_histograms(histograms: Sequence[SpeedHistogram]) -> SpeedHistogram:
    return SpeedHistogram(
        sample_count=sum(histogram.sample_count for histogram in histograms),
        sum_kmh=sum(histogram.sum_kmh for histogram in histograms),
        counts_by_range=sum((histogram.counts_by_range for histogram in histograms), Counter()),
        exact_p85_kmh=histograms[0].exact_p85_kmh if len(histograms) == 1 else None,
    )


def compute_quantile_kmh(bucket_counts: np.ndarray, fraction: float) -> float:
    """Return the `fraction` quantile of `bucket_counts` (BUCKET_COUNT,), interpolated linearly within a bucket."""
    cumulative_counts = bucket_counts.cumsum()
    rank = fraction * cumulative_counts[-1]
    bucket_index = int(np.searchsorted(cumulative_counts, rank))
    return float(bucket_index + 1 - (cumulative_counts[bucket_index] - rank) / bucket_counts[bucket_index])
