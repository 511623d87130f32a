"""The figures and statements that all exports share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edge_tracker.formats.verification import Verification
from edge_tracker.report.accuracy import build_accuracy_statements
from edge_tracker.report.camera_data import CameraData
from edge_tracker.report.comparison import Comparison, compare_periods
from edge_tracker.report.data_quality import collect_notes, collect_warnings
from edge_tracker.report.formatting import format_duration, format_quantity
from edge_tracker.report.interval_counts import (
    MIN_COMPLETE_FRACTION,
    IntervalCounts,
    build_intervals,
    count_crossings,
    count_movements,
)
from edge_tracker.report.junction import Junction, Movement
from edge_tracker.report.peak_hours import find_peak_hours
from edge_tracker.report.period import ReportPeriod
from edge_tracker.report.renamed_arms import find_renamed_arms
from edge_tracker.report.speed_histogram import SPEED_UNITS, SpeedUnit
from edge_tracker.report.speeds import summarize_speeds
from edge_tracker.report.statistics import CameraStatistics

INCOMPLETE_WARNING_FRACTION = 0.1  # of all movements


@dataclass(frozen=True)
class ReportOptions:
    speed_unit: SpeedUnit = SPEED_UNITS["kmh"]
    verifications: Mapping[Path, Verification] = field(default_factory=dict)


class CameraReport:
    def __init__(self, data: CameraData, comparison_data: CameraData | None, options: ReportOptions) -> None:
        self.data = data
        self.speed_unit = options.speed_unit
        self.statistics = CameraStatistics(data)
        self.intervals = build_intervals(self.statistics)
        self.peak_hours = find_peak_hours(self.statistics, self.intervals)
        self.line_counts = count_crossings(self.statistics, self.intervals)
        self.speeds = summarize_speeds(data)
        self.accuracy_statements = build_accuracy_statements(data, options.verifications)
        self.warnings = collect_warnings(data)
        self.notes = collect_notes(data)

        movement_totals = self.statistics.sum_movements()
        self.junction = Junction(data.layout, {movement for movement, _ in movement_totals})
        self.turning_counts: IntervalCounts[Movement] = count_movements(
            self.statistics, self.intervals, self.junction, {}
        )
        self.merged_turning_counts = self._merge_renamed_arms()  # for utdf.csv and sumo.xml
        self.incomplete_count = sum(
            count for (movement, _), count in movement_totals.items() if movement.turn == "incomplete"
        )
        if self.incomplete_count > INCOMPLETE_WARNING_FRACTION * movement_totals.total():
            self.warnings.append(
                f"{self.incomplete_count:,} of {movement_totals.total():,} movements are incomplete: their entry or "
                "their exit was not observed. The turning counts are too low, or a road user is counted twice."
            )
        self.notes += self._describe_partial_intervals()

        self.comparison: Comparison | None = None
        if comparison_data:
            self.comparison = compare_periods(self.statistics, CameraStatistics(comparison_data))
            self.warnings += [f"In the comparison period: {text}" for text in collect_warnings(comparison_data)]

    @property
    def is_verified(self) -> bool:
        return any(statement.accuracy for statement in self.accuracy_statements)

    def _merge_renamed_arms(self) -> IntervalCounts[Movement]:
        """Return `turning_counts` with each renamed arm under its last name."""
        new_names = find_renamed_arms(self.statistics.layouts, self.data.layout)
        if not new_names:
            return self.turning_counts
        movements = {movement.rename_arms(new_names) for movement, _ in self.statistics.sum_movements()}
        return count_movements(self.statistics, self.intervals, Junction(self.data.layout, movements), new_names)

    def _describe_partial_intervals(self) -> list[str]:
        fractions = self.intervals.sum_bins(self.statistics.observed_seconds) / self.intervals.seconds
        partial_count = int(np.count_nonzero((fractions > 0) & (fractions < MIN_COMPLETE_FRACTION)))
        if not partial_count:
            return []
        note = (
            f"Observed only in part: {format_quantity(partial_count, 'interval')} of "
            f"{format_duration(self.intervals.seconds)}. The tables have their counts as observed, unscaled."
        )
        if self.statistics.has_junction:
            note += f" utdf.csv and sumo.xml omit intervals with less than {MIN_COMPLETE_FRACTION:.0%} observed."
        return [note]


@dataclass(frozen=True)
class Report:
    cameras: list[CameraReport]
    warnings: list[str]  # about the input as a whole
    notes: list[str]

    @property
    def period(self) -> ReportPeriod:
        return self.cameras[0].data.period

    @property
    def start(self) -> float:
        return self.cameras[0].data.start

    @property
    def end(self) -> float:
        return self.cameras[0].data.end

    @property
    def junction_cameras(self) -> list[CameraReport]:
        return [camera for camera in self.cameras if camera.statistics.has_junction]

    def describe_period(self) -> str:
        start_time = self.period.format_display_time(self.start)
        end_time = self.period.format_display_time(self.end)
        return f"{start_time} to {end_time} · {self.period.describe_time_zone(self.start, self.end)}"
