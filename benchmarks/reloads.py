"""Reloads a live daemon 100 times, a third of them with invalid files, while pedestrians cross an unchanged line."""

import argparse
import dataclasses
import sys
import tempfile

import cv2

from benchmarks.results import print_results
from scripts.sample_clip import fetch_sample_clip
from tests.support.reload_scenario import run_reload_scenario

IMAGE_SIZE = (384, 288)
IMAGE_COUNT = 60


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reloads", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    capture = cv2.VideoCapture(str(fetch_sample_clip()))
    street_images = [cv2.resize(capture.read()[1], IMAGE_SIZE) for _ in range(IMAGE_COUNT)]
    with tempfile.TemporaryDirectory() as work_directory:
        result = run_reload_scenario(work_directory, street_images, args.reloads, args.seed)
    print_results(dataclasses.asdict(result))
    if not result.true_crossing_count == result.binned_crossing_count == result.crossing_event_count:
        sys.exit("the counted crossings differ from the true ones")


if __name__ == "__main__":
    main()
