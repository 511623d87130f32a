"""Scores turning movements on real trajectories (VTP-TL vehicles, SinD pedestrians), and finds ATARS signal cycles."""

import csv
import itertools
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from benchmarks.data_paths import DATA_DIRECTORY
from benchmarks.noisy_detections import DETECTION_FPS, count_movements, make_true_boxes, run_on_noisy_detections
from benchmarks.regions import make_numbered_polygons
from benchmarks.results import print_results, sum_absolute_errors
from edge_tracker.analytics.events import ActivityInterval
from edge_tracker.analytics.signal_cycle import estimate_signal_cycle
from edge_tracker.datatypes.classes import CAR, PEDESTRIAN
from edge_tracker.evaluation import activity_labels
from edge_tracker.geometry.polygons import is_inside_polygon


@dataclass(frozen=True)
class SindSite:
    name: str
    center_m: tuple[float, float]
    rotation_degrees: float  # of the roads, relative to the dataset's axes
    curb_offset_m: tuple[float, float]  # from the center to the curbs, along x and y


INTERSECTIONS_DIRECTORY = DATA_DIRECTORY / "intersections"

VTP_DIRECTORY = INTERSECTIONS_DIRECTORY / "VTP-TL"
VTP_FRAME_SIZE = (1920, 1080)
VTP_FRAME_STRIDE = 30 // DETECTION_FPS
VTP_ARM_RECTANGLES = [(820, 800, 1160, 1080), (1300, 410, 1920, 700), (820, 0, 1160, 280), (0, 420, 660, 700)]
VTP_ARMS = make_numbered_polygons("z", VTP_ARM_RECTANGLES, VTP_FRAME_SIZE)
TURN_BY_VTP_LABEL = {"straight": "through", "left": "left", "right": "right"}
NOISE_SEED_COUNT = 5
CAR_LENGTH_PIXELS = 62  # the dataset has only box centers
CAR_WIDTH_PIXELS = 26
HEADING_WINDOW_RADIUS_FRAMES = 2
MIN_HEADING_DISPLACEMENT_PIXELS = 15

SIND_SITES = [
    SindSite("SinD-Xian", center_m=(-7, 31), rotation_degrees=15, curb_offset_m=(10, 12)),
    SindSite("SinD-Changchun", center_m=(-21.5, -3), rotation_degrees=0, curb_offset_m=(8, 7)),
]
SIND_SIDE_PIXELS = 1080
SIND_FRAME_SIZE = (SIND_SIDE_PIXELS, SIND_SIDE_PIXELS)
SIND_FRAME_STRIDE = 10 // DETECTION_FPS
SIND_PIXELS_PER_METER = 12
SIND_ARM_RECTANGLES = [(500, 1000, 580, 1080), (1000, 500, 1080, 580), (500, 0, 580, 80), (0, 500, 80, 580)]
OPPOSITE_CORNERS = [{"c1", "c3"}, {"c2", "c4"}]
PEDESTRIAN_SIZE_PIXELS = 14


def list_visited_regions(points, polygon_by_name):
    """Return the names of the regions that the (n, 2) `points` pass through, without consecutive repeats."""
    names = list(polygon_by_name)
    is_inside = np.column_stack([is_inside_polygon(points, polygon) for polygon in polygon_by_name.values()])
    region_indices = is_inside[is_inside.any(axis=1)].argmax(axis=1)
    return [names[index] for index, _ in itertools.groupby(region_indices)]


def count_noisy_movements(true_boxes, frame_size, intersection, seed=0):
    with tempfile.TemporaryDirectory() as work_directory:
        return count_movements(run_on_noisy_detections(work_directory, true_boxes, frame_size, intersection, seed))


def count_routes(movement_counts, excluded_turns):
    """Return the counts by (origin, destination)."""
    return Counter(
        {
            (origin, destination): count
            for (origin, destination, turn), count in movement_counts.items()
            if turn not in excluded_turns
        }
    )


