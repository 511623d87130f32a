"""Writes all files of a report."""

from __future__ import annotations

from pathlib import Path

from edge_tracker.report.exports import csv_tables, geojson, html, interval_csv, sumo, utdf, workbook
from edge_tracker.report.model import Report


def write_report(report: Report, output_directory: Path) -> Path:
    """Return the path of the page."""
    page = html.render_html(report)
    output_directory.mkdir(parents=True, exist_ok=True)
    csv_tables.write_csv_tables(report, output_directory)
    interval_csv.write_interval_tables(report, output_directory)
    workbook.write_workbook(report, output_directory)
    utdf.write_utdf(report, output_directory)
    sumo.write_sumo_counts(report, output_directory)
    features = [feature for camera in report.cameras for feature in camera.data.geojson_features]
    geojson.write_geojson(features, output_directory)
    page_path = output_directory / html.FILE_NAME
    page_path.write_text(page, encoding="utf-8")
    return page_path
