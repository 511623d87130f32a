"""Samples mosaics of up to four crops, each scaled around one chosen object."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from edge_tracker.datatypes.classes import PEDESTRIAN
from edge_tracker.vision.detection.model_adapter import PADDING_GRAY

from ..dataset import BOX_COLUMNS, CLASS_COLUMN, COLUMN_COUNT, IGNORED, POSITIVE, STATE_COLUMN
from ..device import (
    DEVICE,
    WeightedSampler,
    compile_on_gpu,
    sample_bernoulli,
    sample_log_uniform,
    sample_normal,
    sample_signs,
    sample_uniform,
    upload_array,
)
from ..image_store import MIPMAP_COUNT, ImageStore, sample_bilinear
from ..recipe import WeightedDataset, list_image_settings, list_images, list_training_flags
from ..tensor_boxes import compute_area, compute_centers, compute_sizes
from .color import apply_color_transform, sample_color_transforms

SAMPLE_SIDE_PIXELS = 256
TILE_COUNT = 4
MIN_TILE_SIDE_PIXELS = 72
TILE_GAP_PIXELS = 8  # as between the regions of an inference pass
MAX_LABELS_PER_IMAGE = 256
MAX_LABELS_PER_SAMPLE = 96

# The chosen object's size (the square root of its area) has a log-triangular distribution.
MIN_OBJECT_PIXELS = 11
MODE_OBJECT_PIXELS = 40
MAX_OBJECT_PIXELS = 200
MAX_UPSCALING = 3.2
# How often each class is chosen, relative to its frequency. The last entry is for ANY_CLASS.
CLASS_WEIGHTS = np.array([1, 2.5, 1, 1, 2, 1.5, 0])
MAX_IMAGE_WEIGHT = 25

SPLIT_PROBABILITY = 0.7  # for each axis
BACKGROUND_CROP_PROBABILITY = 0.12  # the scheduler also enlarges road markings, signs and foliage
ROTATION_PROBABILITY = 0.3
MAX_ROTATION_RADIANS = 0.25
LOW_RESOLUTION_PROBABILITY = 0.25  # imitates a distant object that the scheduler has enlarged
MIN_LOW_RESOLUTION_OBJECT_PIXELS = 26
MIN_VISIBLE_FRACTION = 0.22  # a label that is more truncated is ignored
MIN_POSITIVE_AREA_PIXELS = 30
MIN_IGNORED_AREA_PIXELS = 9


@dataclass(frozen=True)
class Batch:
    images: Tensor  # (n, 3, side, side) BGR floats from 0 to 255
    labels: Tensor  # (n, MAX_LABELS_PER_SAMPLE, 6) label tables, positive rows first
    splits: Tensor  # (n, 2) x and y at which the tiles meet
    negative_weights: Tensor  # (n, TILE_COUNT, class count)
    is_top_down: Tensor  # (n, TILE_COUNT)

    def slice_samples(self, samples: slice) -> Batch:
        """Return a view, through which the samples can be changed in place."""
        return Batch(**{name: tensor[samples] for name, tensor in vars(self).items()})

    def find_tile_indices(self, points: Tensor) -> Tensor:
        """Return the (n, k) tile of each of the (n, k, 2) or (k, 2) `points`."""
        is_past_split = (points > self.splits[:, None]).long()
        return is_past_split[..., 0] + 2 * is_past_split[..., 1]


@dataclass(frozen=True)
class CropTransforms:
    """For each of n tiles: tile_point = matrix @ (image_point - image_center) + tile_center."""

    matrices: Tensor  # (n, 2, 2)
    inverse_affines: Tensor  # (n, 2, 3) from sample coordinates to image coordinates
    image_centers: Tensor  # (n, 2)
    mipmap_levels: Tensor  # (n,)


def compute_object_weights(labels: np.ndarray) -> np.ndarray:
    """Return how likely each label is to be a crop's center. Photos have many portraits, but streets whole people."""
    left, top, right, bottom = np.moveaxis(labels[..., BOX_COLUMNS], -1, 0)
    width = right - left
    height = bottom - top
    class_ids = labels[..., CLASS_COLUMN].astype(int)
    posture_weights = np.interp(height / np.maximum(width, 1), (1.1, 2.2), (0.25, 1.5))
    size_weights = np.interp(np.sqrt(abs(width * height)), (7, 30), (0.2, 1))
    weights = np.where(class_ids == PEDESTRIAN, posture_weights, 1) * CLASS_WEIGHTS[class_ids] * size_weights
    return weights * (labels[..., STATE_COLUMN] == POSITIVE)


