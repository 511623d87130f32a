"""The summary tables of one camera."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.formats.verification import Accuracy
from edge_tracker.report.comparison import Comparison
from edge_tracker.report.formatting import floor_fraction
from edge_tracker.report.line_directions import describe_direction
from edge_tracker.report.model import CameraReport
from edge_tracker.report.peak_hours import PeakHour
from edge_tracker.report.speed_histogram import P85_FRACTION, SpeedHistogram
from edge_tracker.report.speeds import LocationSpeeds
from edge_tracker.report.statistics import CameraStatistics
from edge_tracker.report.tables import Cell, Column, Table

UNKNOWN_ARM = "unknown"
WHOLE_VIEW = "Whole view"
MEDIAN_FRACTION = 0.5


@dataclass
class _ZoneTotals:
    visit_count: int = 0
    peak_occupancy: int = 0
    dwell_seconds: float = 0.0
    timed_visit_count: int = 0  # excludes the visits whose dwell time the sensor suppressed


def list_counted_classes(camera: CameraReport) -> list[int]:
    """Return the ids of the classes that have a count at any location."""
    class_totals = np.sum([series.counts.sum(axis=0) for series in camera.statistics.series], axis=0)
    return np.flatnonzero(class_totals).tolist()


def build_overview_table(cameras: Iterable[CameraReport]) -> Table:
    columns = [
        Column("Site"),
        Column("Camera"),
        Column("Counted"),
        Column("Road users", "total"),
        Column("Incomplete", "count"),
        Column("Observed", "percentage"),
    ]
    rows: list[Sequence[Cell]] = []
    for camera in cameras:
        statistics = camera.statistics
        series = statistics.primary_series
        counts: Sequence[Cell] = ("not observed", None, None)
        if statistics.is_observed:
            incomplete_count = camera.incomplete_count if statistics.has_junction else None
            counts = (series.location, int(series.counts.sum()), incomplete_count)
        rows.append((camera.data.title, camera.data.camera, *counts, floor_fraction(statistics.observed_fraction)))
    return Table(columns, rows)


def build_movement_table(camera: CameraReport) -> Table:
    """List the movements of the period. U-turns that nobody made are omitted."""
    class_ids = list_counted_classes(camera)
    counts = camera.turning_counts
    rows = []
    totals = zip(counts.keys, counts.counts.sum(axis=0), counts.is_observed.any(axis=0), strict=True)
    for movement, class_totals, is_observed in totals:
        if movement.turn == "u-turn" and not class_totals.any():
            continue
        turn = movement.turn
        if turn == "crossing" and (leg := camera.junction.get_leg(movement)):
            turn = f"crossing {leg.name}"
        labels = (movement.origin or UNKNOWN_ARM, movement.destination or UNKNOWN_ARM, turn)
        rows.append([*labels, *_get_class_cells(class_totals, class_ids, is_observed)])
    return Table([Column("From"), Column("To"), Column("Turn"), *_get_class_columns(class_ids)], rows)


def build_line_table(camera: CameraReport) -> Table:
    class_ids = list_counted_classes(camera)
    counts = camera.line_counts
    is_observed = counts.is_observed.any(axis=0)
    class_totals = counts.counts.sum(axis=0)
    observed_seconds = counts.observed_seconds.sum(axis=0).tolist()
    rows = [
        [
            key.name,
            describe_direction(camera.data.layout, *key),
            *_get_class_cells(class_totals[index], class_ids, is_observed[index]),
            observed_seconds[index],
        ]
        for index, key in enumerate(counts.keys)
    ]
    columns = [Column("Line"), Column("Direction"), *_get_class_columns(class_ids), Column("Observed", "duration")]
    return Table(columns, rows)


def build_peak_table(peaks: Iterable[PeakHour], label_prefix: str = "") -> Table:
    columns = [
        Column("Peak"),
        Column("From", "time"),
        Column("Volume", "total"),
        Column("Peak hour factor", "factor"),
        Column("Heavy vehicles", "percentage"),
    ]
    rows: list[Sequence[Cell]] = [
        (label_prefix + peak.day_part, peak.start, peak.volume, peak.factor, peak.heavy_vehicle_fraction)
        for peak in peaks
    ]
    return Table(columns, rows)


def build_conflict_table(statistics: CameraStatistics) -> Table:
    totals = statistics.sum_counts("conflict", lambda row: (row.class_name.capitalize(), row.second_class_name))
    rows: list[Sequence[Cell]] = [(*class_pair, count) for class_pair, count in totals.most_common()]
    return Table([Column("First"), Column("Second"), Column("Count", "total")], rows)


def build_zone_table(statistics: CameraStatistics) -> Table:
    """List the totals by zone and class, followed by the observed zones that had no visit."""
    totals_by_key: dict[tuple[str, str], _ZoneTotals] = {}
    for row, occurrence_count in statistics.iterate_rows("zone"):
        totals = totals_by_key.setdefault((row.name or "", row.class_name), _ZoneTotals())
        visit_count = occurrence_count * row.road_user_count
        totals.visit_count += visit_count
        totals.peak_occupancy = max(totals.peak_occupancy, row.peak_occupancy or 0)
        if row.dwell_seconds is not None:
            totals.dwell_seconds += occurrence_count * row.dwell_seconds
            totals.timed_visit_count += visit_count

    rows: list[Sequence[Cell]] = []
    for key, totals in sorted(totals_by_key.items()):
        mean_dwell_seconds = totals.dwell_seconds / totals.timed_visit_count if totals.timed_visit_count else None
        rows.append((*key, totals.visit_count, mean_dwell_seconds, totals.peak_occupancy))
    if statistics.is_observed:
        unvisited_names = set(statistics.layout.zones) - {name for name, _ in totals_by_key}
        rows += [(name, "", 0, None, 0) for name in sorted(unvisited_names)]
    columns = [
        Column("Zone"),
        Column("Class"),
        Column("Visits", "total"),
        Column("Mean dwell time", "duration"),
        Column("Peak occupancy", "count"),
    ]
    return Table(columns, rows)


def build_speed_table(camera: CameraReport) -> Table:
    """List each location by class, after all its motor vehicles together if they are of several classes."""
    rows: list[Sequence[Cell]] = []
    for speeds in camera.speeds:
        histograms = speeds.histograms_by_class
        if len(speeds.population_classes) > 1:
            histograms = {speeds.population: speeds.population_histogram} | histograms
        location = _describe_speed_location(camera, speeds)
        rows += [(*location, name, *_get_speed_cells(camera, histogram)) for name, histogram in histograms.items()]
    unit = camera.speed_unit.symbol
    speed_columns = [Column(f"{title}, {unit}", "decimal") for title in ("Mean", "Median", "85th")]
    label_columns = [Column("Location"), Column("Direction"), Column("Class")]
    return Table([*label_columns, Column("Measured", "count"), *speed_columns], rows)


def build_compared_period_table(comparison: Comparison) -> Table:
    columns = [Column("Period"), Column("From", "time"), Column("To", "time"), Column("Observed", "duration")]
    rows: list[Sequence[Cell]] = [
        (name, statistics.start, statistics.end, float(statistics.observed_seconds.sum()))
        for name, statistics in (("Before", comparison.before), ("After", comparison.after))
    ]
    return Table(columns, rows)


def build_volume_comparison_table(comparison: Comparison) -> Table:
    columns = [
        Column("Location"),
        Column("Counted"),
        Column("Before, per hour", "decimal"),
        Column("After, per hour", "decimal"),
        Column("Change", "change"),
    ]
    return Table(columns, [(*change, change.relative_change) for change in comparison.rate_changes])


def build_speed_comparison_table(camera: CameraReport, comparison: Comparison) -> Table:
    rows: list[Sequence[Cell]] = []
    for before, after in comparison.speed_pairs:
        before_speed = camera.speed_unit.convert_speed(before.p85_kmh)
        after_speed = camera.speed_unit.convert_speed(after.p85_kmh)
        change = after_speed / before_speed - 1 if before_speed and after_speed else None
        rows.append((*_describe_speed_location(camera, after), after.population, before_speed, after_speed, change))
    speed_columns = [Column(f"85th {period}, {camera.speed_unit.symbol}", "decimal") for period in ("before", "after")]
    label_columns = [Column("Location"), Column("Direction"), Column("Class")]
    return Table([*label_columns, *speed_columns, Column("Change", "change")], rows)


def build_accuracy_table(accuracy: Accuracy) -> Table:
    confidence = f"{accuracy.confidence_level:.0%}"
    columns = [
        Column("Compared"),
        Column("Manual", "count"),
        Column("Automatic", "count"),
        Column("Error", "change"),
        Column(f"{confidence} lower", "change"),
        Column(f"{confidence} upper", "change"),
        Column("GEH", "decimal"),
    ]
    rows: list[Sequence[Cell]] = [
        (row.label, row.manual_count, row.automatic_count, row.error, row.error_low, row.error_high, row.geh)
        for row in accuracy.rows
    ]
    return Table(columns, rows)


def _get_class_columns(class_ids: Sequence[int]) -> list[Column]:
    return [Column("Total", "total"), *(Column(CLASS_NAMES[class_id].capitalize(), "count") for class_id in class_ids)]


def _get_class_cells(class_totals: np.ndarray, class_ids: list[int], is_observed: bool) -> Sequence[Cell]:
    if not is_observed:
        return [None] * (len(class_ids) + 1)
    return [int(class_totals.sum()), *class_totals[class_ids].tolist()]


def _describe_speed_location(camera: CameraReport, speeds: LocationSpeeds) -> tuple[str, str]:
    return speeds.line_name or WHOLE_VIEW, describe_direction(camera.data.layout, speeds.line_name, speeds.direction)


def _get_speed_cells(camera: CameraReport, histogram: SpeedHistogram) -> Sequence[Cell]:
    median_kmh = histogram.estimate_quantile_kmh(MEDIAN_FRACTION)
    p85_kmh = histogram.estimate_quantile_kmh(P85_FRACTION)
    return [histogram.sample_count, *map(camera.speed_unit.convert_speed, (histogram.mean_kmh, median_kmh, p85_kmh))]
