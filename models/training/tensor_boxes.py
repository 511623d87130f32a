"""Arithmetic on tensors of `xyxy` boxes. Every function broadcasts over the leading dimensions."""

from __future__ import annotations

import torch
from torch import Tensor


def compute_sizes(xyxy: Tensor) -> Tensor:
    return (xyxy[..., 2:] - xyxy[..., :2]).clamp(min=0)


def compute_centers(xyxy: Tensor) -> Tensor:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def compute_area(xyxy: Tensor) -> Tensor:
    width, height = compute_sizes(xyxy).unbind(-1)
    return width * height


def compute_intersection_area(first: Tensor, second: Tensor) -> Tensor:
    width = torch.minimum(first[..., 2], second[..., 2]) - torch.maximum(first[..., 0], second[..., 0])
    height = torch.minimum(first[..., 3], second[..., 3]) - torch.maximum(first[..., 1], second[..., 1])
    return width.clamp(min=0) * height.clamp(min=0)


def compute_iou(first: Tensor, second: Tensor) -> Tensor:
    intersection = compute_intersection_area(first, second)
    return intersection / (compute_area(first) + compute_area(second) - intersection + 1e-6)


def compute_generalized_iou(first: Tensor, second: Tensor) -> Tensor:
    intersection = compute_intersection_area(first, second)
    union = compute_area(first) + compute_area(second) - intersection + 1e-6
    top_left = torch.minimum(first[..., :2], second[..., :2])
    bottom_right = torch.maximum(first[..., 2:], second[..., 2:])
    hull_area = compute_area(torch.cat([top_left, bottom_right], -1)) + 1e-6
    return intersection / union - (hull_area - union) / hull_area
