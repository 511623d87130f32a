"""Measures the CPU and wall time of decoding alone, and of tracking with each way of reading a recording.

Usage: python -m benchmarks.decoding [VIDEO...]
"""

import io
import math
import sys
import time
from contextlib import closing

from benchmarks.data_paths import DETRAC_DIRECTORY
from edge_tracker.config import CameraConfig, Config
from edge_tracker.pipeline.mot_export import write_mot_tracks
from edge_tracker.vision.attention.pass_interval import MIN_INTERVAL_SECONDS
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.sources.recording_plan import plan_recording
from edge_tracker.vision.sources.recordings import open_planned_recording

REPEAT_COUNT = 3
READ_OPTIONS = {
    "all frames": {},
    "reference frames": {"skip_non_reference_frames": True},
    "reference frames, decoded ahead": {
        "skip_non_reference_frames": True,
        "decode_ahead_seconds": MIN_INTERVAL_SECONDS,
    },
}


def measure_seconds(plan, read_options, process_recording):
    """Return the least CPU time and the least wall time of several runs."""
    cpu_seconds = []
    wall_seconds = []
    for _ in range(REPEAT_COUNT):
        start_cpu_seconds = time.process_time()
        start_wall_seconds = time.perf_counter()
        with closing(open_planned_recording(plan, **read_options)) as recording:
            process_recording(recording)
        cpu_seconds.append(time.process_time() - start_cpu_seconds)
        wall_seconds.append(time.perf_counter() - start_wall_seconds)
    return min(cpu_seconds), min(wall_seconds)


def decode_recording(recording):
    while recording.read_frame(math.inf):
        pass


def main():
    config = Config()
    detector = Detector(config.detector)

    def track_recording(recording):
        write_mot_tracks(recording, config, CameraConfig(), detector, io.StringIO())

    for source in sys.argv[1:] or [str(DETRAC_DIRECTORY / "video.mp4")]:
        print(source)
        plan = plan_recording([source], start_time=0)
        trials = {"decoding all frames": ({}, decode_recording)}
        trials |= {f"tracking {name}": (options, track_recording) for name, options in READ_OPTIONS.items()}
        for name, (read_options, process_recording) in trials.items():
            cpu_seconds, wall_seconds = measure_seconds(plan, read_options, process_recording)
            print(f"  {name}: {cpu_seconds:.2f} s CPU, {wall_seconds:.2f} s wall", flush=True)


if __name__ == "__main__":
    main()