def select_by_tile(values: Tensor, is_right: Tensor, is_below: Tensor) -> Tensor:
    """Expand the (n, TILE_COUNT) `values` to the (n, side, side) value of each pixel's tile."""
    top_left, top_right, bottom_left, bottom_right = values[..., None, None].unbind(1)
    bottom = torch.where(is_right, bottom_right, bottom_left)
    return torch.where(is_below, bottom, torch.where(is_right, top_right, top_left))


@compile_on_gpu
def render_mosaics(
    pixels: Tensor, offsets: Tensor, parameters: Tensor, splits: Tensor, gaps: Tensor, color_transforms: Tensor
) -> Tensor:
    x = torch.arange(SAMPLE_SIDE_PIXELS, device=pixels.device)[None, None] + 0.5
    y = x.transpose(1, 2)
    x_past_split = x - splits[:, 0, None, None]
    y_past_split = y - splits[:, 1, None, None]
    is_right = x_past_split > 0
    is_below = y_past_split > 0
    pixel_parameters = [select_by_tile(values, is_right, is_below) for values in parameters.unbind(-1)]
    images = sample_bilinear(pixels, select_by_tile(offsets, is_right, is_below), pixel_parameters, x, y)
    pixel_transforms = [select_by_tile(values, is_right, is_below) for values in color_transforms.unbind(-1)]
    images = apply_color_transform(images, pixel_transforms)
    gaps = gaps[:, None, None]
    is_gap = (is_right & (x_past_split < gaps)) | (is_below & (y_past_split < gaps))
    return torch.where(is_gap[:, None], PADDING_GRAY, images)


