"""The observed time of a recording, and the random sample of its intervals."""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Iterable, Sequence

from edge_tracker.analytics.time_interval import TimeInterval

ADJACENCY_TOLERANCE_SECONDS = 0.05
MIN_SAMPLED_SECONDS = 1.0


def append_interval(merged_intervals: list[TimeInterval], interval: TimeInterval) -> None:
    """Append `interval`, or extend the last of `merged_intervals` if the two overlap or are adjacent."""
    if merged_intervals and interval.start <= merged_intervals[-1].end + ADJACENCY_TOLERANCE_SECONDS:
        merged_intervals[-1] = TimeInterval(merged_intervals[-1].start, max(merged_intervals[-1].end, interval.end))
    else:
        merged_intervals.append(interval)


def measure_union_seconds(intervals: Iterable[TimeInterval]) -> float:
    merged_intervals: list[TimeInterval] = []
    for interval in sorted(intervals, key=lambda interval: interval.start):
        append_interval(merged_intervals, interval)
    return sum(interval.end - interval.start for interval in merged_intervals)


def measure_overlap_seconds(interval: TimeInterval, disjoint_intervals: Iterable[TimeInterval]) -> float:
    return sum(max(min(interval.end, other.end) - max(interval.start, other.start), 0) for other in disjoint_intervals)


def split_observed_time(observed_intervals: Sequence[TimeInterval], interval_seconds: int) -> list[TimeInterval]:
    """Partition the observed time at multiples of `interval_seconds`.

    A remainder of less than half an interval joins its neighbor, so that all observed time can be drawn.
    """
    population: list[TimeInterval] = []
    for observed in observed_intervals:
        if observed.end - observed.start < MIN_SAMPLED_SECONDS:
            continue
        first_index = math.ceil(observed.start / interval_seconds + 0.5)
        last_index = math.floor(observed.end / interval_seconds - 0.5)
        inner_edges = [index * interval_seconds for index in range(first_index, last_index + 1)]
        population += itertools.starmap(TimeInterval, itertools.pairwise([observed.start, *inner_edges, observed.end]))
    return population


def shuffle_intervals(population: Iterable[TimeInterval], seed: int) -> list[TimeInterval]:
    """Return a random permutation, every prefix of which is a simple random sample.

    It sorts by a hash, because the sequence of a library's generator may change between versions.
    """
    return sorted(population, key=lambda interval: hashlib.sha256(f"{seed} {interval.start:.0f}".encode()).digest())
