"""Prints, as JSON, the lowest median CPU microseconds per step among some peer trackers, and that tracker's name."""

import argparse
import json
import statistics
import time

from benchmarks.peers.adapters import PEER_FACTORIES
from benchmarks.synthetic_crowd import FPS, generate_detections

WARM_UP_FRAME_COUNT = 10
MIN_TIMED_FRAME_COUNT = 15
TIMED_DETECTION_COUNT = 4000


def measure_median_step_us(peer_name, object_count):
    tracker = PEER_FACTORIES[peer_name](FPS, FPS)
    frame_count = WARM_UP_FRAME_COUNT + max(MIN_TIMED_FRAME_COUNT, TIMED_DETECTION_COUNT // object_count)
    costs_seconds = []
    for frame_number, rows in enumerate(generate_detections(object_count, frame_count), 1):
        detections = tracker.convert_input(rows)
        start_cpu_seconds = time.process_time()
        tracker.update_tracks(detections, frame_number / FPS)
        costs_seconds.append(time.process_time() - start_cpu_seconds)
    return round(1e6 * statistics.median(costs_seconds[WARM_UP_FRAME_COUNT:]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_names", nargs="+", choices=PEER_FACTORIES)
    parser.add_argument("--objects", type=int, required=True)
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    results = [(measure_median_step_us(name, args.objects), name) for name in args.repeats * args.peer_names]
    print(json.dumps(min(results)))


if __name__ == "__main__":
    main()
