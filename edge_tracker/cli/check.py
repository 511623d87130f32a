"""The `edge-tracker check` command."""

from __future__ import annotations

import argparse

from edge_tracker.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exits 2 for an invalid configuration or model, and 1 if a live check fails. It stores no frame. "
        "With --live it publishes one empty events message per camera, to test the broker's permissions."
    )
    options.add_config_argument(parser, required=True)
    parser.add_argument(
        "--live",
        action="store_true",
        help="also test the cameras, model, broker, state directory, clock and compute budget",
    )


def run_command(args: argparse.Namespace) -> int:
    from edge_tracker.config.source import compute_config_hash

    config = options.load_config(args)
    if args.live:
        from edge_tracker.daemon.core_dumps import disable_core_dumps
        from edge_tracker.daemon.live_checks import run_live_checks

        disable_core_dumps()
        results = run_live_checks(config)
    else:
        from edge_tracker.daemon.file_checks import run_file_checks

        results = iter(list(run_file_checks(config)))  # An invalid file raises before anything is printed as ok.

    camera_names = ", ".join(config.cameras) or "none"
    destination = f"{config.mqtt.url_parts.hostname}:{config.mqtt.port}" if config.mqtt else "stdout"
    _print_result(
        "ok",
        "configuration",
        f"sensor {config.sensor_id}, cameras: {camera_names}; privacy level {config.privacy.level}, to {destination}; "
        f"config {compute_config_hash(config)}",
    )
    exit_code = 0
    for subject, result in results:
        _print_result(result.status.value, subject, result.detail)
        exit_code = max(exit_code, result.exit_code)
    return exit_code


def _print_result(status: str, subject: str, detail: str) -> None:
    print(f"{status:5} {subject}: {detail}", flush=True)
