"""Measures the detector's speed, for callers that do not handle pixels."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from edge_tracker.config.detector import DetectorConfig
from edge_tracker.datatypes.detections import Detections
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.detection.model_adapter import create_gray_image
from edge_tracker.vision.frame import PIXELS_PER_MEGAPIXEL, get_image_size

DEFAULT_PROBE_SIZE = (448, 448)  # for a model that accepts any input size
PROBE_RUN_COUNT = 6


class TimedDetector(Detector):
    """A detector that accumulates the cost of its `detect_objects` calls."""

    def __init__(self, config: DetectorConfig, cache_directory: Path | None = None) -> None:
        super().__init__(config, cache_directory)
        self.reset_counters()

    def reset_counters(self) -> None:
        self.wall_seconds = 0.0
        self.cpu_seconds = 0.0  # of the calling thread only
        self.pixel_count = 0

    def detect_objects(self, image: np.ndarray) -> Detections:
        wall_start = time.perf_counter()
        cpu_start = time.thread_time()
        detections = super().detect_objects(image)
        self.wall_seconds += time.perf_counter() - wall_start
        self.cpu_seconds += time.thread_time() - cpu_start
        self.pixel_count += math.prod(self.choose_input_size(get_image_size(image)))
        return detections


def measure_seconds_per_megapixel(detector: Detector) -> float:
    """Return the wall time per input megapixel, from the fastest of several runs on a uniform image."""
    probe_size = detector.input_size or DEFAULT_PROBE_SIZE
    latencies = measure_latencies(detector, [create_gray_image(probe_size)] * PROBE_RUN_COUNT)
    return min(latencies) / (math.prod(probe_size) / PIXELS_PER_MEGAPIXEL)


def measure_latencies(detector: Detector, images: Iterable[np.ndarray]) -> list[float]:
    """Return the wall time of `detect_objects` on each of `images`, in seconds."""
    latencies = []
    for image in images:
        start_time = time.perf_counter()
        detector.detect_objects(image)
        latencies.append(time.perf_counter() - start_time)
    return latencies
