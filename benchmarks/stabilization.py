"""Compares the counts of clips with added camera motion to those of the steady clips, and times the registration.

The detector is not perfectly stable: moving the steady crop by one pixel also changes counts. That is the noise floor.
"""

import argparse
import contextlib
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.camera_motion import CameraMotion
from benchmarks.count_messages import parse_count_rows, parse_counts_payloads
from benchmarks.data_paths import DETRAC_DIRECTORY, PETS_DIRECTORY
from benchmarks.regions import make_numbered_polygons
from benchmarks.results import print_results, sum_absolute_errors
from benchmarks.video_io import encode_video, read_images, read_video_info
from edge_tracker.config import CameraConfig
from edge_tracker.vision.monitoring.blank_image import BlankImageDetector
from edge_tracker.vision.monitoring.frozen_video import FrozenVideoDetector
from edge_tracker.vision.stabilization.stabilizer import Stabilizer
from edge_tracker.vision.stabilization.warping import warp_to_reference
from edge_tracker.vision.thumbnail import Thumbnail
from tests.support.daemon_process import build_command, write_config

CLIP_DIRECTORIES = [PETS_DIRECTORY, DETRAC_DIRECTORY]
CROP_MARGIN_PIXELS = 44
PASS_INTERVAL_SECONDS = 0.28

STEADY = CameraMotion()
POLE = CameraMotion(drift_pixels=40, sway_pixels=4)
DRONE = CameraMotion(drift_pixels=40, sway_pixels=4, rotation_degrees=1, zoom_fraction=0.02)

ROW_TYPES = ("line", "zone", "movement")
ZONE_RECTANGLES = [(0.15, top / 10, 0.85, (top + 1) / 10) for top in range(2, 8)]  # as narrow as lanes
ARM_RECTANGLES = [(0.4, 0.62, 0.65, 0.9), (0.7, 0.15, 0.9, 0.9), (0.4, 0.15, 0.65, 0.3), (0.1, 0.15, 0.35, 0.9)]
CORNER_RECTANGLES = [(left / 10, 0.12, (left + 1) / 10, 0.88) for left in (1.5, 3, 4.5, 6, 7.5)]  # for pedestrians
GEOMETRY = {
    "lines": {
        **{f"x{tenths}": [[tenths / 10, 0.1], [tenths / 10, 0.9]] for tenths in range(2, 9)},
        **{f"y{tenths}": [[0.1, tenths / 10], [0.9, tenths / 10]] for tenths in range(3, 8)},
    },
    "zones": make_numbered_polygons("lane", ZONE_RECTANGLES),
    "intersection": {
        "arms": make_numbered_polygons("z", ARM_RECTANGLES),
        "corners": make_numbered_polygons("c", CORNER_RECTANGLES),
    },
}


def render_clip(clip_directory, output_path, motion, offset_pixels=0):
    source_path = clip_directory / "video.mp4"
    video_info = read_video_info(source_path)
    height, width, _ = next(read_images(source_path)).shape
    frame_size = (width - 2 * CROP_MARGIN_PIXELS, height - 2 * CROP_MARGIN_PIXELS)
    images = (
        motion.crop_image(
            np.roll(image, offset_pixels, 1), frame_size, index / video_info.fps, video_info.duration_seconds
        )
        for index, image in enumerate(read_images(source_path))
    )
    return encode_video(output_path, images, frame_size, video_info.fps)


def count_rows(video_path, detector_settings, stabilize=True):
    """Return a Counter by (row type, shape, direction), summed over classes. No bin may be flagged if `stabilize`."""
    camera = {**GEOMETRY, "stabilize": stabilize}
    config_path = write_config(video_path.parent, cameras={"camera": camera}, detector=detector_settings)
    command = build_command("run", video_path, "--config", config_path, "--start", "2026-01-01T00:00Z")
    output_text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert not (stabilize and any(payload["camera_turned"] for payload in parse_counts_payloads(output_text)))
    counts = Counter()
    for row in parse_count_rows(output_text):
        if row["kind"] in ROW_TYPES and row.get("turn") != "incomplete":
            counts[tuple(row.get(key) for key in ("kind", "name", "direction", "from", "to"))] += row["count"]
    return counts


