"""HOTA floors slightly below the measured values, so that a change that loses accuracy fails."""

import json

import numpy as np
import pytest

from tests.support.synthetic_detections import FRAME_SIZE, generate_observations, generate_traffic


@pytest.fixture
def measure_hota(run_cli, tmp_path):
    """Runs `track` on a source, and `evaluate` against the ground truth of a sequence directory."""

    def measure(source, sequence_directory, *, frame_stride=1, track_options=(), evaluate_options=()):
        results_path = tmp_path / "results.txt"
        tracking = run_cli("track", source, "--mot", results_path, "--every", frame_stride, *track_options)
        assert tracking.exit_code == 0, tracking.stderr
        evaluation = run_cli(
            "evaluate", sequence_directory, results_path, "--every", frame_stride, "--json", *evaluate_options
        )
        assert evaluation.exit_code == 0, evaluation.stderr
        return json.loads(evaluation.stdout)[sequence_directory.name]["HOTA"]

    return measure


def build_detection_rows(observations):
    """Return rows of (frame, left, top, width, height, score, class)."""
    rows = []
    for frame_number, observation in enumerate(observations, start=1):
        detections = observation.detections
        for xyxy, score, class_id in zip(detections.xyxy, detections.scores, detections.classes, strict=True):
            left, top, right, bottom = xyxy
            rows.append((frame_number, left, top, right - left, bottom - top, score, class_id))
    return rows


def build_ground_truth_rows(objects, times):
    """Return rows of (frame, id, left, top, width, height), which include the occluded boxes."""
    rows = []
    for object_id, source in enumerate(objects):
        for frame_number, time in enumerate(times, start=1):
            if source.is_present(time):
                x, y, width, height = source.get_cxcywh(time)
                rows.append((frame_number, object_id, x - width / 2, y - height / 2, width, height))
    return rows


@pytest.mark.parametrize(("delay", "min_hota"), [(5, 75), (0, 61)])
def test_hota_on_synthetic_traffic(measure_hota, write_sequence, delay, min_hota):
    fps = 4
    times = np.arange(0, 100, 1 / fps)
    objects = generate_traffic(seed=1, duration_seconds=90, mean_gap_seconds=0.8)
    detection_rows = build_detection_rows(generate_observations(objects, times, noise=0.05, miss_rate=0.15))
    directory = write_sequence(detection_rows, fps=fps, size=FRAME_SIZE, length=len(times))
    (directory / "gt").mkdir()
    np.savetxt(directory / "gt" / "gt.txt", build_ground_truth_rows(objects, times), fmt="%g", delimiter=",")
    assert measure_hota(directory, directory, track_options=("--delay", delay)) > min_hota


@pytest.mark.parametrize(
    ("sequence_name", "frame_stride", "min_hota"),
    [("MOT20-val-yolox/MOT20-01", 5, 82), ("MOT17-val-frcnn/MOT17-04", 12, 56)],
)
def test_hota_on_recorded_detections(measure_hota, shared_data_directory, sequence_name, frame_stride, min_hota):
    directory = shared_data_directory / "mot" / sequence_name
    assert measure_hota(directory, directory, frame_stride=frame_stride) > min_hota


@pytest.mark.parametrize(("sequence_name", "min_hota"), [("PETS09-S2L1", 65), ("TUD-Stadtmitte", 60)])
def test_hota_on_video(measure_hota, shared_data_directory, sequence_name, min_hota):
    directory = shared_data_directory / "video" / sequence_name
    assert measure_hota(directory / "video.mp4", directory, evaluate_options=("--classes", "pedestrian")) > min_hota
