"""Compares the line counts and speeds from the PETS video with those from its true tracks."""

import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from benchmarks.count_messages import parse_count_rows
from benchmarks.data_paths import PETS_DIRECTORY
from benchmarks.mot_files import load_rows
from benchmarks.results import print_results, sum_absolute_errors
from edge_tracker.analytics.analyzer import TrafficAnalyzer
from edge_tracker.analytics.events import FinishedTrack, LineCrossing
from edge_tracker.config import CameraConfig
from edge_tracker.datatypes.classes import PEDESTRIAN
from edge_tracker.formats.mot_columns import (
    CLASS_COLUMN,
    FRAME_COLUMN,
    ID_COLUMN,
    SCORE_COLUMN,
    SIZE_COLUMNS,
    TOP_LEFT_COLUMNS,
)
from edge_tracker.formats.mot_reader import read_sequence_info
from edge_tracker.geometry import boxes
from edge_tracker.tracking import Tracks
from tests.support.daemon_process import COUNTING_LINES, build_command, write_config

HORIZONTAL_LINES = {f"horizontal-{tenths}": [[0.02, tenths / 10], [0.98, tenths / 10]] for tenths in (4, 5, 6, 7)}
WORLD_POSITION_COLUMNS = slice(7, 9)  # of MOT15 ground truth, in meters
CALIBRATION_PERCENTILES = (3, 50, 97)
MIN_MATCH_IOU = 0.3
MIN_WALKING_SPEED_MPS = 0.3
KMH_PER_MPS = 3.6


def get_xyxy(rows):
    top_left_corners = rows[:, TOP_LEFT_COLUMNS]
    return np.hstack([top_left_corners, top_left_corners + rows[:, SIZE_COLUMNS]])


def split_by_track(rows):
    return [rows[rows[:, ID_COLUMN] == track_id] for track_id in np.unique(rows[:, ID_COLUMN])]


def analyze_track(track_rows, camera, sequence_info):
    """Return the analytics events of one pedestrian's MOT rows."""
    times = track_rows[:, FRAME_COLUMN] / sequence_info.fps
    tracks = Tracks(
        finalized_until=times[-1],
        observation_times=times,
        ids=np.zeros(len(times), int),
        times=times,
        xyxy=get_xyxy(track_rows),
        scores=np.zeros(len(times)),
        classes=np.full(len(times), PEDESTRIAN),
    )
    analyzer = TrafficAnalyzer(camera, sequence_info.frame_size)
    return analyzer.process_tracks(tracks) + analyzer.end_all_tracks()


def build_calibration(world_rows, frame_size):
    """Return a 3x3 grid of points over the walked area, from a homography fitted to the true ground positions."""
    foot_points = (world_rows[:, TOP_LEFT_COLUMNS] + world_rows[:, SIZE_COLUMNS] * (0.5, 1)) / frame_size
    homography, _ = cv2.findHomography(foot_points, world_rows[:, WORLD_POSITION_COLUMNS])
    grid_xs, grid_ys = np.percentile(foot_points, CALIBRATION_PERCENTILES, axis=0).T
    image_points = np.array([(x, y) for y in grid_ys for x in grid_xs])
    ground_points_m = cv2.perspectiveTransform(image_points[None], homography)[0]
    point_pairs = zip(image_points.tolist(), ground_points_m.tolist(), strict=True)
    return {"points": [{"image": image_point, "metres": ground_point} for image_point, ground_point in point_pairs]}


