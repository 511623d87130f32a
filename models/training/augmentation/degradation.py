"""What a street camera adds to a scene. Each function changes (n, 3, side, side) BGR images in place."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edge_tracker.datatypes.classes import MOTORCYCLE

from ..dataset import BOX_COLUMNS, CLASS_COLUMN, POSITIVE, STATE_COLUMN
from ..device import DEVICE, sample_bernoulli, sample_log_uniform, sample_normal, sample_uniform, upload_array
from ..tensor_boxes import compute_sizes
from .mosaic import SAMPLE_SIDE_PIXELS

POLE_COUNT = 2
GLARE_SOURCE_COUNT = 3
MAX_LIT_VEHICLE_COUNT = 8
BLUR_RADIUS_PIXELS = 3
RAIN_STREAK_PIXELS = 15
BLOCK_PIXELS = 8

_COORDINATES = torch.arange(SAMPLE_SIDE_PIXELS, device=DEVICE) + 0.5
_FREQUENCIES = np.arange(BLOCK_PIXELS)
_DCT_MATRIX = upload_array(
    np.cos(np.pi * (2 * _FREQUENCIES + 1) * _FREQUENCIES[:, None] / (2 * BLOCK_PIXELS))
    * np.sqrt(np.where(_FREQUENCIES[:, None] > 0, 2, 1) / BLOCK_PIXELS)
)
_QUANTIZATION_STEPS = upload_array(10 + 5 * (_FREQUENCIES + _FREQUENCIES[:, None]))


def add_poles(images: Tensor) -> None:
    """Draw thin occluders, most of them upright."""
    shape = (len(images), 1, 1, 1)
    x = _COORDINATES - SAMPLE_SIDE_PIXELS / 2
    for _ in range(POLE_COUNT):
        is_upright = sample_bernoulli(0.6, *shape)
        angles = torch.where(is_upright, sample_normal(0.1, *shape), sample_uniform(0, math.pi, *shape))
        distances = (x * angles.cos() + x[:, None] * angles.sin() - sample_uniform(-110, 110, *shape)).abs()
        colors = sample_uniform(10, 220, *shape) + sample_normal(8, len(images), 3, 1, 1)
        half_widths = sample_uniform(0.8, 4.5, *shape)
        images.lerp_(colors.expand_as(images), (half_widths - distances).clamp(0, 1))


def render_lights(centers: Tensor, radii: Tensor, intensities: Tensor) -> Tensor:
    """Return the (n, 1, side, side) sum of Gaussian spots. `centers` is (n, k, 2); the others are (n, k)."""
    profiles = (-(((_COORDINATES - centers[..., None]) / radii[..., None, None]) ** 2) / 2).exp()
    x_profiles, y_profiles = profiles.unbind(2)
    return torch.bmm((y_profiles * intensities[..., None]).transpose(1, 2), x_profiles)[:, None]


def add_glare(images: Tensor) -> None:
    shape = (len(images), GLARE_SOURCE_COUNT)
    centers = sample_uniform(0, SAMPLE_SIDE_PIXELS, *shape, 2)
    light = render_lights(centers, sample_log_uniform(8, 120, *shape), sample_uniform(0.2, 0.7, *shape))
    images.lerp_(sample_uniform(225, 290, len(images), 3, 1, 1).expand_as(images), light.clamp(max=0.8))


def add_night_lights(images: Tensor, labels: Tensor) -> None:
    """Darken the images, and give their first motor vehicles a pair of blooming lamps."""
    count = len(images)
    labels = labels[:, :MAX_LIT_VEHICLE_COUNT]
    xyxy = labels[..., BOX_COLUMNS]
    width, height = compute_sizes(xyxy).unbind(-1)
    is_lit = (labels[..., STATE_COLUMN] == POSITIVE) & (labels[..., CLASS_COLUMN] >= MOTORCYCLE)
    intensities = is_lit * sample_bernoulli(0.8, *is_lit.shape) * sample_uniform(150, 600, *is_lit.shape)
    radii = 1 + torch.minimum(width, height) * sample_uniform(0.03, 0.13, *is_lit.shape)
    y = xyxy[..., 1] + height * sample_uniform(0.6, 0.85, *is_lit.shape)
    left_x = xyxy[..., 0] + width * sample_uniform(0.08, 0.4, *is_lit.shape)
    right_x = left_x + width * sample_uniform(0.25, 0.55, *is_lit.shape)
    light = sum(render_lights(torch.stack([x, y], -1), radii, intensities) for x in (left_x, right_x))
    images *= sample_uniform(0.15, 0.55, count, 1, 1, 1) * sample_normal(0.12, count, 3, 1, 1).exp()
    images += light * sample_uniform(0.7, 1, count, 3, 1, 1)
    images.clamp_(max=255)


def add_rain(images: Tensor) -> None:
    drops = sample_bernoulli(0.004, len(images), 1, SAMPLE_SIDE_PIXELS, SAMPLE_SIDE_PIXELS).float()
    streaks = F.max_pool2d(drops, (RAIN_STREAK_PIXELS, 1), stride=1, padding=(RAIN_STREAK_PIXELS // 2, 0))
    images += (220 - images) * streaks * sample_uniform(0.15, 0.5, len(images), 1, 1, 1)


def add_blur(images: Tensor) -> None:
    """Apply a Gaussian that is elongated in a random direction, for defocus and motion blur."""
    shape = (len(images), 1, 1)
    x = torch.arange(-BLUR_RADIUS_PIXELS, BLUR_RADIUS_PIXELS + 1, device=DEVICE)
    angles = sample_uniform(0, math.pi, *shape)
    along = (x * angles.cos() + x[:, None] * angles.sin()) / sample_uniform(0.4, 1.9, *shape)
    across = (x[:, None] * angles.cos() - x * angles.sin()) / sample_uniform(0.3, 0.9, *shape)
    kernels = (-(along**2 + across**2) / 2).exp()
    kernels = kernels / kernels.sum((1, 2), keepdim=True)
    # With the images as channels, one grouped convolution gives each its own kernel.
    padded = F.pad(images, (BLUR_RADIUS_PIXELS,) * 4, "replicate").transpose(0, 1).contiguous()
    images.copy_(F.conv2d(padded, kernels[:, None], groups=len(images)).transpose(0, 1))


def add_noise(images: Tensor) -> None:
    deviations = sample_uniform(2, 11, len(images), 1, 1, 1)
    images += sample_normal(1, len(images), 1, SAMPLE_SIDE_PIXELS, SAMPLE_SIDE_PIXELS) * deviations


def add_block_artifacts(images: Tensor) -> None:
    """Quantize the spectrum of each block, as a video encoder does."""
    count, channel_count, side, _ = images.shape
    block_count = side // BLOCK_PIXELS
    blocks = images.reshape(count, channel_count, block_count, BLOCK_PIXELS, block_count, BLOCK_PIXELS).transpose(3, 4)
    steps = _QUANTIZATION_STEPS * sample_uniform(0.3, 1.5, count, 1, 1, 1, 1, 1)
    spectra = torch.einsum("ij,...jk,lk->...il", _DCT_MATRIX, blocks, _DCT_MATRIX)
    blocks = torch.einsum("ji,...jk,kl->...il", _DCT_MATRIX, (spectra / steps).round() * steps, _DCT_MATRIX)
    images.copy_(blocks.transpose(3, 4).reshape(images.shape))


def add_enlarged_block_artifacts(images: Tensor) -> None:
    """Imitate a region of low-resolution video that the scheduler has enlarged."""
    halved = F.avg_pool2d(images, 2)
    add_block_artifacts(halved)
    images.copy_(F.interpolate(halved, scale_factor=2.0, mode="bilinear"))
