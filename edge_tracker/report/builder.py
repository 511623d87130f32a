"""Builds a `Report` from the messages that a `MessageReader` has read."""

from __future__ import annotations

from edge_tracker.report.exports.html import render_html
from edge_tracker.report.message_source import MessageSource
from edge_tracker.report.model import CameraReport, Report, ReportOptions
from edge_tracker.report.period import ReportPeriod
from edge_tracker.report.reader import MessageReader


def build_report(reader: MessageReader, input_name: str, options: ReportOptions) -> Report:
    """Raises a UserError that names `input_name` if `reader` has no matching counts."""
    all_data = reader.finalize_cameras(input_name)
    comparison_data = {data.name: data for data in reader.finalize_comparison(input_name)}
    cameras = [CameraReport(data, comparison_data.get(data.name), options) for data in all_data]
    for camera in cameras:
        camera.warnings += reader.delivery_warnings[camera.data.sensor]

    warnings = [f"Messages: {reader.skipped_summary}."] if reader.skipped_summary else []
    notes = []
    if reader.period.start not in (None, all_data[0].start) or reader.period.end not in (None, all_data[0].end):
        notes.append("The period is aligned to whole bins: a bin is counted if it starts between --from and --to.")
    return Report(cameras, warnings, notes)


def render_store_page(
    store: MessageSource, period: ReportPeriod, sensor: str | None = None, camera: str | None = None
) -> str:
    """Return the page for the messages in `store`. Raises a UserError if no counts match."""
    reader = MessageReader(period, [sensor] if sensor else [], [camera] if camera else [])
    reader.read_store(store)
    return render_html(build_report(reader, store.database.name, ReportOptions()), has_exports=False)