def estimate_headings(centers):
    """Return the (n,) direction of travel in radians. A stopped car gets its next heading, or else its last."""
    indices = np.arange(len(centers))
    later_centers = centers[np.minimum(indices + HEADING_WINDOW_RADIUS_FRAMES, len(centers) - 1)]
    earlier_centers = centers[np.maximum(indices - HEADING_WINDOW_RADIUS_FRAMES, 0)]
    dx, dy = (later_centers - earlier_centers).T
    moving_indices = np.flatnonzero(np.hypot(dx, dy) > MIN_HEADING_DISPLACEMENT_PIXELS)
    if len(moving_indices) == 0:
        return np.zeros(len(centers))
    source_indices = moving_indices[np.minimum(moving_indices.searchsorted(indices), len(moving_indices) - 1)]
    return np.arctan2(dy[source_indices], dx[source_indices])


def estimate_car_box_sizes(centers):
    """Return the (n, 2) sizes of the axis-aligned boxes around a car that points in its direction of travel."""
    headings = estimate_headings(centers)
    projections = abs(np.column_stack([np.cos(headings), np.sin(headings)]))
    return projections * CAR_LENGTH_PIXELS + projections[:, ::-1] * CAR_WIDTH_PIXELS


def load_vtp_recording(path):
    """Return the true boxes, and the (origin, destination) by track id of each vehicle that crosses completely."""
    table = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(4))  # frame, track id, x, y
    table = table[np.argsort(table[:, 0], kind="stable")]
    frame_indices = table[:, 0]
    track_ids = table[:, 1]
    centers = table[:, 2:]

    true_boxes = []
    route_by_track_id = {}
    for track_id in np.unique(track_ids):
        is_track_row = track_ids == track_id
        is_sampled = is_track_row & (frame_indices % VTP_FRAME_STRIDE == 0)
        if is_sampled.any():
            sampled_centers = centers[is_sampled]
            box_sizes = estimate_car_box_sizes(sampled_centers)
            sample_indices = frame_indices[is_sampled] / VTP_FRAME_STRIDE
            true_boxes.append(make_true_boxes(sample_indices, sampled_centers, box_sizes, CAR))
        visited_arms = list_visited_regions(centers[is_track_row] / VTP_FRAME_SIZE, VTP_ARMS)
        if len(visited_arms) > 1:
            route_by_track_id[int(track_id)] = (visited_arms[0], visited_arms[-1])
    return np.vstack(true_boxes), route_by_track_id


def score_vehicle_movements():
    with (VTP_DIRECTORY / "track_labels.csv").open() as labels_file:
        true_labels = {(row["recording"], int(row["track_id"])): row["label"] for row in csv.DictReader(labels_file)}

    vehicle_count = 0
    matching_turn_count = 0
    error_count_by_seed = np.zeros(NOISE_SEED_COUNT)
    for path in sorted(VTP_DIRECTORY.glob("*.csv.gz")):
        true_boxes, route_by_track_id = load_vtp_recording(path)
        vehicle_count += len(route_by_track_id)
        for seed in range(NOISE_SEED_COUNT):
            movement_counts = count_noisy_movements(true_boxes, VTP_FRAME_SIZE, {"arms": VTP_ARMS}, seed)
            route_counts = count_routes(movement_counts, excluded_turns=("incomplete", "u-turn"))
            error_count_by_seed[seed] += sum_absolute_errors(route_counts, Counter(route_by_track_id.values()))

        # A route's turn name does not depend on the noise, so the last seed's counts suffice.
        turn_by_route = {(origin, destination): turn for origin, destination, turn in movement_counts}
        recording_name = path.name.removesuffix(".csv.gz")
        for track_id, route in route_by_track_id.items():
            if turn_by_route.get(route) == TURN_BY_VTP_LABEL.get(true_labels[recording_name, track_id]):
                matching_turn_count += 1

    error_percents = 100 * error_count_by_seed / vehicle_count
    return {
        "complete crossings": vehicle_count,
        "count error %, summed over movements, mean of seeds": float(error_percents.mean()),
        "worst seed %": float(error_percents.max()),
        "turn names that match %": 100 * matching_turn_count / vehicle_count,
    }


