"""Tests the reference view on real lighting changes: expressway cameras of the prepared set `singapore-lta`.

Each camera has about 35 images from morning to night. The cameras are taken to be steady.
"""

import argparse
from collections import Counter

import cv2
import numpy as np

from benchmarks.data_paths import add_sets_argument
from benchmarks.results import print_results
from edge_tracker.config import CameraConfig
from edge_tracker.vision.stabilization.stabilizer import Stabilizer
from edge_tracker.vision.stabilization.transforms import IDENTITY, compute_max_difference
from edge_tracker.vision.thumbnail import Thumbnail
from models.training.dataset import read_set

# For each camera, the indices of a morning image and of an evening or night image.
FIRST_INDICES = (156, 200, 277, 314, 442, 484, 521, 563, 607, 642, 684, 721, 763, 807, 842, 884, 921, 963)
LAST_INDICES = (191, 228, 307, 349, 477, 514, 556, 600, 635, 677, 714, 756, 791, 835, 877, 914, 956, 991)
SECONDS_PER_IMAGE = 65
PAN_WIDTH_FRACTION = 0.05
MAX_ERROR_WIDTH_FRACTION = 0.01
NO_OBJECTS = np.empty((0, 4))


def show_images(labeled_images, learned_state, pan_width_fraction=0.0):
    """Start a stabilizer, and show it each image once per second. Return the outcome and its learned state."""
    stabilizer = Stabilizer(CameraConfig(), learned_state)
    outcome = "registered"
    for index, labeled_image in enumerate(labeled_images):
        size = labeled_image.size
        transform = IDENTITY.copy()
        transform[0, 2] = round(pan_width_fraction * size[0])
        image = cv2.warpAffine(labeled_image.decode_image(), transform[:2], size, borderMode=cv2.BORDER_REPLICATE)
        thumbnail = Thumbnail.from_image(image)
        for second in range(SECONDS_PER_IMAGE):
            stabilizer.register_frame(thumbnail, index * SECONDS_PER_IMAGE + second, NO_OBJECTS)
            if stabilizer.shift_detector.is_shifted:
                return "flagged", stabilizer.export_state()
        estimate = IDENTITY if stabilizer.reference_to_frame is None else stabilizer.reference_to_frame
        if compute_max_difference(estimate, transform, size) > MAX_ERROR_WIDTH_FRACTION * size[0]:
            outcome = "misregistered"
    return outcome, stabilizer.export_state()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_sets_argument(parser)
    images = read_set(parser.parse_args().sets_directory / "singapore-lta")
    outcomes_by_case = {}
    for camera_index, (first_index, last_index) in enumerate(zip(FIRST_INDICES, LAST_INDICES, strict=True)):
        _, morning_state = show_images([images[first_index]], {})
        night_images = [images[last_index]]
        results = {
            "running from morning to night": show_images(images[first_index : last_index + 1], {}),
            "restarted at night": show_images(night_images, morning_state),
            "restarted at night after a pan": show_images(night_images, morning_state, PAN_WIDTH_FRACTION),
            "restarted on another camera": show_images([images[FIRST_INDICES[camera_index - 1]]], morning_state),
        }
        for case_name, (outcome, _) in results.items():
            outcomes_by_case.setdefault(case_name, Counter())[outcome] += 1
    print_results({case_name: dict(outcomes) for case_name, outcomes in outcomes_by_case.items()})


if __name__ == "__main__":
    main()
