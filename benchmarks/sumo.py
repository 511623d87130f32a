"""Scores activities and the signal cycle at an intersection simulated by SUMO (pip install eclipse-sumo).

The ground truth is derived from the simulator's lanes, routes and speeds, by the ATARS labeling rules.
"""

import argparse
import csv
import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks import sumo_simulation
from benchmarks.count_messages import parse_counts_payloads
from benchmarks.noisy_detections import DETECTION_FPS, make_true_boxes, run_on_noisy_detections
from benchmarks.results import print_results
from benchmarks.sumo_simulation import STEP_SECONDS
from edge_tracker.datatypes.classes import PEDESTRIAN
from edge_tracker.evaluation import activity_labels
from tests.support.daemon_process import build_command

FRAME_SIZE = (1920, 1080)
PIXELS_PER_METER = 16
STEPS_PER_DETECTION = round(1 / (STEP_SECONDS * DETECTION_FPS))
PEDESTRIAN_DIAMETER_M = 0.9
HALTING_SPEED_MPS = 0.1  # SUMO's threshold
ARM_EXTENT_M = 60  # from the center
CORNER_EXTENT_M = 20
CORNER_BY_QUADRANT = {(False, False): 1, (True, False): 2, (True, True): 3, (False, True): 4}  # (is east, is north)


def find_vehicle_activities(trajectory):
    """Yield the label and the steps at which the vehicle moves with any part of it inside the intersection."""
    is_inside = np.char.startswith(trajectory.lane_ids, sumo_simulation.INTERNAL_LANE_PREFIX)
    is_on_exit_lane = np.char.startswith(trajectory.lane_ids, sumo_simulation.EXIT_LANE_PREFIX)
    is_rear_inside = is_on_exit_lane & (trajectory.lane_positions_m < trajectory.vehicle_type.length_m)
    is_moving = trajectory.speeds_mps > HALTING_SPEED_MPS
    if not sumo_simulation.is_through_route(trajectory.origin_arm, trajectory.destination_arm):
        # A turn starts after the vehicle's last stop inside the intersection.
        last_stop_index = np.flatnonzero(is_inside & ~is_moving).max(initial=0)
        is_moving[:last_stop_index] = False
    label = f"{trajectory.origin_arm}{trajectory.destination_arm}v"
    yield label, trajectory.steps[(is_inside | is_rear_inside) & is_moving]


def find_pedestrian_activities(trajectory):
    """Yield the label and the steps of each crosswalk that the pedestrian uses."""
    for lane_id in np.unique(trajectory.lane_ids):
        if lane_id.startswith(sumo_simulation.CROSSWALK_LANE_PREFIX):
            is_on_crosswalk = trajectory.lane_ids == lane_id
            positions_m = trajectory.positions_m[is_on_crosswalk]
            label = f"{get_corner_number(positions_m[0])}{get_corner_number(positions_m[-1])}p"
            yield label, trajectory.steps[is_on_crosswalk]


def get_corner_number(position_m):
    x_m, y_m = position_m.tolist()
    return CORNER_BY_QUADRANT[x_m > 0, y_m > 0]


def generate_truth_rows(trajectories, step_count):
    """Yield rows with the columns `activity_labels.REQUIRED_COLUMNS`."""
    user_counts_by_label = defaultdict(lambda: np.zeros(step_count + 1, int))
    for trajectory in trajectories:
        find_activities = find_vehicle_activities if trajectory.vehicle_type else find_pedestrian_activities
        for label, steps in find_activities(trajectory):
            user_counts_by_label[label][steps] += 1

    for route_label, user_counts in user_counts_by_label.items():
        for label, is_active in ((route_label, user_counts == 1), (f"{route_label}+", user_counts > 1)):
            transition_steps = np.flatnonzero(np.diff(is_active, prepend=False, append=False))
            transition_frames = np.round(transition_steps * STEP_SECONDS * activity_labels.FPS).astype(int)
            for start_frame, end_frame in transition_frames.reshape(-1, 2):
                yield "sumo", label, start_frame, end_frame


