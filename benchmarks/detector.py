"""Measures the latency of the bundled detector and of float YOLOX-Nano, on 416x416 pixels and one thread."""

import functools
import statistics
import timeit

import cv2

from benchmarks.data_paths import YOLOX_NANO_PATH
from benchmarks.results import print_results
from benchmarks.video_io import read_images
from edge_tracker.config.detector import DetectorConfig
from edge_tracker.vision.detection.detector import BUNDLED_MODEL_PATH, Detector
from scripts.sample_clip import fetch_sample_clip

INPUT_SIZE = (416, 416)
REPEAT_COUNT = 100


def main():
    image = cv2.resize(next(read_images(fetch_sample_clip())), INPUT_SIZE)
    for model_path in (BUNDLED_MODEL_PATH, YOLOX_NANO_PATH):
        detector = Detector(DetectorConfig(model=model_path))
        run_detector = functools.partial(detector.detect_objects, image)
        latencies_seconds = timeit.repeat(run_detector, number=1, repeat=REPEAT_COUNT)
        print_results({f"{model_path.name}, ms": 1000 * statistics.median(latencies_seconds)})


if __name__ == "__main__":
    main()
