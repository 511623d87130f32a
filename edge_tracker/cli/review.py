"""The `edge-tracker review` command."""

from __future__ import annotations

import argparse
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from edge_tracker.cli import options
from edge_tracker.errors import ConfigError

if TYPE_CHECKING:
    from edge_tracker.config import Config
    from edge_tracker.web.review.recording import ReviewedRecording
    from edge_tracker.web.review.verification_store import VerificationStore

DEFAULT_PORT = 8751
DEFAULT_IDLE_MINUTES = 8 * 60
MAX_IDLE_MINUTES = 7 * 24 * 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The page plays the recording with its masks applied, and listens on loopback only. Live cameras are refused. "
        "SOURCE may be a .tracks file from `run --save-tracks`, which saves running the detector again."
    )
    options.add_recording_arguments(parser)
    parser.add_argument(
        "--verification",
        type=Path,
        metavar="FILE",
        help="where the tallies and the accuracy are kept; `report` finds it beside its input "
        "(default: NAME.verification.json in the current directory, named after SOURCE)",
    )
    parser.add_argument(
        "--tally", type=Path, metavar="FILE", help="import a CSV or xlsx tally and print the accuracy, without the page"
    )
    options.add_page_arguments(parser, DEFAULT_PORT, DEFAULT_IDLE_MINUTES, MAX_IDLE_MINUTES)


def run_command(args: argparse.Namespace) -> None:
    from edge_tracker.daemon.core_dumps import disable_core_dumps
    from edge_tracker.daemon.logs import configure_logging

    disable_core_dumps()
    configure_logging()
    _require_recording(args)
    if not args.config:
        raise ConfigError("--config FILE is required: it has the camera's geometry and masks")
    config = options.load_config(args)
    if args.tally:
        _import_tally(args, config)
    else:
        _serve_page(args, config)


def _require_recording(args: argparse.Namespace) -> None:
    from edge_tracker.vision.sources.recordings import is_recording

    if not all(map(is_recording, [*args.sources, *args.video])):
        raise ConfigError("review plays only recordings: the frames of a live camera are never shown")


def _serve_page(args: argparse.Namespace, config: Config) -> None:
    from edge_tracker.web.review.api import register_routes
    from edge_tracker.web.server import LoopbackServer

    LoopbackServer(args.port).close()  # A port that is in use must fail now, not after hours of detection.
    recording, store = _open_review(args, config, needs_video=True)
    with closing(recording), closing(LoopbackServer(args.port)) as server:
        register_routes(server, recording, store)
        print(f"Open this link, which works once: {server.login_url}", flush=True)
        print(f"Each key press is saved to {store.path}. Stop with Ctrl-C.", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_until_idle(idle_timeout_seconds=60 * args.idle_minutes)
            print(f"The page was idle for --idle-minutes {args.idle_minutes:g}, so review has stopped.")


def _import_tally(args: argparse.Namespace, config: Config) -> None:
    from edge_tracker.evaluation.verification.statement import format_accuracy_table
    from edge_tracker.evaluation.verification.tally_import.sheets import MAX_FILE_BYTES
    from edge_tracker.web.review.accuracy_api import AccuracyApi

    with args.tally.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    recording, store = _open_review(args, config, needs_video=False)
    with closing(recording):
        accuracy = AccuracyApi(recording, store).import_tally(args.tally.name, content).accuracy
    assert accuracy, "an imported tally has at least one count"
    print(f"{format_accuracy_table(accuracy)}\n\n{accuracy.statement}\n\nSaved to {store.path}")


def _open_review(
    args: argparse.Namespace, config: Config, *, needs_video: bool
) -> tuple[ReviewedRecording, VerificationStore]:
    """Count the recording, after the checks that can fail."""
    from edge_tracker.web.review.recording import ReviewedRecording
    from edge_tracker.web.review.verification_store import VerificationStore, choose_verification_path
    from edge_tracker.web.review.video_lookup import plan_stored_recording, plan_video

    with options.open_track_source(args, config) as source:
        if source.plan and args.video:
            raise ConfigError("--video applies only if SOURCE is a .tracks file")
        video_plan = None
        if needs_video:
            video_plan = plan_video(source.plan or plan_stored_recording(source.info, args.video))
        path = choose_verification_path(args.verification, Path(args.sources[0]), source.info.recording_id)
        info = replace(source.info, timezone=args.timezone.key) if args.timezone else source.info
        recording = ReviewedRecording(config, info, source.read_outputs(), video_plan)
    store = VerificationStore(path, recording.empty_verification, recording.counted)
    store.update_accuracy()
    return recording, store