class MosaicSampler:
    """`store` holds the images of `list_images(datasets)`. Held-out images are never sampled."""

    def __init__(self, store: ImageStore, datasets: Sequence[WeightedDataset]) -> None:
        images = list_images(datasets)
        labels = np.zeros((len(images), MAX_LABELS_PER_IMAGE, COLUMN_COUNT), np.float32)
        for padded_labels, image in zip(labels, images, strict=True):
            positive_first = np.argsort(-image.labels[:, STATE_COLUMN], kind="stable")[:MAX_LABELS_PER_IMAGE]
            padded_labels[: len(positive_first)] = image.labels[positive_first]
        object_weights = compute_object_weights(labels)
        image_weights = np.sqrt(0.3 + np.minimum(object_weights.sum(axis=1), MAX_IMAGE_WEIGHT))
        image_weights *= list_training_flags(datasets)
        set_ends = np.cumsum([len(dataset.images) for dataset in datasets])
        for set_weights, dataset in zip(np.split(image_weights, set_ends[:-1]), datasets, strict=True):
            set_weights *= dataset.settings.share / set_weights.sum()

        self._store = store
        self._labels = upload_array(labels)
        self._image_sampler = WeightedSampler(image_weights)
        self._cumulative_object_weights = upload_array(object_weights.cumsum(axis=1))
        self._negative_weights = upload_array([image.negative_weights for image in images])
        top_down_flags = [settings.is_top_down for settings in list_image_settings(datasets)]
        self._is_top_down = upload_array(top_down_flags, torch.bool)

    def sample_batch(self, sample_count: int) -> Batch:
        splits = sample_uniform(MIN_TILE_SIDE_PIXELS, SAMPLE_SIDE_PIXELS - MIN_TILE_SIDE_PIXELS, sample_count, 2)
        splits = torch.where(sample_bernoulli(SPLIT_PROBABILITY, sample_count, 2), splits.round(), SAMPLE_SIDE_PIXELS)
        gaps = sample_bernoulli(0.5, sample_count) * float(TILE_GAP_PIXELS)
        tile_xyxy = compute_tile_boxes(splits, gaps)
        indices = self._image_sampler.sample_indices(len(tile_xyxy))
        transforms = self._sample_transforms(indices, tile_xyxy)
        offsets, parameters = self._store.get_sampling_parameters(
            indices, transforms.inverse_affines, transforms.mipmap_levels
        )
        tile_shape = (sample_count, TILE_COUNT)
        images = render_mosaics(
            self._store.pixels,
            offsets.view(tile_shape),
            parameters.view(*tile_shape, -1),
            splits,
            gaps,
            sample_color_transforms(len(indices)).view(*tile_shape, -1),
        )
        labels = transform_labels(self._labels[indices], transforms, tile_xyxy).view(sample_count, -1, COLUMN_COUNT)
        # The random term shuffles the labels of one state.
        priorities = labels[..., STATE_COLUMN] + sample_uniform(0, 0.5, *labels.shape[:2])
        kept_rows = priorities.topk(MAX_LABELS_PER_SAMPLE).indices[..., None].expand(-1, -1, COLUMN_COUNT)
        negative_weights = self._negative_weights[indices].view(*tile_shape, -1)
        is_top_down = self._is_top_down[indices].view(tile_shape)
        return Batch(images, labels.gather(1, kept_rows), splits, negative_weights, is_top_down)

    def _sample_transforms(self, indices: Tensor, tile_xyxy: Tensor) -> CropTransforms:
        count = len(indices)
        image_sizes = self._store.image_sizes[indices]
        tile_sizes = compute_sizes(tile_xyxy).clamp(min=1)
        cumulative_weights = self._cumulative_object_weights[indices]
        thresholds = sample_uniform(0, 1, count, 1) * cumulative_weights[:, -1:]
        object_rows = (cumulative_weights < thresholds).sum(1).clamp(max=MAX_LABELS_PER_IMAGE - 1)
        object_xyxy = self._labels[indices, object_rows][:, BOX_COLUMNS]
        object_sides = compute_sizes(object_xyxy).clamp(min=2)
        object_sizes = (object_sides[:, 0] * object_sides[:, 1]).sqrt()
        has_object = (cumulative_weights[:, -1] > 0) & ~sample_bernoulli(BACKGROUND_CROP_PROBABILITY, count)

        # Not so small that most of the tile is padding, nor so large that little of the object fits.
        scales = torch.maximum(sample_object_sizes(count) / object_sizes, 0.8 * (tile_sizes / image_sizes).amin(1))
        scales = torch.minimum(scales, 1.5 * (tile_sizes / object_sides).amin(1)).clamp(0.1, MAX_UPSCALING)
        scales = torch.where(has_object, scales, sample_log_uniform(0.6, 2.8, count))
        crop_sizes = tile_sizes / scales[:, None]
        centers = compute_centers(object_xyxy) + sample_uniform(-0.45, 0.45, count, 2) * crop_sizes
        centers = torch.where(has_object[:, None], centers, sample_uniform(0, 1, count, 2) * image_sizes)
        center_limits = torch.stack([crop_sizes / 2, image_sizes - crop_sizes / 2])
        centers = centers.clamp(center_limits.amin(0), center_limits.amax(0))

        matrices, inverses = sample_matrices(scales, self._is_top_down[indices])
        shifts = centers - (inverses * compute_centers(tile_xyxy)[:, None]).sum(2)
        levels = (sample_uniform(-0.5, 0.5, count) - scales.log2()).floor().clamp(min=0)
        is_degradable = has_object & (object_sizes / levels.exp2() > MIN_LOW_RESOLUTION_OBJECT_PIXELS)
        levels = levels + (is_degradable & sample_bernoulli(LOW_RESOLUTION_PROBABILITY, count))
        inverse_affines = torch.cat([inverses, shifts[..., None]], 2)
        return CropTransforms(matrices, inverse_affines, centers, levels.clamp(max=MIPMAP_COUNT - 1).long())


