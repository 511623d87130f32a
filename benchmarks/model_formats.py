"""Compares the detections that edge-tracker decodes from ONNX exports with those of the exporting framework."""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.reference_models import (
    export_pretrained_detr,
    export_ultralytics_model,
    export_untrained_transformers_model,
)
from benchmarks.video_io import read_images
from edge_tracker.config.detector import DetectorConfig
from edge_tracker.datatypes.classes import BICYCLE, BUS, CAR, MOTORCYCLE, PEDESTRIAN, TRUCK, UNKNOWN_CLASS
from edge_tracker.vision.detection.detector import Detector
from scripts.sample_clip import fetch_sample_clip

MIN_COMPARED_SCORE = 0.12  # just above the lowest score that the detector returns
MAX_BOX_ERROR_PIXELS = 0.5
MAX_SCORE_ERROR = 0.005
SCORE_COST_PIXELS = 100  # the matching cost of a score difference of 1
CLASS_MISMATCH_COST_PIXELS = 1e6

CLASS_ID_BY_LABEL = {
    "person": PEDESTRIAN,
    "bicycle": BICYCLE,
    "motorcycle": MOTORCYCLE,
    "car": CAR,
    "bus": BUS,
    "truck": TRUCK,
}
EXPORTERS = {
    "YOLOv8n": partial(export_ultralytics_model, model_name="yolov8n"),
    "YOLO11n, any size": partial(export_ultralytics_model, model_name="yolo11n", dynamic=True),
    "YOLO11n with NMS": partial(export_ultralytics_model, model_name="yolo11n", nms=True),
    "YOLOv10n": partial(export_ultralytics_model, model_name="yolov10n", nms=False),
    "YOLO26n": partial(export_ultralytics_model, model_name="yolo26n", nms=False),
    "RT-DETR, Ultralytics": partial(export_ultralytics_model, model_name="rtdetr-l"),
    "RT-DETR, Transformers": partial(export_untrained_transformers_model, output_format="rt-detr"),
    "Conditional DETR": partial(export_untrained_transformers_model, output_format="rf-detr"),
    "detr-resnet-50": partial(export_pretrained_detr, model_name="facebook/detr-resnet-50"),
}
FRAMEWORK_ENVIRONMENT = {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "0",
    "YOLO_VERBOSE": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OMP_NUM_THREADS": "1",
}


def compare_with_reference(case_name, reference):
    """Print the largest differences, and return whether each reference detection has an equal candidate."""
    detector = Detector(DetectorConfig(**reference.detector_settings))
    candidates = detector.detect_candidates(reference.image)
    height, width, _ = reference.image.shape
    max_xyxy = (width, height, width, height)
    class_ids = np.array([CLASS_ID_BY_LABEL.get(label, UNKNOWN_CLASS) for label in reference.labels])
    is_compared = (class_ids != UNKNOWN_CLASS) & (reference.scores > MIN_COMPARED_SCORE)
    reference_count = is_compared.sum()

    # These matrices are (reference detections, candidates).
    reference_xyxy = reference.xyxy[is_compared, None].clip(0, max_xyxy)
    box_errors = abs(reference_xyxy - candidates.xyxy.clip(0, max_xyxy)).max(axis=2)
    score_errors = abs(reference.scores[is_compared, None] - candidates.scores)
    is_class_mismatch = class_ids[is_compared, None] != candidates.classes
    costs = box_errors + SCORE_COST_PIXELS * score_errors + CLASS_MISMATCH_COST_PIXELS * is_class_mismatch
    matches = (np.arange(reference_count), costs.argmin(axis=1))

    box_error = box_errors[matches].max()
    score_error = score_errors[matches].max()
    candidate_count = (candidates.scores > MIN_COMPARED_SCORE).sum()
    print(
        f"{case_name:24}{detector.adapter.output_format.name:9}{reference_count:5} reference boxes,"
        f"{candidate_count:5} decoded; they differ by at most {box_error:.3f} px and {score_error:.5f} in score"
    )
    return box_error < MAX_BOX_ERROR_PIXELS and score_error < MAX_SCORE_ERROR and not is_class_mismatch[matches].any()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name_filter", nargs="?", default="", help="run only the cases whose name contains this")
    name_filter = parser.parse_args().name_filter
    image = next(read_images(fetch_sample_clip()))
    failed_names = []
    with tempfile.TemporaryDirectory() as work_directory:
        os.environ.update(FRAMEWORK_ENVIRONMENT, YOLO_CONFIG_DIR=work_directory)
        import torch

        for case_name, export_model in EXPORTERS.items():
            if name_filter not in case_name:
                continue
            torch.manual_seed(0)  # with some seeds, an untrained DETR's 300th and 301st queries tie within rounding
            if not compare_with_reference(case_name, export_model(image, Path(work_directory))):
                failed_names.append(case_name)
    if failed_names:
        sys.exit(f"failed: {'; '.join(failed_names)}")


if __name__ == "__main__":
    main()
