"""Compares the CPU and wall time of `run` with single-threaded decoding, on three minutes of 720p H.264.

The clip has only I-frames and P-frames, as IP cameras send it, so the decoder can skip no frame. It plays the source
forward and backward repeatedly, so that no track is cut, and is cached in the temporary directory.
"""

import argparse
import hashlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.data_paths import DETRAC_DIRECTORY
from benchmarks.process_cost import measure_command
from benchmarks.results import print_results
from benchmarks.video_io import measure_decoding_cpu_seconds, read_video_info

DEFAULT_SOURCE_PATH = DETRAC_DIRECTORY / "video.mp4"  # 20 labeled vehicles in an average frame
CLIP_SECONDS = 180
CLIP_FPS = 25
MAX_SOURCE_SECONDS = 20  # the `reverse` filter keeps all of its frames in memory
CYCLE_FILTER = f"split[forward][copy];[copy]reverse[backward];[forward][backward]concat,fps={CLIP_FPS},scale=1280:720"
ENCODER_OPTIONS = "-pix_fmt yuv420p -c:v libx264 -preset veryfast -bf 0"
CACHE_DIRECTORY = Path(tempfile.gettempdir(), "edge-tracker-benchmarks")
START_TIME = "2025-05-14T07:00Z"


def run_ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], check=True)


def prepare_clip(source_path=DEFAULT_SOURCE_PATH, duration_seconds=CLIP_SECONDS):
    """Return the path of the clip, after encoding it unless it is cached."""
    settings = (source_path.resolve(), source_path.stat().st_mtime, MAX_SOURCE_SECONDS, CYCLE_FILTER, ENCODER_OPTIONS)
    digest = hashlib.sha256(" ".join(map(str, settings)).encode()).hexdigest()[:8]
    clip_path = CACHE_DIRECTORY / f"720p-{duration_seconds}s-{digest}.mp4"
    if clip_path.exists():
        return clip_path
    CACHE_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE_DIRECTORY) as work_directory:
        cycle_path = Path(work_directory, "cycle.mp4")
        looped_path = Path(work_directory, "looped.mp4")
        input_options = ["-t", MAX_SOURCE_SECONDS, "-i", source_path]
        run_ffmpeg(*input_options, "-an", "-vf", CYCLE_FILTER, *ENCODER_OPTIONS.split(), cycle_path)
        run_ffmpeg("-stream_loop", -1, "-i", cycle_path, "-t", duration_seconds, "-c", "copy", looped_path)
        looped_path.replace(clip_path)  # atomic, so that an interrupted encoding is never cached
    return clip_path


def measure_decoding(clip_path):
    """Return the CPU and wall seconds of decoding on one thread, without color conversion or start-up."""
    start_time = time.monotonic()
    cpu_seconds = measure_decoding_cpu_seconds(clip_path, convert_to_bgr=False)
    return cpu_seconds, time.monotonic() - start_time


def format_run_cost(clip_path, run_options, repeat_count):
    """Alternate decoding with `run`, so that both see the same load, and compare the minimum times."""
    decoding_costs = []
    run_costs = []
    for _ in range(repeat_count):
        decoding_costs.append(measure_decoding(clip_path))
        run_costs.append(measure_command("run", clip_path, "--start", START_TIME, *run_options))
    decoding_cpu_seconds, decoding_wall_seconds = map(min, zip(*decoding_costs, strict=True))
    cpu_seconds = min(cost.cpu_seconds for cost in run_costs)
    wall_seconds = min(cost.wall_seconds for cost in run_costs)
    return (
        f"CPU {cpu_seconds / decoding_cpu_seconds:.2f}x decoding ({cpu_seconds:.1f} / {decoding_cpu_seconds:.1f} s),"
        f" wall {wall_seconds / decoding_wall_seconds:.2f}x ({wall_seconds:.1f} / {decoding_wall_seconds:.1f} s),"
        f" peak memory of all processes {max(cost.peak_memory_mb for cost in run_costs):.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, default=DEFAULT_SOURCE_PATH, help="a fixed camera's video")
    parser.add_argument("--seconds", type=int, default=CLIP_SECONDS, help="the duration of the clip")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--config", type=Path, help="a configuration file for `run`")
    args = parser.parse_args()

    clip_path = prepare_clip(args.source, args.seconds)
    megabits_per_second = 8 * clip_path.stat().st_size / 1e6 / read_video_info(clip_path).duration_seconds
    print_results({"clip": clip_path, "Mbit/s": megabits_per_second, "cores": len(os.sched_getaffinity(0))})
    config_options = ["--config", args.config] if args.config else []
    for label, job_options in (("run", []), ("run --jobs 1", ["--jobs", 1])):
        print_results({label: format_run_cost(clip_path, [*config_options, *job_options], args.repeats)})


if __name__ == "__main__":
    main()