def compute_tile_boxes(splits: Tensor, gaps: Tensor) -> Tensor:
    """Return the (n * TILE_COUNT, 4) `xyxy` of each sample's tiles, row by row."""
    x, y = splits.unbind(1)
    start = torch.zeros(len(splits), device=DEVICE)
    end = start + SAMPLE_SIDE_PIXELS
    columns = ((start, x), (x + gaps, end))
    rows = ((start, y), (y + gaps, end))
    edges = [edge for top, bottom in rows for left, right in columns for edge in (left, top, right, bottom)]
    return torch.stack(edges, 1).view(-1, 4)


def sample_object_sizes(count: int) -> Tensor:
    log_range = math.log(MAX_OBJECT_PIXELS / MIN_OBJECT_PIXELS)
    mode = math.log(MODE_OBJECT_PIXELS / MIN_OBJECT_PIXELS) / log_range
    # This blend of the minimum and maximum of two uniform samples is triangular (Stein and Keblis, 2009).
    uniform_pairs = sample_uniform(0, 1, 2, count)
    triangular = (1 - mode) * uniform_pairs.amin(0) + mode * uniform_pairs.amax(0)
    return MIN_OBJECT_PIXELS * (log_range * triangular).exp()


def sample_matrices(scales: Tensor, is_top_down: Tensor) -> tuple[Tensor, Tensor]:
    """Return (n, 2, 2) matrices that scale, stretch, mirror and rotate, and their inverses."""
    count = len(scales)
    stretches = (sample_normal(0.09, count) + 0.02).exp()  # biased to wide: a high camera foreshortens heights
    x_scales = scales * stretches * sample_signs(count)
    y_scales = scales / stretches
    angles = sample_normal(0.1, count).clamp(-MAX_ROTATION_RADIANS, MAX_ROTATION_RADIANS)
    angles = angles * sample_bernoulli(ROTATION_PROBABILITY, count)
    angles = angles + is_top_down * sample_uniform(0, 4, count).floor() * math.pi / 2
    cosines = angles.cos()
    sines = angles.sin()
    matrices = torch.stack([cosines * x_scales, -sines * y_scales, sines * x_scales, cosines * y_scales], 1)
    inverses = torch.stack([cosines / x_scales, sines / x_scales, -sines / y_scales, cosines / y_scales], 1)
    return matrices.view(count, 2, 2), inverses.view(count, 2, 2)


def transform_labels(labels: Tensor, transforms: CropTransforms, tile_xyxy: Tensor) -> Tensor:
    """Map the (n, k, 6) label tables into their tiles, and clip them there."""
    matrices = transforms.matrices[:, None]
    offsets = compute_centers(labels[..., BOX_COLUMNS]) - transforms.image_centers[:, None]
    centers = (matrices * offsets[:, :, None]).sum(3) + compute_centers(tile_xyxy)[:, None]
    extents = matrices.abs() * compute_sizes(labels[..., BOX_COLUMNS])[:, :, None] / 2
    # An object's outline lies between its rotated box and the ellipse inside that.
    half_sizes = 0.25 * extents.sum(3) + 0.75 * extents.norm(dim=3)
    whole_xyxy = torch.cat([centers - half_sizes, centers + half_sizes], 2)
    xyxy = whole_xyxy.clamp(tile_xyxy[:, None, :2].repeat(1, 1, 2), tile_xyxy[:, None, 2:].repeat(1, 1, 2))
    areas = compute_area(xyxy)
    is_visible = (areas > MIN_VISIBLE_FRACTION * compute_area(whole_xyxy)) & (areas > MIN_POSITIVE_AREA_PIXELS)
    states = labels[..., STATE_COLUMN]
    states = torch.where(is_visible, states, states.clamp(max=IGNORED)) * (areas > MIN_IGNORED_AREA_PIXELS)
    return torch.cat([labels[..., CLASS_COLUMN, None], xyxy, states[..., None]], 2)
