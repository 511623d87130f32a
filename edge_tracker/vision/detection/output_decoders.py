"""Decodes the output tensors of each supported detector family to boxes, scores and class indices.

Every decoder takes the outputs and the size of the model's input. Shapes omit the batch axis. "Normalized"
coordinates are fractions of the input size.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from edge_tracker.geometry import boxes
from edge_tracker.vision.detection.anchor_grid import get_anchor_points
from edge_tracker.vision.detection.probabilities import apply_sigmoid, apply_softmax
from edge_tracker.vision.frame import Size

ModelOutputs = dict[str, np.ndarray]  # by tensor name, without the batch axis

MIN_SCORE = 0.1
MIN_LOGIT = math.log(MIN_SCORE / (1 - MIN_SCORE))
MAX_LOG_BOX_SIZE = 10  # prevents overflow in exp()
SIDE_DIRECTIONS = (-1, -1, 1, 1)  # from an anchor point to the left, top, right and bottom side

# Columns of a model that outputs a single table. The box is followed by one of three groups of columns.
BOX_COLUMNS = slice(0, 4)
CENTER_COLUMNS = slice(0, 2)
SIZE_COLUMNS = slice(2, 4)
# 1. Class scores.
CLASS_SCORE_COLUMNS = slice(4, None)
# 2. Objectness, then class scores that are conditional on it.
OBJECTNESS_COLUMN = 4
CONDITIONAL_SCORE_COLUMNS = slice(5, None)
# 3. The best class's score and index, from an end-to-end model.
SCORE_COLUMN = 4
CLASS_INDEX_COLUMN = 5
END_TO_END_COLUMN_COUNT = 6


class Candidates(NamedTuple):
    """The boxes that score above MIN_SCORE, before class mapping and non-maximum suppression."""

    xyxy: np.ndarray  # (n, 4) in the pixels of the model's input
    scores: np.ndarray  # (n,)
    class_indices: np.ndarray  # (n,) in the model's own numbering


def get_single_output(outputs: ModelOutputs) -> np.ndarray:
    return next(iter(outputs.values()))


def get_query_logits(outputs: ModelOutputs) -> np.ndarray:
    """Return the (query_count, class_count) logits of a DETR-style model, whose name depends on the exporter."""
    return next(outputs[name] for name in ("logits", "pred_logits", "labels") if name in outputs)


def decode_native(outputs: ModelOutputs, input_size: Size) -> Candidates:
    """This project's models: `logits` (anchor_count, class_count) and `sides` (anchor_count, 4).

    `sides` holds the log of the distance, in strides, from the anchor point to each side of the box.
    """
    logits = outputs["logits"]
    anchor_indices, class_indices = np.divmod(np.flatnonzero(logits > MIN_LOGIT), logits.shape[1])
    anchors = get_anchor_points(*input_size)[anchor_indices]
    anchor_xyxy = anchors[:, [0, 1, 0, 1]]
    strides = anchors[:, 2:]
    side_distances = np.exp(outputs["sides"][anchor_indices].astype(float)) * strides
    scores = apply_sigmoid(logits[anchor_indices, class_indices].astype(float))
    return Candidates(anchor_xyxy + side_distances * SIDE_DIRECTIONS, scores, class_indices)


def decode_yolov8(outputs: ModelOutputs, input_size: Size) -> Candidates:
    """(4 + class_count, anchor_count): cxcywh in pixels, then class scores."""
    table = get_single_output(outputs).T
    return _select_best_class(table[:, BOX_COLUMNS], table[:, CLASS_SCORE_COLUMNS])


def decode_yolov5(outputs: ModelOutputs, input_size: Size) -> Candidates:
    """(anchor_count, 5 + class_count): cxcywh in pixels, objectness, then class scores.

    YOLOX has the same format if it was exported with box decoding.
    """
    table = get_single_output(outputs)
    table = table[table[:, OBJECTNESS_COLUMN] > MIN_SCORE]
    return _select_best_class(table[:, BOX_COLUMNS], _compute_joint_scores(table))


def decode_yolox_offsets(outputs: ModelOutputs, input_size: Size) -> Candidates:
    """(anchor_count, 5 + class_count): center offset and log size in strides, objectness, then class scores."""
    table = get_single_output(outputs)
    anchor_indices = np.flatnonzero(table[:, OBJECTNESS_COLUMN] > MIN_SCORE)
    table = table[anchor_indices].astype(float)
    anchors = get_anchor_points(*input_size)[anchor_indices]
    anchor_centers = anchors[:, :2]
    strides = anchors[:, 2:]
    # The offsets are relative to the top left corner of the grid cell, half a stride from its center.
    centers = anchor_centers + (table[:, CENTER_COLUMNS] - 0.5) * strides
    sizes = np.exp(table[:, SIZE_COLUMNS].clip(max=MAX_LOG_BOX_SIZE)) * strides
    return _select_best_class(np.column_stack([centers, sizes]), _compute_joint_scores(table))


def decode_yolov10(outputs: ModelOutputs, input_size: Size) -> Candidates:
    """(n, 6): xyxy in pixels, score and class index."""
    table = get_single_output(outputs)
    return _filter_by_score(table[:, BOX_COLUMNS], table[:, SCORE_COLUMN], table[:, CLASS_INDEX_COLUMN])


def decode_rt_detr_end_to_end(outputs: ModelOutputs, input_size: Size) -> Candidates:
    """(n, 6): normalized cxcywh, score and class index."""
    table = get_single_output(outputs)
    xyxy = boxes.cxcywh_to_xyxy(_denormalize_boxes(table[:, BOX_COLUMNS], input_size))
    return _filter_by_score(xyxy, table[:, SCORE_COLUMN], table[:, CLASS_INDEX_COLUMN])


def decode_rt_detr_class_scores(outputs: ModelOutputs, input_size: Size) -> Candidates:
    """(query_count, 4 + class_count): normalized cxcywh, then class scores."""
    table = get_single_output(outputs)
    return _select_best_class(_denormalize_boxes(table[:, BOX_COLUMNS], input_size), table[:, CLASS_SCORE_COLUMNS])


def decode_rt_detr_postprocessed(outputs: ModelOutputs, input_size: Size) -> Candidates:
    """`boxes` (n, 4) as xyxy in pixels, `scores` (n,) and `labels` (n,)."""
    return _filter_by_score(outputs["boxes"], outputs["scores"], outputs["labels"])


def decode_softmax_queries(outputs: ModelOutputs, input_size: Size) -> Candidates:
    """DETR: `pred_boxes` (query_count, 4) as normalized cxcywh, and softmax logits whose last class is "no object"."""
    probabilities = apply_softmax(get_query_logits(outputs).astype(float))
    return _select_best_class(_denormalize_boxes(outputs["pred_boxes"], input_size), probabilities[:, :-1])


def decode_sigmoid_queries(outputs: ModelOutputs, input_size: Size) -> Candidates:
    """RF-DETR and RT-DETR: `dets` or `pred_boxes` (query_count, 4) as normalized cxcywh, and sigmoid logits."""
    normalized_cxcywh = outputs["dets" if "dets" in outputs else "pred_boxes"]
    probabilities = apply_sigmoid(get_query_logits(outputs).astype(float))
    return _select_best_class(_denormalize_boxes(normalized_cxcywh, input_size), probabilities)


def _denormalize_boxes(normalized_boxes: np.ndarray, input_size: Size) -> np.ndarray:
    width, height = input_size
    return normalized_boxes * (width, height, width, height)


def _compute_joint_scores(table: np.ndarray) -> np.ndarray:
    """Return the (n, class_count) products of objectness and class score."""
    return table[:, OBJECTNESS_COLUMN, None] * table[:, CONDITIONAL_SCORE_COLUMNS]


def _select_best_class(cxcywh: np.ndarray, class_scores: np.ndarray) -> Candidates:
    """Give each box the best class in its row of the (n, class_count) `class_scores`.

    All of the model's classes compete, so that a tram is not counted as the bus that it partly resembles.
    """
    indices = np.flatnonzero(class_scores.max(axis=1) > MIN_SCORE)
    kept_scores = class_scores[indices]
    return _filter_by_score(boxes.cxcywh_to_xyxy(cxcywh[indices]), kept_scores.max(axis=1), kept_scores.argmax(axis=1))


def _filter_by_score(xyxy: np.ndarray, scores: np.ndarray, class_indices: np.ndarray) -> Candidates:
    is_kept = scores > MIN_SCORE
    return Candidates(xyxy[is_kept].astype(float), scores[is_kept].astype(float), class_indices[is_kept].astype(int))
