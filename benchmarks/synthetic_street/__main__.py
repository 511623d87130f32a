"""Writes a memory card of the rendered intersection, its configuration, and its true counts as a tally.

Usage: python -m benchmarks.synthetic_street OUTPUT_DIRECTORY
"""

import argparse
import csv
import itertools
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import yaml

from benchmarks.synthetic_street.renderer import FRAME_SIZE, StreetRenderer, make_rectangle, project_ground_points
from benchmarks.synthetic_street.traffic import (
    ARM_NAMES,
    ARM_START_M,
    CLASS_PROBABILITIES,
    ROAD_HALF_WIDTH_M,
    generate_vehicles,
)
from benchmarks.video_io import encode_video

SEED = 1
FPS = 10
FILE_COUNT = 3
FILE_SECONDS = 300
TALLY_INTERVAL_SECONDS = 60
START_TIME = datetime(2026, 5, 12, 8)
DRAWN_ARM_LENGTH_M = 7
DRAWN_ARM_HALF_WIDTH_M = ROAD_HALF_WIDTH_M + 1
COORDINATE_DECIMALS = 3


def write_card(directory, vehicles):
    directory.mkdir(parents=True, exist_ok=True)
    renderer = StreetRenderer(SEED)
    for start_seconds in range(0, FILE_COUNT * FILE_SECONDS, FILE_SECONDS):
        times = start_seconds + np.arange(FILE_SECONDS * FPS) / FPS
        path = directory / f"{START_TIME + timedelta(seconds=start_seconds):%Y%m%d_%H%M%S}.mp4"
        encode_video(path, (renderer.render_frame(vehicles, time) for time in times), FRAME_SIZE, FPS)


def write_config(path):
    def convert_to_fractions(points):
        return (project_ground_points(points) / FRAME_SIZE).clip(0, 1).round(COORDINATE_DECIMALS).tolist()

    south_arm = make_rectangle(
        -DRAWN_ARM_HALF_WIDTH_M, DRAWN_ARM_HALF_WIDTH_M, -ARM_START_M - DRAWN_ARM_LENGTH_M, -ARM_START_M
    )
    arms = {name: convert_to_fractions(south_arm * 1j**index) for index, name in enumerate(ARM_NAMES)}
    config = {"sensor_id": "mill-road", "cameras": {"junction": {"intersection": {"arms": arms}}}}
    path.write_text(yaml.safe_dump(config, default_flow_style=None, sort_keys=False))


def write_true_tally(path, vehicles):
    counts = Counter(
        (vehicle.arrival_time // TALLY_INTERVAL_SECONDS, vehicle.origin, vehicle.destination, vehicle.class_name)
        for vehicle in vehicles
    )
    movements = list(itertools.product(ARM_NAMES, repeat=2))
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["start", "end", "origin", "destination", *CLASS_PROBABILITIES])
        for index in range(FILE_COUNT * FILE_SECONDS // TALLY_INTERVAL_SECONDS):
            edges = [START_TIME + timedelta(seconds=edge * TALLY_INTERVAL_SECONDS) for edge in (index, index + 1)]
            for movement in movements:
                class_counts = [counts[(index, *movement, class_name)] for class_name in CLASS_PROBABILITIES]
                writer.writerow([*(f"{edge:%H:%M}" for edge in edges), *movement, *class_counts])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory
    vehicles = generate_vehicles(FILE_COUNT * FILE_SECONDS, SEED)
    write_card(output_directory / "card", vehicles)
    write_config(output_directory / "site.yaml")
    write_true_tally(output_directory / "tally.csv", vehicles)


if __name__ == "__main__":
    main()