def project_to_image(positions_m):
    """Convert (n, 2) meters to the pixels of an overhead camera with north at the top."""
    return positions_m * (PIXELS_PER_METER, -PIXELS_PER_METER) + np.divide(FRAME_SIZE, 2)


def compute_true_boxes(trajectory):
    vehicle_type = trajectory.vehicle_type
    if vehicle_type is None:
        class_id = PEDESTRIAN
        centers_m = trajectory.positions_m
        box_sizes_m = np.full(centers_m.shape, PEDESTRIAN_DIAMETER_M)
    else:
        class_id = vehicle_type.class_id
        headings = np.radians(trajectory.headings_degrees)
        directions = np.column_stack([np.sin(headings), np.cos(headings)])
        centers_m = trajectory.positions_m - directions * vehicle_type.length_m / 2
        box_sizes_m = abs(directions) * vehicle_type.length_m + abs(directions[:, ::-1]) * vehicle_type.width_m

    centers = project_to_image(centers_m)
    frame_indices = trajectory.steps / STEPS_PER_DETECTION
    true_boxes = make_true_boxes(frame_indices, centers, box_sizes_m * PIXELS_PER_METER, class_id)
    is_sampled = trajectory.steps % STEPS_PER_DETECTION == 0
    is_in_frame = ((centers > 0) & (centers < FRAME_SIZE)).all(axis=1)
    return true_boxes[is_sampled & is_in_frame]


def make_rotated_polygons(name_prefix, vertices_m):
    """Return four numbered polygons in fractions of the frame: `vertices_m` and its counterclockwise quarter turns."""
    polygons = {}
    for number in sumo_simulation.ARM_ENDPOINTS_M:
        fractions = project_to_image(np.array(vertices_m)) / FRAME_SIZE
        polygons[f"{name_prefix}{number}"] = fractions.clip(0, 1).tolist()
        vertices_m = [(-y, x) for x, y in vertices_m]
    return polygons


def make_intersection(curb_m, stop_line_m):
    """Draw the regions as an installer would: arms outward from the stop lines, corners outward from the curbs."""
    south_arm_m = [(-curb_m, -stop_line_m), (curb_m, -stop_line_m), (curb_m, -ARM_EXTENT_M), (-curb_m, -ARM_EXTENT_M)]
    southwest_corner_m = [
        (-curb_m, -curb_m),
        (-curb_m, -CORNER_EXTENT_M),
        (-CORNER_EXTENT_M, -CORNER_EXTENT_M),
        (-CORNER_EXTENT_M, -curb_m),
    ]
    return {"arms": make_rotated_polygons("z", south_arm_m), "corners": make_rotated_polygons("c", southwest_corner_m)}


def score_simulation(directory, duration_seconds, seed):
    sumo_simulation.run_simulation(directory, duration_seconds, seed)
    trajectories = sumo_simulation.read_trajectories(directory)
    truth_path = directory / "truth.csv"
    with truth_path.open("w", newline="") as truth_file:
        writer = csv.writer(truth_file)
        writer.writerow(activity_labels.REQUIRED_COLUMNS)
        writer.writerows(generate_truth_rows(trajectories, step_count=round(duration_seconds / STEP_SECONDS)))

    true_boxes = np.vstack([compute_true_boxes(trajectory) for trajectory in trajectories])
    intersection = make_intersection(*sumo_simulation.read_road_dimensions_m(directory))
    messages_path = run_on_noisy_detections(directory, true_boxes, FRAME_SIZE, intersection, seed)
    scores = json.loads(subprocess.check_output(build_command("evaluate", truth_path, messages_path, "--json")))

    results = {"road users": len(trajectories)}
    for metric_name, score_by_group in scores.items():
        results[metric_name] = "  ".join(f"{group} {score:.3f}" for group, score in score_by_group.items())
    results["true cycle, s"] = sumo_simulation.read_signal_cycle_seconds(directory)
    bins = parse_counts_payloads(messages_path.read_text())
    results["estimated cycle in each bin, s"] = [count_bin["cycle"]["period_seconds"] for count_bin in bins]
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a directory in which to keep the generated files")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_results(score_simulation(args.keep or Path(temporary_directory), 60 * args.minutes, args.seed))


if __name__ == "__main__":
    main()
