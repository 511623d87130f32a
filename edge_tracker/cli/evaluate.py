"""The `edge-tracker evaluate` command."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from edge_tracker.cli import options
from edge_tracker.errors import ConfigError, UserError

if TYPE_CHECKING:
    from edge_tracker.report.camera_data import CameraData

TRACKING_DECIMALS = 1
ACTIVITY_DECIMALS = 3
ACTIVITY_TABLE_SUFFIXES = (".csv", ".gz")

ScoreTable = dict[str, dict[str, float]]  # Row name -> column name -> score.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "truth",
        type=Path,
        metavar="TRUTH",
        help="a MOTChallenge sequence directory (seqinfo.ini, gt/gt.txt), a directory of them, "
        "or a CSV table of activities",
    )
    parser.add_argument(
        "results",
        type=Path,
        metavar="RESULTS",
        help="the output of `track`, or a directory of <sequence>.txt; for activities, a table or the output of `run`",
    )
    parser.add_argument("--video", metavar="NAME", help="the labeled video that `run` processed")
    parser.add_argument(
        "--every", type=options.make_int_parser(1), default=1, metavar="N", help="score only frames 1, 1+N, ..."
    )
    parser.add_argument(
        "--classes",
        type=_parse_class_id,
        nargs="+",
        dest="class_ids",
        metavar="CLASS",
        help="score only results of these classes, when the ground truth labels no others",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def run_command(args: argparse.Namespace) -> None:
    if args.truth.is_file():
        scores = _score_activities(args)
        decimals = ACTIVITY_DECIMALS
    else:
        scores = _score_tracks(args)
        decimals = TRACKING_DECIMALS
    if args.json:
        print(json.dumps(scores))
        return
    for row_name, row in scores.items():
        cells = [f"{column_name} {score:5.{decimals}f}" for column_name, score in row.items()]
        print(f"{row_name:20}", *cells, sep="  ")


def _parse_class_id(class_name: str) -> int:
    from edge_tracker.datatypes.classes import CLASS_NAMES

    if class_name not in CLASS_NAMES:
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(CLASS_NAMES)}, got {class_name!r}")
    return CLASS_NAMES.index(class_name)


def _score_tracks(args: argparse.Namespace) -> ScoreTable:
    from edge_tracker.evaluation.tracking_metrics import score_tracking

    return score_tracking(args.truth, args.results, args.every, args.class_ids)


def _score_activities(args: argparse.Namespace) -> ScoreTable:
    from edge_tracker.evaluation.activity_labels import convert_published_activities, read_activity_table
    from edge_tracker.evaluation.activity_metrics import score_activities

    truth = read_activity_table(args.truth)
    if args.results.suffix.lower() in ACTIVITY_TABLE_SUFFIXES:
        return score_activities(truth, read_activity_table(args.results))
    video_names = {args.video} if args.video else {segment.video for segment in truth}
    if len(video_names) != 1:
        raise ConfigError(f"{args.truth} labels {len(video_names)} videos: select the one in RESULTS with --video")
    video_name = video_names.pop()
    camera = _read_camera_data(args.results)
    origin_time = camera.bins[0].start  # Frame 0 is the start of the first bin.
    segments = convert_published_activities(camera.activity_segments, video_name, origin_time)
    clips = convert_published_activities(camera.activity_clips, video_name, origin_time)
    return score_activities(truth, segments, clips, videos={video_name})


def _read_camera_data(path: Path) -> CameraData:
    """Read the messages of exactly one camera from a JSON-lines file or a SQLite file."""
    from edge_tracker.cli.report import read_input
    from edge_tracker.report.period import ReportPeriod
    from edge_tracker.report.reader import MessageReader

    reader = MessageReader(ReportPeriod())
    cameras = reader.finalize_cameras(read_input(reader, str(path)))
    if reader.skipped_summary:
        raise UserError(f"{path}: {reader.skipped_summary}")
    if len(cameras) > 1:
        raise UserError(f"{path}: contains more than one camera")
    return cameras[0]