def project_to_image(positions_m, site):
    """Convert (n, 2) SinD positions to the pixels of an overhead camera that is aligned with the roads."""
    angle = np.radians(site.rotation_degrees)
    x_m, y_m = (positions_m - site.center_m).T
    right_m = x_m * np.cos(angle) + y_m * np.sin(angle)
    down_m = x_m * np.sin(angle) - y_m * np.cos(angle)
    return np.column_stack([right_m, down_m]) * SIND_PIXELS_PER_METER + SIND_SIDE_PIXELS / 2


def make_sind_intersection(site):
    """Each corner is the part of one quadrant that is behind the curbs, where pedestrians wait."""
    curb_offset_pixels = SIND_PIXELS_PER_METER * np.array(site.curb_offset_m)
    left_curb, top_curb = SIND_SIDE_PIXELS / 2 - curb_offset_pixels
    right_curb, bottom_curb = SIND_SIDE_PIXELS / 2 + curb_offset_pixels
    corner_rectangles = [
        (0, bottom_curb, left_curb, SIND_SIDE_PIXELS),
        (right_curb, bottom_curb, SIND_SIDE_PIXELS, SIND_SIDE_PIXELS),
        (right_curb, 0, SIND_SIDE_PIXELS, top_curb),
        (0, 0, left_curb, top_curb),
    ]
    return {
        "arms": make_numbered_polygons("z", SIND_ARM_RECTANGLES, SIND_FRAME_SIZE),
        "corners": make_numbered_polygons("c", corner_rectangles, SIND_FRAME_SIZE),
    }


def score_pedestrian_movements(site):
    path = INTERSECTIONS_DIRECTORY / site.name / "Ped_smoothed_tracks.csv.gz"
    table = np.loadtxt(path, dtype=str, delimiter=",", skiprows=1)
    track_ids = table[:, 0]
    frame_indices = table[:, 1].astype(int)
    centers = project_to_image(table[:, 4:6].astype(float), site)
    intersection = make_sind_intersection(site)

    true_counts = Counter()
    for track_id in np.unique(track_ids):
        corners = list_visited_regions(centers[track_ids == track_id] / SIND_FRAME_SIZE, intersection["corners"])
        true_counts.update(itertools.pairwise(corners))
    diagonal_count = sum(count for route, count in true_counts.items() if set(route) in OPPOSITE_CORNERS)

    box_sizes = np.full(centers.shape, PEDESTRIAN_SIZE_PIXELS)
    true_boxes = make_true_boxes(frame_indices / SIND_FRAME_STRIDE, centers, box_sizes, PEDESTRIAN)
    sampled_boxes = true_boxes[frame_indices % SIND_FRAME_STRIDE == 0]
    movement_counts = count_noisy_movements(sampled_boxes, SIND_FRAME_SIZE, intersection)
    count_by_turn = {
        turn: sum(count for movement, count in movement_counts.items() if movement.turn == turn)
        for turn in ("crossing", "diagonal", "incomplete")
    }
    error_count = sum_absolute_errors(count_routes(movement_counts, excluded_turns=("incomplete",)), true_counts)
    truth_summary = f"true {true_counts.total() - diagonal_count} crossing and {diagonal_count} diagonal"
    return {site.name: f"{truth_summary}; counted {count_by_turn}; {error_count} differ"}


def estimate_atars_cycles():
    intervals_by_video = defaultdict(list)
    labels_path = INTERSECTIONS_DIRECTORY / "ATARS/segments_40class.csv.gz"
    for segment in sorted(activity_labels.read_activity_table(labels_path)):
        start_seconds = segment.start_frame / activity_labels.FPS
        end_seconds = segment.end_frame / activity_labels.FPS
        interval = ActivityInterval(segment.label, start_seconds, end_seconds, confidence=1)
        intervals_by_video[segment.video].append(interval)
    periods_seconds = [estimate_signal_cycle(intervals).period_seconds for intervals in intervals_by_video.values()]
    return {
        "ATARS videos": len(periods_seconds),
        "cycles, s": sorted(round(period) for period in periods_seconds if period),
    }


def main():
    print_results(score_vehicle_movements())
    for site in SIND_SITES:
        print_results(score_pedestrian_movements(site))
    print_results(estimate_atars_cycles())


if __name__ == "__main__":
    main()
