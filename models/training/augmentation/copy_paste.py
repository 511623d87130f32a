"""Pastes segmented road users around a labeled one, to make the crowds, queues and occlusions that the sets lack."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edge_tracker.datatypes.classes import CAR, PEDESTRIAN

from ..dataset import BOX_COLUMNS, CLASS_COLUMN, CLASS_COUNT, IGNORED, POSITIVE, STATE_COLUMN
from ..device import (
    DEVICE,
    WeightedSampler,
    sample_bernoulli,
    sample_log_uniform,
    sample_normal,
    sample_signs,
    sample_uniform,
    upload_array,
)
from ..tensor_boxes import compute_area, compute_centers, compute_intersection_area
from .mosaic import MIN_VISIBLE_FRACTION, SAMPLE_SIDE_PIXELS, Batch

CUTOUT_SIDE_PIXELS = 96
PASTE_COUNT = 4
CLASS_SHARES = np.array([0.25, 0.2, 0.1, 0.27, 0.09, 0.09])
POLE_VIEW_WEIGHT = 4
# The square root of a typical box's area. The last entry is for ANY_CLASS.
CLASS_SIZES_METERS = (1.05, 1.35, 1.35, 2.4, 4.6, 3.5, 1.0)
CROWD_PROBABILITY = 0.35  # that a sample gets pedestrians only
MIN_PASTED_PIXELS = 10
MAX_PASTED_PIXELS = 190
ANTIALIASED_BELOW_PIXELS = 44
MAX_OCCLUDED_FRACTION = 0.7  # a label that is more occluded is ignored
TOP_DOWN_PEDESTRIAN_SCALE = 0.6  # from above, a person is about as long as wide


@dataclass(frozen=True)
class Cutouts:
    images: np.ndarray  # (n, 4, CUTOUT_SIDE_PIXELS, CUTOUT_SIDE_PIXELS) BGRA bytes, each stretched to the square
    aspect_ratios: np.ndarray  # (n,) original width over height
    class_ids: np.ndarray  # (n,)
    is_pole_view: np.ndarray  # (n,)


def write_cutouts(path: Path, cutouts: Cutouts) -> None:
    np.savez(path, **vars(cutouts))


def read_cutouts(path: Path) -> Cutouts:
    return Cutouts(**np.load(path))


class CopyPasteAugmenter:
    def __init__(self, cutouts: Cutouts) -> None:
        weights = np.where(cutouts.is_pole_view, POLE_VIEW_WEIGHT, 1.0)
        weights *= CLASS_SHARES[cutouts.class_ids] / np.bincount(cutouts.class_ids, weights)[cutouts.class_ids]
        self._sampler = WeightedSampler(weights)
        self._pedestrian_sampler = WeightedSampler(weights * (cutouts.class_ids == PEDESTRIAN))
        self._images = upload_array(cutouts.images, torch.uint8)
        self._aspect_ratios = upload_array(cutouts.aspect_ratios)
        self._class_ids = upload_array(cutouts.class_ids, torch.long)
        self._class_sizes = upload_array(CLASS_SIZES_METERS)

    def paste_objects(self, batch: Batch) -> None:
        """Paste at the scale of each sample's first label, farthest first, and update `batch` in place."""
        count = len(batch.images)
        anchors = batch.labels[:, 0].clone()
        anchor_xyxy = anchors[:, BOX_COLUMNS]
        anchor_class_ids = anchors[:, CLASS_COLUMN].long().clamp(max=CLASS_COUNT)
        anchor_scales = compute_area(anchor_xyxy).sqrt() / self._class_sizes[anchor_class_ids]
        has_anchor = anchors[:, STATE_COLUMN] == POSITIVE
        pixels_per_meter = torch.where(has_anchor, anchor_scales, sample_log_uniform(12, 60, count)).clamp(9, 80)
        anchor_feet = torch.stack([compute_centers(anchor_xyxy)[:, 0], anchor_xyxy[:, 3]], 1)
        origins = torch.where(has_anchor[:, None], anchor_feet, sample_uniform(30, SAMPLE_SIDE_PIXELS - 30, count, 2))
        is_top_down = batch.is_top_down.gather(1, batch.find_tile_indices(origins[:, None] - 1))[:, 0]
        is_crowd = is_top_down | sample_bernoulli(CROWD_PROBABILITY, count)

        foot_y = origins[:, 1]
        for paste_index in range(PASTE_COUNT):
            pedestrian_indices = self._pedestrian_sampler.sample_indices(count)
            indices = torch.where(is_crowd, pedestrian_indices, self._sampler.sample_indices(count))
            class_ids = self._class_ids[indices]
            sizes = pixels_per_meter * self._class_sizes[class_ids] * sample_uniform(0.8, 1.2, count)
            sizes = torch.where(is_top_down, sizes * TOP_DOWN_PEDESTRIAN_SCALE, sizes)
            sizes = sizes.clamp(MIN_PASTED_PIXELS, MAX_PASTED_PIXELS)
            # Riders and pedestrians are foreshortened, as they are from a pole.
            foreshortening = torch.where(class_ids < CAR, sample_uniform(0.95, 1.35, count), 1)
            aspect_ratios = self._aspect_ratios[indices] * foreshortening
            aspect_ratios = torch.where(is_top_down, sample_uniform(0.6, 1.2, count), aspect_ratios)
            widths = sizes * aspect_ratios.sqrt()
            heights = sizes / aspect_ratios.sqrt()
            center_x = origins[:, 0] + sample_normal(1, count) * (0.8 * sizes + 0.5 * pixels_per_meter)
            foot_y = foot_y + sample_uniform(0, 1, count) * heights * torch.where(is_top_down, 1.5, 0.4)
            xyxy = torch.stack([center_x - widths / 2, foot_y - heights, center_x + widths / 2, foot_y], 1)
            self._draw_cutouts(batch.images, indices, xyxy, is_top_down)
            add_pasted_labels(batch.labels, -1 - paste_index, class_ids, xyxy)

    def _draw_cutouts(self, images: Tensor, indices: Tensor, xyxy: Tensor, is_top_down: Tensor) -> None:
        count = len(images)
        cutouts = self._images[indices].float()
        blurred_cutouts = F.avg_pool2d(cutouts, kernel_size=3, stride=1, padding=1, count_include_pad=False)
        is_small = compute_area(xyxy).sqrt() < ANTIALIASED_BELOW_PIXELS
        cutouts = torch.where(is_small[:, None, None, None], blurred_cutouts, cutouts)
        is_transposed = is_top_down & sample_bernoulli(0.5, count)
        cutouts = torch.where(is_transposed[:, None, None, None], cutouts.transpose(2, 3), cutouts)

        flips = torch.stack([sample_signs(count), torch.where(is_top_down, sample_signs(count), 1)], 1)
        half_sizes = flips * (xyxy[:, 2:] - xyxy[:, :2]) / 2
        coordinates = torch.arange(SAMPLE_SIDE_PIXELS, device=DEVICE) + 0.5
        grid_x, grid_y = ((coordinates - compute_centers(xyxy)[..., None]) / half_sizes[..., None]).unbind(1)
        grid = torch.stack(torch.broadcast_tensors(grid_x[:, None], grid_y[:, :, None]), 3)
        warped = F.grid_sample(cutouts, grid, align_corners=False)
        gains = sample_uniform(0.55, 1.1, count, 1, 1, 1) * sample_normal(0.05, count, 3, 1, 1).exp()
        images.lerp_(warped[:, :3] * gains + sample_uniform(0, 25, count, 1, 1, 1), warped[:, 3:] / 255)


def add_pasted_labels(labels: Tensor, row: int, class_ids: Tensor, whole_xyxy: Tensor) -> None:
    """Write each pasted object's label into `row` of its table, and ignore the labels that it hides."""
    xyxy = whole_xyxy.clamp(0, SAMPLE_SIDE_PIXELS)
    occluded_areas = compute_intersection_area(labels[..., BOX_COLUMNS], xyxy[:, None])
    is_hidden = occluded_areas > MAX_OCCLUDED_FRACTION * compute_area(labels[..., BOX_COLUMNS])
    states = labels[..., STATE_COLUMN]
    labels[..., STATE_COLUMN] = torch.where(is_hidden, states.clamp(max=IGNORED), states)
    is_visible = compute_area(xyxy) > MIN_VISIBLE_FRACTION * compute_area(whole_xyxy)
    pasted_states = torch.where(is_visible, POSITIVE, IGNORED)
    labels[:, row] = torch.cat([class_ids[:, None].float(), xyxy, pasted_states[:, None].float()], 1)
