"""Third-party output formats, on synthetic models. benchmarks/model_formats.py tests real exports."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from edge_tracker.config.detector import DetectorConfig
from edge_tracker.datatypes.classes import BUS, CAR
from edge_tracker.errors import ConfigError
from edge_tracker.vision.detection.detector import Detector

INPUT_SIDE = 320
ANCHOR_COUNT = 40**2 + 20**2 + 10**2
# Every synthetic output contains one car.
CAR_CXCYWH = np.array([100, 60, 40, 20])
CAR_XYXY = np.array([80, 50, 120, 70])
CAR_SCORE = 0.8
CAR_LOGIT = np.log(CAR_SCORE / (1 - CAR_SCORE))
COCO_CAR_INDEX = 2
SPARSE_COCO_CAR_INDEX = 3
LABELS = "{0: 'person', 2: 'car'}"


def make_yolov8_outputs(class_count=80):
    table = np.zeros((4 + class_count, ANCHOR_COUNT))
    table[:4, 7] = CAR_CXCYWH
    table[4 + COCO_CAR_INDEX, 7] = CAR_SCORE
    return {"output0": table}


def make_objectness_outputs(row_count, row_index, box):
    table = np.zeros((row_count, 85))
    table[row_index, :5] = [*box, 1]
    table[row_index, 5 + COCO_CAR_INDEX] = CAR_SCORE
    return {"output0": table}


def make_end_to_end_outputs(box):
    table = np.zeros((300, 6))
    table[0] = [*box, CAR_SCORE, COCO_CAR_INDEX]
    return {"output0": table}


def make_class_score_outputs():
    table = np.zeros((300, 84))
    table[0, :4] = CAR_CXCYWH / INPUT_SIDE
    table[0, 4 + COCO_CAR_INDEX] = CAR_SCORE
    return {"output0": table}


def make_query_outputs(logits_name, boxes_name, has_no_object_class):
    logits = np.full((100, 91), -30.0)
    logits[0, SPARSE_COCO_CAR_INDEX] = CAR_LOGIT
    if has_no_object_class:
        logits = np.column_stack([logits, np.zeros(100)])
    return {logits_name: logits, boxes_name: np.tile(CAR_CXCYWH / INPUT_SIDE, (100, 1))}


# By test id: the outputs, and the model's metadata. A YOLOX box is relative to its cell, here row 7 and column 12.
MODEL_CASES = {
    "yolov8": (make_yolov8_outputs(), {}),
    "yolov5": (make_objectness_outputs(3 * ANCHOR_COUNT, 7, CAR_CXCYWH), {}),
    "yolox": (make_objectness_outputs(ANCHOR_COUNT, 7 * 40 + 12, [0.5, 0.5, np.log(5), np.log(2.5)]), {}),
    "yolov10": (make_end_to_end_outputs(CAR_XYXY), {"names": LABELS}),
    "detr": (make_query_outputs("logits", "pred_boxes", has_no_object_class=True), {}),
    "rf-detr": (make_query_outputs("labels", "dets", has_no_object_class=False), {}),
    "rt-detr end-to-end": (make_end_to_end_outputs(CAR_CXCYWH / INPUT_SIDE), {"names": LABELS}),
    "rt-detr class scores": (make_class_score_outputs(), {}),
    "rt-detr postprocessed": (
        {"labels": np.array([COCO_CAR_INDEX]), "boxes": CAR_XYXY[None], "scores": np.array([CAR_SCORE])},
        {"names": LABELS},
    ),
}


def write_constant_model(directory, outputs, **metadata):
    """Write a model that returns `outputs` for any image, and return its path."""
    tensors = {name: array[None].astype(np.float32) for name, array in outputs.items()}
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(tensor))
        for name, tensor in tensors.items()
    ]
    image_spec = helper.make_tensor_value_info("images", TensorProto.FLOAT, (1, 3, INPUT_SIDE, INPUT_SIDE))
    output_specs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, tensor.shape) for name, tensor in tensors.items()
    ]
    graph = helper.make_graph(nodes, "constant", [image_spec], output_specs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata)
    model_path = directory / "model.onnx"
    onnx.save(model, model_path)
    return model_path


def detect_objects(model_path, **settings):
    """Run the model on an image of twice its input width."""
    detector = Detector(DetectorConfig(model=model_path, provider="cpu", **settings))
    return detector.detect_objects(np.zeros((480, 2 * INPUT_SIDE, 3), np.uint8))


@pytest.mark.parametrize("case_name", MODEL_CASES)
def test_detector_decodes_each_output_format_to_image_pixels(tmp_path, case_name):
    outputs, metadata = MODEL_CASES[case_name]

    detections = detect_objects(write_constant_model(tmp_path, outputs, **metadata))

    assert detections.classes.tolist() == [CAR]
    assert detections.scores == pytest.approx([CAR_SCORE])
    # These two models take the 4:3 image stretched to their square input; the others take it padded.
    y_scale = 1.5 if case_name.startswith(("rf-detr", "rt-detr")) else 2
    assert detections.xyxy[0] == pytest.approx(CAR_XYXY * (2, y_scale, 2, y_scale), abs=0.01)


def test_detector_requires_a_class_mapping_for_an_ambiguous_label(tmp_path):
    model_path = write_constant_model(tmp_path, make_yolov8_outputs(class_count=3), names="['cat', 'dog', 'vehicle']")

    with pytest.raises(ConfigError, match=r"set detector\.classes"):
        detect_objects(model_path)
    assert detect_objects(model_path, classes={"vehicle": "bus"}).classes.tolist() == [BUS]


def test_detector_requires_a_layout_for_ambiguous_outputs(tmp_path):
    model_path = write_constant_model(tmp_path, {"logits": np.zeros((9, 5)), "pred_boxes": np.zeros((9, 4))})

    with pytest.raises(ConfigError, match=r"set detector\.layout"):
        detect_objects(model_path)


def test_detector_drops_an_ignored_class(tmp_path):
    model_path = write_constant_model(tmp_path, make_yolov8_outputs())

    assert len(detect_objects(model_path, classes={"car": "ignore"})) == 0


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"layout": "yolox"}, r"detector\.layout is yolox.* only yolov8"),
        ({"size": (640, 640)}, r"only 320x320.* detector\.size"),
        ({"classes": {"80": "car"}}, r"detector\.classes: .* no class '80'"),
    ],
)
def test_detector_rejects_settings_that_contradict_the_model(tmp_path, settings, expected_message):
    with pytest.raises(ConfigError, match=expected_message):
        detect_objects(write_constant_model(tmp_path, make_yolov8_outputs()), **settings)
