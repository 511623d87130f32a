"""Benchmarks of accuracy, speed and memory. See docs/performance.md."""

import os

# Benchmarks import cv2 before edge_tracker.vision, too early for the log level that it sets.
os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
