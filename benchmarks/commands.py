"""Measures the wall time and peak memory of each command, on small inputs and on large ones not used for tuning."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import expect, sync_playwright

from benchmarks.data_paths import YOLOX_NANO_PATH
from benchmarks.mot_files import save_rows, write_sequence_info
from benchmarks.noisy_detections import DETECTION_FPS, DETECTION_SCORE, NO_TRACK_ID, START_TIME
from benchmarks.process_cost import measure_command
from benchmarks.regions import make_numbered_polygons, make_polygon
from edge_tracker.config import Config
from edge_tracker.daemon.profiling import profile_camera
from edge_tracker.datatypes.classes import PEDESTRIAN
from edge_tracker.pipeline.stages import Stage
from edge_tracker.vision.detection.timing import TimedDetector
from scripts.sample_clip import fetch_sample_clip
from tests.support.cameras import encode_h264
from tests.support.daemon_process import COUNTING_LINES, start_command, write_config
from tests.support.message_factory import format_json_lines, make_counts_message, make_track_message, publish_messages
from tests.support.servers import Mosquitto
from tests.support.setup_process import run_setup_command

LABEL_WIDTH = 46
PAGE_TIMEOUT_MS = 300_000

SAMPLE_FRAME_SIZE = (768, 576)
FULL_HD_SIZE = (1920, 1080)
UHD_SIZE = (3840, 2160)

ZONE_SIDE_FRACTION = 0.25
ARM_RECTANGLES = [(0.4, 0.7, 0.6, 1), (0.8, 0.3, 1, 0.7), (0.4, 0, 0.6, 0.3), (0, 0.3, 0.2, 0.7)]
VIEW_SIDE_M = 30

CROWD_FRAME_COUNT = 60 * DETECTION_FPS
CROWD_BOX_SIZE_PIXELS = (20, 50)
CROWD_SPEED_PIXELS_PER_FRAME = 3

TALLY_SECONDS = 10

BINS_PER_DAY = 96
TRACKS_PER_BIN = 100
WATCHED_SENSOR_COUNT = 1000


def time_command(label, *arguments):
    cost = measure_command(*arguments)
    print(f"{label:{LABEL_WIDTH}}{cost.wall_seconds:7.2f} s {cost.peak_memory_mb:5.0f} MB", flush=True)


def time_review_page(label, *arguments):
    """Print the time until the page shows the first frame and the first event."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start_time = time.monotonic()
        with start_command("review", "--port", 0, *arguments, stdout=subprocess.PIPE) as process:
            page.goto(process.stdout.readline().split()[-1])
            for selector in ("#frame", "#event-list li"):
                expect(page.locator(selector).first).to_be_visible(timeout=PAGE_TIMEOUT_MS)
            print(f"{label:{LABEL_WIDTH}}{time.monotonic() - start_time:7.2f} s", flush=True)


def time_setup_page(label, *arguments):
    """Print the time until the page has the tracks of the whole recording."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start_time = time.monotonic()
        with run_setup_command(*arguments) as url:
            page.goto(url)
            expect(page.locator("#preview-status")).to_contain_text("The whole recording", timeout=PAGE_TIMEOUT_MS)
            print(f"{label:{LABEL_WIDTH}}{time.monotonic() - start_time:7.2f} s", flush=True)


def make_geometry(shape_count):
    """Return camera settings with `shape_count` random lines, as many zones, an intersection and a calibration."""
    rng = np.random.default_rng(0)
    lines = {f"line-{index}": rng.random((2, 2)).tolist() for index in range(shape_count)}
    top_left_corners = (1 - ZONE_SIDE_FRACTION) * rng.random((shape_count, 2))
    zone_rectangles = np.hstack([top_left_corners, top_left_corners + ZONE_SIDE_FRACTION])
    calibration_points = [
        {"image": (x, y), "metres": (VIEW_SIDE_M * x, VIEW_SIDE_M * y)} for x in (0.1, 0.9) for y in (0.1, 0.9)
    ]
    return {
        "lines": lines,
        "zones": {f"zone-{index}": make_polygon(xyxy) for index, xyxy in enumerate(zone_rectangles)},
        "intersection": {"arms": make_numbered_polygons("z", ARM_RECTANGLES)},
        "calibration": {"points": calibration_points},
    }


def write_crowd_sequence(sequence_directory, object_count):
    """Write the detections of pedestrians that move at constant velocity and wrap around the frame's edges."""
    rng = np.random.default_rng(0)
    start_positions = rng.uniform(0, UHD_SIZE, (object_count, 2))
    velocities = rng.normal(0, CROWD_SPEED_PIXELS_PER_FRAME, (object_count, 2))
    rows = []
    for frame_index in range(CROWD_FRAME_COUNT):
        for left, top in (start_positions + frame_index * velocities) % UHD_SIZE:
            rows.append((frame_index + 1, NO_TRACK_ID, left, top, *CROWD_BOX_SIZE_PIXELS, DETECTION_SCORE, PEDESTRIAN))
    save_rows(sequence_directory / "det/det.txt", rows)
    write_sequence_info(sequence_directory, DETECTION_FPS, CROWD_FRAME_COUNT, UHD_SIZE)


def write_hour_clip(work_directory, clip_path):
    hour_path = work_directory / "hour.avi"
    loop_options = ["-stream_loop", "45", "-i", clip_path, "-t", "3600", "-c", "copy"]
    subprocess.run(["ffmpeg", "-v", "error", *loop_options, hour_path], check=True)
    return hour_path


