"""The `edge-tracker report` command."""

from __future__ import annotations

import argparse
import gc
import unicodedata
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from edge_tracker.cli.diagnostics import print_diagnostic
from edge_tracker.errors import ConfigError, UserError

if TYPE_CHECKING:
    from edge_tracker.formats.verification import Verification
    from edge_tracker.report.model import Report
    from edge_tracker.report.period import ReportPeriod
    from edge_tracker.report.reader import MessageReader


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", metavar="INPUT", help="a JSON Lines file of messages, a SQLite file or a postgresql:// URL"
    )
    parser.add_argument(
        "--out",
        dest="output_directory",
        type=Path,
        required=True,
        metavar="DIR",
        help="the output directory for index.html, study.xlsx and the other files",
    )
    parser.add_argument("--from", dest="start", metavar="DATE", help="the first day, or a time: 2026-03-29T07:30")
    parser.add_argument("--to", dest="end", metavar="DATE", help="the last day (inclusive), or a time")
    parser.add_argument("--compare-from", metavar="DATE", help="the start of a second period, to compare with")
    parser.add_argument("--compare-to", metavar="DATE", help="the end of that period, like --to")
    parser.add_argument("--timezone", metavar="ZONE", help="such as Europe/Paris (default: the system time zone)")
    for option, subject in (("--sensor", "this sensor"), ("--camera", "cameras of this name")):
        parser.add_argument(
            option,
            action="append",
            default=[],
            type=_normalize_name,
            metavar="NAME",
            help=f"include only {subject}; may be repeated",
        )
    parser.add_argument("--speed-unit", choices=("kmh", "mph"), default="kmh", help="default: kmh")
    parser.add_argument(
        "--verification",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a file from `review`; may be repeated (default: those beside INPUT and in the current directory)",
    )


def run_command(args: argparse.Namespace) -> None:
    gc.disable()  # The messages contain no reference cycles, and the garbage collector would scan them repeatedly.
    try:
        _create_report(args)
    finally:
        gc.enable()


def _create_report(args: argparse.Namespace) -> None:
    from edge_tracker.report.builder import build_report
    from edge_tracker.report.exports.directory import write_report
    from edge_tracker.report.model import ReportOptions
    from edge_tracker.report.period import ReportPeriod
    from edge_tracker.report.reader import MessageReader
    from edge_tracker.report.speed_histogram import SPEED_UNITS

    period = ReportPeriod.parse_options(args.timezone, args.start, args.end)
    comparison_period = _parse_comparison_period(args)
    if comparison_period and not period.is_bounded:
        raise ConfigError("--compare-from and --compare-to need --from or --to, which select the other period")
    output_directory: Path = args.output_directory
    if output_directory.is_file():
        raise UserError(f"--out must be a directory, but {output_directory} is a file")
    verifications = _read_verifications(args.verification, args.input)
    options = ReportOptions(SPEED_UNITS[args.speed_unit], verifications)

    reader = MessageReader(period, args.sensor, args.camera, comparison_period)
    report = build_report(reader, read_input(reader, args.input), options)
    if args.verification:
        _check_verifications_apply(report, verifications)
    page_path = write_report(report, output_directory)

    if reader.skipped_summary:
        print_diagnostic(f"messages: {reader.skipped_summary}")
    for camera in report.cameras:
        for warning in camera.warnings:
            print_diagnostic(f"{camera.data.name}: {warning}")
    print(page_path)


def read_input(reader: MessageReader, path_or_url: str) -> str:
    """Pass the messages at `path_or_url` to `reader`. Return a name for error messages, without any password."""
    from edge_tracker.collector.message_store import MessageStore
    from edge_tracker.collector.sqlite import SQLITE_HEADER, is_sqlite_header

    if not _is_url(path_or_url):
        with Path(path_or_url).open("rb") as file:
            # peek() consumes nothing, so the input can be a pipe.
            if not is_sqlite_header(file.peek(len(SQLITE_HEADER))):
                reader.read_json_lines(file)
                return path_or_url
    with closing(MessageStore(path_or_url)) as store:
        reader.read_store(store)
        return store.database.name


def _is_url(path_or_url: str) -> bool:
    return "://" in path_or_url


def _parse_comparison_period(args: argparse.Namespace) -> ReportPeriod | None:
    from edge_tracker.report.period import ReportPeriod

    period = ReportPeriod.parse_options(args.timezone, args.compare_from, args.compare_to, "--compare-")
    return period if period.is_bounded else None


def _read_verifications(paths: list[Path], path_or_url: str) -> dict[Path, Verification]:
    """Read `paths` or, if it is empty, the readable files beside the input and in the current directory."""
    from edge_tracker.formats.verification import find_verification_files, read_verification

    if paths:
        return {path: read_verification(path) for path in paths}
    directories = {Path.cwd()} if _is_url(path_or_url) else {Path.cwd(), Path(path_or_url).parent.resolve()}
    verifications = {}
    for directory in sorted(directories):
        for path in find_verification_files(directory):
            try:
                verifications[path] = read_verification(path)
            except (UserError, OSError) as error:
                print_diagnostic(f"skipped a verification file: {error}")
    return verifications


def _check_verifications_apply(report: Report, verifications: dict[Path, Verification]) -> None:
    from edge_tracker.report.accuracy import has_recording

    for path, verification in verifications.items():
        if not any(has_recording(camera.data, verification) for camera in report.cameras):
            raise UserError(f"--verification: {path} is for a recording that has no counts in this report")


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name)
