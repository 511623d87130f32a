"""Computes the accuracy table of a verification from its tallies and the automatic counts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.evaluation.verification.automatic_counts import AutomaticCounts
from edge_tracker.evaluation.verification.estimators import CONFIDENCE_LEVEL, compute_geh, estimate_relative_error
from edge_tracker.evaluation.verification.intervals import measure_union_seconds
from edge_tracker.evaluation.verification.statement import build_statement
from edge_tracker.evaluation.verification.targets import TargetCatalog, describe_classes
from edge_tracker.formats.verification import (
    Accuracy,
    AccuracyRow,
    CountTarget,
    IntervalTally,
    LineDirection,
    ManualCount,
    RowKind,
    Sample,
    Verification,
)


@dataclass(frozen=True)
class CountedRecording:
    """The result of the automatic count, with which tallies are compared."""

    catalog: TargetCatalog
    counts: AutomaticCounts
    observed_intervals: Sequence[TimeInterval]  # disjoint and sorted
    setup: str


class Comparison(NamedTuple):
    """One manual count, and the automatic count of the same interval, target and classes."""

    interval: TimeInterval
    target: CountTarget
    classes: tuple[str, ...]
    manual_count: int
    automatic_count: int


def list_tallies(verification: Verification, catalog: TargetCatalog) -> Sequence[IntervalTally]:
    """Return the imported tallies if there are any, else those of the sample's finished intervals.

    The two are never pooled: they may overlap, and only the sample is known to be random.
    """
    if verification.imported_tally:
        return verification.imported_tally.intervals
    return list(_convert_sample(verification.sample, catalog)) if verification.sample else []


def compare_tallies(tallies: Sequence[IntervalTally], recording: CountedRecording) -> list[Comparison]:
    """Pair each manual count with its automatic count. Targets that the geometry no longer has are left out."""
    return [
        Comparison(
            TimeInterval(tally.start_seconds, tally.end_seconds),
            manual.target,
            manual.classes,
            manual.count,
            recording.counts.count_events(manual.target, manual.classes, tally.start_seconds, tally.end_seconds),
        )
        for tally in tallies
        for manual in tally.counts
        if manual.target in recording.catalog
    ]


def compute_accuracy(verification: Verification, recording: CountedRecording) -> Accuracy | None:
    """Return None if nothing has been tallied."""
    tallies = list_tallies(verification, recording.catalog)
    comparisons = compare_tallies(tallies, recording)
    if not comparisons:
        return None
    observed_seconds = measure_union_seconds(recording.observed_intervals)
    all_rows = (
        _compute_row(kind, label, group, observed_seconds)
        for kind, label, group in _group_comparisons(comparisons, recording.catalog)
        if group
    )
    rows = tuple(row for row in all_rows if row.kind in ("total", "line") or row.manual_count or row.automatic_count)
    intervals = {comparison.interval for comparison in comparisons}
    tallied_seconds = measure_union_seconds(intervals)
    tallied_targets = {comparison.target for comparison in comparisons}
    statement = build_statement(
        verification,
        rows,
        interval_count=len(intervals),
        tallied_seconds=tallied_seconds,
        observed_seconds=observed_seconds,
        classes={class_name for comparison in comparisons for class_name in comparison.classes},
        has_untallied_targets=not recording.catalog.is_covered_by(tallied_targets),
        has_setup_changed=any(tally.setup != recording.setup for tally in tallies),
    )
    return Accuracy(statement, CONFIDENCE_LEVEL, len(intervals), tallied_seconds, rows)


def _convert_sample(sample: Sample, catalog: TargetCatalog) -> Iterator[IntervalTally]:
    for interval in sample.intervals:
        if interval.finished_setup is None:
            continue
        mark_counts = Counter((mark.target, mark.class_name) for mark in interval.marks)
        counts = tuple(
            ManualCount(target, (class_name,), mark_counts[target, class_name])
            for target in sample.targets
            if target in catalog
            for class_name in sample.classes
            if class_name in catalog[target].classes
        )
        yield IntervalTally(interval.start_seconds, interval.end_seconds, counts, interval.finished_setup)


def _group_comparisons(
    comparisons: Sequence[Comparison], catalog: TargetCatalog
) -> Iterator[tuple[RowKind, str, list[Comparison]]]:
    """Yield the kind, label and comparisons of each row, in display order. A group may be empty."""
    by_target = defaultdict(list)
    by_classes = defaultdict(list)
    by_line = defaultdict(list)
    movement_comparisons = []
    for comparison in comparisons:
        by_target[comparison.target].append(comparison)
        by_classes[comparison.classes].append(comparison)
        if isinstance(comparison.target, LineDirection):
            by_line[comparison.target.line].append(comparison)
        else:
            movement_comparisons.append(comparison)

    yield "total", "Line crossings", [comparison for group in by_line.values() for comparison in group]
    yield "total", "Movements", movement_comparisons
    for target, description in catalog.items():
        if not isinstance(target, LineDirection):
            yield "movement", description.label, by_target[target]
        elif target.direction != "both":
            yield "line", description.label, by_target[target]
        elif by_target[target] or len({comparison.target for comparison in by_line[target.line]}) > 1:
            yield "line", description.label, by_line[target.line]
    for classes in sorted(by_classes, key=lambda classes: [CLASS_NAMES.index(name) for name in classes]):
        yield "class", describe_classes(classes), by_classes[classes]


def _compute_row(kind: RowKind, label: str, comparisons: list[Comparison], observed_seconds: float) -> AccuracyRow:
    manual_by_interval: Counter[TimeInterval] = Counter()
    automatic_by_interval: Counter[TimeInterval] = Counter()
    differences: Counter[tuple[TimeInterval, CountTarget]] = Counter()
    for comparison in comparisons:
        manual_by_interval[comparison.interval] += comparison.manual_count
        automatic_by_interval[comparison.interval] += comparison.automatic_count
        differences[comparison.interval, comparison.target] += comparison.automatic_count - comparison.manual_count

    tallied_seconds = measure_union_seconds(manual_by_interval)
    estimate = estimate_relative_error(
        np.array(list(manual_by_interval.values())),
        np.array(list(automatic_by_interval.values())),
        sampled_fraction=tallied_seconds / max(observed_seconds, tallied_seconds),
    )
    manual_count = manual_by_interval.total()
    automatic_count = automatic_by_interval.total()
    return AccuracyRow(
        kind=kind,
        label=label,
        manual_count=manual_count,
        automatic_count=automatic_count,
        error=estimate.error,
        error_low=estimate.low,
        error_high=estimate.high,
        absolute_error=sum(map(abs, differences.values())) / manual_count if manual_count else None,
        geh=compute_geh(manual_count, automatic_count, tallied_seconds),
    )
