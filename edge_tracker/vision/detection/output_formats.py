"""Identifies a model's output format (`detector.layout`) from the names, shapes and values of its outputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.errors import ConfigError
from edge_tracker.vision.detection import output_decoders as decoders
from edge_tracker.vision.detection.anchor_grid import STRIDES, get_anchor_points
from edge_tracker.vision.detection.class_mapping import SPARSE_COCO_CLASS_COUNT
from edge_tracker.vision.detection.output_decoders import Candidates, ModelOutputs
from edge_tracker.vision.frame import Size

KNOWN_PYRAMID_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
YOLOV5_ANCHORS_PER_POINT = 3
MAX_QUERY_COUNT = 1000  # output rows of a model that selects its own best boxes
UNIT_INTERVAL_TOLERANCE = 0.001


@dataclass(frozen=True)
class OutputFormat:
    name: str  # a value of `detector.layout`, or the name of NATIVE_FORMAT
    decode_outputs: Callable[[ModelOutputs, Size], Candidates]
    class_count: int | None  # None if the outputs do not show it


# The format of this project's models, which declare it in their `layout` metadata.
NATIVE_FORMAT = OutputFormat("edge-tracker", decoders.decode_native, len(CLASS_NAMES))


def identify_output_format(outputs: ModelOutputs, input_size: Size, configured_name: str | None) -> OutputFormat:
    """Return the format of `outputs`, which a model produced for a uniform image of `input_size`.

    Formats with identical outputs need different preprocessing, so `configured_name` must resolve any ambiguity.
    """
    matches = {output_format.name: output_format for output_format in _find_matching_formats(outputs, input_size)}
    shapes = ", ".join(f"{name} {'x'.join(map(str, (1, *tensor.shape)))}" for name, tensor in outputs.items())
    if not matches:
        raise ConfigError(f"the model's outputs ({shapes}) match no known box detector; see docs/models.md")
    if configured_name in matches:
        return matches[configured_name]
    choices = " or ".join(matches)
    if configured_name:
        raise ConfigError(
            f"detector.layout is {configured_name}, but the model's outputs ({shapes}) match only {choices}"
        )
    if len(matches) == 1:
        return next(iter(matches.values()))
    # Only DETR has a "no object" class in addition to the sparse COCO numbering.
    if "detr" in matches and matches["detr"].class_count == SPARSE_COCO_CLASS_COUNT:
        return matches["detr"]
    raise ConfigError(f"the model's outputs ({shapes}) match several formats: set detector.layout to {choices}")


def _find_matching_formats(outputs: ModelOutputs, input_size: Size) -> list[OutputFormat]:
    if len(outputs) != 1:
        return _match_named_outputs(outputs)
    table = decoders.get_single_output(outputs)
    if table.ndim != 2:
        return []
    return _match_dense_table(table, input_size) or _match_query_table(table)


def _match_named_outputs(outputs: ModelOutputs) -> list[OutputFormat]:
    """Match the models that output boxes and classes as separate tensors."""
    names = outputs.keys()
    if "pred_boxes" in names and ("logits" in names or "pred_logits" in names):
        logit_count = decoders.get_query_logits(outputs).shape[-1]
        return [
            OutputFormat("detr", decoders.decode_softmax_queries, logit_count - 1),
            OutputFormat("rf-detr", decoders.decode_sigmoid_queries, logit_count),
            OutputFormat("rt-detr", decoders.decode_sigmoid_queries, logit_count),
        ]
    if names == {"dets", "labels"} and outputs["labels"].ndim == 2 and outputs["dets"].shape[-1] == 4:
        return [OutputFormat("rf-detr", decoders.decode_sigmoid_queries, outputs["labels"].shape[-1])]
    if names == {"labels", "boxes", "scores"} and outputs["scores"].ndim == 1:
        return [OutputFormat("rt-detr", decoders.decode_rt_detr_postprocessed, None)]
    return []


def _match_dense_table(table: np.ndarray, input_size: Size) -> list[OutputFormat]:
    """Match the models that output one prediction per anchor."""
    anchor_point_counts = {_count_anchor_points(input_size, strides) for strides in KNOWN_PYRAMID_STRIDES}
    transposed_scores = table.T[:, decoders.CLASS_SCORE_COLUMNS]
    if len(transposed_scores) in anchor_point_counts and _is_in_unit_interval(transposed_scores):
        return [OutputFormat("yolov8", decoders.decode_yolov8, transposed_scores.shape[1])]

    class_scores = table[:, decoders.CONDITIONAL_SCORE_COLUMNS]
    if not _is_in_unit_interval(class_scores):
        return []
    row_count, class_count = class_scores.shape
    if row_count == len(get_anchor_points(*input_size)):
        # Offsets within a grid cell are near 1, whereas pixel coordinates span the image.
        if np.median(table[:, decoders.CENTER_COLUMNS]) < min(input_size) / STRIDES[0]:
            return [OutputFormat("yolox", decoders.decode_yolox_offsets, class_count)]
        return [OutputFormat(name, decoders.decode_yolov5, class_count) for name in ("yolox", "yolov5")]
    if row_count / YOLOV5_ANCHORS_PER_POINT in anchor_point_counts:
        return [OutputFormat("yolov5", decoders.decode_yolov5, class_count)]
    return []


def _match_query_table(table: np.ndarray) -> list[OutputFormat]:
    """Match the models that output a short list of their best boxes."""
    if len(table) > MAX_QUERY_COUNT:
        return []
    box_values = table[:, decoders.BOX_COLUMNS]
    has_normalized_boxes = _is_in_unit_interval(box_values) and box_values.any()
    if _is_end_to_end_table(table):
        if has_normalized_boxes:
            return [OutputFormat("rt-detr", decoders.decode_rt_detr_end_to_end, None)]
        return [OutputFormat("yolov10", decoders.decode_yolov10, None)]
    class_scores = table[:, decoders.CLASS_SCORE_COLUMNS]
    if has_normalized_boxes and _is_in_unit_interval(class_scores):
        return [OutputFormat("rt-detr", decoders.decode_rt_detr_class_scores, class_scores.shape[1])]
    return []


def _is_end_to_end_table(table: np.ndarray) -> bool:
    """Return whether each row, if there are any, is a box, a score and an integer class index."""
    row_count, column_count = table.shape
    if column_count != decoders.END_TO_END_COLUMN_COUNT:
        return False
    has_integer_classes = bool((table[:, decoders.CLASS_INDEX_COLUMN] % 1 == 0).all())
    return has_integer_classes and (row_count == 0 or _is_in_unit_interval(table[:, decoders.SCORE_COLUMN]))


def _count_anchor_points(input_size: Size, strides: tuple[int, ...]) -> int:
    width, height = input_size
    return sum(math.ceil(width / stride) * math.ceil(height / stride) for stride in strides)


def _is_in_unit_interval(values: np.ndarray) -> bool:
    """Return whether `values` is not empty and lies in [0, 1]."""
    if values.size == 0:
        return False
    return bool(values.min() > -UNIT_INTERVAL_TOLERANCE and values.max() < 1 + UNIT_INTERVAL_TOLERANCE)
