"""All training images in one device buffer, each with its mipmaps, sampled through affine transforms."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from torch import Tensor

from edge_tracker.vision.detection.model_adapter import PADDING_GRAY

from .dataset import LabeledImage
from .device import DEVICE, upload_array

MIPMAP_COUNT = 3
CHANNEL_COUNT = 3
IMAGES_PER_UPLOAD = 16
MIPMAP_BIAS = 0.3  # in levels; the coarser mipmap is used a little early, against aliasing


def decode_mipmaps(image: LabeledImage) -> np.ndarray:
    """Return the bytes of every mipmap, finest first."""
    mipmaps = [image.decode_image()]
    for level in range(1, MIPMAP_COUNT):
        size = [side // 2**level for side in image.size]
        mipmaps.append(cv2.resize(mipmaps[-1], size, interpolation=cv2.INTER_AREA))
    return np.concatenate([mipmap.ravel() for mipmap in mipmaps])


class ImageStore:
    def __init__(self, images: Sequence[LabeledImage]) -> None:
        # (image count, MIPMAP_COUNT, 2) widths and heights
        mipmap_sizes = np.array([image.size for image in images])[:, None] // 2 ** np.arange(MIPMAP_COUNT)[:, None]
        byte_counts = CHANNEL_COUNT * mipmap_sizes.prod(axis=2)
        offsets = byte_counts.cumsum().reshape(byte_counts.shape) - byte_counts
        self.pixels = torch.empty(int(byte_counts.sum()), dtype=torch.uint8, device=DEVICE)
        self._offsets = upload_array(offsets, torch.long)
        self._mipmap_sizes = upload_array(mipmap_sizes)
        self.image_sizes = self._mipmap_sizes[:, 0]

        def upload_images(first_index: int) -> None:
            chunk = images[first_index : first_index + IMAGES_PER_UPLOAD]
            data = torch.from_numpy(np.concatenate([decode_mipmaps(image) for image in chunk]))
            start = offsets[first_index, 0]
            self.pixels[start : start + len(data)] = data.to(DEVICE)

        cv2.setNumThreads(0)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(upload_images, range(0, len(images), IMAGES_PER_UPLOAD)))

    def get_sampling_parameters(self, indices: Tensor, affines: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (n,) buffer offsets and (n, 8) parameters that `sample_bilinear` takes.

        `affines` has shape (n, 2, 3) and maps output coordinates to those of the full-resolution image.
        """
        sizes = self._mipmap_sizes[indices, levels]
        mipmap_affines = affines * (sizes / self.image_sizes[indices])[..., None]
        return self._offsets[indices, levels], torch.cat([mipmap_affines.flatten(-2), sizes], -1)

    def extract_crops(self, indices: Tensor, affines: Tensor, width: int, height: int) -> Tensor:
        """Return (n, 3, height, width) BGR floats from 0 to 255."""
        minification = affines[:, :, :2].abs().amax((1, 2))
        levels = (minification.log2() + MIPMAP_BIAS).floor().clamp(0, MIPMAP_COUNT - 1).long()
        offsets, parameters = self.get_sampling_parameters(indices, affines, levels)
        x = torch.arange(width, device=DEVICE) + 0.5
        y = torch.arange(height, device=DEVICE)[:, None] + 0.5
        crops = sample_bilinear(self.pixels, offsets[:, None, None], parameters[:, None, None].unbind(-1), x, y)
        return crops.permute(0, 3, 1, 2)


def sample_bilinear(pixels: Tensor, offsets: Tensor, parameters: Sequence[Tensor], x: Tensor, y: Tensor) -> Tensor:
    """Return the BGR value at each output position, or gray outside the image. The arguments broadcast.

    `parameters` holds the six elements of the affine transform, and the mipmap's width and height.
    """
    xx, xy, x_shift, yx, yy, y_shift, width, height = parameters
    source_x = xx * x + xy * y + x_shift
    source_y = yx * x + yy * y + y_shift
    is_inside = (source_x >= 0) & (source_x <= width) & (source_y >= 0) & (source_y <= height)
    column = torch.minimum((source_x - 0.5).clamp(min=0), width - 1.001)
    row = torch.minimum((source_y - 0.5).clamp(min=0), height - 1.001)
    row_stride = CHANNEL_COUNT * width.long()[..., None]
    top_left = (offsets + CHANNEL_COUNT * column.long())[..., None] + row.long()[..., None] * row_stride
    top_left = top_left + torch.arange(CHANNEL_COUNT, device=pixels.device)
    upper, lower = (
        torch.lerp(pixels[left].float(), pixels[left + CHANNEL_COUNT].float(), column.frac()[..., None])
        for left in (top_left, top_left + row_stride)
    )
    return torch.where(is_inside[..., None], torch.lerp(upper, lower, row.frac()[..., None]), PADDING_GRAY)
