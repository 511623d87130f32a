"""The `edge-tracker setup` command."""

from __future__ import annotations

import argparse
from contextlib import closing, suppress

from edge_tracker.cli import options
from edge_tracker.errors import ConfigError

DEFAULT_PORT = 8750
DEFAULT_IDLE_MINUTES = 15
MAX_IDLE_MINUTES = 24 * 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The page shows a masked frame of a recording, or the empty street of a live camera without fine detail. "
        "The server listens on loopback only, so connect "
        f"to a sensor with ssh -L {DEFAULT_PORT}:127.0.0.1:{DEFAULT_PORT}. "
        "The geometry is saved to the last --config file, which may be a new file if SOURCE is given."
    )
    options.add_recording_arguments(parser, required=False)
    options.add_page_arguments(parser, DEFAULT_PORT, DEFAULT_IDLE_MINUTES, MAX_IDLE_MINUTES)


def run_command(args: argparse.Namespace) -> None:
    if not args.config:
        raise ConfigError("--config FILE is required: it is the file that the geometry is saved to")

    from edge_tracker.daemon.core_dumps import disable_core_dumps
    from edge_tracker.web.server import LoopbackServer
    from edge_tracker.web.setup.api import SetupApi
    from edge_tracker.web.setup.config_files import ConfigFiles
    from edge_tracker.web.setup.preview_pool import PreviewPool

    disable_core_dumps()
    files = ConfigFiles(args.config, args.sources, args.camera)
    previews = PreviewPool(options.parse_recording_options(args), args.video)
    idle_timeout_seconds = 60 * args.idle_minutes
    with closing(previews), closing(LoopbackServer(args.port)) as server:
        SetupApi(server, files, previews, idle_timeout_seconds).register_routes()
        print(f"Open this link, which works once: {server.login_url}", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_until_idle(idle_timeout_seconds)
            print(f"The page was idle for --idle-minutes {args.idle_minutes:g}, so setup has stopped.")
