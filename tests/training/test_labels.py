"""The parts of the training code that need no torch."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

from edge_tracker.datatypes.classes import BICYCLE, BUS, CAR, PEDESTRIAN, TRUCK
from models.training.dataset import IGNORED, POSITIVE, LabeledImage, read_set
from models.training.labeling.merging import fuse_riders, merge_teacher_labels
from models.training.recipe import list_training_flags, read_datasets


def prepare_site(directory, label_text, image_count=1):
    for name in ("images", "labels"):
        (directory / "site" / name).mkdir(parents=True)
    for index in range(image_count):
        cv2.imwrite(str(directory / f"site/images/{index}.png"), np.full((100, 200, 3), 90, np.uint8))
        (directory / f"site/labels/{index}.txt").write_text(label_text)
    arguments = [directory / "site", directory / "prepared", "--labelled", "car", "bus"]
    return subprocess.run([sys.executable, "-m", "models.training.prepare", *arguments], capture_output=True, text=True)


def test_prepare_converts_yolo_labels_and_holds_out_the_end(tmp_path):
    prepare_site(tmp_path, "\ufeff3 0.5 0.5 0.2 0.4\r\n\r\n", image_count=34)

    image = read_set(tmp_path / "prepared")[0]
    assert image.decode_image().shape == (100, 200, 3)
    assert image.labels.tolist() == [[CAR, 80, 30, 120, 70, POSITIVE]]
    assert image.negative_weights.tolist() == [0, 0, 0, 1, 1, 0]
    assert list_training_flags(read_datasets([f"{tmp_path}/prepared:1"])) == [True] * 33 + [False]


def test_prepare_names_a_label_file_with_an_undeclared_class(tmp_path):
    result = prepare_site(tmp_path, "0 0.5 0.5 0.2 0.4")

    assert result.returncode == 1
    assert "0.txt" in result.stderr


def test_rider_joins_the_bicycle_and_a_passenger_is_removed():
    labels = np.array(
        [
            [BICYCLE, 10, 50, 60, 100, POSITIVE],
            [PEDESTRIAN, 20, 20, 50, 90, POSITIVE],
            [BUS, 100, 0, 300, 100, POSITIVE],
            [PEDESTRIAN, 150, 20, 170, 45, POSITIVE],
        ],
        float,
    )

    assert fuse_riders(labels).tolist() == [[BICYCLE, 10, 20, 60, 100, POSITIVE], [BUS, 100, 0, 300, 100, POSITIVE]]


@pytest.mark.parametrize(("detr_score", "expected_state"), [(0.8, POSITIVE), (0.35, IGNORED)])
def test_ambiguous_teacher_detection_is_positive_only_if_detr_agrees(detr_score, expected_state):
    image = LabeledImage(b"", (200, 100), np.empty((0, 6)), np.zeros(6))
    detr_detections = np.array([[TRUCK, 10, 10, 50, 50, detr_score]])
    teacher_detections = np.array([[CAR, 11, 10, 50, 51, 0.3]])

    labels = merge_teacher_labels(image, detr_detections, teacher_detections).labels

    assert labels.tolist() == [[CAR, 11, 10, 50, 51, expected_state]]
