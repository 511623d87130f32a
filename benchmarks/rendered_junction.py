"""Scores activities from pixels, on a synthetic drone video of the SUMO intersection (pip install eclipse-sumo).

The traffic and the ground truth are those of `benchmarks.sumo`. The road users are real cutouts (`junction_sprites`),
and the camera drifts, sways, rotates and zooms. There are no shadows, occlusions or changes of lighting.
"""

import argparse
import csv
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import sumo, sumo_simulation
from benchmarks.camera_motion import CameraMotion
from benchmarks.data_paths import add_sets_argument
from benchmarks.junction_renderer import render_background, render_frames
from benchmarks.junction_sprites import PEDESTRIAN_SET_NAME, load_sprites
from benchmarks.noisy_detections import START_TIME, run_on_noisy_detections
from benchmarks.results import print_results
from benchmarks.sumo_simulation import STEP_SECONDS
from benchmarks.video_io import encode_video
from edge_tracker.evaluation import activity_labels
from tests.support.daemon_process import build_command, write_config

DRONE_MOTION = CameraMotion(drift_pixels=40, sway_pixels=4, rotation_degrees=1, zoom_fraction=0.02)


def render_video(path, trajectories, sprites, motion, step_count, seed):
    background = render_background(sprites.textures, *sumo_simulation.read_road_dimensions_m(path.parent))
    canvases = render_frames(background, trajectories, sprites, step_count, np.random.default_rng(seed))
    images = (
        motion.crop_image(canvas, sumo.FRAME_SIZE, step * STEP_SECONDS, step_count * STEP_SECONDS)
        for step, canvas in enumerate(canvases)
    )
    encode_video(path, images, sumo.FRAME_SIZE, 1 / STEP_SECONDS)


def run_on_video(video_path, intersection, model_path):
    """Return the path of the published messages."""
    camera = {"view": "overhead", "intersection": intersection}
    detector = {"model": str(model_path.resolve())} if model_path else {}
    config_path = write_config(video_path.parent, cameras={"drone": camera}, detector=detector)
    messages_path = video_path.with_suffix(".jsonl")
    with messages_path.open("w") as messages_file:
        command = build_command("run", video_path, "--config", config_path, "--start", START_TIME)
        subprocess.run(command, stdout=messages_file, check=True)
    return messages_path


def print_scores(label, truth_path, messages_path):
    scores = json.loads(subprocess.check_output(build_command("evaluate", truth_path, messages_path, "--json")))
    for metric_name, score_by_group in scores.items():
        text = "  ".join(f"{group} {score:.3f}" for group, score in score_by_group.items())
        print_results({f"{label}, {metric_name}": text})


def score_rendered_junction(directory, args):
    duration_seconds = 60 * args.minutes
    step_count = round(duration_seconds / STEP_SECONDS)
    sumo_simulation.run_simulation(directory, duration_seconds, args.seed)
    trajectories = sumo_simulation.read_trajectories(directory)
    truth_path = directory / "truth.csv"
    with truth_path.open("w", newline="") as truth_file:
        csv.writer(truth_file).writerows(
            [activity_labels.REQUIRED_COLUMNS, *sumo.generate_truth_rows(trajectories, step_count)]
        )
    pedestrian_count = sum(trajectory.vehicle_type is None for trajectory in trajectories)
    print_results({"vehicles": len(trajectories) - pedestrian_count, "pedestrians": pedestrian_count})

    intersection = sumo.make_intersection(*sumo_simulation.read_road_dimensions_m(directory))
    true_boxes = np.vstack([sumo.compute_true_boxes(trajectory) for trajectory in trajectories])
    messages_path = run_on_noisy_detections(directory / "boxes", true_boxes, sumo.FRAME_SIZE, intersection, args.seed)
    print_scores("from noisy true boxes", truth_path, messages_path)

    motion_name = "steady" if args.steady else "drifting"
    video_path = directory / f"{motion_name}-{args.pedestrian_set}-{args.minutes}-{args.seed}.mp4"
    if not video_path.exists():
        motion = CameraMotion() if args.steady else DRONE_MOTION
        sprites = load_sprites(args.sets_directory, args.pedestrian_set)
        render_video(video_path, trajectories, sprites, motion, step_count, args.seed)
    print_scores("from pixels", truth_path, run_on_video(video_path, intersection, args.model))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_sets_argument(parser)
    parser.add_argument("--pedestrian-set", default=PEDESTRIAN_SET_NAME, help="the set to cut pedestrians out of")
    parser.add_argument("--minutes", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", type=Path, help="an ONNX file to use instead of the bundled model")
    parser.add_argument("--steady", action="store_true", help="render without camera motion")
    parser.add_argument("--keep", type=Path, help="a directory in which to keep the files, and reuse a rendered video")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = args.keep or Path(temporary_directory)
        directory.mkdir(parents=True, exist_ok=True)
        score_rendered_junction(directory.resolve(), args)


if __name__ == "__main__":
    main()
