import contextlib
import json
import subprocess

import cv2
import numpy as np
import pytest

from edge_tracker.datatypes.classes import CAR, TRUCK
from tests.support.daemon_process import start_command

FPS = 5
DURATION_SECONDS = 30
FRAME_SIZE = (640, 360)
BOX_SIZE = (30, 24)
# (class, start time, start center, end time, end center)
ROUTES = [
    (CAR, 1, (20, 200), 7, (620, 200)),
    (CAR, 11, (20, 200), 17, (620, 200)),
    (CAR, 21, (20, 200), 27, (620, 200)),
    (TRUCK, 12.6, (300, 15), 17, (300, 345)),  # passes behind the second car
    (CAR, 24, (340, 345), 26.2, (340, 160)),  # vanishes within the intersection
]


def make_rectangle(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


@pytest.fixture
def study_directory(tmp_path, monkeypatch, write_sequence):
    """The current directory, with site.yaml and the sequence `junction`, which has both detections and images."""
    rows = []
    for class_id, start_time, start_center, end_time, end_center in ROUTES:
        frame_indices = range(round(start_time * FPS), round(end_time * FPS) + 1)
        centers = np.linspace(start_center, end_center, len(frame_indices))
        for frame_index, center in zip(frame_indices, centers, strict=True):
            rows.append([frame_index + 1, *(center - np.divide(BOX_SIZE, 2)), *BOX_SIZE, 0.9, class_id])
    frame_count = DURATION_SECONDS * FPS
    sequence = write_sequence(sorted(rows), fps=FPS, size=FRAME_SIZE, length=frame_count, name="junction")
    (sequence / "img1").mkdir()
    _, white_jpeg = cv2.imencode(".jpg", np.full((*FRAME_SIZE[::-1], 3), 255, np.uint8))
    for frame_index in range(frame_count):
        (sequence / "img1" / f"{frame_index + 1:06}.jpg").write_bytes(white_jpeg.tobytes())

    arms = {
        "north": make_rectangle(0.4, 0, 0.6, 0.3),
        "east": make_rectangle(0.7, 0.35, 1, 0.65),
        "south": make_rectangle(0.4, 0.7, 0.6, 1),
        "west": make_rectangle(0, 0.35, 0.3, 0.65),
    }
    camera = {
        "view": "overhead",
        "site": {"title": "<b>Mill Road</b>"},
        "lines": {"gate": [[0.8, 0.7], [0.8, 0.3]]},
        "line_directions": {"gate": {"forward": "eastbound"}},
        "intersection": {"arms": arms},
        "masks": [make_rectangle(0, 0, 0.2, 0.2)],
    }
    (tmp_path / "site.yaml").write_text(json.dumps({"state_dir": "state", "cameras": {"mast": camera}}))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def study_arguments(study_directory):
    return ["junction", "--config", "site.yaml", "--start", "2026-05-12T08:00", "--timezone", "Europe/Paris"]


@pytest.fixture
def start_review(study_arguments):
    """A context manager that runs the command and yields its login URL. `arguments` replace `study_arguments`."""

    @contextlib.contextmanager
    def run_review_command(*arguments, port=0):
        with start_command(
            "review", *(arguments or study_arguments), "--port", port, stdout=subprocess.PIPE
        ) as process:
            first_line = process.stdout.readline()
            assert first_line, "review exited without printing a URL"
            yield first_line.split()[-1]

    return run_review_command
