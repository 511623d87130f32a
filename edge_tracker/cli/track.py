"""The `edge-tracker track` command."""

from __future__ import annotations

import argparse
from contextlib import closing
from pathlib import Path

from edge_tracker.cli import options
from edge_tracker.errors import UserError

MAX_DELAY_SECONDS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_source_arguments(parser, required=True)
    parser.add_argument(
        "--mot",
        type=Path,
        required=True,
        metavar="OUT",
        help="the file to write: frame,id,left,top,width,height,score,class in pixels, with frames numbered from 1",
    )
    parser.add_argument(
        "--every", type=options.make_int_parser(1), default=1, metavar="N", help="read only frames 1, 1+N, ..."
    )
    parser.add_argument(
        "--delay",
        type=options.make_float_parser(0, MAX_DELAY_SECONDS),
        metavar="S",
        help=f"seconds before a track position is finalized, up to {MAX_DELAY_SECONDS}; 0 is purely online",
    )


def run_command(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from edge_tracker.daemon.core_dumps import disable_core_dumps
    from edge_tracker.pipeline.mot_export import write_mot_tracks
    from edge_tracker.vision.detection.detector import Detector
    from edge_tracker.vision.sources.recordings import is_recording, open_recording

    disable_core_dumps()
    config = options.load_config(args)
    if args.delay is not None:
        tracking_config = config.tracking.model_copy(update={"delay": args.delay})
        config = config.model_copy(update={"tracking": tracking_config})
    if not is_recording(args.source):
        raise UserError("track needs a recording, because a live source has no stable frame numbers; use run")
    _refuse_to_overwrite_source(Path(args.source), args.mot)

    [camera] = config.cameras.values()
    recording = open_recording(
        args.source, camera.fps, args.every, skip_non_reference_frames=True, default_class=camera.default_class
    )
    with closing(recording):
        detector = Detector(config.detector) if recording.has_pixels else None
        args.mot.parent.mkdir(parents=True, exist_ok=True)
        with (
            args.mot.open("w") as output_file,
            # disable=None shows the bar only on a terminal.
            tqdm(total=recording.total_frame_count, unit="frame", disable=None, leave=False) as progress_bar,
        ):

            def report_progress(frame_number: int) -> None:
                progress_bar.update(frame_number - progress_bar.n)

            write_mot_tracks(recording, config, camera, detector, output_file, report_progress)


def _refuse_to_overwrite_source(source_path: Path, output_path: Path) -> None:
    input_paths = (source_path, source_path / "det" / "det.txt", source_path / "gt" / "gt.txt")
    if any(output_path.resolve() == input_path.resolve() for input_path in input_paths):
        raise UserError(f"{output_path}: is part of the source, and would be overwritten")
