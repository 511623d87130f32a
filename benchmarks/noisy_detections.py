"""Converts true trajectories to noisy detections without ids, and counts them with `edge-tracker run`."""

import subprocess
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.count_messages import parse_count_rows
from benchmarks.mot_files import save_rows, write_sequence_info
from tests.support.daemon_process import build_command, write_config

DETECTION_FPS = 5
NOISE_PIXELS = 2.0
MISS_RATE = 0.1
DETECTION_SCORE = 0.9
NO_TRACK_ID = -1
START_TIME = "2026-01-01T00:00Z"


class Movement(NamedTuple):
    origin: str
    destination: str
    turn: str


def make_true_boxes(frame_indices, centers, box_sizes, class_id):
    """Return (n, 6) input rows for `run_on_noisy_detections`. `frame_indices` count from 0 at DETECTION_FPS."""
    return np.column_stack([frame_indices, centers, box_sizes, np.full(len(frame_indices), class_id)])


def run_on_noisy_detections(directory, true_boxes, frame_size, intersection, seed=0):
    """Run an overhead camera on rows from `make_true_boxes`, and return the path of the published messages."""
    directory = Path(directory)
    _write_noisy_sequence(directory, true_boxes, frame_size, np.random.default_rng(seed))
    config_path = write_config(directory, cameras={"drone": {"view": "overhead", "intersection": intersection}})
    messages_path = directory / "messages.jsonl"
    command = build_command("run", directory, "--config", config_path, "--start", START_TIME)
    with messages_path.open("w") as messages_file:
        subprocess.run(command, stdout=messages_file, check=True)
    return messages_path


def count_movements(messages_path):
    """Return a Counter of `Movement`s, summed over bins and classes."""
    counts = Counter()
    for row in parse_count_rows(messages_path.read_text(), "movement"):
        counts[Movement(row["from"], row["to"], row["turn"])] += row["count"]
    return counts


def _write_noisy_sequence(directory, true_boxes, frame_size, rng):
    frame_indices = true_boxes[:, 0]
    cxcywh = true_boxes[:, 1:5]
    class_ids = true_boxes[:, 5]

    is_detected = rng.random(len(true_boxes)) >= MISS_RATE
    detection_count = is_detected.sum()
    noisy_cxcywh = cxcywh[is_detected] + rng.normal(0, NOISE_PIXELS, (detection_count, 4))
    box_sizes = noisy_cxcywh[:, 2:]
    top_left_corners = noisy_cxcywh[:, :2] - box_sizes / 2
    rows = np.column_stack(
        [
            frame_indices[is_detected] + 1,
            np.full(detection_count, NO_TRACK_ID),
            top_left_corners,
            box_sizes,
            np.full(detection_count, DETECTION_SCORE),
            class_ids[is_detected],
        ]
    )
    # The rows are shuffled so that their order does not reveal their identity.
    save_rows(directory / "det/det.txt", rows[rng.permutation(detection_count)], number_format="%.7g")
    write_sequence_info(directory, DETECTION_FPS, int(frame_indices.max()) + 1, frame_size)
