"""The `edge-tracker bench` command."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from edge_tracker.cli import options

if TYPE_CHECKING:
    from edge_tracker.daemon.profiling import StageTimings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Run it on an idle device. With no SOURCE and no cameras, it times only the detector."
    options.add_source_arguments(parser)
    parser.add_argument(
        "--seconds",
        type=options.make_float_parser(1),
        default=30,
        help="the duration of video to process from each camera (default: %(default)s)",
    )


def run_command(args: argparse.Namespace) -> None:
    from edge_tracker.daemon import profiling
    from edge_tracker.daemon.core_dumps import disable_core_dumps
    from edge_tracker.pipeline.segments.worker_pool import count_usable_cores
    from edge_tracker.pipeline.track_source import ENGINE_DIRECTORY_NAME
    from edge_tracker.vision.detection.timing import TimedDetector, measure_seconds_per_megapixel

    disable_core_dumps()
    config = options.load_config(args)
    core_count = count_usable_cores()
    detector = TimedDetector(config.detector, config.state_dir / ENGINE_DIRECTORY_NAME)
    seconds_per_megapixel = measure_seconds_per_megapixel(detector)
    milliseconds_per_megapixel = 1000 * seconds_per_megapixel
    print(
        f"{detector.path.name} on {detector.provider}: "
        f"{milliseconds_per_megapixel:.1f} ms per megapixel; {core_count} cores"
    )

    full_budget_load = profiling.LOOP_TO_DETECTOR_TIME_RATIO * seconds_per_megapixel * config.attention.budget
    camera_names = [name for name, camera in config.cameras.items() if camera.source or camera.command]
    if not camera_names:
        capacity = profiling.estimate_camera_capacity(full_budget_load, 0, core_count)
        print(f"This device supports {capacity} cameras at the full attention budget, not counting decoding.")
        print("Pass a SOURCE to time every stage.")
    for camera_name in camera_names:
        timings = profiling.profile_camera(config, camera_name, detector, args.seconds)
        _print_timings(camera_name, timings)
        measured_capacity = profiling.estimate_camera_capacity(timings.loop_load, timings.decoding_load, core_count)
        full_budget_capacity = profiling.estimate_camera_capacity(
            max(timings.loop_load, full_budget_load), timings.decoding_load, core_count
        )
        print(
            f"This device supports {measured_capacity} cameras like this one, "
            f"or {full_budget_capacity} if each uses its full attention budget."
        )


def _print_timings(camera_name: str, timings: StageTimings) -> None:
    width, height = timings.frame_size
    passes_per_second = timings.inference_count / timings.video_seconds
    megapixels_per_second = timings.megapixels / timings.video_seconds
    print(
        f"\n{camera_name}: {timings.video_seconds:.0f} s of {width}x{height}, "
        f"{passes_per_second:.1f} inference passes and {megapixels_per_second:.2f} megapixels per second"
    )
    rows = {stage.value: load for stage, load in timings.load_by_stage.items()}
    rows["total"] = timings.total_load
    for label, load in rows.items():
        milliseconds_per_pass = 1000 * load / passes_per_second
        print(f"  {label:10}{milliseconds_per_pass:7.2f} ms per pass {load:7.1%} of a core")