def time_study_commands(work_directory, label, video_path):
    """Time a traffic study's steps: tracking once, counting again, and verifying."""
    study_directory = work_directory / f"study-{video_path.stem}"
    config_options = ["--config", write_config(study_directory, cameras={"camera": {"lines": COUNTING_LINES}})]
    tracks_path = study_directory / "study.tracks"
    tally_path = study_directory / "tally.csv"
    tally_path.write_text(f"start_seconds,end_seconds,line,count\n0,{TALLY_SECONDS},{next(iter(COUNTING_LINES))},1\n")
    run_options = [*config_options, "--start", START_TIME, "--save-tracks", tracks_path]
    review_arguments = [tracks_path, *config_options, "--verification", study_directory / "study.verification.json"]

    time_command(f"run --save-tracks, {label}", "run", video_path, *run_options)
    time_command("run, its .tracks file", "run", tracks_path, *config_options)
    time_review_page("review, its .tracks file, until the page", *review_arguments)
    time_command("review --tally, its .tracks file", "review", *review_arguments, "--tally", tally_path)


def time_video_commands(work_directory, clip_path, hour_path):
    large_config_path = write_config(work_directory, cameras={"camera": make_geometry(200)})
    one_frame_path = encode_h264(clip_path, work_directory / "frame.mp4", SAMPLE_FRAME_SIZE, duration_seconds=0.1)
    full_hd_path = encode_h264(clip_path, work_directory / "1080p.mp4", FULL_HD_SIZE)
    uhd_path = encode_h264(clip_path, work_directory / "4k.mp4", UHD_SIZE)

    time_command("check, 200 lines and 200 zones", "check", "--config", large_config_path)
    time_command("run, one frame", "run", one_frame_path)
    time_command("run, 80 s of 768x576", "run", clip_path)
    time_command("run, the same with 200 lines and 200 zones", "run", clip_path, "--config", large_config_path)
    time_command("run, 20 s of 1080p", "run", full_hd_path)
    time_command("run, 20 s of 4K", "run", uhd_path)
    time_command("bench, 30 s of 768x576", "bench", clip_path)
    time_command("model info", "model", "info")
    for label, video_path in (("80 s", clip_path), ("an hour", hour_path)):
        arguments = [YOLOX_NANO_PATH, video_path, "--out", work_directory / "int8.onnx"]
        time_command(f"model quantize, YOLOX-Nano on {label}", "model", "quantize", *arguments)
    for label, video_path in (("80 s of 768x576", clip_path), ("20 s of 4K", uhd_path)):
        time_setup_page(f"setup, until all paths of {label}", video_path, "--config", work_directory / "new.yaml")


def time_detection_commands(work_directory):
    tracks_path = work_directory / "tracks.txt"
    for object_count in (100, 1000):
        sequence_directory = work_directory / f"crowd-{object_count}"
        write_crowd_sequence(sequence_directory, object_count)
        time_command(f"track, 60 s of {object_count:,} objects", "track", sequence_directory, "--mot", tracks_path)
        time_command("run, the same", "run", sequence_directory)
        (sequence_directory / "gt").mkdir()
        shutil.copy(tracks_path, sequence_directory / "gt/gt.txt")
        time_command("evaluate, the same", "evaluate", sequence_directory, tracks_path)


def time_message_commands(work_directory):
    messages_path = work_directory / "messages.jsonl"
    for period_name, day_count in (("a day", 1), ("a month", 30)):
        bin_count = day_count * BINS_PER_DAY
        with messages_path.open("w") as messages_file:
            for bin_index in range(bin_count):
                track_messages = [make_track_message() for _ in range(TRACKS_PER_BIN)]
                messages_file.write(format_json_lines([make_counts_message(bin_index), *track_messages]))
        label = f"report, {period_name} with {bin_count * TRACKS_PER_BIN:,} tracks"
        time_command(label, "report", messages_path, "--out", work_directory / "report")

    with Mosquitto() as broker:
        messages = [make_counts_message(sensor=f"sensor-{index}") for index in range(WATCHED_SENSOR_COUNT)]
        publish_messages(broker.port, messages, retain=True)
        label = f"watch, {WATCHED_SENSOR_COUNT:,} sensors for a second"
        time_command(label, "watch", "--broker", broker.url, "--seconds", 1)


def measure_analytics_overhead(clip_path):
    config = Config(cameras={"camera": make_geometry(20) | {"source": str(clip_path)}})
    timings = profile_camera(config, "camera", TimedDetector(config.detector), duration_seconds=80)
    analytics_load = timings.load_by_stage[Stage.ANALYTICS]
    overhead_fraction = analytics_load / (timings.total_load - analytics_load)
    print(f"20 lines, 20 zones, an intersection and speeds add {overhead_fraction:.1%}")


def main():
    clip_path = fetch_sample_clip()
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        time_command("--help", "run", "--help")
        hour_path = write_hour_clip(work_directory, clip_path)
        time_video_commands(work_directory, clip_path, hour_path)
        time_study_commands(work_directory, "80 s of 768x576", clip_path)
        time_study_commands(work_directory, "an hour of 768x576", hour_path)
        time_detection_commands(work_directory)
        time_message_commands(work_directory)
    measure_analytics_overhead(clip_path)


if __name__ == "__main__":
    main()
