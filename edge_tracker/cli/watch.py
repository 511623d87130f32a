"""The `edge-tracker watch` command."""

from __future__ import annotations

import argparse
import math
import time
from typing import TYPE_CHECKING

from edge_tracker.cli import options
from edge_tracker.cli.diagnostics import print_diagnostic

if TYPE_CHECKING:
    from edge_tracker.collector.faults import Faults

EXIT_UNHEALTHY = 1
DEFAULT_CHECK_SECONDS = 3.0
MIN_REFRESH_INTERVAL_SECONDS = 0.5
REFRESH_INTERVAL_PER_RENDER_TIME = 5  # rendering a large fleet is slow, so it gets at most a fifth of the time
FILE_WIDTH_CHARS = 1000  # so that no cell is truncated when stdout is not a terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Counts cover the messages received since the command started. "
        "If stdout is not a terminal, the table is printed once, on exit."
    )
    options.add_broker_arguments(parser)
    parser.add_argument(
        "--seconds",
        type=options.make_float_parser(0),
        help=f"exit after this many seconds (default: on Ctrl-C, or {DEFAULT_CHECK_SECONDS:g} with --check)",
    )
    parser.add_argument(
        "--check",
        action="store_true",
        help="exit with status 1 if any sensor or camera is unhealthy, or if no sensor is found",
    )


def run_command(args: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.live import Live

    from edge_tracker.collector.status_table import DISPLAYED_MESSAGE_TYPES, StatusTable
    from edge_tracker.collector.subscriber import receive_batches
    from edge_tracker.daemon.signals import ShutdownSignal
    from edge_tracker.transport.connection import BrokerConnector

    connector = BrokerConnector(options.load_mqtt_config(args))
    shutdown_signal = ShutdownSignal()
    default_seconds = DEFAULT_CHECK_SECONDS if args.check else math.inf
    deadline = time.monotonic() + (default_seconds if args.seconds is None else args.seconds)
    status_table = StatusTable()
    console = Console()
    if not console.is_terminal:
        console.width = FILE_WIDTH_CHARS

    with Live(console=console, auto_refresh=False) as display:
        batches = receive_batches(
            connector,
            DISPLAYED_MESSAGE_TYPES,
            should_stop=lambda: shutdown_signal.is_requested or time.monotonic() >= deadline,
            report_error=lambda description: display.update(description, refresh=True),
        )
        next_refresh_time = 0.0
        for batch in batches:
            for topic, payload in batch:
                status_table.add_message(topic, payload)
            now = time.monotonic()
            if now >= next_refresh_time:
                display.update(status_table, refresh=True)
                render_seconds = time.monotonic() - now
                interval_seconds = max(MIN_REFRESH_INTERVAL_SECONDS, REFRESH_INTERVAL_PER_RENDER_TIME * render_seconds)
                next_refresh_time = now + interval_seconds
        display.update(status_table)
    if not console.is_terminal:
        console.line()
    return _report_check(status_table.get_faults_by_sensor()) if args.check else 0


def _report_check(faults_by_sensor: dict[str, Faults]) -> int:
    """Print the result of --check, and return the exit code."""
    unhealthy_count = sum(bool(faults) for faults in faults_by_sensor.values())
    if not faults_by_sensor:
        print_diagnostic("no sensor was found; check the broker and its permissions")
    elif unhealthy_count:
        print_diagnostic(f"unhealthy sensors: {unhealthy_count} of {len(faults_by_sensor)}")
    else:
        return 0
    return EXIT_UNHEALTHY
