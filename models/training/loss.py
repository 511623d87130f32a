"""Task-aligned assignment of anchor points to labels (Feng et al., TOOD, 2021), with cross-entropy and GIoU.

Shapes are static: n samples, k padded labels a sample, and a anchor points.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edge_tracker.datatypes.classes import CLASS_GROUPS, UNKNOWN_GROUP
from edge_tracker.vision.detection.anchor_grid import get_anchor_points

from .augmentation.mosaic import SAMPLE_SIDE_PIXELS, Batch
from .dataset import BOX_COLUMNS, CLASS_COLUMN, CLASS_COUNT, IGNORED, POSITIVE, STATE_COLUMN
from .device import compile_on_gpu, upload_array
from .tensor_boxes import compute_centers, compute_generalized_iou, compute_iou, compute_sizes

ANCHORS_PER_LABEL = 10
IOU_EXPONENT = 6
BOX_LOSS_WEIGHT = 3.0
MIN_ASSIGNED_SIDE_PIXELS = 9  # a smaller label is widened, so that it holds an anchor point
MAX_LOG_DISTANCE = 5

_ANCHORS = upload_array(get_anchor_points(SAMPLE_SIDE_PIXELS, SAMPLE_SIDE_PIXELS))
_ANCHOR_POINTS = _ANCHORS[:, :2]
_ANCHOR_STRIDES = _ANCHORS[:, 2:]
# Element [i, j] is 1 if an ignored label of class i masks the predictions of class j.
_IGNORE_MASKS = upload_array(
    np.equal.outer(CLASS_GROUPS, CLASS_GROUPS[:CLASS_COUNT]) | np.equal(CLASS_GROUPS, UNKNOWN_GROUP)[:, None]
)


def decode_boxes(sides: Tensor) -> Tensor:
    """Convert (n, a, 4) log distances to `xyxy`."""
    distances = sides.float().clamp(max=MAX_LOG_DISTANCE).exp() * _ANCHOR_STRIDES
    return torch.cat([_ANCHOR_POINTS - distances[..., :2], _ANCHOR_POINTS + distances[..., 2:]], -1)


@compile_on_gpu
def assign_targets(
    scores: Tensor, predicted_xyxy: Tensor, labels: Tensor, negative_weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the (n, a, classes) target scores and their loss weights, and the (n, a, 4) target boxes."""
    class_ids = labels[..., CLASS_COLUMN].long()
    label_xyxy = labels[..., None, BOX_COLUMNS]
    states = labels[..., STATE_COLUMN, None]
    half_sizes = compute_sizes(label_xyxy).clamp(min=MIN_ASSIGNED_SIDE_PIXELS) / 2
    centers = compute_centers(label_xyxy)
    is_inside = (_ANCHOR_POINTS[:, 0] - centers[..., 0]).abs() < half_sizes[..., 0]
    is_inside = is_inside & ((_ANCHOR_POINTS[:, 1] - centers[..., 1]).abs() < half_sizes[..., 1])
    is_candidate = is_inside & (states == POSITIVE)

    # These have shape (n, k, a).
    iou = compute_iou(label_xyxy, predicted_xyxy[:, None])
    score_columns = class_ids.clamp(max=CLASS_COUNT - 1)[..., None].expand(-1, -1, len(_ANCHORS))
    label_scores = scores.transpose(1, 2).gather(1, score_columns)
    alignment = torch.where(is_candidate, label_scores.sqrt() * iou**IOU_EXPONENT + 1e-20, 0)
    min_alignment = alignment.topk(ANCHORS_PER_LABEL).values[..., -1:]
    is_selected = is_candidate & (alignment >= 0.999 * min_alignment)

    # An anchor point that several labels select goes to the one with the highest IoU.
    assigned_iou, assigned_rows = torch.where(is_selected, iou, -1).max(1)
    is_positive = assigned_iou >= 0
    rows = torch.arange(labels.shape[1], device=labels.device)
    is_assigned = (assigned_rows[:, None] == rows[:, None]) & is_positive[:, None]
    # Each label's best-aligned anchor point gets the label's highest IoU as its target.
    normalizers = (iou * is_assigned).amax(2) / (alignment * is_assigned).amax(2).clamp(min=1e-20)
    qualities = ((alignment * is_assigned).amax(1) * normalizers.gather(1, assigned_rows)).clamp(max=1)
    all_class_ids = torch.arange(CLASS_COUNT, device=labels.device)
    target_scores = (class_ids.gather(1, assigned_rows)[..., None] == all_class_ids) * qualities[..., None]

    is_in_ignored_label = (is_inside & (states == IGNORED)).transpose(1, 2).float()
    is_ignored = torch.bmm(is_in_ignored_label, _IGNORE_MASKS[class_ids]) > 0
    weights = torch.where(is_candidate.any(1)[..., None], 1, negative_weights)
    weights = torch.where(is_positive[..., None], 1, torch.where(is_ignored, 0, weights))
    return target_scores, weights, labels[..., BOX_COLUMNS].gather(1, assigned_rows[..., None].expand(-1, -1, 4))


def compute_losses(logits: Tensor, sides: Tensor, batch: Batch) -> Tensor:
    """Return the class loss and the box loss."""
    logits = logits.float()
    predicted_xyxy = decode_boxes(sides)
    with torch.no_grad():
        tile_indices = batch.find_tile_indices(_ANCHOR_POINTS)[..., None].expand(-1, -1, CLASS_COUNT)
        negative_weights = batch.negative_weights.gather(1, tile_indices)
        target_scores, weights, target_xyxy = assign_targets(
            logits.detach().sigmoid(), predicted_xyxy.detach(), batch.labels, negative_weights
        )
    qualities = target_scores.sum(2)
    class_loss = F.binary_cross_entropy_with_logits(logits, target_scores, weights, reduction="sum")
    box_loss = ((1 - compute_generalized_iou(predicted_xyxy, target_xyxy)) * qualities).sum()
    return torch.stack([class_loss, BOX_LOSS_WEIGHT * box_loss]) / qualities.sum().clamp(min=1)
