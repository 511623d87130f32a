"""The `edge-tracker run` command."""

from __future__ import annotations

import argparse
from pathlib import Path

from edge_tracker.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With no broker configured, each message is a JSON line on stdout. A recording is processed at full speed. "
        "Live cameras run until SIGTERM or Ctrl-C, which end the tracks and deliver the pending messages."
    )
    options.add_recording_arguments(parser, required=False)
    parser.add_argument(
        "--save-tracks",
        type=_parse_track_path,
        metavar="FILE.tracks",
        help="also write the exact tracks of a recording to a local file; `run FILE.tracks` counts them again",
    )


def run_command(args: argparse.Namespace) -> None:
    from edge_tracker.daemon.core_dumps import disable_core_dumps
    from edge_tracker.daemon.logs import configure_logging
    from edge_tracker.daemon.signals import ReloadSignal, ShutdownSignal, exit_on_thread_exception
    from edge_tracker.daemon.systemd import SystemdNotifier

    disable_core_dumps()
    configure_logging()
    exit_on_thread_exception()
    # The signal handlers are installed before the slow imports, so that SIGTERM during start-up exits cleanly.
    shutdown_signal = ShutdownSignal()
    reload_signal = ReloadSignal()
    notifier = SystemdNotifier()

    from edge_tracker.config.source import ConfigSource
    from edge_tracker.daemon.startup import run_daemon

    config_source = ConfigSource(tuple(args.config), args.sources[0] if args.sources else None, args.camera)
    recording_options = options.parse_recording_options(args)
    run_daemon(config_source, shutdown_signal, reload_signal, notifier, recording_options, args.save_tracks)


def _parse_track_path(text: str) -> Path:
    from edge_tracker.formats.track_file import SUFFIX, is_track_file

    # The suffix identifies the file as a source, and keeps a video from being overwritten.
    if not is_track_file(text):
        raise argparse.ArgumentTypeError(f"expected a file name that ends in {SUFFIX}, got {text!r}")
    return Path(text)
