"""Print the AP50 by class of any ONNX detector, on the held-out end of prepared sets."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge_tracker.config.detector import DetectorConfig
from edge_tracker.datatypes.classes import CLASS_GROUPS, CLASS_NAMES, UNKNOWN_GROUP
from edge_tracker.geometry import boxes
from edge_tracker.vision.detection.detector import Detector

from .dataset import BOX_COLUMNS, IGNORED, POSITIVE, LabeledImage, get_class_groups, get_class_ids, get_training_count
from .recipe import add_sets_argument, read_datasets

INPUT_PIXEL_COUNT = 416 * 416  # as for YOLOX-Nano
MAX_MEDIAN_OBJECT_PIXELS = 80  # close-ups are downscaled, as the scheduler downscales them
MIN_MATCH_IOU = 0.5
MIN_IGNORED_FRACTION = 0.5


class ScoredDetection(NamedTuple):
    class_id: int
    score: float
    is_true: bool


def match_detections(detector: Detector, image: LabeledImage) -> Iterator[ScoredDetection]:
    """Match greedily by score. An unmatched detection of an unlabeled class, or in an ignored box, is left out."""
    labels = image.get_labels(POSITIVE)
    ignored_labels = image.get_labels(IGNORED)
    ignored_groups = get_class_groups(ignored_labels)
    median_size = np.median(np.sqrt(boxes.compute_area(labels[:, BOX_COLUMNS]))) if len(labels) else 1
    scale = min(math.sqrt(INPUT_PIXEL_COUNT / math.prod(image.size)), MAX_MEDIAN_OBJECT_PIXELS / median_size)
    pixels = cv2.resize(image.decode_image(), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    detections = detector.detect_objects(pixels)
    detections = detections[np.argsort(-detections.scores)]
    is_unmatched = np.ones(len(labels), bool)
    for xyxy, score, class_id in zip(detections.xyxy / scale, detections.scores, detections.classes, strict=True):
        iou = boxes.compute_iou(xyxy, labels[:, BOX_COLUMNS]) * (is_unmatched & (get_class_ids(labels) == class_id))
        is_applicable = (ignored_groups == UNKNOWN_GROUP) | (ignored_groups == CLASS_GROUPS[class_id])
        ignored_areas = boxes.compute_intersection_area(xyxy, ignored_labels[is_applicable, BOX_COLUMNS])
        is_ignored = ignored_areas.max(initial=0) > MIN_IGNORED_FRACTION * boxes.compute_area(xyxy)
        if iou.max(initial=0) >= MIN_MATCH_IOU:
            is_unmatched[iou.argmax()] = False
            yield ScoredDetection(class_id, score, is_true=True)
        elif image.negative_weights[class_id] > 0 and not is_ignored:
            yield ScoredDetection(class_id, score, is_true=False)


def compute_average_precision(scores: np.ndarray, is_true: np.ndarray, label_count: int) -> float:
    """Return the area under the interpolated precision-recall curve, in percent."""
    is_true = is_true[np.argsort(-scores)]
    precision = is_true.cumsum() / np.arange(1, len(is_true) + 1)
    interpolated_precision = np.maximum.accumulate(precision[::-1])[::-1]
    return 100 * float(interpolated_precision @ is_true) / label_count


def evaluate_detector(detector: Detector, images: Sequence[LabeledImage]) -> dict[str, float]:
    """Return the AP50 of each class that `images` have labels for."""
    rows = [detection for image in images for detection in match_detections(detector, image)]
    class_ids, scores, is_true = np.array(rows).reshape(-1, 3).T
    label_counts = np.bincount(np.concatenate([get_class_ids(image.get_labels(POSITIVE)) for image in images]))
    return {
        CLASS_NAMES[class_id]: compute_average_precision(
            scores[class_ids == class_id], is_true[class_ids == class_id], int(label_count)
        )
        for class_id, label_count in enumerate(label_counts)
        if label_count
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_sets_argument(parser)
    parser.add_argument("--models", nargs="+", type=Path, required=True)
    args = parser.parse_args()
    datasets = read_datasets(args.sets)
    images = [image for dataset in datasets for image in dataset.images[get_training_count(len(dataset.images)) :]]
    if not images:
        raise SystemExit("the sets are too small to have held-out images; each needs at least 34")
    for model_path in args.models:
        precisions = evaluate_detector(Detector(DetectorConfig(model=model_path)), images)
        precisions["mean"] = float(np.mean(list(precisions.values())))
        print(model_path.name, *(f"{name} {value:.1f}" for name, value in precisions.items()), sep=", ")


if __name__ == "__main__":
    main()
