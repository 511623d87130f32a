"""Simulates a week of tracking, analytics and anonymization: a parked car, and one minute of traffic in every ten."""

import dataclasses
import itertools
import time

import numpy as np
import psutil

from benchmarks.data_paths import PROJECT_DIRECTORY
from edge_tracker.analytics.aggregator import TrackAggregator
from edge_tracker.config import load_config
from edge_tracker.config.models import SECONDS_PER_DAY
from edge_tracker.privacy.anonymizer import Anonymizer
from edge_tracker.protocol import topics
from edge_tracker.tracking import Tracker
from tests.support.synthetic_detections import FRAME_SIZE, generate_observations, generate_traffic, make_car

CAMERA_NAME = "mast"
DAY_COUNT = 7
PERIOD_SECONDS = 600
DISTINCT_PERIOD_COUNT = 12
TRAFFIC_SECONDS = 60
BUSY_SECONDS = 80  # until the last vehicle has left
BUSY_INFERENCE_INTERVAL_SECONDS = 0.25
IDLE_INFERENCE_INTERVAL_SECONDS = 2
PARKED_POSITION_PIXELS = (1150, 80)
MISS_RATE = 0.05


def generate_period(seed):
    """Return the observations of one period, with times that start at 0."""
    busy_times = np.arange(0, BUSY_SECONDS, BUSY_INFERENCE_INTERVAL_SECONDS)
    idle_times = np.arange(BUSY_SECONDS, PERIOD_SECONDS, IDLE_INFERENCE_INTERVAL_SECONDS)
    parked_car = make_car([(0, *PARKED_POSITION_PIXELS), (PERIOD_SECONDS, *PARKED_POSITION_PIXELS)])
    objects = [parked_car, *generate_traffic(seed, TRAFFIC_SECONDS)]
    times = np.concatenate([busy_times, idle_times])
    return list(generate_observations(objects, times, miss_rate=MISS_RATE, seed=seed))


def main():
    config = load_config(PROJECT_DIRECTORY / "configs/junction.yaml")
    periods = itertools.cycle([generate_period(seed) for seed in range(DISTINCT_PERIOD_COUNT)])
    tracker = Tracker(FRAME_SIZE)
    aggregator = TrackAggregator(config, CAMERA_NAME, frame_size=FRAME_SIZE)
    anonymizer = Anonymizer(config, CAMERA_NAME)

    print("day  tracks  microseconds per step  memory MB")
    for day_index in range(DAY_COUNT):
        start_cpu_seconds = time.process_time()
        step_count = 0
        track_count = 0
        for period_start in range(day_index * SECONDS_PER_DAY, (day_index + 1) * SECONDS_PER_DAY, PERIOD_SECONDS):
            for observation in next(periods):
                tracks = tracker.step(dataclasses.replace(observation, time=period_start + observation.time))
                messages = anonymizer.build_messages(aggregator.add_tracks(tracks))
                track_count += sum(message.kind == topics.TRACKS for message in messages)
                step_count += 1
        step_us = 1e6 * (time.process_time() - start_cpu_seconds) / step_count
        memory_mb = psutil.Process().memory_info().rss / 1e6
        print(f"{day_index + 1:3} {track_count:7} {step_us:22.0f} {memory_mb:10.1f}", flush=True)


if __name__ == "__main__":
    main()
