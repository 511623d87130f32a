"""The count error of each class, and the confusion between classes, on the crossings in class_crossings.yaml."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import yaml
from scipy.optimize import linear_sum_assignment

from benchmarks import data_paths
from edge_tracker.datatypes.classes import CLASS_NAMES

START = "2026-01-01T00:00:00+00:00"
MAX_TIME_ERROR_SECONDS = 1.5  # events are published to the second
CLASS_MISMATCH_COST_SECONDS = 1.0
UNMATCHED = "none"


def get_events(message):
    return message["payload"]["events"] if message["topic"].endswith("/events") else []


def count_crossings(video_path, lines, model):
    """Return the (seconds, class) of each crossing that `run` publishes, by line name."""
    capture = cv2.VideoCapture(str(video_path))
    frame_size = (capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
    geometry = {name: np.divide(entry["line"], frame_size).tolist() for name, entry in lines.items()}
    config = {"detector": {"model": model}, "cameras": {"main": {"source": str(video_path), "lines": geometry}}}
    with tempfile.TemporaryDirectory() as directory:
        config_path = Path(directory, "site.yaml")
        config_path.write_text(yaml.safe_dump(config | {"state_dir": directory}))
        command = [sys.executable, "-m", "edge_tracker", "run", "--config", config_path, "--start", START]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    crossings = defaultdict(list)
    for line in output.splitlines():
        for event in get_events(json.loads(line)):
            if event["kind"] == "crossing":
                elapsed = datetime.fromisoformat(event["time"]) - datetime.fromisoformat(START)
                crossings[event["name"]].append((elapsed.total_seconds() + 0.5, event["class"]))
    return crossings


def match_crossings(expected, counted):
    """Return a Counter of (expected class, counted class), with UNMATCHED for a miss or a false crossing."""
    time_errors = abs(np.subtract.outer([time for time, _ in expected], [time for time, _ in counted]))
    is_mismatch = np.array([[first != second for _, second in counted] for _, first in expected])
    is_possible = time_errors <= MAX_TIME_ERROR_SECONDS
    costs = np.where(is_possible, time_errors + CLASS_MISMATCH_COST_SECONDS * is_mismatch, 1e6)
    matches = {
        row: column for row, column in zip(*linear_sum_assignment(costs), strict=True) if is_possible[row, column]
    }
    pairs = [
        (name, counted[matches[row]][1] if row in matches else UNMATCHED) for row, (_, name) in enumerate(expected)
    ]
    pairs += [(UNMATCHED, name) for column, (_, name) in enumerate(counted) if column not in matches.values()]
    return Counter(pairs)


def print_table(confusion):
    names = [*CLASS_NAMES, UNMATCHED]
    print(f"{'true / counted':15}", *(f"{name:>10}" for name in (*names, "true", "counted", "error")))
    for name in names:
        cells = [confusion[name, other] for other in names]
        if name != UNMATCHED:
            true_count = sum(cells)
            counted_count = sum(confusion[other, name] for other in names)
            cells += [true_count, counted_count, f"{counted_count / true_count - 1:+.0%}"]
        print(f"{name:15}", *(f"{cell:>10}" for cell in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="small", help="a bundled model's name, or an absolute path")
    args = parser.parse_args()
    confusion = Counter()
    for clip_name, lines in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text()).items():
        counted = count_crossings(data_paths.DATA_DIRECTORY / "video" / clip_name / "video.mp4", lines, args.model)
        for line_name, entry in lines.items():
            confusion += match_crossings(entry["crossings"], counted[line_name])
    print_table(confusion)


if __name__ == "__main__":
    main()
