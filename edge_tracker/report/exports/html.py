"""index.html: a self-contained page without scripts or external resources."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from edge_tracker.datatypes.class_colors import CLASS_COLORS
from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.protocol import schema
from edge_tracker.report import summary_tables
from edge_tracker.report.charts.activity_timeline import ActivityTimeline, build_activity_timeline
from edge_tracker.report.charts.bar_charts import (
    BarChart,
    VolumeScale,
    build_average_day_chart,
    build_speed_chart,
    build_volume_chart,
    fit_volume_scale,
)
from edge_tracker.report.charts.desire_lines import DesireLineDiagram, build_desire_line_diagram
from edge_tracker.report.charts.svg import VIEW_BOX_WIDTH
from edge_tracker.report.charts.turning_diagram import TurningDiagram, build_turning_diagram
from edge_tracker.report.formatting import abbreviate_name, format_duration, format_number, format_percentage
from edge_tracker.report.model import CameraReport, Report
from edge_tracker.report.peak_hours import PeakHour
from edge_tracker.report.period import ReportPeriod
from edge_tracker.report.statistics import CoverageGap
from edge_tracker.report.tables import Cell, ColumnType
from edge_tracker.report.time_units import SECONDS_PER_DAY, SECONDS_PER_HOUR

FILE_NAME = "index.html"
TEMPLATE_DIRECTORY = Path(__file__).parents[1] / "templates"
MAX_CAMERA_SECTIONS = 50  # The overview table and the CSV files include all cameras.
MAX_LINE_CHARTS = 6
MAX_LISTED_CONFLICTS = 6
MAX_LISTED_GAPS = 5
MAX_LISTED_PEAKS = 93  # three for each day of a month
MAX_DAILY_PEAK_DIAGRAM_DAYS = 8
AVERAGE_DAY_ABOVE_SECONDS = 2 * SECONDS_PER_DAY
COORDINATE_DECIMALS = 2
UNKNOWN_VALUE = "\N{EN DASH}"
NUMBER_FORMATS = {
    "count": "{:,.0f}",
    "total": "{:,.0f}",
    "decimal": "{:,.1f}",
    "factor": "{:.2f}",
    "percentage": "{:.1%}",
    "change": "{:+.1%}",
}


class PeakDiagram(NamedTuple):
    title: str
    peak: PeakHour
    diagram: TurningDiagram


@dataclass(frozen=True)
class CameraSection:
    """The input of templates/camera.html."""

    camera: CameraReport
    primary_class_totals: dict[str, float]
    volume_chart: BarChart
    average_day_chart: BarChart | None
    listed_peaks: list[PeakHour]
    weekday_peak_diagrams: list[PeakDiagram]
    daily_peak_diagrams: list[PeakDiagram]
    line_charts: dict[str | None, BarChart]
    turning_diagram: TurningDiagram | None
    desire_line_diagram: DesireLineDiagram | None
    speed_chart: BarChart | None
    activity_timeline: ActivityTimeline | None
    signal_cycle_seconds: int | None
    closest_conflicts: list[schema.ConflictEvent]
    coverage_chart: BarChart
    gap_count: int
    longest_gaps: list[CoverageGap]
    restart_count: int


def render_html(report: Report, *, has_exports: bool = True) -> str:
    """`has_exports` is whether the other files of the report accompany the page."""
    cameras = report.cameras[:MAX_CAMERA_SECTIONS]
    scale = fit_volume_scale([camera.statistics for camera in cameras])
    template = _create_environment(report.period).get_template("report.html")
    sections = [_build_section(camera, scale) for camera in cameras]
    return template.render(report=report, sections=sections, has_exports=has_exports)


def _create_environment(period: ReportPeriod) -> Environment:
    def format_cell(cell: Cell, column_type: ColumnType) -> str:
        if cell is None:
            return UNKNOWN_VALUE
        if isinstance(cell, str):
            return cell
        if column_type == "time":
            return period.format_display_time(cell)
        if column_type == "duration":
            return format_duration(cell)
        return NUMBER_FORMATS[column_type].format(cell).replace("-0.0%", "+0.0%")

    environment = Environment(
        loader=FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_round_float,
    )
    environment.filters.update(
        abbreviate_name=abbreviate_name,
        format_number=format_number,
        format_percentage=format_percentage,
        format_duration=format_duration,
        format_time=period.format_display_time,
        format_cell=format_cell,
        quote_css=_quote_css,
    )
    environment.globals.update(class_colors=CLASS_COLORS, view_box_width=VIEW_BOX_WIDTH, tables=summary_tables)
    return environment


def _round_float(value: object) -> object:
    return round(float(value), COORDINATE_DECIMALS) if isinstance(value, float) else value


def _quote_css(text: str) -> Markup:
    """Return a CSS string in which every character other than a letter or a digit is escaped."""
    characters = (character if character.isalnum() else f"\\{ord(character):06x}" for character in text)
    return Markup(f'"{"".join(characters)}"')


def _build_section(camera: CameraReport, scale: VolumeScale) -> CameraSection:
    data = camera.data
    statistics = camera.statistics
    primary_series = statistics.primary_series
    class_totals = zip(CLASS_NAMES, primary_series.counts.sum(axis=0), strict=True)
    has_average_day = (
        statistics.is_observed
        and statistics.duration_seconds > AVERAGE_DAY_ABOVE_SECONDS
        and statistics.bin_seconds.max() <= SECONDS_PER_HOUR
    )
    independent_scale = scale._replace(max_total=0)  # the shared time grid, with each chart's own y axis
    line_charts = {
        series.name: build_volume_chart(statistics, series, independent_scale)
        for series in statistics.line_series[:MAX_LINE_CHARTS]
        if series is not primary_series and statistics.is_observed
    }
    peaks = camera.peak_hours
    weekday_peaks = peaks.weekday
    has_daily_diagrams = len({peak.day for peak in peaks.daily}) <= MAX_DAILY_PEAK_DIAGRAM_DAYS
    other_peaks = [peak for peak in peaks.daily if peak not in weekday_peaks]
    highest_peaks = sorted(peaks.daily, key=lambda peak: -peak.volume)[:MAX_LISTED_PEAKS]
    cycle_bin_counts = data.bin_count_by_cycle_seconds
    gaps = statistics.find_gaps()
    return CameraSection(
        camera=camera,
        primary_class_totals={class_name: total for class_name, total in class_totals if total},
        volume_chart=build_volume_chart(statistics, primary_series, scale),
        average_day_chart=build_average_day_chart(statistics) if has_average_day else None,
        listed_peaks=sorted(highest_peaks, key=lambda peak: peak.start),
        weekday_peak_diagrams=_build_peak_diagrams(camera, weekday_peaks, "Weekday"),
        daily_peak_diagrams=_build_peak_diagrams(camera, other_peaks if has_daily_diagrams else [], "%A"),
        line_charts=line_charts,
        turning_diagram=_build_interval_turning_diagram(camera, slice(None)),
        desire_line_diagram=build_desire_line_diagram(data),
        speed_chart=build_speed_chart(camera.speeds[0], camera.speed_unit) if camera.speeds else None,
        activity_timeline=build_activity_timeline(statistics),
        signal_cycle_seconds=max(cycle_bin_counts, key=lambda seconds: cycle_bin_counts[seconds], default=None),
        closest_conflicts=sorted(data.conflicts, key=lambda conflict: conflict.pet_seconds)[:MAX_LISTED_CONFLICTS],
        coverage_chart=build_volume_chart(statistics, statistics.whole_view_series, independent_scale),
        gap_count=len(gaps),
        longest_gaps=sorted(gaps, key=lambda gap: -gap.seconds)[:MAX_LISTED_GAPS],
        restart_count=sum(count_bin.part_count - 1 for count_bin in data.bins),
    )


def _build_peak_diagrams(camera: CameraReport, peaks: list[PeakHour], title_time_format: str) -> list[PeakDiagram]:
    diagrams = []
    for peak in peaks:
        if diagram := _build_interval_turning_diagram(camera, peak.interval_slice):
            title = f"{peak.day.strftime(title_time_format)} {peak.day_part} peak"
            diagrams.append(PeakDiagram(title, peak, diagram))
    return diagrams


def _build_interval_turning_diagram(camera: CameraReport, interval_slice: slice) -> TurningDiagram | None:
    counts = camera.turning_counts.counts[interval_slice]
    is_observed = camera.turning_counts.observed_seconds[interval_slice].any() or counts.any()
    if not camera.junction.arms or not is_observed:
        return None
    return build_turning_diagram(camera.junction, counts.sum(axis=0))