def count_all_cases(clip_directory, work_directory, detector_settings):
    """Yield the name and the counts of each case."""
    path = work_directory / "clip.mp4"
    yield "steady", count_rows(render_clip(clip_directory, path, STEADY), detector_settings)
    yield "noise floor", count_rows(render_clip(clip_directory, path, STEADY, offset_pixels=1), detector_settings)
    yield "drift and sway", count_rows(render_clip(clip_directory, path, POLE), detector_settings)
    yield "drift and sway, stabilize: false", count_rows(path, detector_settings, stabilize=False)
    yield "also rotation and zoom", count_rows(render_clip(clip_directory, path, DRONE), detector_settings)


def describe_difference(counts, steady_counts, row_type):
    selected, steady = (
        Counter({key: n for key, n in c.items() if key[0] == row_type}) for c in (counts, steady_counts)
    )
    total_difference = selected.total() / steady.total() - 1
    row_difference = sum_absolute_errors(selected, steady) / steady.total()
    return f"{row_type} {selected.total()} ({total_difference:+.1%}; by row {row_difference:.1%})"


def measure_pass_cost(video_path):
    """Return the mean CPU milliseconds per pass of each step. No track is given, which is the costlier case."""
    stride = round(PASS_INTERVAL_SECONDS * read_video_info(video_path).fps)
    stabilizer = Stabilizer(CameraConfig(), {})
    blank_detector = BlankImageDetector(masks=())
    frozen_detector = FrozenVideoDetector()
    no_boxes = np.empty((0, 4))
    seconds_by_step = Counter()

    @contextlib.contextmanager
    def time_step(name):
        start_seconds = time.thread_time()
        yield
        seconds_by_step[name] += time.thread_time() - start_seconds

    pass_count = 0
    for index, image in enumerate(read_images(video_path)):
        if index % stride:
            continue
        pass_time = pass_count * PASS_INTERVAL_SECONDS
        pass_count += 1
        with time_step("thumbnail"):
            thumbnail = Thumbnail.from_image(image)
        with time_step("blank and frozen"):
            blank_detector.is_blank(thumbnail)
            frozen_detector.assess_frame(thumbnail, pass_time, no_boxes, no_boxes)
        with time_step("stabilization"):
            stabilizer.register_frame(thumbnail, pass_time, no_boxes)
            warp_to_reference(image, stabilizer.reference_to_frame)
    return "  ".join(f"{name} {1000 * seconds / pass_count:.2f}" for name, seconds in seconds_by_step.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="an ONNX file to use instead of the bundled model")
    args = parser.parse_args()
    detector_settings = {"model": str(args.model.resolve())} if args.model else {}
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        counts_by_case = {}
        for clip_directory in CLIP_DIRECTORIES:
            for case_name, counts in count_all_cases(clip_directory, work_directory, detector_settings):
                named_counts = {(*key, clip_directory.name): count for key, count in counts.items()}
                counts_by_case.setdefault(case_name, Counter()).update(named_counts)
        for case_name, counts in counts_by_case.items():
            differences = [describe_difference(counts, counts_by_case["steady"], row_type) for row_type in ROW_TYPES]
            print_results({case_name: "  ".join(differences)})
        for case_name, motion in (("steady", STEADY), ("drift and sway", POLE), ("also rotation and zoom", DRONE)):
            video_path = render_clip(PETS_DIRECTORY, work_directory / "clip.mp4", motion)
            print_results({f"{case_name}, ms per pass": measure_pass_cost(video_path)})


if __name__ == "__main__":
    main()