def compute_true_speed_kmh(track_rows, world_rows, fps):
    """Return the mean walking speed of the true pedestrians that the track overlaps, over 1 s intervals, or None."""
    interval_frames = round(fps)
    interval_seconds = interval_frames / fps
    start_rows = track_rows[::interval_frames]
    speeds_mps = []
    for start_frame, xyxy in zip(start_rows[:, FRAME_COLUMN], get_xyxy(start_rows), strict=True):
        end_frame = start_frame + interval_frames
        candidates = world_rows[world_rows[:, FRAME_COLUMN] == start_frame]
        iou = boxes.compute_iou(get_xyxy(candidates), xyxy)
        if iou.max(initial=0) <= MIN_MATCH_IOU or end_frame > track_rows[-1, FRAME_COLUMN]:
            continue
        true_start = candidates[iou.argmax()]
        is_end_row = (world_rows[:, ID_COLUMN] == true_start[ID_COLUMN]) & (world_rows[:, FRAME_COLUMN] == end_frame)
        for true_end in world_rows[is_end_row]:
            displacement_m = true_end[WORLD_POSITION_COLUMNS] - true_start[WORLD_POSITION_COLUMNS]
            speeds_mps.append(np.linalg.norm(displacement_m) / interval_seconds)
    walking_speeds_mps = [speed for speed in speeds_mps if speed > MIN_WALKING_SPEED_MPS]
    return KMH_PER_MPS * np.mean(walking_speeds_mps) if walking_speeds_mps else None


def process_video(camera_settings):
    """Return the output of `run` and the MOT rows of `track`."""
    with tempfile.TemporaryDirectory() as work_directory:
        config_path = write_config(work_directory, cameras={"pets": camera_settings})
        arguments = [PETS_DIRECTORY / "video.mp4", "--config", config_path]
        output_text = subprocess.check_output(build_command("run", *arguments), text=True)
        tracks_path = Path(work_directory, "tracks.txt")
        subprocess.run(build_command("track", *arguments, "--mot", tracks_path), check=True)
        return output_text, load_rows(tracks_path)


def compare_line_counts(output_text, camera, sequence_info):
    counts = Counter()
    for row in parse_count_rows(output_text, "line"):
        if row["class"] == "pedestrian":
            counts[row["name"], row["direction"] == "forward"] += row["count"]

    truth_rows = load_rows(PETS_DIRECTORY / "gt/gt.txt")
    true_counts = Counter()
    for track_rows in split_by_track(truth_rows[truth_rows[:, SCORE_COLUMN] == 1]):
        for event in analyze_track(track_rows, camera, sequence_info):
            if isinstance(event, LineCrossing):
                true_counts[event.line_name, event.is_forward] += 1

    error_percent = 100 * sum_absolute_errors(counts, true_counts) / true_counts.total()
    return {
        "true crossings": true_counts.total(),
        "counted": counts.total(),
        "count error %, summed over lines and directions": error_percent,
    }


def compare_speeds(result_rows, world_rows, camera, sequence_info):
    relative_errors = []
    for track_rows in split_by_track(result_rows[result_rows[:, CLASS_COLUMN] == PEDESTRIAN]):
        true_speed_kmh = compute_true_speed_kmh(track_rows, world_rows, sequence_info.fps)
        for event in analyze_track(track_rows, camera, sequence_info):
            if isinstance(event, FinishedTrack) and event.speed_kmh and true_speed_kmh:
                relative_errors.append(abs(event.speed_kmh / true_speed_kmh - 1))
    return {
        "tracks with a speed": len(relative_errors),
        "median speed error %": 100 * float(np.median(relative_errors)),
    }


def main():
    sequence_info = read_sequence_info(PETS_DIRECTORY)
    world_rows = load_rows(next(PETS_DIRECTORY.rglob("gt_mot15_world.txt")))
    camera_settings = {
        "lines": COUNTING_LINES | HORIZONTAL_LINES,
        "calibration": build_calibration(world_rows, sequence_info.frame_size),
    }
    camera = CameraConfig(**camera_settings)
    output_text, result_rows = process_video(camera_settings)
    print_results(compare_line_counts(output_text, camera, sequence_info))
    print_results(compare_speeds(result_rows, world_rows, camera, sequence_info))


if __name__ == "__main__":
    main()
