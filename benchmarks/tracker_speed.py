"""Compares the CPU microseconds per tracker step with other trackers, on synthetic pedestrians at 30 fps."""

import os
import time

from benchmarks.peers.interpreter import PEER_ENVIRONMENT, run_peer_module

# The peers' thread limits apply here too, and must precede the import of NumPy.
os.environ.update(PEER_ENVIRONMENT)

import numpy as np

from benchmarks.synthetic_crowd import FPS, compute_frame_side_pixels, generate_detections
from edge_tracker.tracking import Detections, Observation, Tracker

PYTHON_BASELINES = ("rf-sort", "rf-bytetrack", "rf-ocsort", "rf-botsort", "rf-cbiou")
COMPILED_BASELINES = ("pyx-bytetrack", "pyx-ocsort")
OBJECT_COUNTS = (20, 150, 1000, 5000)
MAX_BASELINE_OBJECT_COUNT = 1000
REPEAT_COUNT = 3

DELAY_SECONDS = 5
FRAME_COUNT = 406
WARM_UP_FRAME_COUNT = 202  # until the sliding window is full


def measure_step_costs_us(object_count, delay_seconds):
    """Return the CPU microseconds of each step after the warm-up."""
    side_pixels = compute_frame_side_pixels(object_count)
    tracker = Tracker((side_pixels, side_pixels), delay=delay_seconds)
    costs_seconds = []
    for frame_index, rows in enumerate(generate_detections(object_count, FRAME_COUNT)):
        detections = Detections(xyxy=rows[:, :4], scores=rows[:, 4], classes=np.zeros(len(rows), int))
        observation = Observation(frame_index / FPS, detections)
        start_cpu_seconds = time.process_time()
        tracker.step(observation)
        costs_seconds.append(time.process_time() - start_cpu_seconds)
    return 1e6 * np.array(costs_seconds[WARM_UP_FRAME_COUNT:])


def measure_fastest_run_us(object_count, delay_seconds):
    return min((measure_step_costs_us(object_count, delay_seconds) for _ in range(REPEAT_COUNT)), key=sum)


def find_fastest_baseline(tracker_names, object_count):
    """Return the lowest median cost in microseconds, and the name of its tracker."""
    repeat_count = REPEAT_COUNT if object_count < MAX_BASELINE_OBJECT_COUNT else 1
    return run_peer_module("step_cost", *tracker_names, "--objects", object_count, "--repeats", repeat_count)


def main():
    for object_count in OBJECT_COUNTS:
        online_us = measure_fastest_run_us(object_count, delay_seconds=0)
        # With a delay the tracker works in batches, whose cost a median would hide.
        delayed_us = measure_fastest_run_us(object_count, DELAY_SECONDS)
        line = (
            f"{object_count:5} objects: online median {np.median(online_us):.0f}, mean {online_us.mean():.0f};"
            f" delayed mean {delayed_us.mean():.0f}"
        )
        if object_count <= MAX_BASELINE_OBJECT_COUNT:
            for tracker_names in (PYTHON_BASELINES, COMPILED_BASELINES):
                median_us, name = find_fastest_baseline(tracker_names, object_count)
                line += f" | {name} median {median_us}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
